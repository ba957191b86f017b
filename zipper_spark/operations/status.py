"""A table's state, from its ledger alone."""

from __future__ import annotations

from zipper_spark.formats.interface import Transaction
from zipper_spark.model.dates import ONE_DAY, DateRange, as_ranges
from zipper_spark.results import Status

_RECENT_RUNS = 10


def status(transaction: Transaction) -> Status:
    config, state = transaction.config, transaction.whole_state
    loaded = as_ranges(state.days)
    gaps = [DateRange((a.last or a.first) + ONE_DAY, b.first - ONE_DAY) for a, b in zip(loaded, loaded[1:])]
    recent = transaction.ledger.frame().where(f"seq > {state.seq - _RECENT_RUNS}").drop("entry", "format_version")
    return Status(
        config.table,
        config.format,
        exists=transaction.table.exists(),
        loaded_days=len(state.days),
        first_date=min(state.days, default=None),
        last_date=max(state.days, default=None),
        missing_dates=gaps,
        versions=sum(partition.rows for partition in state.partitions.values()),
        open_rows=state.rows(config.partitioning.open_label),
        partitions=len(state.filled_labels),
        unfinished_run=None if state.is_finished else state.seq,
        recent_runs=[row.asDict() for row in recent.collect()],
    )
