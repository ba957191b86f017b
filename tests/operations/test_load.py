import datetime as dt

import pytest

from tests.support.frames import assert_rows, frame
from tests.support.marks import slow_on_delta
from tests.support.storage import data_files, live_files
from zipper_spark import ConfigError, SchemaError, SourceError, TableStateError, ZipperTable
from zipper_spark.spark.settings import RUN_SETTINGS, temporarily


def counts(result):
    return result.inserted, result.updated, result.deleted, result.unchanged, result.duplicates


@slow_on_delta
def test_daily_runs_read_no_closed_partition_and_rewrite_only_what_changes(new_table, spark):
    table = new_table()
    table.load(frame(spark, [[1, "a"], [2, "a"], [3, "a"]]), "2024-01-01")
    second = frame(spark, [[1, "a"], [2, "b"], [4, "a"], [4, "a"]])
    assert counts(table.load(second, "20240102")) == (1, 1, 1, 1, 1)
    files = data_files(table)

    assert counts(table.load(second, dt.date(2024, 1, 2))) == (1, 1, 1, 1, 1)
    assert counts(table.load(second, "2024-01-03")) == (0, 0, 0, 3, 1)
    assert counts(table.load(frame(spark, [[1, "z"]]), "2024-01-04", dry_run=True)) == (0, 1, 2, 0, 0)
    assert data_files(table) == files
    changes = [[2, "b", "update"], [3, "a", "delete"], [4, "a", "insert"]]
    assert_rows(table.changes("2024-01-02"), changes, "id int, status string, change string")
    assert_rows(table.as_of("2024-01-01"), [[1, "a"], [2, "a"], [3, "a"]], "id int, status string")

    (closed,) = live_files(table.history().where("edate = '20240101'"))
    closed.write_bytes(b"any read of this file fails")
    assert counts(table.load(frame(spark, [[1, "z"], [2, "b"]]), "2024-01-04")) == (0, 1, 1, 1, 0)
    assert_rows(table.current(), [[1, "z"], [2, "b"]], "id int, status string")
    assert_rows(table.as_of("2024-01-02"), [[1, "a"], [2, "b"], [4, "a"]], "id int, status string")
    assert [(run.seq, run.inserted) for run in table.runs().collect()] == [(1, 3), (2, 1), (3, 1), (4, 0), (5, 0)]

    for lost in live_files(table.current()):
        lost.unlink()
    with pytest.raises(TableStateError, match="missing"):
        table.load(second, "2024-01-05")


def test_correction_rewrites_only_the_partitions_whose_rows_change(new_hive_table, spark):
    table = new_hive_table()
    days = {1: "aaa", 2: "baa", 3: "aaa", 4: "aba", 5: "abb"}
    rows = [[key, status, 20240100 + day] for day, states in days.items() for key, status in enumerate(states)]
    table.backfill(frame(spark, rows, "id int, status string, dt int"))

    result = table.load(frame(spark, [[0, "a"], [1, "a"], [2, "a"]]), "2024-01-02")

    assert result.partitions == {"20240101": 0, "20240102": 0, "99991231": 3}
    assert list(map(str, result.changed_dates)) == ["2024-01-02"]


@pytest.mark.ci
def test_configuration_changes(new_hive_table, spark):
    table, schema = new_hive_table(), "id int, status string, note string"

    def changed(**config):
        return ZipperTable.from_config(spark, {"table": table.config.table, "keys": ["id"], **config})

    table.load(frame(spark, [[1, "a", "x"]], schema), "2024-01-01")
    table.load(frame(spark, [[1, "a", "y"]], schema), "2024-01-02")
    third = frame(spark, [[1, "a", "z"]], schema)
    for config in (
        {"keys": ["id", "status"]},
        {"validity": {"interval": "half_open"}},
        {"ignore": ["notes"]},
        {"format": "delta"},
    ):
        with pytest.raises(ConfigError):
            changed(**config).load(third, "2024-01-03")

    assert changed(ignore=["note"]).load(third, "2024-01-03").unchanged == 1
    assert table.history().count() == 2
    assert '"ignore":["note"]' in table.runs().collect()[-1].entry


@pytest.mark.ci
@slow_on_delta
def test_time_zone_does_not_matter_and_settings_are_left_alone(new_table, spark):
    def settings():
        """But for one in which Delta itself reports its last commit."""
        return [row for row in spark.sql("SET").collect() if "lastCommitVersionInSession" not in row.key]

    table = new_table(validity={"type": "date"})
    schema, instant = "id int, seen timestamp", dt.datetime(2011, 12, 29, 23, 30, tzinfo=dt.timezone.utc)
    # Samoa had no 30 December 2011.
    for zone, day, key in (("America/Los_Angeles", 29, 1), ("Pacific/Apia", 30, 2), ("Asia/Shanghai", 31, 3)):
        with temporarily(spark, {"spark.sql.session.timeZone": zone, "spark.sql.files.ignoreMissingFiles": "true"}):
            before = settings()
            table.load(frame(spark, [[0, instant], [key, None]], schema), f"2011-12-{day}")
            assert settings() == before
    expected = [[0, instant, "2011-12-29", "9999-12-31"], [1, None, "2011-12-29", "2011-12-29"]]
    expected += [[2, None, "2011-12-30", "2011-12-30"], [3, None, "2011-12-31", "9999-12-31"]]
    assert_rows(table.history(), expected, f"{schema}, sdate date, edate date")
    assert not RUN_SETTINGS.keys() & {row.key for row in spark.sql("SET").collect()}


@pytest.mark.ci
def test_names_and_values_stay_text(new_table, spark):
    table = new_table(keys=["k0"], ignore=["it's `day`"])
    schema = [("k0", "string"), ("since", "string"), ("it's `day`", "int"), ("c0", "date")]
    hostile, ancient = "'); DROP TABLE x; -- ${env:HOME} \\", dt.date(1, 1, 1)
    table.load(frame(spark, [[hostile, "a", 1, ancient]], schema), "2024-01-01")
    table.load(frame(spark, [[hostile, "b", 2, ancient]], schema), "2024-01-02")
    assert_rows(table.current(), [[hostile, "b", 2, ancient]], schema)
    assert table.current().selectExpr("k0").first()[0] == hostile


@pytest.mark.ci
def test_change_log_with_own_codes_two_ordering_columns_and_a_true_up(new_hive_table, spark):
    changes = {"op_column": "kind", "delete_values": ["DELETE"], "order_by": ["file", "position"]}
    table, schema = new_hive_table(changes=changes), "id int, status string, kind string, file string, position int"
    table.load(frame(spark, [[1, "a"], [2, "a"], [3, "a"]]), "2024-01-01")
    for kind, position in ((None, 1), ("UPDATE", None)):
        with pytest.raises(SourceError, match="is NULL"):
            table.load_changes(frame(spark, [[1, "b", kind, "f1", position]], schema), "2024-01-02")
    events = [
        [1, "x", "UPDATE", "f1", 9],
        [1, "b", "UPDATE", "f2", 1],
        [2, None, "DELETE", "f1", 2],
        [3, "a", "UPDATE", "f1", 3],
    ]

    assert counts(table.load_changes(frame(spark, events, schema), "2024-01-02"))[:4] == (0, 1, 1, 1)
    assert counts(table.load(frame(spark, [[1, "b"], [3, "c"]]), "2024-01-03"))[:4] == (0, 1, 0, 1)


@pytest.mark.ci
def test_plain_increments_need_no_op_column(new_hive_table, spark):
    table = new_hive_table(changes={"order_by": []})
    table.load_changes(frame(spark, [[1, "a"], [2, "a"]]), "2024-01-01")
    table.load_changes(frame(spark, [[2, "b"]]), "2024-01-02")
    assert_rows(table.current(), [[1, "a"], [2, "b"]], "id int, status string")


@pytest.mark.slow
def test_backfill_of_1200_days(new_table, spark):
    table = new_table()
    snapshots = spark.range(0, 1200 * 10, 1, 4).selectExpr(
        "id % 10 AS id", "(id DIV 10 + id % 10) DIV 10 AS status", "date_add(DATE'2020-01-01', int(id DIV 10)) AS dt"
    )

    result = table.backfill(snapshots)

    assert (len(result.days), result.inserted, result.updated) == (1200, 10, 1199)
    files = table.history().selectExpr("edate", "input_file_name()").distinct().groupBy("edate").count().collect()
    assert [count for _, count in files] == [1] * 1200
    assert sorted(table.as_of("2022-02-02").collect()) == sorted(
        snapshots.where("dt = '2022-02-02'").drop("dt").collect()
    )
    assert table.verify(warnings=True) == []


def test_column_with_the_prefix_of_our_own_is_refused(new_hive_table, spark):
    table, rows = new_hive_table(), spark.sql("SELECT 1 AS id, 'web' AS __zipper_origin")
    for load in (table.load, table.load_changes):
        with pytest.raises(SchemaError, match="the job's own"):
            load(rows, "2024-01-01")


def test_new_table_refuses_an_open_end_in_another_spelling(new_hive_table, spark):
    with pytest.raises(ConfigError, match="year first"):
        new_hive_table(validity={"open_end": "31/12/9999"}).load(frame(spark, [[1, "a"]]), "2024-01-01")
