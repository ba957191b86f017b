"""The one place where files are deleted, and the proof that it needs: the directory is ours, and it is dead.

Dead: no partition points to it, by the metastore or by the ledger, and no run can still commit it.
Ours: this table wrote it, as the run's name shows, or replaced it. Where only the directory's place says so, no
other table may live there.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property

from zipper_spark.errors import ConfigError
from zipper_spark.spark import catalog
from zipper_spark.spark.files import HadoopFiles, is_below, name_of, overlap
from zipper_spark.storage.hive.partitions import Partitions, digest
from zipper_spark.storage.ledger.entry import Entry, Partition
from zipper_spark.storage.ledger.parquet import ParquetLedger
from zipper_spark.storage.ledger.state import State

_RUN_NAME = re.compile(r"(?P<seq>[0-9]+)-[0-9a-f]{32}(_(?P<signature>[0-9a-f]+))?")


def signature(ledger: ParquetLedger) -> str:
    """Gives the end of every run id of a table. A new ledger in place of a lost one has the same signature."""
    return digest([ledger.location])[:12]


def seq_of(run: str) -> int:
    """Gives the `seq` in a run's name, or 0 if it is no run's name."""
    found = _RUN_NAME.fullmatch(run)
    return int(found["seq"]) if found else 0


def signature_in(run: str) -> str:
    """Gives the signature in a run's name. It is empty for the runs of releases that left none."""
    found = _RUN_NAME.fullmatch(run)
    return (found and found["signature"]) or ""


def discard_own_run(hive: Partitions, run: str) -> None:
    """Deletes a run's files. Only the process that made up its name may, and only if it will never commit them."""
    assert seq_of(run)
    for parent in (*hive.own_roots, hive.notes):
        hive.files.delete(f"{parent}/{run}")


def take_down_signpost(hive: Partitions) -> None:
    hive.files.delete(hive.signpost)


class Deleter:
    def __init__(
        self, hive: Partitions, ledger: ParquetLedger, recent: Sequence[Entry], stale_before: float = 0
    ) -> None:
        """`recent` are the ledger's last entries, at least one.

        A run with a higher seq may still be writing, unless all its files are older than `stale_before`.
        """
        self.hive, self.ledger, self.recent, self.stale_before = hive, ledger, recent, stale_before
        self.left: dict[str, str] = {}  # the dead directories that are in doubt, each with the reason

    def delete(self, place: str) -> bool:
        """Returns whether it was deleted."""
        may_go = self.is_dead(place) and not self._note_doubt(place)
        if may_go:
            for path in self.hive.contents(place) if place == self.hive.root else [place]:
                self.hive.files.delete(path)
        return may_go

    def clear_for(self, successor: Partition) -> bool:
        """Deletes what is in the successor's plain directory, but for its own files. False if they must not move in.

        That the directory is ours was checked before the commit. It is listed before the proof is made, so a run that
        is paused here deletes nothing that has arrived meanwhile.
        """
        hive, last = self.hive, self.recent[-1]
        if not isinstance(hive.files, HadoopFiles):
            raise ConfigError("Spark Connect cannot finish a run with `publish: overwrite`. Use spark-submit.")
        hive.files.system.make_directory(successor.location)
        present = hive.contents(successor.location)
        sizes = {name_of(file.path): file.size for file in hive.files_in(successor.location)}
        own = hive.files_of(successor)
        if own is None or successor not in last.partitions.values() or self.ledger.last_seq() != last.seq:
            return False
        arrived = {name_of(file.path) for file in own if sizes.get(name_of(file.path)) == file.size}
        for path in present:
            if name_of(path).removeprefix(".").removesuffix(".crc") not in arrived:
                hive.files.delete(path)
        return True

    def is_dead(self, place: str) -> bool:
        return not any(self.hive.overlap(place, live) for live in self.live) and not self._may_be_writing(
            self.run_of(place)
        )

    def doubt(self, place: str) -> str:
        """Says why the directory may not be ours. Empty if it is."""
        run = self.run_of(place)
        if run and (self._is_own_run(run) or is_below(place, self.ledger.location)):
            return ""
        if place == self.hive.root and not self.hive.columns:
            if not isinstance(self.hive.files, HadoopFiles):
                return "Spark Connect cannot delete single files"
        elif not is_below(place, self.hive.root):
            return "it is outside the table's directory"
        if place in self._recorded_files:
            if self.hive.digest_of(place) not in self._recorded_files[place]:
                return "someone has changed its files"
        elif signature_in(run):
            return "another table wrote it"
        elif not run and not self._was_replaced_before_this_ledger(place):
            return "this table did not write it"
        sharing = (name for name, location in self._other_tables.items() if overlap(place, location))
        return next((f"{name} uses the same directory" for name in sharing), "")

    def notes(self) -> list[str]:
        return [f"Not deleted, because {reason}: {place}" for place, reason in sorted(self.left.items())]

    @cached_property
    def live(self) -> set[str]:
        return {p.location for p in State().after(self.recent).partitions.values()} | self.hive.directories_in_use()

    @cached_property
    def entries(self) -> list[Entry]:
        """Reads the whole ledger. The nightly sweep of a table's own directories does not need it."""
        return [*self.ledger.entries(1, self.recent[0].seq - 1), *self.recent]

    def is_recorded(self, place: str) -> bool:
        """Tells whether a partition ever pointed here, or below here, under this ledger."""
        return any(self.hive.overlap(place, recorded) for recorded in self._recorded_files)

    def _note_doubt(self, place: str) -> bool:
        reason = self.doubt(place)
        if reason and self.hive.holds_data(place):
            self.left[place] = reason
        return bool(reason)

    def run_of(self, place: str) -> str:
        """Gives the run that the directory is named after, if any."""
        for parent in (self.hive.notes, *self.hive.own_roots, self.ledger.location):
            if is_below(place, parent):
                name = place[len(parent) + 1 :].partition("/")[0]
                return name if seq_of(name) else ""
        return ""

    def _is_own_run(self, run: str) -> bool:
        if signature_in(run) == signature(self.ledger) or any(entry.name == run for entry in self.recent):
            return True
        # A table that was renamed has had other signatures.
        return any(entry.name == run or signature_in(entry.name) == signature_in(run) != "" for entry in self.entries)

    def _may_be_writing(self, run: str) -> bool:
        if seq_of(run) <= self.recent[-1].seq:
            return False
        files = [
            file
            for parent in (self.hive.notes, *self.hive.own_roots)
            for file in self.hive.files.below(f"{parent}/{run}")
        ]
        return not self.stale_before or any(file.modified >= self.stale_before for file in files)

    def _was_replaced_before_this_ledger(self, place: str) -> bool:
        """Spots the plain directory of a partition that our runs had already moved when the table was adopted."""
        first = self.entries[0]
        return first.operation == "adopt" and any(
            place == self.hive.plain_directory(label) and self.hive.is_in_run(partition.location)
            for label, partition in first.partitions.items()
        )

    @cached_property
    def _recorded_files(self) -> dict[str, set[str]]:
        """Gives the digests that each directory in the ledger may have."""
        digests = {}
        for entry in self.entries:
            for partition in entry.partitions.values():
                digests[partition.location] = {partition.files, digest([])}
        return digests

    @cached_property
    def _other_tables(self) -> dict[str, str]:
        locations = catalog.table_locations(self.hive.spark, self.hive.database)
        return {name: location for name, location in locations.items() if name != self.hive.name}
