"""kill -9 of real drivers, in the middle of their runs."""

import time

from tests.support.chaos import OPERATIONS, Chaos
from tests.support.driver import Driver

LEDGER = "zipper_spark.storage.ledger.parquet.ParquetLedger"
DELTA = "zipper_spark.storage.delta.transaction.DeltaTransaction"
ICEBERG = "zipper_spark.storage.iceberg"
# Where a driver is held until it is killed, and what that must leave.
AIMS = {
    "hive": [(f"{LEDGER}.mark_done", "unfinished"), (f"{LEDGER}._claim", "not committed")],
    "delta": [
        (f"{LEDGER}._claim", "unfinished"),
        (f"{DELTA}._write", "not committed"),
    ],
    "iceberg": [
        (f"{ICEBERG}.table.IcebergTable.finish", "unfinished"),
        (f"{ICEBERG}.branch.Branch.publish", "not committed"),
    ],
}


def kill_and_recover(table, kills, settings, folder):
    """The first kills land at known steps. The others land at random moments, which must not all be too late."""
    table_format = table.config.format
    chaos, outcomes, aims = Chaos(table, seed=kills), [], AIMS[table_format]
    commit_seconds = {"hive": 2.5, "delta": 5, "iceberg": 5}[table_format]  # of a cold driver, roughly
    for number in range(kills):
        step, runs_before = chaos.draw(OPERATIONS[number % 4]), chaos.runs
        aim = aims[number][0] if number < len(aims) else ""
        driver = Driver(folder / "driver", settings, table_format == "delta")
        try:
            driver.send(chaos.command_line(step, folder / "table.yaml"), pause_before=aim)
            # Most kills aim at the commit, since nothing is written before it.
            driver.read_until("paused" if aim else "ready" if number % 5 == 4 else "Writing")
            time.sleep(0 if aim else chaos.random.uniform(0, commit_seconds))
        finally:
            driver.kill()
        status = chaos.recover_from(step)
        outcomes.append(
            "unfinished" if status.unfinished_run else ["not committed", "finished"][chaos.runs - runs_before - 1]
        )
        if not aim:  # machines differ, so the delay drifts to where about one kill in five is too late
            commit_seconds *= 0.7 if outcomes[-1] == "finished" else 1.1
    chaos.assert_settled()
    aimed, random = outcomes[: len(aims)], outcomes[len(aims) :]
    assert aimed == [outcome for _, outcome in aims[:kills]]
    assert random.count("finished") <= len(random) / 2, outcomes
