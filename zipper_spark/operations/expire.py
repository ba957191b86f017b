"""Dropping the versions that no longer hold on a date or after it."""

from __future__ import annotations

import datetime as dt
from dataclasses import replace

from zipper_spark.core.layout import layout_of
from zipper_spark.errors import ConfigError
from zipper_spark.formats.interface import StoredTable
from zipper_spark.ledger.entry import Entry
from zipper_spark.operations.commit import commit
from zipper_spark.planning import edits, stored_versions
from zipper_spark.results import RunResult


def expire(table: StoredTable, day: dt.date, dry_run: bool) -> RunResult:
    table.require_supported()
    name = table.config.table
    with table.begin(heal=not dry_run) as transaction:
        state = transaction.whole_state
        last, horizon = max(state.days, default=None), state.head.expired_before
        if last is None or day > last:
            loaded = f"is loaded up to {last}" if last else "has no loaded date"
            raise ConfigError(f"{name} {loaded}, so --before {day} would leave no day. Nothing was changed.")
        if horizon and day <= horizon:
            notes = [*transaction.notes, f"The history before {horizon} has expired already."]
            return RunResult(name, "expire", notes=notes, dry_run=dry_run)

        layout = layout_of(state.columns, table.config)
        labels = layout.partitioning.to_expire(day, state.filled_labels)
        stored = stored_versions.in_partitions(transaction, state, layout, labels)
        entry = Entry(state.seq + 1, "expire", expired_before=day)
        result = commit(transaction, entry, edits.by_expiring(stored, day), stored, dry_run)
    expired = sum(state.rows(label) - rows for label, rows in result.partitions.items())
    summary = f"{expired:,} version(s) do not hold on {day} or later. Reads and loads before that date are refused."
    return replace(result, expired_versions=expired, notes=[summary, *result.notes])
