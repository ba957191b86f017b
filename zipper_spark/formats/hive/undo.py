"""The way out for a run that has committed, and can never be published."""

from __future__ import annotations

from dataclasses import replace

from zipper_spark.formats.hive import columns as hive_columns
from zipper_spark.formats.hive.partitions import HiveTable, digest
from zipper_spark.ledger.entry import Entry, Partition
from zipper_spark.ledger.state import State


def obstacle(hive: HiveTable, stopped: Entry) -> str:
    """Why the run cannot be finished. Empty if it can."""
    written = stopped.partitions if stopped.operation != "adopt" else {}
    for label, partition in written.items():
        places = filter(None, (partition.staged, partition.location))
        if all(hive.digest_of(place) != partition.files for place in places):
            return f"its files for partition {label} are missing or changed"
    if stopped.added_columns and (cause := hive_columns.rejection(hive, stopped.added_columns)):
        return f"the metastore rejects its new columns ({cause})"
    return ""


def undoing(hive: HiveTable, stopped: Entry, before: State) -> Entry | None:
    """An entry that adopts the table as it was `before`. None if readers have seen a part of the run."""
    partitions = {label: replace(p, staged="", replaced="") for label, p in before.partitions.items()}
    for label, pointer in hive.locations(sorted(stopped.partitions.keys() & hive.labels())).items():
        unchanged = partitions.setdefault(label, Partition(0, hive.vacant, digest([])))
        if pointer != unchanged.location or hive.digest_of(pointer) != unchanged.files:
            return None
    first = min(filter(None, [*stopped.loaded, stopped.dropped_from]), default=None)
    return Entry(
        stopped.seq + 1,
        "adopt",
        loaded={date: day for date, day in before.days.items() if first and date >= first},
        dropped_from=first,
        partitions=partitions,
        undone_run=stopped.name,
    )
