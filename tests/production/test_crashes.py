"""Runs that are stopped at each step of their commit, or killed."""

import time

import pytest

from tests.support.chaos import OPERATIONS, Chaos, Killed, stop
from tests.support.driver import Driver
from tests.support.frames import assert_rows, frame
from tests.support.marks import slow_on_delta
from zipper_spark.formats.delta.transaction import DeltaTransaction
from zipper_spark.formats.hive import staging
from zipper_spark.formats.hive.partitions import Partitions
from zipper_spark.ledger.log import Ledger
from zipper_spark.spark import jvm

# (class, method, before or after it, whether the run has committed and is unfinished)
STEPS = {
    "hive": [
        (staging, "write_files", "after", False),
        (Ledger, "_claim", "before", False),
        (Ledger, "_claim", "after", True),
        (Partitions, "_add", "after", True),
        (Ledger, "mark_done", "before", True),
        (Ledger, "mark_done", "after", False),
    ],
    "sql_only": [(Ledger, "_claim", "after", True), (Partitions, "_set_location", "after", True)],
    "overwrite": [(jvm.FileSystem, "delete", "after", True), (Partitions, "point", "before", True)],
    "delta": [
        (DeltaTransaction, "_write", "before", False),
        (DeltaTransaction, "_write", "after", True),
        (Ledger, "_claim", "before", True),
    ],
}
CONFIGS = {"overwrite": {"publish": "overwrite"}, "delta": {"format": "delta"}}


@pytest.mark.parametrize(
    "operation", [pytest.param(o, marks=pytest.mark.ci if o == "daily" else pytest.mark.slow) for o in OPERATIONS]
)
@pytest.mark.parametrize("protocol", STEPS)
def test_stop_at_each_step(protocol, operation, new_hive_table, monkeypatch):
    if protocol == "sql_only":
        monkeypatch.setattr(jvm, "is_available", lambda spark: False)
    chaos = Chaos(new_hive_table(**CONFIGS.get(protocol, {})))
    for owner, method, when, is_unfinished in STEPS[protocol]:
        step = chaos.draw(operation)
        with monkeypatch.context() as patch, pytest.raises(Killed):
            stop(patch, owner, method, when)
            chaos.apply(step)
        status = chaos.recover_from(step, open_rows_stay=protocol != "overwrite")
        assert bool(status.unfinished_run) == is_unfinished, (method, when)
    chaos.assert_settled()


def test_next_run_adds_the_columns_of_a_stopped_one_and_a_dry_run_does_not(new_hive_table, spark, monkeypatch):
    table, wider = new_hive_table(), "id int, status string, tier int"
    table.load(frame(spark, [[1, "a"]]), "2024-01-01")
    with monkeypatch.context() as patch, pytest.raises(Killed):
        stop(patch, Ledger, "_claim", "after")
        table.load(frame(spark, [[1, "a", 7]], wider), "2024-01-02")

    assert table.load(frame(spark, [[1, "a", 7]], wider), "2024-01-03", dry_run=True).unchanged == 1
    assert [fault.kind for fault in table.verify()] == ["unfinished_run"]
    table.load(frame(spark, [[1, "a", 7]], wider), "2024-01-03")

    expected = [[1, "a", None, "20240101", "20240101"], [1, "a", 7, "20240102", "99991231"]]
    assert_rows(table.history(), expected, f"{wider}, sdate string, edate string")


LEDGER = "zipper_spark.ledger.log.Ledger"
DELTA = "zipper_spark.formats.delta.transaction.DeltaTransaction"
# Where a driver is held until it is killed, and what that must leave.
AIMS = {
    "hive": [(f"{LEDGER}.mark_done", "unfinished"), (f"{LEDGER}._claim", "not committed")],
    "delta": [
        (f"{LEDGER}._claim", "unfinished"),
        (f"{DELTA}._write", "not committed"),
    ],
}


@pytest.mark.parametrize("kills", [pytest.param(1, marks=pytest.mark.ci), pytest.param(20, marks=pytest.mark.slow)])
@slow_on_delta
def test_kill_9(kills, new_table, table_format, thrift_metastore, tmp_path):
    """The first kills land at known steps. The others land at random moments, which must not all be too late."""
    chaos, outcomes, aims = Chaos(new_table(), seed=kills), [], AIMS[table_format]
    commit_seconds = {"hive": 2.5, "delta": 5}[table_format]  # of a cold driver, roughly
    for number in range(kills):
        step, runs_before = chaos.draw(OPERATIONS[number % 4]), chaos.runs
        aim = aims[number][0] if number < len(aims) else ""
        driver = Driver(tmp_path / "driver", thrift_metastore, table_format == "delta")
        try:
            driver.send(chaos.command_line(step, tmp_path / "table.yaml"), pause_before=aim)
            # Most kills aim at the commit, since nothing is written before it.
            driver.read_until("paused" if aim else "ready" if number % 5 == 4 else "Writing")
            time.sleep(0 if aim else chaos.random.uniform(0, commit_seconds))
        finally:
            driver.kill()
        status = chaos.recover_from(step)
        outcomes.append(
            "unfinished" if status.unfinished_run else ["not committed", "finished"][chaos.runs - runs_before - 1]
        )
    chaos.assert_settled()
    aimed, random = outcomes[: len(aims)], outcomes[len(aims) :]
    assert aimed == [outcome for _, outcome in aims[:kills]]
    assert random.count("finished") <= len(random) / 2, outcomes
