"""Columns, values and settings: stored as they were given, or refused before the commit."""

import pytest

from tests.support.chaos import Killed, stop
from tests.support.frames import assert_rows, frame
from tests.support.marks import not_on_iceberg
from tests.support.storage import data_files
from zipper_spark import ConfigError, SchemaError, SourceError, ZipperTable
from zipper_spark.spark.settings import temporarily
from zipper_spark.storage.ledger.parquet import ParquetLedger

REJECTED = "SELECT 1 id, 'b' status, 'x' AS `status `"  # the metastore's database ignores the trailing space
TWO_DAYS = [[1, "a", "20240101", "20240101"], [1, "b", "20240102", "99991231"]]


@pytest.mark.ci
def test_column_that_the_metastore_rejects_is_refused_before_the_commit(new_hive_table, spark):
    table = new_hive_table()
    with pytest.raises(SchemaError, match="refused to create"):
        table.load(spark.sql(REJECTED), "2024-01-01")
    table.load(frame(spark, [[1, "a"]]), "2024-01-01")
    with pytest.raises(SchemaError, match="cannot add 'status '"):
        table.load(spark.sql(REJECTED), "2024-01-02")

    assert table.load(frame(spark, [[1, "b"]]), "2024-01-02").seq == 2
    assert_rows(table.history(), TWO_DAYS)
    assert not spark.sql("SHOW TABLES IN dw LIKE 'zipper_trial*'").collect()


@pytest.mark.slow
def test_table_that_the_release_wedged_is_freed_by_the_next_run(new_hive_table, spark, first_release):
    table = new_hive_table(grace_hours=0)
    old = first_release.ZipperTable.from_config(spark, {"table": table.config.table, "keys": ["id"]})
    old.load(frame(spark, [[1, "a"]]), "2024-01-01")
    with pytest.raises(Exception, match="Unable to alter table"):
        old.load(spark.sql(REJECTED), "2024-01-02")
    assert table.status().unfinished_run == 2

    result = table.load(frame(spark, [[1, "b"]]), "2024-01-02")

    assert "Run 2 (load 2024-01-02) was undone" in result.notes[0]
    assert_rows(table.history(), TWO_DAYS)
    assert table.verify() == []


@pytest.mark.ci
def test_stopped_run_whose_files_are_gone_is_undone(new_hive_table, spark, monkeypatch):
    table = new_hive_table()
    table.load(frame(spark, [[1, "a"]]), "2024-01-01")
    before = data_files(table)
    with monkeypatch.context() as patch, pytest.raises(Killed):
        stop(patch, ParquetLedger, "_claim", "after")
        table.load(frame(spark, [[1, "lost"]]), "2024-01-02")
    for path in data_files(table).keys() - before.keys():
        path.unlink()

    assert "was undone" in table.load(frame(spark, [[1, "b"]]), "2024-01-02").notes[0]
    assert_rows(table.history(), TWO_DAYS)


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        ("date'1582-10-10' AS v", "1582-10-10"),
        ("timestamp'1969-12-31 23:59:59.5Z' AS v", "ORC would store another"),
        ("array(struct(date'1582-10-10' AS d)) AS v", "1582-10-10"),
        ("6 AS `q``q`", "backquote"),
    ],
)
def test_what_orc_would_alter_is_refused(new_hive_table, spark, column, cause):
    table = new_hive_table(stored_as="orc")
    with pytest.raises(SchemaError, match=cause):
        table.load(spark.sql(f"SELECT 1 id, {column}"), "2024-01-01")
    assert not table.status().exists


@pytest.mark.parametrize(
    ("column", "cause"), [("interval 1 day AS v", "interval"), ("named_struct('a', 1, 'A', 2) AS v", "letter case")]
)
def test_types_that_no_table_takes(new_table, spark, column, cause):
    with pytest.raises(SchemaError, match=cause):
        new_table().load(spark.sql(f"SELECT 1 id, {column}"), "2024-01-01")


def test_colon_in_the_location(new_table, spark, tmp_path):
    with pytest.raises(ConfigError, match="':'"):
        new_table(location=f"{tmp_path}/12:00").load(frame(spark, [[1, "a"]]), "2024-01-01")


@pytest.mark.slow
def test_new_table_where_timestamp_means_timestamp_ntz(new_table, spark):
    table, seen = new_table(), "SELECT 1 id, timestamp_ltz'2024-01-01 08:00:00Z' seen"
    with temporarily(spark, {"spark.sql.timestampType": "TIMESTAMP_NTZ"}):
        table.load(spark.sql(seen), "2024-01-01")
        assert table.load(spark.sql(seen), "2024-01-02").unchanged == 1
        assert table.runs().count() == 2
    assert table.current().collect() == spark.sql(seen).collect()


@pytest.mark.slow
@not_on_iceberg
def test_codec_follows_the_tables_properties(new_table, spark):
    table = new_table()
    table.load(frame(spark, [[1, "a"]]), "2024-01-01")
    before = data_files(table)
    spark.sql(f"ALTER TABLE {table.config.table} SET TBLPROPERTIES ('parquet.compression' = 'GZIP')")
    table.load(frame(spark, [[1, "b"]]), "2024-01-02")
    assert {path.suffixes[-2] for path in data_files(table).keys() - before.keys()} == {".gz"}


@pytest.mark.ci
def test_new_orc_table_has_a_codec_that_hive_3_reads(new_hive_table, spark):
    table = new_hive_table(stored_as="orc")
    with temporarily(spark, {"spark.sql.orc.compression.codec": "zstd"}):
        table.load(frame(spark, [[1, "a"]]), "2024-01-01")
    assert {path.suffixes[-2] for path in data_files(table)} == {".snappy"}


@pytest.mark.slow
def test_comments_of_the_source_are_kept(new_table, spark):
    table, rows = new_table(), frame(spark, [[1, "a", 7]], "id int, status string, tier int")
    rows = rows.withMetadata("status", {"comment": "it's ${x}"}).withMetadata("tier", {"comment": "1 to 9"})
    table.load(rows.drop("tier"), "2024-01-01")
    table.load(rows, "2024-01-02")
    comments = {column.name: column.description for column in spark.catalog.listColumns(table.config.table)}
    assert (comments["status"], comments["tier"]) == ("it's ${x}", "1 to 9")


@pytest.mark.ci
@pytest.mark.parametrize("table_format", ["delta"])
def test_row_that_breaks_a_delta_constraint_is_bad_input(new_table, spark):
    table = new_table()
    table.load(frame(spark, [[1, "a"]]), "2024-01-01")
    spark.sql(f"ALTER TABLE {table.config.table} ADD CONSTRAINT known CHECK (status != 'x')")
    table.adopt("2024-01-01")
    with pytest.raises(SourceError, match=r"constraint.*known"):
        table.load(frame(spark, [[1, "x"]]), "2024-01-02")
    assert_rows(table.history(), [[1, "a", "20240101", "99991231"]])


@pytest.mark.ci
def test_adopt_refuses_columns_that_would_go_stale(spark):
    spark.sql("CREATE DATABASE IF NOT EXISTS dw")
    spark.sql(
        "CREATE TABLE dw.flagged USING parquet PARTITIONED BY (edate) AS VALUES "
        "(1, 'a', 'EXPIRED', 1, 5, '20240101', '20240101'), (1, 'b', 'ACTIVE', 2, 5, '20240102', '99991231'), "
        "(2, 'a', 'ACTIVE', 1, 6, '20240101', '99991231') AS t(id, status, dp, n, tier, sdate, edate)"
    )
    table = ZipperTable.from_config(spark, {"table": "dw.flagged", "keys": ["id"], "publish": "repoint"})
    with pytest.raises(ConfigError, match=r"'dp' looks like a current flag.*--force"):
        table.adopt("2024-01-02")
    assert table.adopt("2024-01-02", force=True).forced
