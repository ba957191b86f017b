"""Delta tables with features of their own, and with other writers."""

import json
import re

import pytest
from pyspark.sql.types import LongType

from tests.support.chaos import Killed, stop
from tests.support.frames import assert_rows, frame
from tests.support.marks import slow
from tests.support.storage import root_of
from zipper_spark import ConcurrentRunError, ExpiredError, SchemaError, TableStateError
from zipper_spark.operations import expire
from zipper_spark.spark import catalog
from zipper_spark.storage.delta import table as delta_table
from zipper_spark.storage.delta import transaction, writing

pytestmark = pytest.mark.ci
CURRENT = "id int, status string"


@pytest.fixture
def existing(new_hive_table, spark):
    """A table that someone else made, with one row."""

    def create(clauses="", **extra_column):
        table = new_hive_table(format="delta", partition_by=[])
        name = table.config.table
        spark.sql("CREATE DATABASE IF NOT EXISTS dw")
        if extra_column:
            from delta.tables import DeltaTable  # some of these tests also run on Spark 3.5, without this package

            builder = DeltaTable.create(spark).tableName(name).addColumn("id", "int")
            builder.addColumn("n", LongType(), **extra_column).addColumn("sdate", "string").addColumn("edate", "string")
            builder.execute()
        else:
            spark.sql(f"CREATE TABLE {name} (id int, sdate string, edate string) USING delta {clauses}")
        spark.sql(f"INSERT INTO {name} (id, sdate, edate) VALUES (1, '20240101', '99991231')")
        return table

    return create


@pytest.fixture
def loaded(new_hive_table, spark):
    table = new_hive_table(format="delta")
    table.load(frame(spark, [[1, "a"], [2, "a"]]), "2024-01-01")
    return table


@pytest.mark.slow
def test_alter_keeps_the_clustering_even_if_it_is_stopped(existing, spark, monkeypatch):
    table = existing("CLUSTER BY (id)")
    table.adopt("2024-01-01")
    with monkeypatch.context() as patch, pytest.raises(Killed):
        stop(patch, delta_table.DeltaTable, "finish", "before")
        table.alter({"id": "bigint"})

    assert table.load(spark.range(1, 3), "2024-01-02").inserted == 1

    assert spark.sql(f"DESCRIBE DETAIL {table.config.table}").first().clusteringColumns == ["id"]


@pytest.mark.slow
def test_alter_keeps_an_external_tables_location_and_properties(new_hive_table, spark, tmp_path):
    table = new_hive_table(format="delta", location=str(tmp_path), deletion_vectors=True)
    table.load(frame(spark, [[1, "a"]]), "2024-01-01")
    before = catalog.describe(spark, table.config.table)

    table.alter({"id": "bigint"})

    after = catalog.describe(spark, table.config.table)
    assert (after.location, after.details["Type"], after.properties) == (before.location, "EXTERNAL", before.properties)
    assert_rows(table.current(), [[1, "a"]], "id bigint, status string")


@pytest.mark.slow
def test_alter_refuses_what_it_would_break(existing, spark):
    generated = existing(generatedAlwaysAs="CAST(1 AS bigint)")
    with_feed = existing("TBLPROPERTIES ('delta.enableChangeDataFeed' = 'true', 'delta.columnMapping.mode' = 'name')")
    for table, cause in ((generated, "Delta computes 'n'"), (with_feed, "change data feed")):
        table.adopt("2024-01-01")
        with pytest.raises(SchemaError, match=cause):
            table.alter({"id": "bigint"})
    spark.sql(f"ALTER TABLE {with_feed.config.table} SET TBLPROPERTIES ('delta.enableChangeDataFeed' = 'false')")
    assert with_feed.alter({"id": "bigint"}).widened_columns == {"id": "bigint"}


def test_adopt_finds_out_whether_it_can_write(existing):
    from delta.tables import IdentityGenerator

    with pytest.raises(TableStateError, match=r"GENERATED ALWAYS AS IDENTITY.*convert"):
        existing(generatedAlwaysAs=IdentityGenerator()).adopt("2024-01-01")
    with pytest.raises(TableStateError, match="only new rows"):
        existing("TBLPROPERTIES ('delta.appendOnly' = 'true')").adopt("2024-01-01")


def test_adopt_refuses_a_writer_feature_that_this_delta_lacks(existing):
    table = existing()
    protocol = {"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": ["fromTheFuture"]}
    (root_of(table) / "_delta_log" / f"{2:020}.json").write_text(json.dumps({"protocol": protocol}))
    with pytest.raises(TableStateError, match=r"cannot write.*fromTheFuture"):
        table.adopt("2024-01-01")


@pytest.mark.slow
def test_new_columns_whose_types_need_a_feature(loaded, spark):
    more = "array(TIMESTAMP_NTZ'2024-01-02 10:00:00.000001') AS seen", "parse_json('[1]') AS extra"
    rows = frame(spark, [[1, "a"]]).selectExpr("*", *more)
    assert loaded.load(rows, "2024-01-02").added_columns == ["seen", "extra"]
    assert loaded.current().selectExpr("string(seen[0])").first()[0] == "2024-01-02 10:00:00.000001"


@pytest.mark.parametrize("moment", [*slow("while it reads"), "just before its write"])
def test_run_loses_to_a_foreign_commit_and_the_advice_leads_on(loaded, spark, monkeypatch, moment):
    name, rows = loaded.config.table, frame(spark, [[1, "b"], [2, "a"]])
    owner, step = (transaction.DeltaTransaction, "commit") if moment == "while it reads" else (writing, "rewrite")
    original = getattr(owner, step)

    def after_a_foreign_commit(*arguments, **options):
        spark.sql(f"INSERT INTO {name} VALUES (9, 'theirs', '20240101', '99991231')")
        return original(*arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(ConcurrentRunError, match="Someone else committed"):
        patch.setattr(owner, step, after_a_foreign_commit)
        loaded.load(rows, "2024-01-02")
    assert_rows(loaded.current(), [[1, "a"], [2, "a"], [9, "theirs"]], CURRENT)

    with pytest.raises(TableStateError) as refusal:
        loaded.load(rows, "2024-01-02")
    spark.sql(re.search("`(RESTORE .*?)`", str(refusal.value))[1])

    assert loaded.load(rows, "2024-01-02").updated == 1
    assert_rows(loaded.current(), [[1, "b"], [2, "a"]], CURRENT)
    assert loaded.verify() == []


def test_expiry_shows_from_its_commit_on_and_not_before(new_table, spark, monkeypatch):
    table = new_table()
    table.backfill(frame(spark, [[1, "a", "20240101"], [1, "b", "20240102"]], f"{CURRENT}, dt string"))
    with monkeypatch.context() as patch, pytest.raises(Killed):
        stop(patch, expire, "commit", "before")
        table.expire("2024-01-02")
    assert "expired" not in str(spark.sql(f"SHOW TBLPROPERTIES {table.config.table}").collect())

    with monkeypatch.context() as patch:
        patch.setattr(delta_table.DeltaTable, "finish", lambda *_: None)  # as if it were stopped after its commit
        table.expire("2024-01-02")
    with pytest.raises(ExpiredError):
        table.as_of("2024-01-01")
