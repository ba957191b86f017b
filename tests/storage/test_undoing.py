"""The ledger's plans for `undo` and `known_at`, carried out on plain states and compared with the model. No Spark."""

import datetime as dt
import random
from dataclasses import replace

import pytest

import zipper_spark
from tests.support import model
from tests.support.random_steps import DATES, History
from zipper_spark import ConfigError, ExpiredError
from zipper_spark.model.calendar import Day
from zipper_spark.model.dates import ONE_DAY, days_between, to_date
from zipper_spark.model.table_config import TableConfig
from zipper_spark.storage.ledger import codec
from zipper_spark.storage.ledger.entry import Entry, Kind, SideRows
from zipper_spark.storage.ledger.retracing import retrace, run_at
from zipper_spark.storage.ledger.state import State
from zipper_spark.storage.ledger.undoing import plan_undo

CONFIG = TableConfig("t", ("id",))
ALL_DAYS = list(days_between(to_date(DATES[0]) - ONE_DAY, to_date(DATES[-1]) + ONE_DAY))


def recorded(entries, entry):
    entry = replace(entry, seq=len(entries) + 1, changed_dates=())
    return [*entries, codec.decode(codec.encode(State().after(entries).with_head(entry, CONFIG)))]


def loading(*days, **fields):
    return Entry(0, "load", {dt.date(2024, 1, day): Day(frozenset(), False) for day in days}, **fields)


def ledger_of(*entries):
    ledger = []
    for entry in entries:
        ledger = recorded(ledger, entry)
    return ledger


def entry_for(step, reference):
    if step["op"] == "rollback":
        return Entry(0, "rollback", dropped_from=to_date(step["date"]))
    seq = len(reference.runs)
    loaded = {
        to_date(date): Day(day.delivered, day.partial, bad_rows=seq * bool(day.held))
        for date, day in reference.days.items()
        if day.run == seq
    }
    return Entry(0, "forget" if step["op"] == "forget" else "load", loaded)


def state_on(days, day):
    earlier = [date for date in days if date <= str(day)]
    return days[max(earlier)].state if earlier else {}


def assert_pieces_give(reference, pieces, old, now):
    previous = {}
    for day in ALL_DAYS:
        (piece,) = [piece for piece in pieces if piece.first <= day < piece.until]
        state = state_on(old if piece.is_old else now, min(day, piece.last))
        loaded = [date for date in reference.days if date <= str(day)]
        held = reference.days[max(loaded)].held if loaded else frozenset()
        previous = model.holding(state, held, previous)
        assert previous == state_on(reference.days, day), day


def test_undo_is_refused_and_planned_as_the_model_does_it():
    outcomes = {"refused": 0, "whole": 0, "in pieces": 0}
    for seed in range(400):
        history = History(random.Random(seed), {"missing_columns": "fill"}, 1, False, False, has_rules=seed % 2)
        reference, entries = history.model, []
        for step, schema in (history.draw_step() for _ in range(14)):
            now = dict(reference.days)
            try:
                history.apply(step, schema)
            except model.ZipperError as refusal:
                # A refusal for a held key depends on the rows, which the plan does not see.
                if step["op"] == "undo" and refusal.args == (step["run"],):
                    with pytest.raises(getattr(zipper_spark, type(refusal).__name__)):
                        plan_undo(entries, State().after(entries), step["run"], CONFIG)
                    outcomes["refused"] += 1
                continue
            if step["op"] == "undo":
                plan = plan_undo(entries, State().after(entries), step["run"], CONFIG)
                old = reference.known_at(step["run"] - 1).days if step["run"] > 1 else {}
                assert_pieces_give(reference, plan.pieces, old, now)
                outcomes["in pieces" if plan.pieces[1:] else "whole"] += 1
                entries = recorded(entries, plan.entry)
            elif len(reference.runs) > len(entries):
                entries = recorded(entries, entry_for(step, reference))
            days = State().after(entries).days
            assert {str(d): day.partial for d, day in days.items()} == {
                d: day.partial for d, day in reference.days.items()
            }
    assert min(outcomes.values()) > 50, outcomes


def record(run, directory="side/x", age_in_days=0):
    return SideRows(Kind.REPLACED, run, directory, dt.datetime.now().timestamp() - age_in_days * 86_400)


def retraced(entries, seq, config=CONFIG):
    return retrace(entries, replace(State().after(entries), last=entries[-1]), seq, config)


def test_versions_are_cut_at_the_lowest_last_date_on_the_way():
    rollback = Entry(0, "rollback", dropped_from=dt.date(2024, 1, 3), side_rows=[record(2)])
    entries = ledger_of(loading(1, 2, 3, 4), rollback, loading(5), loading(2, side_rows=[record(4)]))

    found = retraced(entries, 1)

    assert {rows.run: cut.day for rows, cut in found.records.items()} == {2: 4, 4: 2}
    assert found.cut.day == 2
    assert retraced(entries, 4).cut.day == 5


def test_what_lies_behind_the_record_is_refused_with_the_reason():
    entries = ledger_of(loading(1), loading(1, side_rows=[record(2, age_in_days=91)]), loading(2))
    with pytest.raises(ExpiredError, match="run 2 replaced are older than `keep_days`"):
        retraced(entries, 1)
    assert retraced(entries, 1, replace(CONFIG, keep_days=float("inf"))).records
    assert not retraced(entries, 2).records

    entries[1] = replace(entries[1], changed_dates=None)
    with pytest.raises(ExpiredError, match="run 2 came from a release that kept no record"):
        retraced(entries, 1)
    with pytest.raises(ExpiredError, match="kept no record"):
        plan_undo(entries, State().after(entries), 2, CONFIG)


def test_an_instant_names_the_last_run_before_it():
    entries = ledger_of(loading(1, committed_at=100), loading(2, committed_at=200))
    instants = (dt.datetime.fromtimestamp(second, dt.timezone.utc) for second in (100, 199, 200, 99))

    assert [run_at(entries, next(instants), CONFIG) for _ in range(3)] == [1, 1, 2]
    with pytest.raises(ExpiredError, match="no run before"):
        run_at(entries, next(instants), CONFIG)
    with pytest.raises(ConfigError, match="no run 3"):
        run_at(entries, 3, CONFIG)
