"""Erasing keys from all history, and from every input that is loaded later."""

from __future__ import annotations

import datetime as dt
import secrets
from dataclasses import replace
from functools import partial

from pyspark.sql import DataFrame

from zipper_spark.errors import TableStateError
from zipper_spark.history import erased_keys, tally
from zipper_spark.history.change_set import ChangeSet
from zipper_spark.history.chosen_keys import ChosenKeys, key_frame
from zipper_spark.history.layout import Layout, layout_of
from zipper_spark.history.scale import Scale
from zipper_spark.history.stored_versions import StoredVersions
from zipper_spark.model.instants import today
from zipper_spark.model.table_config import BAD_ROWS
from zipper_spark.operations.commit import commit
from zipper_spark.results import RunResult
from zipper_spark.storage import reading
from zipper_spark.storage.interface import StoredTable, Use
from zipper_spark.storage.ledger.entry import Entry, Erasure, Kind
from zipper_spark.storage.opening import begin
from zipper_spark.storage.side_rows import SideRowStore


def forget(table: StoredTable, chosen: ChosenKeys, for_good: bool, dry_run: bool) -> RunResult:
    """Erases keys. It commits even if no row matches, so that a rerun removes the files that a stopped run left."""
    table.check(Use.ERASE)
    table.check(Use.OPEN)
    with begin(table, heal=not dry_run) as transaction:
        state = transaction.whole_state
        layout = layout_of(state.columns, table.config)
        keys = Scale().checkpoint(key_frame(table.spark, chosen, layout))
        wanted = keys.count()
        stored = reading.versions_in(transaction, state, layout, state.filled_labels)
        joinable = stored.scale.joinable(keys.select(*layout.key), wanted)
        change_set = _erasing(stored, joinable)
        until = dt.date.max if for_good else max([today(table.config.time_zone), *state.days])
        erasure = Erasure.new(state.head.erasure.salt if state.head.erasure else secrets.token_hex(16), until)
        entry = Entry(state.seq + 1, "forget", erasure=erasure)
        if not dry_run:
            table.ledger.write_side_rows(erasure.name, erased_keys.hashes_of(keys, layout, erasure.salt, until))
            rewritten = SideRowStore(table.ledger, layout).rewritten(state, partial(_without, joinable, layout))
            entry = replace(entry, side_rows=list(rewritten))
        result = commit(transaction, entry, change_set, stored, dry_run, erases=True)
    for place, rows in transaction.undeleted.items():
        if not layout.pack(rows).join(keys, layout.key, "left_semi").isEmpty():
            raise TableStateError(
                f"The keys are erased from {table.config.table}, but files that it once read still hold them, and "
                f"the job may not delete those: {place}. Delete them yourself, and run `forget` again."
            )
    found = f"{change_set.erased_keys:,} of {wanted:,} key(s) found, with {change_set.erased_versions:,} version(s)."
    screened = f"They are left out of the input of every date{'' if for_good else f' up to {until}'}."
    return replace(result, notes=[found, screened, *result.notes])


def _without(keys: DataFrame, layout: Layout, kind: Kind, side_rows: DataFrame) -> DataFrame:
    """Leaves out the keys' side rows, and the rejects whose key could not be read, which may be theirs."""
    if kind is Kind.REJECTS:
        lacks_key = " OR ".join(f"{slot} IS NULL" for slot in layout.key_slots)
        side_rows = side_rows.where(f"NOT (startswith(rule, '{BAD_ROWS}') AND ({lacks_key}))")
    return side_rows.join(keys, on=layout.key, how="left_anti")


def _erasing(stored: StoredVersions, keys: DataFrame) -> ChangeSet:
    """Removes every version of the keys, sound or not."""
    layout = stored.layout
    found = stored.rows.join(keys, on=layout.key, how="left_semi")
    removed = stored.scale.checkpoint(found.select(*layout.key, *layout.managed_slots, "since", "until"))
    return ChangeSet(
        layout,
        removed=removed,
        keys=keys,
        turnover=None,
        changed_dates=tally.dates_held(removed, layout),
        erased_keys=removed.select(*layout.key).distinct().count(),
        erased_versions=removed.count(),
    )
