"""Random sequences of operations: after every step, the table equals the reference model."""

import datetime as dt
import random
from pathlib import Path

import pytest

import zipper_spark
from tests.support import model
from tests.support.memory_format import Memory, memory_format
from tests.support.random_steps import DATES, History, apply_to_table
from tests.support.scenario import CONVENTIONS, assert_equals_model
from tests.support.shapes import SHAPES
from tests.support.storage import live_files, stored_table
from zipper_spark.storage import registry
from zipper_spark.storage.opening import begin

STEPS = 7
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


def sequences():
    """Every fifth is on a real format. Two in three draw a shape other than the default."""
    for seed in range(200):
        storage = "memory" if seed % 5 else list(REAL_STORAGE)[seed // 5 % len(REAL_STORAGE)]
        marks = [] if seed in (1, 2) else pytest.mark.ci if seed <= 5 else pytest.mark.slow
        yield pytest.param(seed, storage, marks=marks)


def state_on(days, date, untracked):
    earlier = [day for day in days if day <= date]
    state = days[max(earlier)].state if earlier else {}
    return {
        key: {name: value for name, value in row.items() if value is not None and name not in untracked}
        for key, row in state.items()
    }


def assert_result_matches(result, before, after, untracked, has_carried_values):
    for counts in result.days:
        old, new = (state_on(after, str(counts.date - dt.timedelta(days=back)), untracked) for back in (1, 0))
        both = old.keys() & new.keys()
        updated = sum(old[key] != new[key] for key in both)
        expected = len(new) - len(both), updated, len(old) - len(both), len(both) - updated
        assert (counts.inserted, counts.updated, counts.deleted, counts.unchanged) == expected
    for date in DATES:
        is_listed = any(str(first) <= date <= str(last or "9999") for first, last in result.changed_dates)
        has_changed = state_on(before, date, untracked) != state_on(after, date, untracked)
        assert is_listed == has_changed or (is_listed and (untracked or has_carried_values)), date


def assert_partitions_have_their_files(table):
    """A Hive partition whose directory is gone would read as empty, with no error."""
    if table.config.format == "delta":
        assert all(file.is_file() for file in live_files(table.history()))
        return
    stored = stored_table(table)
    with begin(stored, heal=False) as transaction:
        recorded = transaction.whole_state.partitions
    for label, place in stored.partitions.locations(sorted(stored.partitions.labels())).items():
        assert list(Path(place.removeprefix("file:")).glob("part-*")), place
        assert stored.partitions.digest_of(place) == recorded[label].files, place


@pytest.mark.parametrize(("seed", "storage"), list(sequences()))
def test_table_equals_model_after_every_step(seed, storage, new_hive_table, monkeypatch, request):
    draw = random.Random(seed)
    validity, options = CONVENTIONS[draw.choice(["default", "oracle", *CONVENTIONS])], draw.choice(OPTIONS)
    untracked = options.get("ignore", []) + options.get("overwrite", [])
    monkeypatch.setitem(registry.FORMATS, "memory", memory_format(Memory()))
    shape = {"validity": validity} if seed % 3 == 1 else SHAPES[random.Random(-seed).choice(list(SHAPES))]
    table = new_hive_table(**shape, **options, **REAL_STORAGE.get(storage, {"format": "memory"}))
    history = History(draw, options, storage == "vectors" or draw.random() < 0.5, has_ledger=storage != "memory")
    reference, has_only_appended = history.model, True
    if draw.random() < 0.4:
        request.getfixturevalue("as_if_large")
    for _ in range(STEPS):
        step, schema = history.draw_step()
        before = dict(reference.days)
        print(step)  # shown if the test fails
        try:
            history.apply(step, schema)
        except model.ZipperError as refusal:
            with pytest.raises(getattr(zipper_spark, type(refusal).__name__)):
                apply_to_table(table, step, schema)
        else:
            carried = table.config.derived.version or table.config.derived.surrogate_key
            assert_result_matches(apply_to_table(table, step, schema), before, reference.days, untracked, carried)
            has_only_appended &= sorted(reference.days.items())[: len(before)] == sorted(before.items())
        # Once a date has been replaced, the promise no longer covers the untracked columns.
        assert_equals_model(table, reference, shape, untracked=() if has_only_appended else untracked)
        if storage != "memory" and reference.columns:
            assert_partitions_have_their_files(table)
    if reference.columns:
        assert table.verify(warnings=True) == []
    if reference.columns and storage != "memory":
        assert table.status().loaded_days == len(reference.days)
