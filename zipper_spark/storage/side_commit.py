"""The side rows' part in a commit: written before it, named by its entry, and shown and swept after it.

The proof for a delete: the rows are in the ledger's own place, under a name such as we give. They were there before
our commit, and no entry names them now. A run that was still writing them wanted our `seq`, and so can never commit.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace

from zipper_spark.errors import ConcurrentRunError
from zipper_spark.history import known_versions
from zipper_spark.history.change_set import ChangeSet
from zipper_spark.history.scale import Scale
from zipper_spark.storage.interface import Transaction
from zipper_spark.storage.ledger.entry import Entry, Kind, SideRows
from zipper_spark.storage.rejects_table import RejectsTable, rejects_table_of
from zipper_spark.storage.side_rows import SideRowStore

log = logging.getLogger(__name__)


@contextmanager
def with_side_rows(transaction: Transaction, entry: Entry, change_set: ChangeSet, scale: Scale) -> Iterator[Entry]:
    """Gives the entry that the block must commit. `entry` has the side rows of earlier runs that were written again."""
    store = SideRowStore(transaction.ledger, change_set.layout)
    if rejects_table := _rejects_table(transaction, store, entry):
        rejects_table.prepare()
    written = [*entry.side_rows, *_own(store, entry.seq, change_set, scale, transaction.config.keep_days)]
    entry = replace(entry, side_rows=(*written, *_expired(transaction)))
    present = store.names() if entry.side_rows or entry.erasure else set()
    try:
        yield entry
    except ConcurrentRunError:  # the winner may have been a `forget`, which has not seen these
        _delete(transaction, [rows.directory for rows in written if rows.directory], is_urgent=False)
        raise
    if rejects_table:
        rejects_table.show(entry)
    if present:
        live = {rows.directory for rows in transaction.whole_state.after([entry]).kept(*Kind)}
        _delete(transaction, present - live, is_urgent=bool(entry.erasure))


def _rejects_table(transaction: Transaction, store: SideRowStore, entry: Entry) -> RejectsTable | None:
    """Gives the table if the run must keep it true. An erasure also reaches one that an earlier ledger has filled."""
    table = rejects_table_of(transaction, store)
    has_rejects = transaction.state.head.rejects_run or any(rows.kind is Kind.REJECTS for rows in entry.side_rows)
    is_needed = transaction.config.may_have_rejects or has_rejects or (entry.erasure and table and table.exists())
    return table if is_needed else None


def _own(store: SideRowStore, run: int, change_set: ChangeSet, scale: Scale, keep_days: float) -> Iterator[SideRows]:
    removed, added, rejects = change_set.removed, change_set.added, change_set.rejects
    has_changes = any(turnover.is_change for turnover in (change_set.turnover or {}).values())
    if change_set.restates and has_changes and removed is not None and added is not None:
        if keep_days:
            yield store.write(Kind.REPLACED, run, known_versions.replaced(removed, added, store.layout, scale))
        else:
            yield SideRows(Kind.REPLACED, run, "", time.time())
    if rejects and keep_days:
        yield store.write(Kind.REJECTS, run, rejects.rows, rejects.dates)
    if rejects and rejects.held_keys is not None:
        yield store.write(Kind.HELD, run, rejects.held_keys, rejects.held)


def _expired(transaction: Transaction) -> list[SideRows]:
    oldest, keep_days = transaction.state.head.oldest_side_rows, transaction.config.keep_days
    if not (oldest and oldest.has_expired(keep_days)):
        return []
    kept = transaction.whole_state.kept(*Kind)
    return [replace(rows, directory="", dates=frozenset()) for rows in kept if rows.has_expired(keep_days)]


def _delete(transaction: Transaction, names: Collection[str], is_urgent: bool) -> None:
    try:
        for name in sorted(names):
            transaction.ledger.delete_side_rows(name)
    except Exception as error:
        if is_urgent:
            raise
        log.warning("Old side rows could not be removed; a later run retries: %s", error)
