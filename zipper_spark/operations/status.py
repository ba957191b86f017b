"""A table's state, from its ledger alone."""

from __future__ import annotations

from zipper_spark.formats.interface import Store
from zipper_spark.model.dates import ONE_DAY, DateRange, as_ranges
from zipper_spark.results import Status

_RECENT_RUNS = 10


def status(store: Store) -> Status:
    state = store.unfold(store.open(heal=False, strict=False))
    loaded = as_ranges(state.days)
    gaps = [DateRange((a.last or a.first) + ONE_DAY, b.first - ONE_DAY) for a, b in zip(loaded, loaded[1:])]
    recent = store.ledger.frame().where(f"seq > {state.seq - _RECENT_RUNS}").drop("entry", "format_version")
    return Status(
        store.config.table,
        store.config.format,
        exists=store.exists(),
        loaded_days=len(state.days),
        first_date=min(state.days, default=None),
        last_date=max(state.days, default=None),
        missing_dates=gaps,
        versions=sum(partition.rows for partition in state.partitions.values()),
        open_rows=state.rows(store.validity.open_label),
        partitions=sum(partition.rows > 0 for partition in state.partitions.values()),
        unfinished_run=None if state.is_finished else state.seq,
        recent_runs=[row.asDict() for row in recent.collect()],
    )
