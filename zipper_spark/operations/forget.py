"""Erasing keys from all history."""

from __future__ import annotations

from dataclasses import replace

from zipper_spark.core.chosen_keys import ChosenKeys, key_frame
from zipper_spark.core.layout import layout_of
from zipper_spark.formats.interface import StoredTable
from zipper_spark.ledger.entry import Entry
from zipper_spark.operations.commit import commit
from zipper_spark.planning import edits, stored_versions
from zipper_spark.planning.scale import Scale
from zipper_spark.results import RunResult

_RELOAD_WARNING = (
    "A reload, a backfill or the next snapshot brings a key back, unless it is purged from the source too."
)


def forget(table: StoredTable, chosen: ChosenKeys, dry_run: bool) -> RunResult:
    """It commits even if no row matches, so that a rerun removes the files that a stopped run left behind."""
    table.require_erasable()
    table.require_supported()
    with table.begin(heal=not dry_run) as transaction:
        state = transaction.whole_state
        layout = layout_of(state.columns, table.config)
        keys = Scale().checkpoint(key_frame(table.spark, chosen, layout))
        wanted = keys.count()
        stored = stored_versions.in_partitions(transaction, state, layout, state.filled_labels)
        changes = edits.by_erasing(stored, stored.scale.joinable(keys, wanted))
        result = commit(transaction, Entry(state.seq + 1, "forget"), changes, stored, dry_run, erases=True)
    found = f"{changes.erased_keys:,} of {wanted:,} key(s) found, with {changes.erased_versions:,} version(s)."
    return replace(result, notes=[found, *result.notes, _RELOAD_WARNING])
