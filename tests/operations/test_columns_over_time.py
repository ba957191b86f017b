"""Columns that are renamed, dropped or widened. None of that opens a version."""

import re

import pytest

from tests.support.frames import assert_rows, frame
from tests.support.marks import not_on_iceberg
from tests.support.storage import stored_table
from zipper_spark import SchemaError, ZipperTable
from zipper_spark.model.data_types import declared_type

pytestmark = pytest.mark.ci


@pytest.mark.slow
def test_renamed_and_retired_columns(new_table, spark):
    table = new_table()
    table.load(frame(spark, [[1, "a", "f1"], [2, "a", "f2"]], "id int, status string, fax string"), "2024-01-01")
    renamed = frame(spark, [[1, "a"], [2, "b"]], "id int, STATE string")
    with pytest.raises(SchemaError, match=r"source\.rename.*retired"):
        table.load(renamed, "2024-01-02")
    renamed.createOrReplaceTempView("renamed")
    source = {"table": "renamed", "rename": {"state": "status"}}
    table = new_table(table=table.config.table, retired=["fax"], source=source)

    result = table.run("2024-01-02")

    assert (result.updated, result.unchanged) == (1, 1)
    assert table.load(frame(spark, [[1, "a"], [2, "a"]]), "2024-01-01").partitions == {}
    expected = [
        [1, "a", "f1", "20240101", "99991231"],
        [2, "a", "f2", "20240101", "20240101"],
        [2, "b", None, "20240102", "99991231"],
    ]
    assert_rows(table.history(), expected, "id int, status string, fax string, sdate string, edate string")
    assert table.verify("2024-01-02", warnings=True) == []


@pytest.mark.parametrize(
    "storage",
    [
        {},
        pytest.param({"stored_as": "orc", "publish": "overwrite"}, marks=pytest.mark.slow),
        pytest.param({"partition_by": [], "derived": {"surrogate_key": "sk"}}, marks=pytest.mark.slow),
        pytest.param({"format": "delta"}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_the_refusal_of_a_wider_type_prints_the_command_that_helps(storage, spark, zipper, tmp_path, new_hive_table):
    narrow, wide = "id int, price decimal(5,2), share float", "id bigint, price decimal(12,4), share double"
    table = new_hive_table(**storage)
    table.load(frame(spark, [[1, "1.25", 0.5], [2, "2.5", 0.5]], narrow), "2024-01-01")
    table.load(frame(spark, [[1, "1.25", 0.5], [2, "3.5", 0.5]], narrow), "2024-01-02")
    frame(spark, [[1, "1.25", 0.5], [2, "3.5", 0.5], [2**40, "1234.0001", 0.1]], wide).createOrReplaceTempView("wide")
    config = {"table": table.config.table, "keys": ["id"], "source": {"table": "wide"}, **storage}
    (tmp_path / "t.yaml").write_text(str(config))

    refusal = " ".join(zipper("run t.yaml --date 20240103", expect=3).err.split())
    command = re.search("`zipper-spark (alter t.yaml --widen id=bigint.*?)`", refusal)[1]
    zipper(command.replace("'", ""))
    result = table.load(spark.table("wide"), "2024-01-03")

    assert (result.inserted, result.updated, result.unchanged) == (1, 0, 2)
    expected = [
        [1, "1.25", 0.5, "20240101", "99991231"],
        [2, "2.5", 0.5, "20240101", "20240101"],
        [2, "3.5", 0.5, "20240102", "99991231"],
        [2**40, "1234.0001", 0.1, "20240103", "99991231"],
    ]
    assert_rows(table.history().drop("sk"), expected, f"{wide}, sdate string, edate string")
    assert table.load(frame(spark, [[1, "1.25", 0.5], [2, "2.5", 0.5]], narrow), "2024-01-01").partitions == {}
    assert table.alter({"ID": "bigint"}).seq is None
    assert table.verify(warnings=True) == []


@pytest.mark.slow
@not_on_iceberg
def test_a_longer_varchar_keeps_comments_and_properties(table_format, spark):
    name, using = f"short_{table_format}", "USING delta" if table_format == "delta" else "STORED AS PARQUET"
    spark.sql(
        f"CREATE TABLE {name} (id int, code varchar(2) COMMENT 'ISO', sdate string, edate string) {using} "
        "PARTITIONED BY (edate) COMMENT 'Codes' TBLPROPERTIES ('team' = 'crm')"
    )
    spark.sql(f"INSERT INTO {name} PARTITION (edate = '99991231') VALUES (1, 'ab', '20240101')")
    publish = {"publish": "repoint"} if table_format == "hive" else {}
    table = ZipperTable.from_config(spark, {"table": name, "keys": ["id"], "format": table_format, **publish})
    table.adopt("2024-01-01")
    rows = frame(spark, [[1, "ab"], [2, "abcd"]], "id int, code string")
    for narrower in ({"code": "varchar(1)"}, {"id": "smallint"}, {"id": "string"}):
        with pytest.raises(SchemaError, match="no wider"):
            table.alter(narrower)

    assert table.alter({"code": "VARCHAR(4)"}).widened_columns == {"code": "varchar(4)"}

    assert table.load(rows, "2024-01-02").unchanged == 1
    code, description = spark.table(name).schema["code"], stored_table(table).description
    assert (declared_type(code), code.metadata["comment"]) == ("varchar(4)", "ISO")
    assert (description.details["Comment"], description.properties["team"]) == ("Codes", "crm")
    assert table.verify() == []
