"""Snapshots and batches with event times, from one configuration and in any order."""

import random

import pytest

from tests.operations.test_event_times import OPEN, Landing, assert_history, day, event, plain
from tests.support.drops import put
from tests.support.frames import assert_rows, assert_same, frame
from tests.support.marks import slow_on_delta
from tests.support.shapes import ALL_DERIVED
from zipper_spark import ConfigError, GuardError, OutOfOrderError

pytestmark = pytest.mark.ci


@pytest.fixture
def log(tmp_path):
    landing = Landing(tmp_path)
    landing.config["snapshots"] = {"path": f"{tmp_path}/full/{{date}}.csv", "schema": "id int"}
    return landing


def snapshot(table, log, number, *rows):
    put(log.folder, {f"full/{day(number)}.csv": "\n".join(["id,status", *rows])})
    return table.run(day(number), snapshot=True)


@slow_on_delta
def test_corrected_snapshot_keeps_the_accepted_events_after_it(new_table, log, spark):
    table = new_table(**log.config)
    snapshot(table, log, 5, "1,a", "2,a")
    snapshot(table, log, 8, "1,b", "2,a")
    log[9] = [event(1, "b", 7), event(3, "c", 9)]
    table.run(day(9))
    assert snapshot(table, log, 5, "1,a", "2,a").changed_dates == []
    with pytest.raises(OutOfOrderError, match="run --snapshot"):
        plain(table).load(frame(spark, [[1, "a"]]), day(5))

    snapshot(table, log, 5, "1,x", "4,x")
    result = snapshot(table, log, 8, "1,b", "2,y")

    assert (result.inserted, result.updated, result.deleted, result.unchanged, result.events) == (1, 0, 1, 1, 0)
    assert_history(table, (1, "x", 5, 6), (4, "x", 5, 7), (1, "b", 7, OPEN), (2, "y", 8, OPEN), (3, "c", 9, OPEN))
    assert table.verify(day(9), warnings=True) == []
    with pytest.raises(GuardError, match="is empty"):
        snapshot(table, log, 8)


def test_waiting_event_counts_before_the_next_snapshot(new_hive_table, log, as_if_large):
    table = new_hive_table(**log.config)
    log[1] = [event(1, "a", 1), event(1, "waits", 2), event(2, "waits on", 4)]
    table.run(day(1))
    snapshot(table, log, 3, "1,s", "1,s")
    assert_history(table, (1, "a", 1, 1), (1, "waits", 2, 2), (1, "s", 3, OPEN))
    table.rollback(day(3))
    assert_history(table, (1, "a", 1, OPEN))


def test_snapshot_under_a_batch_at_the_grain_of_events(new_hive_table, log, spark):
    table = new_hive_table(**log.config, validity={"type": "timestamp", "grain": "event", "open_end": "none"})
    log[2] = [event(1, "b", 2)]
    table.run(day(2))
    table.load(frame(spark, [[1, "a"], [2, "a"]]), day(1))
    versions = table.history().selectExpr("id", "status", "sdate", "edate")
    first, noon = "2023-12-31 16:00:00Z", "2024-01-02 04:00:00Z"
    expected = [[1, "a", first, noon], [1, "b", noon, None], [2, "a", first, None]]
    assert_rows(versions, expected, "id int, status string, sdate timestamp, edate timestamp")


def test_second_source_must_be_configured(new_hive_table):
    with pytest.raises(ConfigError, match="needs `snapshots`"):
        new_hive_table().run(day(1), snapshot=True)
    with pytest.raises(ConfigError, match="second source of a log"):
        new_hive_table(snapshots={"table": "ods.a"})


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 12))])
def test_two_orders_of_the_same_inputs_end_in_one_table(seed, new_hive_table, log, request):
    draw, numbers = random.Random(seed), range(1, 7)
    if seed % 2:
        request.getfixturevalue("as_if_large")
    steps = [(True, number) for number in draw.sample(numbers, 2)] + [(False, n) for n in draw.sample(numbers, 3)]
    for is_snapshot, number in steps:
        if is_snapshot:
            rows = (f"{key},{draw.choice('ab')}" for key in draw.sample(range(1, 9), 5))
            put(log.folder, {f"full/{day(number)}.csv": "\n".join(["id,status", *rows])})
        else:
            days = (draw.choice([number, number, draw.choice(numbers)]) for _ in range(8))
            log[number] = [event(key, draw.choice(["a", "b", None]), on, number) for key, on in enumerate(days, 1)]
    shape = [{}, {"derived": ALL_DERIVED}, {"format": "delta"}, {"partition_by": []}][seed % 4]
    tables = [new_hive_table(**log.config, **shape) for _ in range(2)]

    for table in tables:
        for is_snapshot, number in [*draw.sample(steps, len(steps)), draw.choice(steps)]:
            others = [day(other) for other in numbers if other != number]
            result = table.run(day(number), skip=others, snapshot=is_snapshot)
            assert [counts.keys_after for counts in result.days] == [table.as_of(day(number)).count()] * len(
                result.days
            )

    assert_same(tables[0].history(), tables[1].history())
    assert tables[0].verify(warnings=True) == []
