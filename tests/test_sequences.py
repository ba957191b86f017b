"""Random sequences of operations: after every step, the table equals the reference model."""

import datetime as dt
import random

import pytest

import zipper_spark
from tests.support import model
from tests.support.memory_store import MemoryStore
from tests.support.scenario import CONVENTIONS, apply_to_model, apply_to_table, assert_equals_model
from zipper_spark.stores import store_for

DATES = ["2024-02-26", "2024-02-28", "2024-02-29", "2024-03-01", "2024-03-02", "2024-03-05", "2024-03-06"]
NARROW = [("id", "int"), ("status", "string")]
STEPS = 6


def draw_step(draw, reference):
    schema = (
        [*NARROW, ("tier", "int")]
        if draw.random() < 0.15 or (len(reference.columns) > 2 and draw.random() < 0.7)
        else NARROW
    )

    def row(key):
        return [key, draw.choice(["a", "a", "b", None]), draw.choice([None, None, 7])][: len(schema)]

    def snapshot():
        rows = [row(key) for key in (None, 0, 1, 2) if draw.random() < 0.8]
        return rows + ([draw.choice([rows[0], rows[0], row(1)])] if rows and draw.random() < 0.12 else [])

    def events():
        return [
            [*row(draw.choice([None, 0, 1])), draw.choice("IUD"), draw.randrange(9)] for _ in range(draw.randrange(5))
        ]

    last = max(reference.days, default=DATES[0])
    op = draw.choices(
        ["load", "backfill", "load_changes", "replay", "rollback"], [8, 5, 3, 2, 2 * bool(reference.days)]
    )[0]
    step = {"op": op, "date": draw.choice(DATES), "force": draw.random() < 0.2}
    if op == "load":
        step["rows"] = snapshot()
    elif op == "backfill":
        step["days"] = {day: snapshot() for day in draw.sample(DATES, draw.randint(2, 4))}
    elif op == "load_changes":
        step.update(rows=events(), date=draw.choice([step["date"], *(day for day in DATES if day >= last)]))
    elif op == "replay":
        step["days"] = {day: events() for day in DATES[DATES.index(step["date"]) :] if day <= max(last, step["date"])}
    return step, schema


def state_on(days, date):
    earlier = [day for day in days if day <= date]
    state = days[max(earlier)].state if earlier else {}
    return {key: {name: value for name, value in row.items() if value is not None} for key, row in state.items()}


def assert_result_matches(result, before, after):
    for counts in result.days:
        old, new = state_on(after, str(counts.date - dt.timedelta(days=1))), state_on(after, str(counts.date))
        updated = sum(old[key] != new[key] for key in old.keys() & new.keys())
        expected = (
            len(new.keys() - old.keys()),
            updated,
            len(old.keys() - new.keys()),
            len(old.keys() & new.keys()) - updated,
        )
        assert (counts.inserted, counts.updated, counts.deleted, counts.unchanged) == expected
    for date in DATES:
        is_listed = any(str(first) <= date <= str(last or "9999") for first, last in result.changed_dates)
        assert is_listed == (state_on(before, date) != state_on(after, date)), date


def sequences():
    for seed in range(100):
        store = "hive" if seed % 10 == 0 else "delta" if seed % 10 == 5 else "memory"
        marks = [] if seed in (1, 2, 3) else pytest.mark.ci if seed < 12 else pytest.mark.slow
        yield pytest.param(seed, store, marks=marks)


@pytest.mark.parametrize(("seed", "store"), list(sequences()))
def test_table_equals_model_after_every_step(seed, store, new_hive_table, monkeypatch, request):
    draw = random.Random(seed)
    validity = CONVENTIONS[draw.choice(["default", "oracle", *CONVENTIONS])]
    options = draw.choice([{}, {"missing_columns": "fill"}, {"max_deleted_min_keys": 3}, {}, {"missing_keys": "keep"}])
    storage = {"format": "delta", "deletion_vectors": seed % 30 == 5} if store == "delta" else {}
    table, reference = new_hive_table(validity=validity, **options, **storage), model.Table(["id"], **options)
    if seed % 7 == 3:
        request.getfixturevalue("as_if_large")
    if store == "memory":
        memory = MemoryStore(table.spark, table.config)

        def configured(spark, config):
            memory.config = config
            return memory

        monkeypatch.setattr("zipper_spark.table.store_for", configured)
    for _ in range(STEPS):
        step, schema = draw_step(draw, reference)
        before = dict(reference.days)
        try:
            apply_to_model(reference, step, schema)
        except model.ZipperError as refusal:
            with pytest.raises(getattr(zipper_spark, type(refusal).__name__)):
                apply_to_table(table, step, schema)
        else:
            assert_result_matches(apply_to_table(table, step, schema), before, reference.days)
        assert_equals_model(table, reference, validity)
    if store == "memory":
        assert sum(p.rows for p in memory.unfold(memory.open(True)).partitions.values()) == len(reference.history())
    elif reference.columns:
        assert table.verify(warnings=True) == []
        assert set(map(str, store_for(table.spark, table.config).open(heal=False).days)) == set(
            sorted(reference.days)[-2:]
        )
