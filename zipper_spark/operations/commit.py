"""The last step of every operation that writes: commit its ChangeSet, unless it is a dry run, and say what happened."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace

from zipper_spark.history.change_set import ChangeSet
from zipper_spark.history.stored_versions import StoredVersions
from zipper_spark.model.data_types import declared_type
from zipper_spark.model.dates import as_ranges
from zipper_spark.results import RunResult
from zipper_spark.storage import write as writes
from zipper_spark.storage.interface import Transaction
from zipper_spark.storage.ledger.entry import Entry, Partition
from zipper_spark.storage.side_commit import with_side_rows

log = logging.getLogger(__name__)
_NOTES_KEPT = 50


def commit(
    transaction: Transaction,
    entry: Entry,
    change_set: ChangeSet,
    stored: StoredVersions,
    dry_run: bool,
    erases: bool = False,
) -> RunResult:
    """Commits the change set. `entry` has the operation and its dates, and gets its counts here."""
    write = writes.plan(change_set, stored)
    entry = replace(
        entry,
        counts=change_set.counts,
        partitions={label: Partition(rows) for label, rows in write.partitions.items()} if write else {},
        added_columns=change_set.added_columns,
        widened_columns=change_set.widened_columns,
        erased_keys=change_set.erased_keys,
        erased_versions=change_set.erased_versions,
        changed_dates=tuple(change_set.changed_dates),
        account=replace(entry.account, notes=tuple(dict.fromkeys(transaction.notes))[:_NOTES_KEPT]),
    )
    notes: list[str] = []
    if write and not dry_run:
        log.info("Writing %d partition(s) of %s", len(entry.partitions), transaction.config.table)
    if not dry_run:
        with with_side_rows(transaction, entry, change_set, stored.scale) as entry:
            if erases:
                notes = transaction.erase(entry, write)
            else:
                transaction.commit(entry, write)
    return replace(result_of(transaction, entry, dry_run, notes), changed_dates=list(change_set.changed_dates))


def result_of(transaction: Transaction, entry: Entry, dry_run: bool, notes: Sequence[str] = ()) -> RunResult:
    inserted, updated, deleted, unchanged, duplicates = entry.totals
    return RunResult(
        transaction.config.table,
        entry.operation,
        dates=as_ranges(entry.dates),
        inserted=inserted,
        updated=updated,
        deleted=deleted,
        unchanged=unchanged,
        duplicates=duplicates,
        days=list(entry.counts),
        partitions={label: partition.rows for label, partition in sorted(entry.partitions.items())},
        added_columns=[column.name for column in entry.added_columns],
        widened_columns={column.name: declared_type(column) for column in entry.widened_columns},
        erased_keys=entry.erased_keys,
        erased_versions=entry.erased_versions,
        notes=list(dict.fromkeys([*notes, *transaction.notes])),
        held=entry.account.held,
        forced=entry.forced,
        dry_run=dry_run,
        seq=None if dry_run else entry.seq,
    )
