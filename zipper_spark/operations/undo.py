"""Taking a run back: its dates get the state that they had before it, and later dates stay."""

from __future__ import annotations

import math
from dataclasses import replace

from pyspark.sql import functions as F

from zipper_spark.history import known_versions, scale
from zipper_spark.history.layout import layout_of
from zipper_spark.history.start_times import StartTimes, in_dated_form
from zipper_spark.history.stitching import stitched
from zipper_spark.history.stored_starts import is_on
from zipper_spark.model.dates import as_ranges, describe
from zipper_spark.operations import timing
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
        layout, entry = layout_of(state.columns, table.config), undoing.entry
        after = state.after([entry])
        reached = timing.reached_dates(undoing.changed, [undoing.old, state, after])
        old_spans, spans = (timing.spans(each, reached, table.config, are_stored=True) for each in (undoing.old, state))
        times = StartTimes(spans, timing.spans(after, reached, table.config), table.config.time_zone, old_spans)

        first = timing.first_kept_day(times, undoing.first, state, table.config)
        is_small = scale.is_small(sum(map(undoing.old.rows, undoing.old.partitions)), layout)
        stored = reading.versions_from(transaction, state, layout, first, 0 if is_small else math.inf)
        old = known_versions_from(transaction, undoing.retracing, first, layout).where(F.col("until") >= str(first))

        dated, old_dated = times.dated(stored, first), in_dated_form(old, old_spans, layout)
        holds = holds_from(transaction, first, after.days, after.batches, layout)
        change_set = stitched(dated, old_dated, undoing.pieces, holds, after.days)
        assert change_set.added is not None
        known = old_dated.unionByName(dated.rows.where(~is_on("since", entry.undone_dates)))
        times.require_known_times(change_set.added, known, (), layout)
        change_set = replace(times.timed(change_set, stored, former=old), restates=True)
        assert change_set.removed is not None and change_set.added is not None
        differing = known_versions.differing_keys(
            change_set.removed, change_set.added.select(*change_set.removed.columns), first, None, layout
        )
        transaction.notes.append(f"Without run {seq}, {differing.count():,} key(s) read differently.")
        if unloaded := entry.undone_dates - after.days.keys():
            transaction.notes.append(f"No longer loaded: {describe(as_ranges(unloaded))}.")
        return commit(transaction, entry, change_set, stored, dry_run)
