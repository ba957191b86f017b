"""Dropping the versions that no longer hold on a date or after it."""

from __future__ import annotations

import datetime as dt
from dataclasses import replace
from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.errors import ConfigError
from zipper_spark.history.change_set import ChangeSet
from zipper_spark.history.layout import layout_of
from zipper_spark.operations.commit import commit
from zipper_spark.results import RunResult
from zipper_spark.storage import reading
from zipper_spark.storage.interface import StoredTable, Use
from zipper_spark.storage.ledger.entry import Entry, Kind
from zipper_spark.storage.ledger.state import State
from zipper_spark.storage.opening import begin
from zipper_spark.storage.side_rows import SideRowStore


def expire(table: StoredTable, day: dt.date, dry_run: bool) -> RunResult:
    table.check(Use.OPEN)
    name = table.config.table
    with begin(table, heal=not dry_run) as transaction:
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
        stored = reading.versions_in(transaction, state, layout, labels)
        entry = Entry(state.seq + 1, "expire", expired_before=day)
        if not dry_run:
            rewritten = SideRowStore(table.ledger, layout).rewritten(state, partial(_lasting, day, state))
            entry = replace(entry, side_rows=list(rewritten))
        scope = (F.col("until") <= str(day)) & ~layout.has_no_end
        change_set = ChangeSet(layout, removed=stored.rows.where(scope), scope=scope, turnover=None)
        result = commit(transaction, entry, change_set, stored, dry_run)
    expired = sum(state.rows(label) - rows for label, rows in result.partitions.items())
    summary = f"{expired:,} version(s) do not hold on {day} or later. Reads and loads before that date are refused."
    return replace(result, expired_versions=expired, notes=[summary, *result.notes])


def _lasting(day: dt.date, state: State, kind: Kind, side_rows: DataFrame) -> DataFrame:
    if kind is Kind.REPLACED:
        return side_rows.where(F.col("until") > str(day))
    # A replay may still read an earlier batch, and must then leave out what it held.
    replayed = [str(date) for date, batch in state.batches.items() if kind is Kind.HELD and batch.reaches(day)]
    return side_rows.where((F.col("day") >= str(day)) | F.col("day").isin(replayed))
