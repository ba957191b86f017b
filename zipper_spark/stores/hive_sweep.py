"""Removing superseded and orphaned directories.

Before a run writes, it leaves a note named after itself, and it renews the note when it publishes. Old notes say
what to look at, so a sweep costs the same however long the table's past is.
"""

from __future__ import annotations

import time
from collections.abc import Iterable

from zipper_spark.files import is_below
from zipper_spark.stores.entry import Entry
from zipper_spark.stores.hive_table import HiveTable
from zipper_spark.stores.ledger import Ledger


class Sweeper:
    def __init__(self, hive: HiveTable, ledger: Ledger) -> None:
        self.hive, self.ledger, self.files = hive, ledger, hive.files
        self.notes = f"{hive.own_root}/notes"

    def leave_note(self, entry: Entry) -> None:
        self.files.touch(f"{self.notes}/{entry.name}")

    def sweep(self, last: Entry, grace_seconds: float) -> None:
        """`last` is published. A later seq may belong to a run that is still writing."""
        deadline = time.time() - grace_seconds
        old = {note.path.split("/")[-2] for note in self.files.below(self.notes) if note.modified <= deadline}
        due = {name: seq for name in old if (seq := seq_of(name)) and seq <= last.seq}
        if not due:
            return
        entries = {entry.seq: entry for entry in [*self.ledger.entries(min(due.values()), last.seq - 1), last]}
        for name, seq in due.items():
            if entries[seq].name == name:
                self._remove_superseded(entries[seq])
            else:
                self.files.delete(f"{self.hive.own_root}/{name}")
                self.files.delete(self.ledger.directory(name))
            self.files.delete(f"{self.notes}/{name}")

    def _remove_superseded(self, entry: Entry) -> None:
        dead = {place for p in entry.partitions.values() for place in {p.replaced, p.staged} - {"", p.location}}
        if all(is_below(place, self.hive.own_root) for place in dead):
            live = set(self.hive.locations(sorted(entry.partitions.keys() & self.hive.labels())).values())
        else:  # someone else made it, so another partition may share it
            live = set(self.hive.locations(sorted(self.hive.labels())).values())
        self._remove(dead, live)

    def _remove(self, directories: Iterable[str], live: set[str]) -> None:
        run_directories = set()
        for directory in set(directories) - live:
            is_shared = any(is_below(place, directory) or is_below(directory, place) for place in live)
            if is_below(directory, self.hive.root) and not is_shared:
                self.files.delete(directory)
                run_directories.add(directory.rpartition("/")[0])
        for directory in run_directories:
            is_in_use = any(is_below(place, directory) for place in live)
            if is_below(directory, self.hive.own_root) and not is_in_use and not self.files.below(directory):
                self.files.delete(directory)


def seq_of(run_name: str) -> int:
    seq = run_name.partition("-")[0]
    return int(seq) if seq.isdigit() else 0
