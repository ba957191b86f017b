"""The two steps after a run's files are written: recording it in the ledger, and showing it to readers."""

from __future__ import annotations

import uuid

from zipper_spark.model.table_config import TableConfig
from zipper_spark.storage import refusals
from zipper_spark.storage.catalog_table import announce_expiry, retried
from zipper_spark.storage.hive import columns
from zipper_spark.storage.hive.delete import Deleter, signature
from zipper_spark.storage.hive.overwrite import move_into_place
from zipper_spark.storage.hive.partitions import Partitions
from zipper_spark.storage.hive.sweep import clear_for_readers_by_path, remove_orphan
from zipper_spark.storage.ledger.entry import Entry
from zipper_spark.storage.ledger.parquet import ParquetLedger
from zipper_spark.storage.ledger.state import State


def new_run_id(ledger: ParquetLedger) -> str:
    """Makes up a run id whose end shows to which table the run's directories belong."""
    return f"{uuid.uuid4().hex}_{signature(ledger)}"


def record(hive: Partitions, ledger: ParquetLedger, config: TableConfig, entry: Entry) -> None:
    """Commits the entry. The loser of a race removes what it wrote."""
    if not ledger.append(entry, entry.name):
        remove_orphan(Deleter(hive, ledger, [ledger.entry(entry.seq)]), entry.name)
        raise refusals.lost_race(config)


def publish(hive: Partitions, ledger: ParquetLedger, config: TableConfig, entry: Entry) -> None:
    """Shows a committed run to readers. It is safe to repeat, also beside a rival that finishes the same entry."""
    if entry.added_columns:
        retried(lambda: columns.add_columns(hive, entry.added_columns))
    if entry.widened_columns:
        retried(lambda: columns.widen(hive, entry.widened_columns))
    if entry.expired_before:
        retried(lambda: announce_expiry(hive.spark, hive.table, entry))
    overwrites = entry.head.settings.publish == "overwrite"
    if entry.partitions:
        move_into_place(Deleter(hive, ledger, [entry]), config, entry)
        retried(lambda: _point(hive, ledger, entry))
        if overwrites:  # readers by path must not see the dropped partitions either
            deleter = Deleter(hive, ledger, [entry])
            for label in entry.dropped_partitions:
                deleter.delete(hive.plain_directory(label))
        elif any(hive.is_in_run(partition.location) for partition in entry.partitions.values()):
            retried(hive.put_up_signpost)
        hive.leave_note(entry.name)  # the grace period starts now
    if overwrites and hive.files.below(hive.signpost):
        clear_for_readers_by_path(Deleter(hive, ledger, [entry]))
    retried(lambda: ledger.mark_done(entry.seq))


def _point(hive: Partitions, ledger: ParquetLedger, entry: Entry) -> None:
    entries = [entry]
    while locations := {label: p.location for each in entries for label, p in each.partitions.items()}:
        hive.point(locations)
        hive.drop(locations.keys() - State().after(entries).partitions.keys())
        # If we were paused, a later run has published meanwhile, and we have just undone that.
        entries = ledger.entries(entries[-1].seq + 1, ledger.last_seq())
