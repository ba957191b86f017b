"""The last step of every operation: commit, unless it is a dry run, and say what happened."""

from __future__ import annotations

import logging
from typing import Any

from zipper_spark.formats.interface import Store
from zipper_spark.ledger.entry import Entry
from zipper_spark.ledger.state import State
from zipper_spark.model.dates import as_ranges
from zipper_spark.operations.edit import Edit
from zipper_spark.operations.new_day import NewDay
from zipper_spark.results import COUNTS, RunResult

log = logging.getLogger(__name__)


def conclude(store: Store, state: State, entry: Entry, edit: Edit | NewDay | None, dry_run: bool) -> RunResult:
    if not dry_run:
        if entry.partitions:
            log.info("Writing %d partition(s) of %s", len(entry.partitions), store.config.table)
        store.commit(state, entry, edit.rewrite() if edit else None)
    changed_dates = edit.changed_dates() if edit else []
    return result_of(store, state, entry, dry_run, changed_dates=changed_dates)


def result_of(store: Store, state: State, entry: Entry, dry_run: bool, **more: Any) -> RunResult:
    dropped = [day for day in state.days if entry.dropped_from and day >= entry.dropped_from]
    values: dict[str, Any] = dict(zip(COUNTS, entry.totals))
    more["notes"] = list(dict.fromkeys([*more.get("notes", []), *store.notes]))
    return RunResult(
        store.config.table,
        entry.operation,
        dates=as_ranges([*entry.loaded, *dropped]),
        days=list(entry.counts),
        partitions={label: partition.rows for label, partition in sorted(entry.partitions.items())},
        added_columns=[column.name for column in entry.added_columns],
        forced=entry.forced,
        dry_run=dry_run,
        seq=None if dry_run else entry.seq,
        **values,
        **more,
    )
