"""Random sequences of operations. Each step runs by every plan that applies, and each must agree with the model.

A run costs the same for 10 rows as for 1,000, so one table holds the histories of many cases.
"""

import datetime as dt
import random
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import pytest

import zipper_spark
from tests.support import model
from tests.support.catalogs import needs_iceberg
from tests.support.forcing import by_every_plan
from tests.support.memory_format import Memory, memory_format
from tests.support.random_steps import DATES, NARROW, RULES, History, apply_to_table
from tests.support.scenario import CONVENTIONS, assert_equals_model
from tests.support.shapes import SHAPES, assert_versions
from tests.support.storage import live_files, stored_table
from zipper_spark import OutOfOrderError, SchemaError
from zipper_spark.history import scale
from zipper_spark.model.dates import days_between, to_date
from zipper_spark.storage import registry
from zipper_spark.storage.opening import begin

RANDOM_STEPS = 5
CASES = 75
OPTIONS = [
    {},
    {},
    {"missing_columns": "fill"},
    {"max_deleted_min_keys": 3},
    {"missing_keys": "keep"},
    {"ignore": ["note"]},
    {"overwrite": ["note"]},
]
REAL_STORAGE = {
    "repoint": {"publish": "repoint", "grace_hours": 0},
    "vectors": {"format": "delta", "deletion_vectors": True},
    "overwrite": {"publish": "overwrite", "grace_hours": 0},
    "delta": {"format": "delta"},
    "orc": {"publish": "repoint", "stored_as": "orc", "grace_hours": 0},
}
LAKE_STORAGE = {"ledger": {"format": "delta", "ledger": "delta"}, "iceberg": {"format": "iceberg"}}


ALL_SHAPES = {**SHAPES, **{name: {"validity": validity} for name, validity in CONVENTIONS.items()}}
# Every shape that differs in its plans, and every way to store a table: 1,050 histories.
IN_CI = {
    "default": "repoint",
    "oracle": "delta",
    "int_half_open": "orc",
    "iso_half_open": "overwrite",
    "derived": "memory",
    "unpartitioned": "vectors",
    "by_flag": "repoint",
    "by_flag_and_end": "memory",
    "by_month": "repoint",
    "null_end": "memory",
    "text_end": "memory",
    "timestamps": "repoint",
    "dbt": "memory",
    "text_times_by_boolean": "memory",
}


def sequences():
    for seed, (shape, storage) in enumerate(IN_CI.items()):
        yield pytest.param(seed, shape, storage, CASES, marks=[pytest.mark.ci] * bool(seed))
    # Only with a single case does a day often change nothing, or empty a partition.
    storages = [*REAL_STORAGE, "memory", "memory"]
    for seed in range(100, 142):
        shape, storage = list(ALL_SHAPES)[seed % len(ALL_SHAPES)], storages[seed % len(storages)]
        yield pytest.param(seed, shape, storage, 1 if seed % 3 else CASES, marks=pytest.mark.slow)
    yield pytest.param(150, "derived", "ledger", CASES, marks=pytest.mark.slow)
    for seed, shape in enumerate(["default", "derived", "unpartitioned", "by_flag", "by_month", "dbt", "oracle"], 160):
        yield pytest.param(
            seed, shape, "iceberg", CASES if seed % 4 < 3 else 1, marks=[pytest.mark.slow, needs_iceberg]
        )


def sequences_with_times():
    """Each has a shape, a storage, whether its rows have times, and whether its snapshots have."""
    yield pytest.param(200, "dbt", "memory", True, False, marks=pytest.mark.slow)
    yield pytest.param(202, "timestamps", "repoint", True, True, marks=pytest.mark.ci)
    shapes, storages = ["text_times_by_boolean", "timestamps", "dbt"], ["memory", *REAL_STORAGE, "memory"]
    for seed in range(203, 215):
        times = seed % 4 != 3, seed % 4 > 0
        yield pytest.param(seed, shapes[seed % 3], storages[seed % len(storages)], *times, marks=pytest.mark.slow)
    yield pytest.param(215, "timestamps", "iceberg", True, True, marks=[pytest.mark.slow, needs_iceberg])


def state_on(days, date, untracked):
    earlier = [day for day in days if day <= date]
    state = days[max(earlier)].state if earlier else {}
    return {
        key: {name: value for name, value in row.items() if value is not None and name not in untracked}
        for key, row in state.items()
    }


def versions_on(reference, date, untracked):
    """All that a reader can see of that day, at any time of it."""
    names, end = list(reference.columns), f"{date} 24"
    return {
        (
            frozenset(
                (name, value) for name, value in zip(names, values) if value is not None and name not in untracked
            ),
            max(since, date),
            min(until or end, end),
        )
        for *values, since, until in reference.history()
        if since < end and (until or end) > date
    }


def assert_result_matches(result, before, reference, untracked, has_carried_values):
    after = reference.days
    for counts in result.days:
        date = str(counts.date)
        old, new = (state_on(after, str(counts.date - dt.timedelta(days=back)), untracked) for back in (1, 0))
        if date in after and after[date].earlier:
            old = state_on({date: after[date].earlier[-1]}, date, untracked)
        both = old.keys() & new.keys()
        updated = sum(old[key] != new[key] for key in both)
        expected = len(new) - len(both), updated, len(old) - len(both), len(both) - updated
        assert (counts.inserted, counts.updated, counts.deleted, counts.unchanged) == expected
    for date in map(str, days_between(to_date(DATES[0]), to_date(DATES[-1]))):
        is_listed = any(str(first) <= date <= str(last or "9999") for first, last in result.changed_dates)
        has_changed = versions_on(before, date, untracked) != versions_on(reference, date, untracked)
        assert is_listed == has_changed or (is_listed and (untracked or has_carried_values)), date


def assert_partitions_have_their_files(table):
    """A Hive partition whose directory is gone would read as empty, with no error."""
    if table.config.format == "delta":
        assert all(file.is_file() for file in live_files(table.history()))
    if table.config.format != "hive":
        return
    stored = stored_table(table)
    with begin(stored, heal=False) as transaction:
        recorded = transaction.whole_state.partitions
    for label, place in stored.partitions.locations(sorted(stored.partitions.labels())).items():
        assert list(Path(place.removeprefix("file:")).glob("part-*")), place
        assert stored.partitions.digest_of(place) == recorded[label].files, place


def assert_step_agrees(table, history, step, schema, shape, monkeypatch):
    """Returns the names of the plans that were tried."""
    reference, before, tried = history.model, replace(history.model, days=dict(history.model.days)), set()
    try:
        history.apply(step, schema)
    except model.ZipperError as refusal:
        # The model refuses for the earliest date. A run looks at the order and the columns of all its dates first.
        earlier = (OutOfOrderError, SchemaError) if "days" in step else ()
        with pytest.raises((getattr(zipper_spark, type(refusal).__name__), *earlier)):
            apply_to_table(table, step, schema)
        assert_equals_model(table, reference, shape, untracked=history.unpromised)
        return tried
    untracked, derived = [*reference.ignore, *reference.overwrite], table.config.derived
    operation = partial(apply_to_table, table, step, schema)
    for plan, result, rehearsed in by_every_plan(operation, monkeypatch, may_rehearse=bool(before.days)):
        print("by", plan)
        assert_result_matches(result, before, reference, untracked, derived.version or derived.surrogate_key)
        if rehearsed:
            assert_versions(rehearsed, reference.history(), reference.columns.values(), shape, "", history.unpromised)
        tried.add(plan)
    assert_equals_model(table, reference, shape, untracked=history.unpromised)
    return tried


@pytest.fixture
def follow_sequence(new_hive_table, monkeypatch, request):
    """Runs a random sequence. It returns the names of the plans that were tried."""

    def follow(seed, shape, storage, cases, options, steps=RANDOM_STEPS):
        draw, is_real = random.Random(seed), storage != "memory"
        monkeypatch.setitem(registry.FORMATS, "memory", memory_format(Memory()))
        rules = RULES if seed % 3 != 1 else {}
        stored = {**REAL_STORAGE, **LAKE_STORAGE}.get(storage, {"format": "memory"})
        table = new_hive_table(**shape, **options, **rules, **stored)
        has_ballast, has_times_of_day = (
            storage == "vectors" or draw.random() < 0.5,
            table.config.validity.grain == "event",
        )
        history = History(draw, options, cases, has_ballast, is_real, bool(rules), has_times_of_day)
        if seed % 2:
            request.getfixturevalue("as_if_large")
            monkeypatch.setattr(scale, "_VALUES_PER_TASK", 16 * cases)
            monkeypatch.setattr(scale, "_MAX_BROADCAST_ROWS", 2 * cases)

        tried = set()
        for step, schema in chain(history.first_steps(), (history.draw_step() for _ in range(steps))):
            print(str(step)[:2000])  # shown if the test fails
            tried |= assert_step_agrees(table, history, step, schema, shape, monkeypatch)
            if is_real:
                assert_partitions_have_their_files(table)

        assert table.verify(warnings=True) == []
        for seq in range(1, len(history.model.runs) + 1):
            then = history.model.known_at(seq)
            rows = table.history(known_at=seq)
            assert_versions(rows, then.history(), then.columns.values(), shape, "", history.unpromised)
        if is_real:
            assert table.status().loaded_days == len(history.model.days)
        return tried

    return follow


@pytest.mark.parametrize(("seed", "shape", "storage", "cases"), list(sequences()))
def test_every_plan_equals_the_model_after_every_step(seed, shape, storage, cases, follow_sequence):
    tries_every_plan = storage == "repoint" and seed < len(IN_CI)
    options = OPTIONS[seed % len(OPTIONS)]
    if tries_every_plan:
        options = {"ignore": ["note"]} if shape == "by_month" else {}
    tried = follow_sequence(seed, ALL_SHAPES[shape], storage, cases, options)
    assert not tries_every_plan or tried >= {"one_pass", "append", "splice"}


@pytest.mark.parametrize(
    ("seed", "shape", "storage", "has_row_times", "has_times_of_day"), list(sequences_with_times())
)
def test_starts_equal_the_model_after_every_step(
    seed, shape, storage, has_row_times, has_times_of_day, follow_sequence
):
    shape = {
        **SHAPES[shape],
        "validity": {**SHAPES[shape]["validity"], "grain": "event" if has_times_of_day else "day"},
    }
    options = {
        **({"updated_at": "note"} if has_row_times else {}),
        **({"missing_keys": "keep"} if seed % 5 == 4 else {}),
    }
    tried = follow_sequence(seed, shape, storage, CASES, options, steps=8)
    assert tried >= ({"splice"} if has_times_of_day and "missing_keys" in options else {"append", "splice"})


@pytest.mark.slow
@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("storage", ["repoint", "vectors"])
def test_starts_move_as_dates_come_between_and_go(storage, new_hive_table, monkeypatch):
    """A random sequence seldom does this: it moves the starts of keys that the run does not otherwise touch."""
    monkeypatch.setattr(scale, "_VALUES_PER_TASK", 16 * CASES)
    shape = {**SHAPES["timestamps"], "derived": SHAPES["derived"]["derived"]}
    table = new_hive_table(**shape, updated_at="note", **RULES, **REAL_STORAGE[storage])
    history = History(random.Random(1), {"updated_at": "note"}, CASES, False, True, True)
    for target in (DATES[1], DATES[5], DATES[3], DATES[0], DATES[4], 3, DATES[5], 4, DATES[6], 6):
        step = {"op": "undo", "run": target}
        if isinstance(target, str):
            step = {"op": "load", "date": target, "force": True, "rows": history.snapshot(NARROW, is_sound=True)}
        assert assert_step_agrees(table, history, step, NARROW, shape, monkeypatch)
    assert table.verify(warnings=True) == []
