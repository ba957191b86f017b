"""Loading a date again loses nothing that its input cannot speak of, and says what it has changed."""

import pytest

from tests.support.frames import assert_rows, assert_same, frame
from tests.support.marks import slow
from zipper_spark import ConfigError, ExpiredError, SourceError, ZipperTable

FAX = "id int, status string, fax string"
BY_EVENT = {"time_zone": "UTC", "changes": {"time_column": "at"}, "validity": {"type": "timestamp", "grain": "event"}}


def reopened(table, package=ZipperTable, **config):
    return package.from_config(table.spark, {"table": table.config.table, "keys": ["id"], **config})


def changed(result):
    return list(map(str, result.changed_dates))


def events(spark, *rows):
    return frame(spark, [[1, *row] for row in rows], "id int, status string, at string")


@pytest.mark.ci
def test_versions_that_differ_only_in_a_retired_column_stay(new_hive_table, spark):
    table = new_hive_table()
    days = [[1, "a", fax, f"2024010{day}"] for day, fax in enumerate(["111", "333", "333", None], 1)]
    table.backfill(frame(spark, days, f"{FAX}, dt string"))
    table, before = reopened(table, retired=["fax"]), table.history().localCheckpoint()

    assert changed(table.backfill(frame(spark, days, f"{FAX}, dt string").drop("fax"))) == []
    assert changed(table.load(frame(spark, [[1, "a"]]), "2024-01-01")) == []
    assert_same(table.history(), before)

    table.rollback("2024-01-04")
    table.load(frame(spark, [[1, "wrong"]]), "2024-01-02")
    table.load(frame(spark, [[1, "a"]]), "2024-01-02")
    expected = [[1, "a", "111", "20240101", "20240102"], [1, "a", "333", "20240103", "99991231"]]
    assert_rows(table.history(), expected, f"{FAX}, sdate string, edate string")


@pytest.mark.ci
@pytest.mark.parametrize("kind", ["log", *slow("snapshot", "backfill")])
def test_adopted_day_that_is_loaded_again_keeps_its_starts_and_surrogate_keys(new_hive_table, spark, kind):
    shape = {
        "time_zone": "UTC",
        "validity": {"type": "timestamp", "open_end": "none", "grain": "day"},
        "derived": {"surrogate_key": "sk"},
        "partition_by": [],
        "publish": "repoint",
    }
    table = new_hive_table(**shape, **({"changes": {"time_column": "at"}} if kind == "log" else {}))
    versions = [
        [1, "a", "k1", "2024-01-01 08:00:00Z", "2024-01-02 09:00:00Z"],
        [1, "between", "k2", "2024-01-02 09:00:00Z", "2024-01-02 14:30:00Z"],
        [1, "b", "k3", "2024-01-02 14:30:00Z", None],
        [2, "same", "k4", "2024-01-01 08:00:00Z", "2024-01-02 10:00:00Z"],
        [2, "same", "k5", "2024-01-02 10:00:00Z", None],
        [3, "gone", "k6", "2024-01-01 08:00:00Z", "2024-01-02 11:00:00Z"],
    ]
    spark.sql("CREATE DATABASE IF NOT EXISTS dw")
    stored = frame(spark, versions, "id int, status string, sk string, sdate timestamp, edate timestamp")
    stored.write.saveAsTable(table.config.table)
    table.adopt("2024-01-02")

    def load(status):
        rows = frame(spark, [[1, status], [2, "same"]])
        if kind == "log":
            batch = rows.selectExpr("*", "'U' AS op").union(spark.sql("SELECT 3, NULL, 'D'"))
            return table.load_changes(batch.selectExpr("*", "'2024-01-02 14:30' AS at"), "2024-01-02")
        if kind == "backfill":
            first = frame(spark, [[1, "a"], [2, "same"], [3, "gone"]]).selectExpr("*", "'20240101' AS dt")
            return table.backfill(first.union(rows.selectExpr("*", "'20240102'")))
        return table.load(rows, "2024-01-02")

    for _ in range(2):
        assert changed(load("b")) == []
    assert_same(table.history().select(stored.columns), stored)
    if kind == "snapshot":
        copy = new_hive_table(**shape)
        table.convert(copy)
        assert changed(copy.load(frame(spark, [[1, "b"], [2, "same"]]), "2024-01-02")) == []
    assert changed(load("c")) == ["2024-01-02 onwards"]
    assert_rows(table.as_of("2024-01-02 00:00:00").where("id = 1"), [[1, "c"]], "id int, status string")
    assert table.verify() == []


@pytest.mark.slow
@pytest.mark.parametrize("writer", ["today", "release"])
def test_another_grain_is_refused(new_hive_table, spark, writer, request):
    table, batch = new_hive_table(**BY_EVENT), events(spark, ["a", "2024-01-01 09:00"], ["b", "2024-01-01 10:00"])
    package = ZipperTable if writer == "today" else request.getfixturevalue("last_release").ZipperTable
    reopened(table, package, **BY_EVENT).load_changes(batch, "2024-01-01")
    by_day = reopened(table, **{**BY_EVENT, "validity": {"type": "timestamp"}})

    for attempt in (lambda: by_day.load_changes(batch, "2024-01-01"), lambda: by_day.adopt("2024-01-01")):
        with pytest.raises(ConfigError, match="grain` event"):
            attempt()

    assert changed(table.load_changes(batch, "2024-01-01")) == []
    moved = events(spark, ["a", "2024-01-01 09:00"], ["b", "2024-01-01 11:00"])
    assert changed(table.load_changes(moved, "2024-01-01")) == ["2024-01-01"]


@pytest.mark.ci
@pytest.mark.parametrize("derived", [{"surrogate_key": "sk"}, {"version": "ver"}], ids=str)
def test_changed_dates_cover_the_derived_columns(new_hive_table, spark, derived):
    table = new_hive_table(derived=derived)
    days = [[1, status, f"2024010{day}"] for day, status in enumerate(["a", "bad", "a", "a"], 1)]
    table.backfill(frame(spark, days, "id int, status string, dt string"))
    assert changed(table.load(frame(spark, [[1, "a"]]), "2024-01-02")) == ["2024-01-02 onwards"]


@pytest.mark.ci
def test_events_of_days_that_are_not_loaded_count_for_the_next_loaded_date(new_hive_table, spark):
    table = new_hive_table(time_zone="UTC", changes={"time_column": "at"})
    first = table.load_changes(events(spark, ["a", "2024-01-01 09:00"]), "2024-01-02")
    second = table.load_changes(events(spark, ["b", "2024-01-03 09:00"], ["c", "2024-01-04 09:00"]), "2024-01-05")
    assert [(r.inserted, r.updated, r.unchanged) for r in (first, second)] == [(1, 0, 0), (0, 1, 0)]


@pytest.mark.parametrize("at", ["9999-12-31T23:59:59Z", "9999-12-31T00:00:00Z", "0001-01-01T00:00:00+14:00"])
def test_event_time_that_no_table_can_hold(new_hive_table, spark, at):
    table = new_hive_table(time_zone="Asia/Shanghai", changes={"time_column": "at"})
    with pytest.raises(SourceError, match="no table can hold"):
        table.load_changes(frame(spark, [[1, at]], "id int, at timestamp"), "2024-01-01")


@pytest.mark.ci
def test_rollback_leaves_a_date_that_has_not_expired(new_hive_table, spark):
    table = new_hive_table()
    table.backfill(frame(spark, [[1, "a", "20240101"], [1, "b", "20240105"]], "id int, status string, dt string"))
    table.expire("2024-01-03")
    with pytest.raises(ExpiredError, match="would leave none"):
        table.rollback("2024-01-04")
    assert table.status().loaded_days == 1
