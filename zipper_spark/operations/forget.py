"""Erasing keys from all history, and from every input that is loaded later."""

from __future__ import annotations

import datetime as dt
import secrets
from dataclasses import replace

from zipper_spark.core import erased_keys
from zipper_spark.core.chosen_keys import ChosenKeys, key_frame
from zipper_spark.core.layout import layout_of
from zipper_spark.errors import TableStateError
from zipper_spark.formats.interface import StoredTable
from zipper_spark.ledger.entry import Entry
from zipper_spark.model.erasure import Erasure
from zipper_spark.model.instants import today
from zipper_spark.operations.commit import commit
from zipper_spark.planning import edits, stored_versions
from zipper_spark.planning.scale import Scale
from zipper_spark.results import RunResult


def forget(table: StoredTable, chosen: ChosenKeys, for_good: bool, dry_run: bool) -> RunResult:
    """It commits even if no row matches, so that a rerun removes the files that a stopped run left behind."""
    table.require_erasable()
    table.require_supported()
    with table.begin(heal=not dry_run) as transaction:
        state = transaction.whole_state
        layout = layout_of(state.columns, table.config)
        keys = Scale().checkpoint(key_frame(table.spark, chosen, layout))
        wanted = keys.count()
        stored = stored_versions.in_partitions(transaction, state, layout, state.filled_labels)
        joinable = stored.scale.joinable(keys.select(*layout.key), wanted)
        changes = edits.by_erasing(stored, joinable)
        until = dt.date.max if for_good else max([today(table.config.time_zone), *state.days])
        erasure = Erasure.new(state.head.erasure.salt if state.head.erasure else secrets.token_hex(16), until)
        if not dry_run:
            table.ledger.write_side_rows(erasure.name, erased_keys.hashes_of(keys, layout, erasure.salt, until))
        result = commit(
            transaction, Entry(state.seq + 1, "forget", erasure=erasure), changes, stored, dry_run, erases=True
        )
    for place, rows in transaction.undeleted.items():
        if not layout.pack(rows).join(keys, layout.key, "left_semi").isEmpty():
            raise TableStateError(
                f"The keys are erased from {table.config.table}, but files that it once read still hold them, and "
                f"the job may not delete those: {place}. Delete them yourself, and run `forget` again."
            )
    found = f"{changes.erased_keys:,} of {wanted:,} key(s) found, with {changes.erased_versions:,} version(s)."
    screened = f"They are left out of the input of every date{'' if for_good else f' up to {until}'}."
    return replace(result, notes=[found, screened, *result.notes])
