"""Taking a run back: its dates get the state that they had before it, and later dates stay."""

from __future__ import annotations

import math
from dataclasses import replace

from pyspark.sql import functions as F

from zipper_spark.history import known_versions, scale
from zipper_spark.history.layout import layout_of
from zipper_spark.history.stitching import stitched
from zipper_spark.model.dates import as_ranges, describe
from zipper_spark.operations.commit import commit
from zipper_spark.operations.held import holds_from
from zipper_spark.operations.past import known_versions_from
from zipper_spark.results import RunResult
from zipper_spark.spark import constraints
from zipper_spark.storage import reading
from zipper_spark.storage.interface import StoredTable
from zipper_spark.storage.ledger.undoing import plan_undo
from zipper_spark.storage.opening import begin


def undo(table: StoredTable, seq: int, dry_run: bool) -> RunResult:
    with begin(table, heal=not dry_run) as transaction, constraints.off_unless_needed(table.spark, ()):
        state = transaction.whole_state
        undoing = plan_undo(transaction.entries, state, seq, table.config)
        layout, first, entry = layout_of(state.columns, table.config), undoing.first, undoing.entry
        old_bytes = 0 if scale.is_small(undoing.old_versions, layout) else math.inf
        stored = reading.versions_from(transaction, state, layout, first, old_bytes)
        old = known_versions_from(transaction, undoing.retracing, first, layout).where(F.col("until") >= str(first))

        after = state.after([entry])
        holds = holds_from(transaction, first, after.days, after.batches, layout)
        change_set = replace(stitched(stored, old, undoing.pieces, holds, after.days), restates=True)
        assert change_set.removed is not None and change_set.added is not None
        differing = known_versions.differing_keys(
            change_set.removed, change_set.added.select(*change_set.removed.columns), first, None, layout
        )
        transaction.notes.append(f"Without run {seq}, {differing.count():,} key(s) read differently.")
        if unloaded := entry.undone_dates - after.days.keys():
            transaction.notes.append(f"No longer loaded: {describe(as_ranges(unloaded))}.")
        return commit(transaction, entry, change_set, stored, dry_run)
