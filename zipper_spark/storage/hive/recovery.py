"""A run that committed and was then stopped: finishing it or, if it can never be published, undoing it."""

from __future__ import annotations

import logging
from dataclasses import replace

from zipper_spark.model.dates import as_ranges, describe
from zipper_spark.model.table_config import TableConfig
from zipper_spark.storage import refusals
from zipper_spark.storage.hive import columns, publish
from zipper_spark.storage.hive.partitions import Partitions, digest
from zipper_spark.storage.ledger.entry import Entry, Partition
from zipper_spark.storage.ledger.parquet import ParquetLedger
from zipper_spark.storage.ledger.state import State

log = logging.getLogger(__name__)


def finish_or_undo(
    hive: Partitions, ledger: ParquetLedger, config: TableConfig, stopped: Entry, strict: bool
) -> tuple[Entry, str]:
    """Returns the ledger's last entry, and a note for the user if the run was undone."""
    obstacle = _obstacle(hive, stopped)
    if not obstacle:
        log.info("Finishing run %d, which committed and was then stopped", stopped.seq)
        publish.publish(hive, ledger, config, stopped)
        return stopped, ""
    before = State().after(entries := ledger.entries(1, stopped.seq - 1))
    undo = _undoing(hive, stopped, before)
    if undo is None:
        if strict:
            raise refusals.foreign_write(config, f"run {stopped.seq} cannot be finished, because {obstacle}")
        return stopped, ""  # `adopt` takes the table as it stands
    undo = before.with_head(replace(undo, run_id=publish.new_run_id(ledger)), config, labels=digest(hive.known_labels))
    settings, horizon = (entries or [stopped])[-1].head.settings, entries[-1].head.expired_before if entries else None
    head = replace(
        undo.head,
        settings=settings,
        expired_before=horizon,
        erasure=stopped.head.erasure,
        oldest_side_rows=stopped.head.oldest_side_rows,
        rejects_run=undo.seq if stopped.head.rejects_run else 0,
    )
    undo = replace(undo, head=head)
    for run in (stopped.name, undo.name):
        hive.leave_note(run)
    publish.record(hive, ledger, config, undo)
    ledger.mark_done(undo.seq)
    what = f"{stopped.operation} {describe(as_ranges(stopped.dates))}".strip()
    note = f"Run {stopped.seq} ({what}) was undone, because {obstacle}. Repeat it if you need it."
    log.warning(note)
    return undo, note


def _obstacle(hive: Partitions, stopped: Entry) -> str:
    """Says why the run cannot be finished. Empty if it can."""
    written = stopped.partitions if stopped.operation != "adopt" else {}
    for label, partition in written.items():
        if hive.files_of(partition) is None:
            return f"its files for partition {label} are missing or changed"
    if stopped.added_columns and (cause := columns.rejection(hive, stopped.added_columns)):
        return f"the metastore rejects its new columns ({cause})"
    return ""


def _undoing(hive: Partitions, stopped: Entry, before: State) -> Entry | None:
    """Gives an entry that adopts the table as it was `before`. None if readers have seen a part of the run."""
    partitions = {label: replace(p, staged="", replaced="") for label, p in before.partitions.items()}
    for label, pointer in hive.locations(sorted(stopped.partitions.keys() & hive.labels())).items():
        unchanged = partitions.setdefault(label, Partition(0, hive.vacant, digest([])))
        if pointer != unchanged.location or hive.digest_of(pointer) != unchanged.files:
            return None
    first = min(filter(None, [*stopped.loaded, *stopped.batches, stopped.dropped_from]), default=None)
    return Entry(
        stopped.seq + 1,
        "adopt",
        loaded={date: day for date, day in before.days.items() if first and date >= first},
        dropped_from=first,
        partitions=partitions,
        undone_run=stopped.name,
        batches={date: batch for date, batch in before.batches.items() if first and date >= first},
    )
