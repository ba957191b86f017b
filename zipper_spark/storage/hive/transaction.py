"""Hive: write new directories, commit by adding a ledger partition, then point the partitions at them.

Nothing is overwritten before the commit, and the next run finishes what a stopped one committed.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from zipper_spark.errors import ConfigError, TableStateError
from zipper_spark.history.plans import Plan
from zipper_spark.model.date_column import DateColumn
from zipper_spark.model.partitioning import WHOLE_TABLE
from zipper_spark.model.schema import Schema
from zipper_spark.spark import sql
from zipper_spark.spark.files import HadoopFiles, is_below, no_glob
from zipper_spark.storage import refusals
from zipper_spark.storage.catalog_table import CatalogTable
from zipper_spark.storage.hive import foreign_writes, overwrite, publish, staging
from zipper_spark.storage.hive.delete import Deleter
from zipper_spark.storage.hive.one_pass import FINGERPRINT, OnePass
from zipper_spark.storage.hive.options import HiveOptions
from zipper_spark.storage.hive.partitions import Partitions, digest
from zipper_spark.storage.hive.sweep import purge, sweep
from zipper_spark.storage.interface import Transaction
from zipper_spark.storage.ledger.entry import Entry, Partition
from zipper_spark.storage.ledger.parquet import ParquetLedger
from zipper_spark.storage.ledger.state import State
from zipper_spark.storage.write import Write

log = logging.getLogger(__name__)


class HiveTransaction(Transaction):
    ledger: ParquetLedger

    def __init__(
        self, table: CatalogTable, state: State, find_partitions: Callable[[], Partitions], may_heal: bool = False
    ) -> None:
        """`find_partitions` is called late, because a first load creates its table."""
        super().__init__(table, state)
        self.options, self.may_heal, self._find_partitions = HiveOptions.of(table.config), may_heal, find_partitions
        self._one_pass: OnePass | None = None

    @property
    def hive(self) -> Partitions:
        return self._find_partitions()

    @cached_property
    def run_id(self) -> str:
        return publish.new_run_id(self.ledger)

    @cached_property
    def table_columns(self) -> Schema:
        return Schema(self.table.rows().schema)

    def read(self, labels: Sequence[str], *undeclared: T.StructField) -> DataFrame:
        """Reads by location, so that neither a rival's publish nor a stale pointer can change what a run compares."""
        columns = self.table_columns.updated(self.state.columns).extended([*self.state.columns, *undeclared])
        return self.hive.read(self._checked_places(labels), columns)

    def plans(self) -> Sequence[Plan]:
        if not self.state.seq:
            return ()
        run = f"{self.state.seq + 1}-{self.run_id}"
        self._one_pass = OnePass(self.hive, run, self.state, self.options, self.table_columns, self.read)
        return [self._one_pass.plan]

    def abandon(self) -> None:
        if self._one_pass:
            self._one_pass.discard()

    def commit(self, entry: Entry, write: Write | None) -> None:
        self._commit(replace(entry, run_id=self.run_id), write)
        if write and entry.loaded and self.state.seq and (cost := _needless_cost(write)):
            self.notes.append(f"Warning: {cost} Partitions by end date would spare that: see `convert`.")

    def erase(self, entry: Entry, write: Write | None) -> list[str]:
        entry = replace(entry, run_id=self.run_id)
        self.hive.leave_note(entry.name)
        began = self.hive.files.below(f"{self.hive.notes}/{entry.name}")[0].modified  # by the file system's clock
        self._commit(entry, write)
        deleter = Deleter(self.hive, self.ledger, self.ledger.entries(1, self.ledger.last_seq()), stale_before=began)
        purge(deleter)
        in_files = sql.column_list(self.state.columns)
        for place in filter(deleter.is_recorded, deleter.left):
            if paths := [no_glob(file.path) for file in self.hive.files_in(place)]:
                reader = self.spark.read.format(self.hive.file_format).option("ignoreCorruptFiles", True)
                self.undeleted[place] = reader.schema(in_files).load(paths)
        return ["The table's superseded and orphaned files are deleted.", *deleter.notes()]

    def adopt(self, entry: Entry, rows: Mapping[str, int]) -> None:
        if unlisted := rows.keys() - self.hive.known_labels:
            raise TableStateError(
                f"{self.config.table} has rows in the partition {min(unlisted)}, which the metastore spells in another "
                f"way, so it cannot be replaced safely. Instead, {refusals.conversion(self.config)}"
            )
        partitions = {
            label: Partition(rows.get(label, 0), place, self.hive.digest_of(place))
            for label, place in self.hive.locations(sorted(self.hive.known_labels)).items()
        }
        self._record(replace(entry, run_id=self.run_id, partitions=partitions))
        self.ledger.mark_done(entry.seq)

    def _checked_places(self, labels: Sequence[str]) -> dict[str, str]:
        return foreign_writes.checked_places(self, self.hive, labels, self.may_heal)

    def _commit(self, entry: Entry, write: Write | None) -> None:
        overwrites = self.options.overwrites
        if overwrites and not isinstance(self.hive.files, HadoopFiles):
            raise ConfigError("`publish: overwrite` moves files, which Spark Connect cannot do. Use spark-submit.")
        dropped = self._expired_partitions(entry) if entry.expired_before else {}
        # Below a table's own location, readers that descend into folders would see the files before the commit.
        is_at_root = not self.hive.columns and self.hive.locations([WHOLE_TABLE])[WHOLE_TABLE] == self.hive.root
        moves = overwrites or (is_at_root and isinstance(self.hive.files, HadoopFiles))
        directory = f"{self.hive.hidden_root if moves else self.hive.visible_root}/{entry.name}"
        partitions = self._stage(directory, write, dropped) if write else {}
        copied = [] if overwrites else self._hidden_partitions()
        if overwrites or entry.added_columns:
            copied += [] if self.config.partitioning.open_label in partitions else self._partitions_with_fingerprints()
        partitions = self._with_copies(directory, partitions, set(copied) - partitions.keys() - dropped.keys())
        if moves and not overwrites:
            visible = f"{self.hive.visible_root}/{entry.name}/{WHOLE_TABLE}"
            partitions = {label: replace(p, staged=p.location, location=visible) for label, p in partitions.items()}
        if overwrites:
            earlier = self.whole_state.partitions if self.state.head.settings.publish == "repoint" else {}
            partitions = overwrite.destinations(self.hive, earlier, partitions)
            overwrite.require_replaceable(self.hive, self.ledger, self.state.last, partitions)
        entry = self._record(replace(entry, partitions={**partitions, **dropped}, dropped_partitions=sorted(dropped)))
        publish.publish(self.hive, self.ledger, self.config, entry)
        try:
            self.notes += sweep(self.hive, self.ledger, entry, self.options.grace_hours * 3600)
        except Exception as error:
            log.warning("The run is complete, but old files could not be removed; the next run retries: %s", error)

    def _record(self, entry: Entry) -> Entry:
        if self.hive.turn_off_discovery():
            self.notes.append("discover.partitions is now false: the metastore would drop partitions with their data.")
        entry = self.with_head(
            entry, labels=digest({*self.hive.known_labels, *entry.partitions} - {*entry.dropped_partitions})
        )
        self._one_pass = None  # even a failed commit may have taken effect
        publish.record(self.hive, self.ledger, self.config, entry)
        self.is_committed = True
        return entry

    def _expired_partitions(self, entry: Entry) -> dict[str, Partition]:
        """Lists the empty ones that no run can write again. They first point to an empty directory, all at once."""
        assert entry.expired_before
        nowhere, dropped = f"{self.hive.hidden_root}/{entry.name}/dropped", {}
        for label, partition in self.whole_state.partitions.items():
            until = self.config.partitioning.latest_until(label)
            if until and until < entry.expired_before and not entry.partitions.get(label, partition).rows:
                dropped[label] = Partition(0, nowhere, digest([]), replaced=partition.location)
        if dropped:
            self._checked_places(sorted(dropped))
        return dropped

    def _stage(self, directory: str, write: Write, dropped: Collection[str]) -> dict[str, Partition]:
        sizes = {label: rows for label, rows in write.partitions.items() if label not in dropped}
        pointers = self.hive.locations(sorted(sizes.keys() & self.hive.known_labels))
        if emptied_earlier := [label for label in pointers if label not in write.stored.sizes]:
            # The run has not read these, and must not replace rows that someone else put there.
            self._checked_places(emptied_earlier)
        recipes = self._one_pass.written if self._one_pass else {}
        if unwritten := {label: rows for label, rows in sizes.items() if label not in recipes}:
            staging.write_files(self.hive, directory, write.rows(without=recipes), unwritten, self.table_columns)
        return {
            label: replace(partition, replaced=pointers.get(label, ""), fingerprints=recipes.get(label, ""))
            for label, partition in staging.staged(self.hive, directory, sizes).items()
        }

    def _hidden_partitions(self) -> list[str]:
        """Lists those in the hidden folder, as ledger format 1 kept them.

        Every later run but an adoption leaves none there.
        """
        last = self.state.last
        if last is None or (last.format_version > 1 and last.operation != "adopt"):
            return []
        partitions = self.whole_state.partitions
        return [label for label, partition in partitions.items() if is_below(partition.location, self.hive.hidden_root)]

    def _partitions_with_fingerprints(self) -> list[str]:
        """Lists those whose files have fingerprints, which a reader by position would take for a new column."""
        label = self.config.partitioning.open_label
        if not self.state.rows(label) or self.hive.file_format != "parquet":
            return []
        place = self.state.partitions[label].location
        has_them = self.hive.is_in_run(place) and FINGERPRINT in self.spark.read.parquet(no_glob(place)).columns
        return [label] if has_them else []

    def _with_copies(
        self, directory: str, staged: dict[str, Partition], labels: Collection[str]
    ) -> dict[str, Partition]:
        """Writes these partitions again as they are. Running queries keep the old files for the grace period."""
        if not labels:
            return staged
        log.info("Copying %d partition(s) of %s into a new directory", len(labels), self.config.table)
        old = {label: self.whole_state.partitions[label] for label in labels}
        sizes = {label: partition.rows for label, partition in old.items()}
        staging.write_files(self.hive, directory, self.read(sorted(labels)), sizes, self.table_columns)
        written = staging.staged(self.hive, directory, {**sizes, **{label: p.rows for label, p in staged.items()}})
        return {**staged, **{label: replace(written[label], replaced=old[label].location) for label in labels}}


def _needless_cost(write: Write) -> str:
    """Warns if the table's partitions make each night write all of its history. Otherwise it is empty."""
    partitioning = write.change_set.layout.partitioning
    if any(isinstance(column, DateColumn) for column in partitioning.columns):
        return ""
    if partitioning.is_all_open(write.partitions):
        return ""
    has = f"is partitioned by {partitioning.names[0]} alone" if partitioning.columns else "has no partitions"
    return f"the table {has}, so it was rewritten whole ({sum(write.partitions.values()):,} rows)."
