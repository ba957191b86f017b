"""Dropping the loaded dates from one date on."""

from __future__ import annotations

import datetime as dt
from dataclasses import replace

from zipper_spark.core.layout import layout_of
from zipper_spark.errors import ExpiredError
from zipper_spark.formats.interface import StoredTable
from zipper_spark.ledger.entry import Entry
from zipper_spark.model.dates import as_ranges
from zipper_spark.model.horizon import require_kept
from zipper_spark.model.schedule import Request
from zipper_spark.model.table_config import ChangesConfig
from zipper_spark.operations import replay
from zipper_spark.operations.commit import commit
from zipper_spark.operations.load import Load
from zipper_spark.planning import edits, stored_versions
from zipper_spark.results import RunResult
from zipper_spark.sources.changes.reading import Log


def rollback(table: StoredTable, day: dt.date, dry_run: bool) -> RunResult:
    with table.begin(heal=not dry_run) as transaction:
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
        if state.batches:  # the late events of the dropped batches go too
            load = Load(transaction, "rollback", table.config.changes or ChangesConfig(), False, dry_run)
            result = load.replay(replay.scheduled(transaction, Request(dropped_from=day)), Log())
        else:
            stored = stored_versions.from_date(transaction, state, layout_of(state.columns, table.config), day)
            entry = Entry(state.seq + 1, "rollback", dropped_from=day)
            result = commit(transaction, entry, edits.by_dropping_dates(stored), stored, dry_run)
    return replace(result, dates=as_ranges(loaded for loaded in state.days if loaded >= day))
