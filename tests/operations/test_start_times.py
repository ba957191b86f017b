"""`updated_at` and `at`. tests/test_plans_agree.py draws both at random; here are the rules by example."""

import datetime as dt

import pytest
import yaml

from tests.support.drops import put
from tests.support.frames import assert_rows, frame
from tests.support.marks import slow
from zipper_spark import ConfigError, ExpiredError, OutOfOrderError, SourceError, ZipperTable, draft_config
from zipper_spark.config.reading import load_config

COLUMNS = "id int, status string, modified string"
TEXT_TIMES = {"format": "yyyy-MM-dd HH:mm:ss", "open_end": "none"}
BY_ROW = {"validity": TEXT_TIMES, "time_zone": "Asia/Shanghai", "updated_at": "modified"}
BY_SNAPSHOT = {"validity": {**TEXT_TIMES, "grain": "event"}, "time_zone": "Asia/Shanghai"}


def time(day_and_time):
    return day_and_time and f"2024-01-{day_and_time}:00"[:19]


def load(table, day, *rows, **options):
    given = [[key, status, time(modified)] for key, status, modified in rows]
    return table.load(frame(table.spark, given, COLUMNS), dt.date(2024, 1, day), **options)


def assert_starts(table, *versions):
    expected = [[key, status, time(since), time(until)] for key, status, since, until in versions]
    assert_rows(table.history().drop("modified"), expected)


SNAPSHOTS = {
    5: [(1, "a", "01 08:00"), (2, "a", "05 09:00"), (3, "a", None), (4, "a", "05 09:00")],
    8: [(1, "b", "06 17:30"), (2, "b", "05 09:00"), (3, "b", "09 01:00")],
}


@pytest.mark.parametrize("order", [pytest.param((8, 5), marks=pytest.mark.ci), *slow((5, 8))], ids=str)
def test_version_starts_at_its_rows_time_within_its_dates_bounds(new_hive_table, order):
    table = new_hive_table(**BY_ROW)
    for day in order:
        load(table, day, *SNAPSHOTS[day])
    assert_starts(
        table,
        *[(1, "a", "01 08:00", "06 17:30"), (1, "b", "06 17:30", None)],
        *[(2, "a", "05 09:00", "08 00:00"), (2, "b", "08 00:00", None)],
        *[(3, "a", "05 00:00", "08 23:59:59"), (3, "b", "08 23:59:59", None)],
        (4, "a", "05 09:00", "08 00:00"),
    )
    rows = frame(table.spark, [[1, "b", time("06 17:30")]], COLUMNS)
    assert_rows(table.explain("2024-01-08", rows).select("column"), [["status"], ["modified"]], "column string")


@pytest.mark.slow
@pytest.mark.parametrize(
    "value",
    [
        "timestamp'2024-01-01 09:30:00Z'",
        "timestamp_ntz'2024-01-01 17:30:00'",
        "'2024/1/1 17:30'",
        "'2024-01-01T09:30:00Z'",
        "1704101400000",
    ],
)
def test_every_kind_of_time_gives_the_same_start(new_hive_table, spark, value):
    table = new_hive_table(**BY_ROW)
    table.load(spark.sql(f"SELECT 1 AS id, 'a' AS status, {value} AS modified"), "2024-01-01")
    assert_starts(table, (1, "a", "01 17:30", None))


@pytest.mark.slow
def test_value_that_is_no_time_is_refused_or_held(new_hive_table, spark):
    rows = frame(spark, [[1, "a", "yesterday"], [2, "a", ""]], COLUMNS)
    with pytest.raises(SourceError, match="`updated_at`, is no time: 'yesterday'"):
        new_hive_table(**BY_ROW).load(rows, "2024-01-01")
    table = new_hive_table(**BY_ROW, bad_rows="hold")
    assert table.load(rows, "2024-01-01").held == 1
    assert_starts(table, (2, "a", "01 00:00", None))


@pytest.mark.slow
def test_untracked_time_that_the_table_has_not_kept_is_asked_for(new_hive_table, spark):
    table = new_hive_table(**BY_ROW, ignore=["modified"])
    for day in (1, 2, 3):
        load(table, day, (1, "a", f"0{day} 08:00"))

    with pytest.raises(OutOfOrderError, match="up to 2024-01-03 again in one `backfill`"):
        load(table, 2, (1, "b", "02 08:00"))

    days = [[1, "b", time("02 08:00"), "20240102"], [1, "a", time("03 08:00"), "20240103"]]
    table.backfill(frame(spark, days, f"{COLUMNS}, dt string"))
    assert_starts(table, (1, "a", "01 08:00", "02 08:00"), (1, "b", "02 08:00", "03 08:00"), (1, "a", "03 08:00", None))


@pytest.mark.slow
def test_copy_keeps_the_bounds_and_expiry_ends_them(new_hive_table):
    old, table = new_hive_table(**BY_ROW), new_hive_table(**BY_ROW, format="delta")
    load(old, 1, (1, "a", "01 08:00"))
    load(old, 5, (1, "b", "03 08:00"))
    old.convert(table)

    load(table, 5, (1, "c", "04 08:00"))

    assert_starts(table, (1, "a", "01 08:00", "04 08:00"), (1, "c", "04 08:00", None))
    table.expire("2024-01-04")
    with pytest.raises(ExpiredError):
        load(table, 5, (1, "b", "03 08:00"))


@pytest.mark.ci
def test_snapshots_within_a_day_on_the_command_line(zipper, spark, tmp_path):
    config = {"table": "dw.hourly", "keys": ["id"], "source": {"path": "now.csv", "schema": "id int"}, **BY_SNAPSHOT}
    put(tmp_path, {"t.yaml": yaml.safe_dump(config)})
    table = ZipperTable.from_config(spark, "t.yaml")

    def run(options, rows, expect=0):
        put(tmp_path, {"now.csv": f"id,status\n{rows}"})
        return zipper(f"run t.yaml --date 2024-01-02 {options}", expect)

    run("--at 9:00", "1,a\n2,a")
    run("--at 11:00", "1,typo\n2,a")
    assert "1 updated, 1 deleted" in run("--at 11:00", "1,b").out
    assert "go forward" in run("--at 10:00", "1,c", expect=3).err
    assert_starts(table, (1, "a", "02 09:00", "02 11:00"), (1, "b", "02 11:00", None), (2, "a", "02 09:00", "02 11:00"))
    run("", "1,c")
    assert_starts(table, (1, "c", "02 00:00", None))


@pytest.mark.slow
def test_correction_lasts_until_the_next_dates_first_snapshot(new_hive_table):
    table = new_hive_table(**BY_SNAPSHOT)
    load(table, 1, (1, "b", None))
    load(table, 2, (1, "b", None), at="11:00")
    load(table, 2, (1, "c", None), at=dt.time(15))
    load(table, 1, (1, "a", None))
    assert_starts(table, (1, "a", "01 00:00", "02 11:00"), (1, "b", "02 11:00", "02 15:00"), (1, "c", "02 15:00", None))


@pytest.mark.ci
def test_starts_with_times_are_adopted_once_their_origin_is_named(spark):
    versions = [[1, "a", *map(time, ("01 08:00", "01 08:00", "02 09:00"))], [1, "b", *[time("02 09:00")] * 2, None]]
    frame(spark, versions, f"{COLUMNS}, sdate string, edate string").write.format("delta").saveAsTable("by_row")
    drafted = yaml.safe_load(draft_config(spark, "by_row"))
    assert drafted["updated_at"] == "modified"
    with pytest.raises(ConfigError, match="would start at midnight"):
        ZipperTable.from_config(spark, {**drafted, "updated_at": None}).adopt("2024-01-02")

    table = ZipperTable.from_config(spark, {**drafted, "validity": {**drafted["validity"], "grain": "event"}})
    table.adopt("2024-01-02")
    with pytest.raises(OutOfOrderError, match="has changes at 08:30:00 or later"):
        load(table, 2, (1, "c", "02 08:00"), at="08:30")
    load(table, 3, (1, "c", "03 17:30"))

    assert_starts(table, (1, "a", "01 08:00", "02 09:00"), (1, "b", "02 09:00", "03 17:30"), (1, "c", "03 17:30", None))


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"updated_at": "modified"}, "needs times of day"),
        ({**BY_ROW, "changes": {"time_column": "at"}}, "is for snapshots"),
        ({**BY_ROW, "overwrite": ["Modified"]}, "cannot be in `overwrite`"),
    ],
)
def test_updated_at_that_could_have_no_effect_is_refused(config, cause):
    with pytest.raises(ConfigError, match=cause):
        load_config({"table": "t", "keys": ["id"], **config})


@pytest.mark.parametrize(
    ("config", "date", "at", "cause"),
    [
        ({}, dt.datetime(2024, 1, 1, 11), None, "has a time of day"),
        (BY_ROW, "2024-01-01", "11:00", "grain: event"),
        (BY_SNAPSHOT, "2024-01-01", "24:00", "not a time of day"),
        (BY_SNAPSHOT, "2024-01-01", dt.time(11, tzinfo=dt.timezone.utc), "not a time of day"),
    ],
)
def test_time_that_the_table_cannot_keep_is_refused(new_hive_table, spark, config, date, at, cause):
    with pytest.raises(ConfigError, match=cause):
        new_hive_table(**config).load(frame(spark, [[1, "a", None]], COLUMNS), date, at=at)
