"""Taking over the tables that teams already have."""

import json

import pytest
import yaml

from tests.support import model
from tests.support.frames import assert_rows, frame
from tests.support.marks import slow_on_delta
from tests.support.old_job import STYLES, OldJob
from tests.support.scenario import assert_equals_model
from tests.support.storage import data_files
from zipper_spark import ConfigError, TableStateError, ZipperTable, draft_config
from zipper_spark.spark import catalog

SCHEMA = [("id", "int"), ("status", "string")]
DAYS = {
    "2024-01-01": [[1, "a"], [2, "a"], [3, "a"]],
    "2024-01-02": [[1, "a"], [2, "typo"], [4, "a"]],
    "2024-01-03": [[1, "b"], [2, "a"], [4, "a"]],
    "2024-01-04": [[1, "b"], [2, "b"], [3, "a"]],
    "2024-01-05": [[1, "b"], [2, "b"], [3, "a"]],
    "2024-01-06": [[1, "c"], [3, "a"], [5, "a"]],
}
CORRECTION = {"2024-01-02": [[1, "a"], [2, "a"], [3, "a"], [4, "a"]]}


@pytest.mark.ci
@pytest.mark.parametrize(
    ("style", "publish"),
    [
        ("dt_copy", "repoint"),
        pytest.param("default", "overwrite", marks=pytest.mark.slow),
        pytest.param("oracle_orc", "repoint", marks=pytest.mark.slow),
        pytest.param("int", "repoint", marks=pytest.mark.slow),
        pytest.param("delta", None, marks=pytest.mark.slow),
        pytest.param("delta_oracle_dt", None, marks=pytest.mark.slow),
    ],
)
def test_init_adopt_load_and_correct(style, publish, spark, zipper, tmp_path):
    old, reference = OldJob(spark, f"old_{style}", STYLES[style], tmp_path / "table"), model.Table(["id"])
    for day in list(DAYS)[:3]:
        old.load(day, DAYS[day])
    before, config = catalog.describe(spark, old.name), tmp_path / "t.yaml"

    assert "`zipper-spark adopt t.yaml --last-date 2024-01-03`" in zipper(f"init {old.name} --out t.yaml").out
    table = ZipperTable.from_config(spark, config)
    with pytest.raises(TableStateError, match="adopt CONFIG --last-date 2024-01-03`"):
        table.load(frame(spark, DAYS["2024-01-04"]), "2024-01-04")
    if publish:
        assert "needs `publish:`" in zipper("adopt t.yaml --last-date 20240103", expect=2).err
        config.write_text(config.read_text().replace(f"# publish: {publish}", f"publish: {publish}"))
    files = data_files(table)
    adopted = json.loads(zipper("adopt t.yaml --last-date 20240103 --json").out)
    assert adopted["dates"] == [{"first": "2024-01-01", "last": "2024-01-03"}]
    assert data_files(table) == files
    table = ZipperTable.from_config(spark, config)
    for day, rows in [*list(DAYS.items())[3:], *CORRECTION.items()]:
        table.load(frame(spark, rows), day)

    snapshots = {**DAYS, **CORRECTION}
    for day, rows in snapshots.items():
        reference.load(day, SCHEMA, rows)
        assert_rows(old.read_day(day), rows, SCHEMA)
    assert_rows(old.read_current(), DAYS["2024-01-06"], SCHEMA)
    history = table.history()
    table.history = lambda: history.select("id", "status", old.start, old.end)
    assert_equals_model(table, reference, {"validity": STYLES[style].validity})
    assert table.verify(warnings=True) == []
    after = catalog.describe(spark, old.name)
    assert (after.location, after.provider) == (before.location, before.provider)
    assert after.details.get("Serde Library") == before.details.get("Serde Library")
    assert after.details["Comment"] == "Customers" and "team=crm" in after.details["Table Properties"]
    if publish == "overwrite":
        by_path = spark.read.parquet(str(tmp_path / "table")).where("edate = 99991231")
        assert_rows(by_path.select("id", "status"), DAYS["2024-01-06"], SCHEMA)


def test_init_on_a_source_table(spark):
    rows = frame(
        spark, [["a", 1, "2024-01-01"], ["a", 1, "2024-01-02"], ["a", 2, "2024-01-02"]], "x string, no int, ds string"
    )
    rows.write.partitionBy("ds").saveAsTable("ods_orders")
    drafted = draft_config(spark, "ods_orders")
    assert "CHECK: `keys` is a guess" in drafted
    assert ZipperTable.from_config(spark, yaml.safe_load(drafted)).run("2024-01-02").inserted == 2


@pytest.mark.ci
def test_init_says_what_one_day_cannot_tell(spark, tmp_path):
    OldJob(spark, "one_day", STYLES["default"], tmp_path).load("2024-01-01", [[1, "a"]])
    drafted = draft_config(spark, "one_day", ["id"])
    assert "validity.interval is not known" in drafted
    with pytest.raises(ConfigError, match="interval"):
        ZipperTable.from_config(spark, yaml.safe_load(drafted))


@pytest.mark.ci
@pytest.mark.parametrize(
    ("storage", "cause"),
    [
        ("STORED AS PARQUET", "has no partitions"),
        ("STORED AS TEXTFILE PARTITIONED BY (edate)", "neither Parquet nor ORC"),
        ("STORED AS ORC PARTITIONED BY (edate) CLUSTERED BY (id) INTO 2 BUCKETS", "bucketed"),
        ("STORED AS ORC PARTITIONED BY (edate) TBLPROPERTIES ('transactional' = 'true')", "transactional"),
    ],
)
def test_unsafe_tables_are_refused_with_the_way_to_migrate(storage, cause, new_hive_table, spark):
    table = new_hive_table(publish="repoint")
    if cause == "transactional":  # Hive 2 takes only bucketed ones
        storage = storage.replace("TBLPROPERTIES", "CLUSTERED BY (id) INTO 2 BUCKETS TBLPROPERTIES")
    spark.sql("CREATE DATABASE IF NOT EXISTS dw")
    spark.sql(f"CREATE TABLE {table.config.table} (id int, sdate string, edate string) {storage}")
    with pytest.raises(TableStateError, match=f"{cause}.*convert"):
        table.adopt("2024-01-01")
    assert not spark.catalog.tableExists(table.config.ledger)


@pytest.mark.ci
def test_overlaps_refuse_and_lesser_faults_are_reported(new_hive_table, spark):
    table, schema = new_hive_table(publish="repoint"), "id int, status string, sdate string, edate string"
    sound = [[1, "a", "20240101", "20240102"], [1, "a", "20240103", "99991231"], [2, "a", "20240103", "20240102"]]
    spark.sql("CREATE DATABASE IF NOT EXISTS dw")
    frame(spark, [*sound, [1, "b", "20240102", "20240102"]], schema).write.partitionBy("edate").saveAsTable(
        table.config.table
    )
    with pytest.raises(TableStateError, match="start before an earlier version") as refusal:
        table.adopt("2024-01-05")
    listing = str(refusal.value).partition("To list them: ")[2]
    assert [row.id for row in spark.sql(listing).collect()] == [1]

    frame(spark, sound, schema).write.mode("overwrite").partitionBy("edate").saveAsTable(table.config.table)
    result = table.adopt("2024-01-05", dates=["2024-01-01", "2024-01-03"])

    assert list(map(str, result.dates)) == ["2024-01-01", "2024-01-03", "2024-01-05"]
    assert "end before they start" in " ".join(result.notes)
    assert "equal to the one just before" in " ".join(result.notes)


@pytest.mark.slow
@slow_on_delta
def test_shadow_run_lists_the_versions_that_differ(new_table, table_format, spark, zipper, tmp_path):
    old, table = OldJob(spark, f"shadowed_{table_format}", STYLES["default"], tmp_path / "table"), new_table()
    (tmp_path / "t.yaml").write_text(json.dumps({"table": table.config.table, "format": table_format, "keys": ["id"]}))
    old.load("2023-12-31", [[1, "a"], [2, "z"]])
    old.load("2024-01-01", [[1, "a"], [2, "a"]])
    table.load(frame(spark, [[1, "a"], [2, "a"]]), "2024-01-01")
    assert table.verify(against=old.name, since="2024-01-01") == []
    old.load("2024-01-02", [[1, "a"], [2, "a"]])
    table.load(frame(spark, [[1, "a"], [2, "b"]]), "2024-01-02")

    report = json.loads(zipper(f"verify t.yaml --against {old.name} --from 20240101 --json", expect=5).out)

    assert sorted(list(row.values()) for row in report["differences"]) == [
        [2, "a", "20240101", "20240101", table.config.table],
        [2, "a", "20240101", "99991231", old.name],
        [2, "b", "20240102", "99991231", table.config.table],
    ]
    assert "only_in_theirs" in zipper(f"verify t.yaml --against {old.name}", expect=5).out
    assert "no_such_table" in zipper("verify t.yaml --against no_such_table", expect=2).err
