"""Catching up, and the guards that are off by default."""

import datetime as dt

import pytest

from tests.support.drops import put
from tests.support.frames import assert_rows, frame
from zipper_spark import GuardError
from zipper_spark.config.reading import load_config
from zipper_spark.history import guards
from zipper_spark.results import DayCounts

TEXT = "id string, status string, sdate string, edate string"


def january(day):
    return dt.date(2024, 1, day)


def config(**options):
    return load_config({"table": "t", "keys": ["id"], **options})


@pytest.mark.parametrize(
    ("options", "updated", "unchanged", "suspicion"),
    [
        ({}, 100, 0, None),
        ({"max_updated": 0.8}, 80, 20, None),
        ({"max_updated": 0.8}, 81, 19, "updates 81 of 100 keys (81%; max_updated is 0.8)"),
        ({"max_updated": 0}, 1, 99, "updates 1 of 100 keys (1%; max_updated is 0)"),
        ({"max_updated": 0.8}, 99, 0, None),
    ],
)
def test_share_of_updated_keys(options, updated, unchanged, suspicion):
    assert guards.suspicion(DayCounts(january(1), updated=updated, unchanged=unchanged), config(**options)) == suspicion


@pytest.mark.parametrize(
    ("last", "allowed", "refused"), [(10, [12], [13]), (10, [1, 12, 14], [1, 12, 15]), (None, [20, 22], [20, 23])]
)
def test_each_new_date_is_measured_from_the_one_before(last, allowed, refused):
    guards.require_no_long_gap(last and january(last), map(january, allowed), config(max_gap_days=2))
    with pytest.raises(GuardError, match=f"{january(refused[-1])} comes 3 days after"):
        guards.require_no_long_gap(last and january(last), map(january, refused), config(max_gap_days=2))


@pytest.mark.ci
def test_optional_guards_refuse_until_forced(new_hive_table, spark):
    table = new_hive_table(max_updated=0.5, max_deleted_min_keys=1, max_gap_days=31)
    table.load(frame(spark, [[1, "a"]]), "2024-01-01")
    events = spark.sql("SELECT 1 AS id, 'c' AS status, 'U' AS op, 1 AS seq")
    with pytest.raises(GuardError, match=r"max_updated is 0.5\)\. It changes 'status'"):
        table.load(frame(spark, [[1, None]]), "2024-01-02")
    with pytest.raises(GuardError, match="max_gap_days"):
        table.load_changes(events, "2042-01-02")
    assert table.load(frame(spark, [[1, None]]), "2024-01-02", force=True, dry_run=True).updated == 1
    assert table.load_changes(events, "2042-01-02", force=True, dry_run=True).updated == 1
    assert_rows(table.history(), [[1, "a", "20240101", "99991231"]])


@pytest.mark.slow
@pytest.mark.parametrize("table_format", ["hive", pytest.param("delta", marks=pytest.mark.slow)])
def test_catch_up_loads_what_the_source_has(new_table, tmp_path):
    days = {1: "1,before", 2: "1,a", 3: "", 5: "1,c", 6: "1,c\n2,d"}
    put(tmp_path, {f"2024010{day}.csv": f"id,status\n{rows}\n" for day, rows in days.items()})
    table = new_table(source={"path": f"{tmp_path}/{{date}}.csv"}, max_gap_days=2)
    assert len(table.run("2024-01-02", catch_up=True).days) == 1
    with pytest.raises(GuardError, match="max_gap_days"):
        table.run("2024-01-06")
    with pytest.raises(GuardError, match="2024-01-03 is empty"):
        table.run("2024-01-06", catch_up=True)

    put(tmp_path, {"20240103.csv": "id,status\n1,b\n"})
    result = table.run("2024-01-06", catch_up=True)

    assert result.notes == [
        "Caught up on 2024-01-03, 2024-01-05.",
        "These dates stay unloaded, because the source has no snapshot for them: 2024-01-04.",
    ]
    closed = [["1", "a", "20240102", "20240102"], ["1", "b", "20240103", "20240104"]]
    assert_rows(
        table.history(), [*closed, ["1", "c", "20240105", "99991231"], ["2", "d", "20240106", "99991231"]], TEXT
    )
    assert table.run("2024-01-06", catch_up=True).partitions == {}


@pytest.mark.ci
def test_source_without_dates_is_not_loaded_for_the_missed_ones(zipper, tmp_path):
    put(tmp_path, {"t.yaml": "table: missed.undated\nkeys: [id]\nsource: {query: SELECT 1 AS id}"})
    zipper("run t.yaml --date 20240101")
    assert "has no dates: 2024-01-02" in zipper("run t.yaml --date 20240103 --catch-up").out
    assert "Not loaded: 2024-01-02" in zipper("status t.yaml").out
