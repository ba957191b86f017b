"""A table's state, from its ledger."""

from __future__ import annotations

import datetime as dt

from zipper_spark.model.dates import ONE_DAY, DateRange, as_ranges
from zipper_spark.results import Status
from zipper_spark.storage import registry
from zipper_spark.storage.interface import Transaction
from zipper_spark.storage.ledger.undoing import can_be_undone
from zipper_spark.storage.reading import fresh_rows

_RECENT_RUNS = 10


def status(transaction: Transaction) -> Status:
    config, state = transaction.config, transaction.whole_state
    days, partitioning = state.readable_days, config.partitioning
    loaded, open_rows = as_ranges(days), state.rows(partitioning.open_label)
    if open_rows and not partitioning.columns:  # the ledger counts by partition
        open_rows = fresh_rows(transaction.table).where(partitioning.is_open()).count()
    gaps = [DateRange((a.last or a.first) + ONE_DAY, b.first - ONE_DAY) for a, b in zip(loaded, loaded[1:])]
    recent = transaction.ledger.frame().where(f"seq > {state.seq - _RECENT_RUNS}").drop("entry", "format_version")
    recent_runs = [row.asDict(recursive=True) for row in recent.collect()]
    return Status(
        config.table,
        config.format,
        exists=transaction.table.exists(),
        loaded_days=len(days),
        first_date=min(days, default=None),
        last_date=max(days, default=None),
        missing_dates=gaps,
        versions=sum(partition.rows for partition in state.partitions.values()),
        open_rows=open_rows,
        partitions=len(state.filled_labels),
        unfinished_run=None if state.is_finished else state.seq,
        recent_runs=recent_runs,
        expired_before=state.head.expired_before,
        undoable_runs=[r["seq"] for r in recent_runs if can_be_undone(transaction.entries, state, r["seq"], config)],
    )


def hides_unfinished_runs(table_format: str) -> bool:
    """Tells whether readers may not yet see a run that has committed."""
    return not registry.named(table_format).commit_is_visible


def why_behind(found: Status, expected: dt.date) -> str:
    """Says why readers do not see the expected date. It is empty if they do."""
    if not found.has_loaded(expected):
        return f"{expected} is not loaded"
    if found.unfinished_run and hides_unfinished_runs(found.format):
        return f"run {found.unfinished_run} is unfinished"
    return ""
