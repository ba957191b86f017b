"""Dropping the loaded dates from one date on."""

from __future__ import annotations

import datetime as dt
from dataclasses import replace

from zipper_spark.errors import ExpiredError
from zipper_spark.model.calendar import require_kept
from zipper_spark.model.dates import as_ranges
from zipper_spark.model.table_config import ChangesConfig
from zipper_spark.operations.load import load
from zipper_spark.operations.run import Arrival, Run
from zipper_spark.results import RunResult
from zipper_spark.storage.interface import StoredTable
from zipper_spark.storage.opening import begin


def rollback(table: StoredTable, day: dt.date, dry_run: bool) -> RunResult:
    with begin(table, heal=not dry_run) as transaction:
        if all(loaded < day for loaded in transaction.state.days):
            notes = [*transaction.notes, f"No date from {day} on is loaded."]
            return RunResult(table.config.table, "rollback", notes=notes, dry_run=dry_run)
        state = transaction.whole_state
        require_kept(day, state.head.expired_before, table.config.table, needs_day_before=True)
        if (horizon := state.head.expired_before) and day <= min(state.readable_days):
            raise ExpiredError(
                f"The history of {table.config.table} before {horizon} has expired, so dropping the dates from {day} "
                f"on would leave none. Nothing was changed. To correct {min(state.readable_days)}, load it again."
            )
        config = replace(table.config, changes=table.config.changes or ChangesConfig())
        result = load(Run(transaction, "rollback", config, dry_run=dry_run), Arrival(dropped_from=day))
    return replace(result, dates=as_ranges(loaded for loaded in state.days if loaded >= day))
