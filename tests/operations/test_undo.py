"""The record of replaced versions: `known_at`, `undo` and `changes_since`."""

import datetime as dt
from pathlib import Path

import pytest
from pyspark.sql import functions as F

from tests.support.chaos import Killed, stop
from tests.support.drops import put
from tests.support.frames import assert_rows, assert_same, frame
from tests.support.marks import slow, slow_on_delta
from tests.support.shapes import ALL_DERIVED, SHAPES
from tests.support.storage import stored_table
from zipper_spark import ConfigError, ExpiredError, OutOfOrderError
from zipper_spark.storage.ledger.parquet import ParquetLedger

STATE = "id int, status string"


def day(number):
    return dt.date(2024, 1, number)


def load(table, number, *statuses):
    return table.load(frame(table.spark, [[key, s] for key, s in enumerate(statuses, 1) if s]), day(number))


def frozen(rows):
    return rows.localCheckpoint()


@slow_on_delta
@pytest.mark.parametrize("shape", ["derived", *slow(*sorted(SHAPES.keys() - {"derived"}))])
def test_wrong_correction_is_undone_and_later_days_stay(shape, new_table):
    table, right = new_table(**SHAPES[shape]), new_table(**SHAPES[shape])
    for each in (table, right):
        load(each, 1, "a", "a")
        load(each, 2, "b", "a")
    before = frozen(table.history())
    wrong = load(table, 2, "wrong", None, "stray").seq
    then = table.history(known_at=wrong - 1)
    for each in (table, right):
        load(each, 3, "b", "c")
    assert table.undo(wrong, dry_run=True).notes == ["Without run 3, 3 key(s) read differently."]

    result = table.undo(wrong)

    assert result.changed_dates[0].first == day(2)
    assert_same(table.history(), right.history())
    assert_same(then, before)  # though the table has changed since the question
    assert_rows(table.as_of(day(2), known_at=wrong), [[1, "wrong"], [3, "stray"]], STATE)
    assert table.verify(warnings=True) == []


@pytest.mark.ci
def test_runs_are_undone_from_the_top_and_status_says_which(new_hive_table):
    table = new_hive_table()
    for status in "abc":
        load(table, 1, status)
    assert table.status().undoable_runs == [3]
    with pytest.raises(OutOfOrderError, match=r"run 3 has replaced 2024-01-01.*undo CONFIG --run 3"):
        table.undo(2)
    table.undo(3)
    table.undo(2)
    assert_rows(table.current(), [[1, "a"]], STATE)


@pytest.mark.ci
def test_undo_of_a_rollback_and_of_a_day_between_others(new_hive_table, spark):
    table = new_hive_table()
    for number, status in enumerate("abc", 1):
        load(table, number, status)
    whole = frozen(table.history())
    table.undo(table.rollback(day(2)).seq)
    assert_same(table.history(), whole)

    table.undo(2)

    assert_rows(table.history(), [[1, "a", "20240101", "20240102"], [1, "c", "20240103", "99991231"]])
    assert list(map(str, table.status().missing_dates)) == ["2024-01-02"]
    daily = list(table.views())[1]
    assert_rows(spark.table(daily).select("dt"), [["20240101"], ["20240103"]], "dt string")


@pytest.mark.ci
def test_values_that_were_overwritten_and_columns_that_were_added(new_hive_table, spark):
    table = new_hive_table(overwrite="status")
    load(table, 1, "a")
    between = dt.datetime.now()
    table.load(frame(spark, [[1, "b", None]], "id int, status string, tier int"), day(2))

    assert_rows(table.history(known_at=between), [[1, "a", "20240101", "99991231"]])
    table.undo(2)
    assert_rows(table.current().drop("tier"), [[1, "a"]], STATE)


@pytest.mark.ci
@pytest.mark.parametrize("grain", [*slow("day"), "event"])
def test_batch_with_late_events(grain, new_hive_table, tmp_path):
    log = {1: "1,a,I,2024-01-01 01:00:00", 2: "1,late,U,2024-01-01 05:00:00", 3: "2,a,I,2024-01-03 01:00:00"}
    put(tmp_path, {f"2024010{n}.csv": f"id,status,op,at\n{row}" for n, row in log.items()})
    table = new_hive_table(
        source={"path": f"{tmp_path}/{{date}}.csv"},
        changes={"time_column": "at"},
        time_zone="UTC",
        validity={"type": "timestamp", "grain": grain},
    )
    shown = [table.run(day(n)) and frozen(table.history()) for n in log]
    for seq, rows in enumerate(shown, 1):
        assert_same(table.history(known_at=seq), rows)
    with pytest.raises(OutOfOrderError, match="run 3"):
        table.undo(2)

    table.undo(3)
    table.undo(2)

    assert_same(table.history(), shown[0])
    table.run(day(3))
    assert_same(table.history(), shown[2])


@pytest.mark.parametrize("table_format", ["hive", *slow("delta")])
@pytest.mark.ci
def test_no_side_row_and_no_undo_has_an_erased_key(new_table, spark, monkeypatch):
    table, columns = new_table(rules={"r": {"check": "status != 'z'", "else": "hold"}}), "id string, status string"
    table.load(frame(spark, [["gone", "a"], ["kept", "a"]], columns), day(1))
    table.load(frame(spark, [["gone", "z"], ["kept", "b"]], columns), day(2))
    dropping = table.load(frame(spark, [["kept", "c"]], columns), day(1)).seq
    with monkeypatch.context() as patch, pytest.raises(Killed):  # leaves orphans
        stop(patch, ParquetLedger, "write_side_rows", "after")
        table.load(frame(spark, [["gone", "b"], ["kept", "c"]], columns), day(1))

    forgetting = table.forget([{"id": "gone"}]).seq

    folder = Path(stored_table(table).ledger.directory("side").removeprefix("file:"))
    files = [str(path) for path in folder.rglob("*.parquet")]
    assert_rows(spark.read.schema("id string").parquet(*files).distinct(), [["kept"]], "id string")
    with pytest.raises(ConfigError, match="cannot be undone"):
        table.undo(forgetting)
    table.undo(dropping)
    assert_rows(table.history().select("id", "status"), [["kept", "a"], ["kept", "b"]], columns)
    assert table.rejects().isEmpty()


@pytest.mark.ci
def test_table_of_the_release_is_recorded_from_its_next_run_on(new_hive_table, spark, last_release):
    table = new_hive_table()
    released = last_release.ZipperTable.from_config(spark, {"table": table.config.table, "keys": ["id"]})
    load(released, 1, "a")
    load(released, 2, "b")
    before = frozen(table.history())

    table.undo(load(table, 1, "wrong").seq)

    assert_same(table.history(), before)
    assert_same(table.history(known_at=2), before)
    for ask in (lambda: table.history(known_at=1), lambda: table.changes_since(1), lambda: table.undo(2)):
        with pytest.raises(ExpiredError, match="kept no record"):
            ask()


@pytest.mark.slow
def test_downstream_table_equals_a_rebuild(new_table, spark, tmp_path):
    log = {3: "2,c,U,2024-01-03 01:00:00", 4: "3,late,U,2024-01-03 05:00:00", 5: "1,,D,2024-01-05 01:00:00"}
    put(tmp_path, {f"2024010{n}.csv": f"id,status,op,at\n{row}" for n, row in log.items()})
    source = {"path": f"{tmp_path}/{{date}}.csv", "schema": "id int, status string, op string, at string"}
    table = new_table(derived=ALL_DERIVED, source=source, changes={"time_column": "at"}, time_zone="UTC")
    facts = frame(spark, [[key, str(day(n))] for key in (1, 2, 3) for n in range(1, 7)], "id int, dt string")
    steps = [
        lambda: load(table, 1, "a", "a", "a"),
        lambda: load(table, 2, "b", "a", "a"),
        lambda: load(table, 1, "b", None, "a"),
        *(lambda n=n: table.run(day(n)) for n in log),
        lambda: table.rollback(day(4)),
        lambda: table.forget([{"id": 2}]),
    ]
    downstream, seen = facts.selectExpr("*", "string(NULL) AS status", "string(NULL) AS sk"), 0
    for step in steps:
        seq = step().seq
        changed = table.changes_since(seen, known_keys=downstream).withColumnRenamed("id", "key")
        is_due = "id = key AND date(dt) >= first AND (last IS NULL OR date(dt) <= last)"
        marked = frozen(downstream.join(changed, F.expr(is_due), "left"))
        redone = table.join_as_of(marked.where("key IS NOT NULL").select("id", "dt"))
        downstream, seen = frozen(marked.where("key IS NULL").select(*redone.columns).union(redone)), seq
        assert_same(downstream, table.join_as_of(facts))

    with pytest.raises(ConfigError, match="known_keys"):
        table.changes_since(seen - 1)
    assert table.changes_since(seen).isEmpty()


@pytest.mark.ci
def test_changes_since_names_the_dates(new_hive_table):
    table = new_hive_table()
    load(table, 1, "a", "a", "a")
    load(table, 3, "a", "a", "a")
    load(table, 1, "b", "a", "a")
    load(table, 4, "a", "b", "a")
    assert_rows(table.changes_since(2), [[1, day(1), day(2)], [2, day(4), None]], "id int, first date, last date")
