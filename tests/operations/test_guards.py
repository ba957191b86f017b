"""Dates and inputs that look like mistakes."""

import datetime as dt

import pytest

from tests.support.drops import put
from tests.support.frames import assert_rows, frame
from zipper_spark import GuardError, SourceError

CURRENT = "id string, status string"


@pytest.mark.ci
def test_source_without_dates_does_not_overwrite_the_past(new_hive_table, tmp_path):
    table = new_hive_table(source={"path": f"{tmp_path}/now.csv"})
    for day, status in enumerate("ab", 1):
        put(tmp_path, {"now.csv": f"id,status\n1,{status}"})
        table.run(f"2024-01-0{day}")
    with pytest.raises(SourceError, match=r"has no dates.*--force"):
        table.run("2024-01-01")
    assert_rows(table.as_of("2024-01-01"), [["1", "a"]], CURRENT)
    assert table.run("2024-01-01", force=True, dry_run=True).changed_dates


def test_date_after_tomorrow_needs_force(new_hive_table, spark):
    table, rows, today = new_hive_table(), frame(spark, [[1, "a"]]), dt.date.today()
    later = today + dt.timedelta(days=3)
    for load in (table.load, table.load_changes, lambda rows, day: table.backfill(rows.selectExpr("*", f"'{day}' dt"))):
        with pytest.raises(GuardError, match="after tomorrow"):
            load(rows, later)
    assert table.load(rows, today + dt.timedelta(days=1), dry_run=True).inserted == 1
    table.load(rows, later, force=True)
    assert "current rows stay" in table.load(rows, today, dry_run=True).notes[0]


@pytest.mark.slow
def test_future_date_that_the_release_let_in_stops_the_nights(new_hive_table, spark, last_release):
    table, rows = new_hive_table(), frame(spark, [[1, "a"]])
    last_release.ZipperTable.from_config(spark, {"table": table.config.table, "keys": ["id"]}).load(rows, "2204-01-01")
    with pytest.raises(GuardError, match="rollback CONFIG --date 2204-01-01"):
        table.load(rows, "2024-01-02")
    table.rollback("2204-01-01")
    assert table.load(rows, "2024-01-02").inserted == 1


def snapshot(spark, emptied=0, rare=5):
    """200 of its 400 keys have a `tier`, and a few a `note`."""
    tier, note = f"if(id >= {emptied} AND id < 200, 1, NULL) AS tier", f"if(id < {rare}, 'x', NULL) AS note"
    return spark.range(400).selectExpr("id", tier, note)


@pytest.mark.parametrize("plan", ["small", pytest.param("large", marks=pytest.mark.ci)])
def test_column_that_turns_null_for_nine_in_ten(new_hive_table, spark, request, plan, monkeypatch):
    if plan == "large":
        monkeypatch.setattr("zipper_spark.history.scale.SMALL_INPUT_BYTES", 0)
    table = new_hive_table()
    table.load(snapshot(spark), "2024-01-01")
    with pytest.raises(GuardError, match="NULL in 'tier' for 180 of the 200 keys that had a value\\. Nothing"):
        table.load(snapshot(spark, emptied=180, rare=0), "2024-01-02")
    assert table.load(snapshot(spark, emptied=200), "2024-01-02", force=True, dry_run=True).updated == 200
    assert table.load(snapshot(spark, emptied=179, rare=0), "2024-01-02").updated == 179


@pytest.mark.slow
def test_emptied_column_in_a_backfill_a_correction_and_a_batch(new_hive_table, spark):
    table, whole, empty = new_hive_table(missing_columns="fill"), snapshot(spark), snapshot(spark, emptied=200)
    days = [rows.selectExpr("*", f"'2024010{day}' AS dt") for day, rows in enumerate([whole, empty, whole], 1)]
    with pytest.raises(GuardError, match=r"2024-01-02.*'tier'"):
        table.backfill(days[0].union(days[1]).union(days[2]))
    table.backfill(days[0].union(days[2]))
    for load, day in ((table.load, "2024-01-02"), (table.load_changes, "2024-01-04")):
        with pytest.raises(GuardError, match="'tier' for 200 of the 200"):
            load(empty, day)
    assert table.load(whole.drop("tier"), "2024-01-04").updated == 200


@pytest.mark.ci
@pytest.mark.parametrize("at", ["2024-01-03", "2024-01-02"], ids=["on time", "late"])
def test_limits_that_a_log_spells_out_apply(new_hive_table, spark, at):
    def batch(op, day, keys=200, status="a"):
        return spark.range(keys).selectExpr("id", f"'{status}' AS status", f"'{op}' AS op", f"'{day} 09:00' AS at")

    log = {"time_zone": "UTC", "changes": {"time_column": "at"}}
    table, unlimited = new_hive_table(max_deleted=0.1, max_updated=0.5, **log), new_hive_table(**log)
    for each in (table, unlimited):
        each.backfill(batch("I", "2024-01-01").selectExpr("*", "'20240101' AS dt"), dates=["20240101", "20240102"])
    with pytest.raises(GuardError, match="batch of 2024-01-03 deletes 21 of 200"):
        table.load_changes(batch("D", at, keys=21), "2024-01-03")
    with pytest.raises(GuardError, match="updates 101 of 200"):
        table.load_changes(batch("U", at, keys=101, status="b"), "2024-01-03")
    table.load_changes(batch("D", at, keys=20), "2024-01-03")
    unlimited.load_changes(batch("D", at), "2024-01-03")
    assert (table.current().count(), unlimited.current().count()) == (180, 0)
