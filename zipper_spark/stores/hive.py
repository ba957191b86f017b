"""Hive: write new directories, commit by adding a ledger partition, then point the partitions at them.

Nothing is overwritten before the commit, and the next run finishes what a stopped one committed.
"""

from __future__ import annotations

import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from pyspark.sql import DataFrame, DataFrameWriter
from pyspark.sql import types as T

from zipper_spark import sql
from zipper_spark.core.schema import Columns, lower_names, nested_names, nested_types
from zipper_spark.errors import ConfigError, SchemaError, TableStateError
from zipper_spark.files import PRIVATE_DIRECTORY, HadoopFiles, no_glob, tagged_by_file
from zipper_spark.stores.base import Rewrite, Store, retried
from zipper_spark.stores.entry import Entry, Partition
from zipper_spark.stores.hive_purge import purge
from zipper_spark.stores.hive_sweep import Sweeper
from zipper_spark.stores.hive_table import HiveTable, digest, files_digest
from zipper_spark.stores.ledger import Position
from zipper_spark.stores.state import State
from zipper_spark.validity import NULL_LABEL

log = logging.getLogger(__name__)

# From this size the open partition repays a job of its own, whose writer need not look at each row's partition.
DIRECT_WRITE_ROWS = 300_000
_SERDE_TYPES = re.compile(
    "string|boolean|byte|short|integer|long|float|double|decimal|date|timestamp|binary|struct|array|map"
)


class HiveStore(Store):
    _may_heal = False

    @cached_property
    def hive(self) -> HiveTable:
        return HiveTable(self.spark, self.table, self.description, self.validity)

    @cached_property
    def sweeper(self) -> Sweeper:
        return Sweeper(self.hive, self.ledger)

    @cached_property
    def labels(self) -> set[str]:
        return self.hive.labels()

    def require_supported(self) -> None:
        super().require_supported()
        obstacles = {
            "transactional": self.description.is_set("transactional"),
            "bucketed": "Num Buckets" in self.description.details,
            "neither Parquet nor ORC": self.description.file_format not in ("parquet", "orc"),
        }
        for obstacle, applies in obstacles.items():
            if applies:
                raise TableStateError(
                    f"{self.config.table} is {obstacle}, so its files cannot be replaced safely. "
                    f"To migrate, {self.migration()}"
                )

    def require_storable(self, added: Columns) -> None:
        for column in added:
            if "," in column.name:
                raise SchemaError(f"Hive cannot store the column name {column.name!r}, for its comma. Rename it.")
            if self.exists() and self.description.provider == "hive" and not _suits_serde(column):
                raise SchemaError(
                    f"Hive cannot add the column {column.name!r} of type {column.dataType.simpleString()}. "
                    "Cast it, or rename its nested fields, in source.query."
                )

    def read(self, state: State, labels: Sequence[str]) -> DataFrame:
        """By location, so that neither a rival's publish nor a stale pointer can change what a run compares."""
        places = self._checked_places(state, labels)
        column = self.validity.partition
        in_files = [field for field in self._stored_fields if field.name.lower() != column.name.lower()]
        in_files += [field for field in state.columns if field.name.lower() not in lower_names(in_files)]
        reader = self.spark.read.format(self.description.file_format).option("recursiveFileLookup", True)
        rows = reader.schema(sql.column_list(in_files)).load([no_glob(place) for place in places.values()])
        if len(labels) == 1:
            return rows.selectExpr("*", f"{column.literal(labels[0])} AS {column.quoted}")
        labelled = tagged_by_file(rows, {place: label for label, place in places.items()}, column.name)
        value = f"CAST(nullif({column.quoted}, '{NULL_LABEL}') AS {column.type}) AS {column.quoted}"
        return labelled.selectExpr(*map(sql.name, rows.columns), value)

    def commit(self, state: State, entry: Entry, rewrite: Rewrite | None) -> None:
        if self.config.publish == "overwrite" and not isinstance(self.hive.files, HadoopFiles):
            raise ConfigError("`publish: overwrite` copies files, which Spark Connect cannot do. Use spark-submit.")
        partitions = self._stage(state, entry, rewrite) if rewrite else {}
        if self.config.publish == "overwrite" and state.head.settings.get("publish") == "repoint":
            partitions = {**self._moved_into_place(state), **partitions}
        entry = state.with_head(
            replace(entry, partitions=partitions), self.config, labels=digest({*self.labels, *partitions})
        )
        self._record(entry)
        self._publish(entry)
        try:
            self.sweeper.sweep(entry, self.config.grace_hours * 3600)
        except Exception as error:
            log.warning("The run is complete, but old files could not be removed; the next run retries: %s", error)

    def adopt(self, state: State, entry: Entry, rows: Mapping[str, int]) -> None:
        partitions = {
            label: Partition(rows.get(label, 0), place, files_digest(place, self.hive.files.below(place)))
            for label, place in self.hive.locations(sorted(self.labels)).items()
        }
        self._record(state.with_head(replace(entry, partitions=partitions), self.config, labels=digest(self.labels)))
        self.ledger.mark_done(entry.seq)

    def require_purgeable(self) -> None:
        if not isinstance(self.hive.files, HadoopFiles):
            raise ConfigError("`forget` must find hidden files, which Spark Connect cannot do. Use spark-submit.")

    def purge(self, seq: int) -> list[str]:
        left = purge(self.hive, self.ledger.entries(1, seq))
        notes = ["The table's superseded and orphaned files are deleted."]
        return notes + [f"Not deleted, though it may hold the keys, as it is not ours: {place}" for place in left]

    def _definition(self, fields: Columns) -> str:
        properties = "TBLPROPERTIES ('discover.partitions' = 'false')"  # a timed MSCK would revive old directories
        if self.spark.conf.get("spark.sql.catalogImplementation") == "hive" and all(map(_suits_serde, fields)):
            partitioned = f"({sql.column_list(fields[:-1])}) PARTITIONED BY ({sql.column_list(fields[-1:])})"
            return f"{partitioned} STORED AS {self.config.stored_as} {properties}"
        log.warning("Only Spark will read %s: the session has no Hive support, or Hive lacks a type", self.config.table)
        partitioned = f"PARTITIONED BY ({sql.name(fields[-1].name)})"
        return f"({sql.column_list(fields)}) USING {self.config.stored_as} {partitioned} {properties}"

    def _recover(self, position: Position, heal: bool, strict: bool) -> State:
        if not position.seq:
            if self.labels and strict:
                raise self.not_adopted()
            return State()
        entry = self.ledger.entry(position.seq)
        if heal and not position.is_done:
            log.info("Finishing run %d, which committed and was then stopped", entry.seq)
            self._publish(entry)
        state = self._state_at(entry, is_finished=heal or position.is_done)
        self._may_heal = heal
        if strict and state.is_finished:
            if digest(self.labels) != entry.head.labels:
                raise self.foreign_write("partitions were added or dropped")
            self._require_pointers(state, list(state.partitions))
        return state

    @cached_property
    def _stored_fields(self) -> list[T.StructField]:
        return self.stored().schema.fields

    def _checked_places(self, state: State, labels: Sequence[str]) -> dict[str, str]:
        unpublished = state.last.partitions if state.last and not state.is_finished else {}
        places = {}
        for label in labels:
            partition = state.partitions[label]
            places[label] = (label in unpublished and partition.staged) or partition.location
            if files_digest(places[label], self.hive.files.below(places[label])) != partition.files:
                raise self.foreign_write(f"files in partition {label} are missing or changed ({places[label]})")
        if state.is_whole and state.is_finished:
            self._require_pointers(state, labels)
        return places

    def _require_pointers(self, state: State, labels: Sequence[str]) -> None:
        if all(place == state.partitions[label].location for label, place in self.hive.locations(labels).items()):
            return
        if self.has_moved():
            raise self.lost_race()
        # A run that was paused between its commit and its publish can put older pointers back.
        entries = self._all_entries(state)
        whole = State().after(entries)
        ever_ours = {partition.replaced for entry in entries for partition in entry.partitions.values()}
        pointers = self.hive.locations(sorted(whole.partitions))
        stale = {label: p.location for label, p in whole.partitions.items() if pointers[label] != p.location}
        for label in stale:
            if pointers[label] not in ever_ours:
                raise self.foreign_write(f"partition {label} was moved to {pointers[label]}")
        if stale and self._may_heal:
            self.hive.point(stale, self.labels)

    def _stage(self, state: State, entry: Entry, rewrite: Rewrite) -> dict[str, Partition]:
        pointers = self.hive.locations(sorted(entry.partitions.keys() & self.labels))
        if emptied_earlier := [label for label in pointers if not state.rows(label)]:
            # The run has not read these, and must not replace rows that someone else put there.
            self._checked_places(self.unfold(state), emptied_earlier)
        self.sweeper.leave_note(entry)
        run_directory = f"{self.hive.own_root}/{entry.name}"
        places = {label: f"{run_directory}/{self.hive.directory_name(label)}" for label in entry.partitions}
        self._write(rewrite.rows(), run_directory, entry.partitions)
        written = defaultdict(list)
        for file in self.hive.files.below(run_directory):
            written[file.path.rpartition("/")[0]].append(file)
        if written.keys() != set(places.values()):
            raise RuntimeError(f"The files in {run_directory} are not the partitions that were planned")
        staged = {
            label: Partition(
                p.rows,
                places[label],
                files_digest(places[label], written[places[label]]),
                replaced=pointers.get(label, ""),
            )
            for label, p in entry.partitions.items()
        }
        if self.config.publish == "overwrite":
            return {label: self._in_place(label, partition) for label, partition in staged.items()}
        return staged

    def _write(self, rows: DataFrame, run_directory: str, partitions: Mapping[str, Partition]) -> None:
        column, open_label = self.validity.partition, self.validity.open_label
        # Some readers match columns by position, so the files follow the table's order.
        names = [field.name for field in self._stored_fields if field.name.lower() != column.name.lower()]
        names += [name for name in rows.columns if name.lower() not in {*map(str.lower, names), column.name.lower()}]
        places = {label: f"{run_directory}/{self.hive.directory_name(label)}" for label in partitions}

        def writer(part: DataFrame, *more: str) -> DataFrameWriter:
            files = part.selectExpr(*map(sql.name, names), *more).write.options(**PRIVATE_DIRECTORY)
            return files.format(self.description.file_format).mode("append")

        filled, others = {label for label, partition in partitions.items() if partition.rows}, rows
        if open_label in filled and partitions[open_label].rows >= DIRECT_WRITE_ROWS:
            is_open = f"{column.quoted} <=> {column.literal(open_label)}"
            writer(rows.where(is_open)).save(places[open_label])
            filled, others = filled - {open_label}, rows.where(f"NOT {is_open}")
        if filled:
            labelled = writer(others, f"{column.quoted} AS {sql.name(self.hive.column)}")
            labelled.partitionBy(self.hive.column).save(run_directory)
        # An emptied partition gets a file with no rows: some readers fail on a directory without one.
        emptied = [places[label] for label, partition in partitions.items() if not partition.rows]
        for place in emptied:
            if place != emptied[0] and isinstance(self.hive.files, HadoopFiles):
                self.hive.files.system.copy(emptied[0], place)
            else:
                writer(rows.limit(0)).save(place)

    def _in_place(self, label: str, partition: Partition) -> Partition:
        return replace(
            partition, staged=partition.location, location=f"{self.hive.root}/{self.hive.directory_name(label)}"
        )

    def _moved_into_place(self, state: State) -> dict[str, Partition]:
        """On a switch to `publish: overwrite`, earlier runs' directories return to the plain layout too."""
        partitions = self.unfold(state).partitions.items()
        ours = {label: p for label, p in partitions if p.location.startswith(self.hive.own_root + "/")}
        return {label: self._in_place(label, replace(p, replaced=p.location)) for label, p in ours.items()}

    def _record(self, entry: Entry) -> None:
        if not self.ledger.append(entry, entry.name):
            self.hive.files.delete(f"{self.hive.own_root}/{entry.name}")
            raise self.lost_race()
        self.opened_at = None  # from here on, no failure is a lost race

    def _publish(self, entry: Entry) -> None:
        """Safe to repeat, and to run beside a rival that finishes the same entry."""
        if entry.added_columns:
            retried(lambda: self._add_columns(entry.added_columns))
        if entry.partitions:
            self._copy_into_place(entry)
            retried(lambda: self._point(entry))
            self.sweeper.leave_note(entry)  # the grace period starts now
        retried(lambda: self.ledger.mark_done(entry.seq))

    def _add_columns(self, columns: Columns) -> None:
        self.spark.catalog.refreshTable(self.table)
        present = lower_names(self.stored().schema.fields)
        if missing := [column for column in columns if column.name.lower() not in present]:
            self.spark.sql(f"ALTER TABLE {self.table} ADD COLUMNS ({sql.column_list(missing)})")

    def _copy_into_place(self, entry: Entry) -> None:
        files = self.hive.files
        for label, partition in entry.partitions.items():
            if partition.staged:
                if not isinstance(files, HadoopFiles):
                    raise ConfigError("Spark Connect cannot finish a run with `publish: overwrite`. Use spark-submit.")
                if files_digest(partition.staged, files.below(partition.staged)) != partition.files:
                    raise self.foreign_write(f"the staged files of partition {label} are missing ({partition.staged})")
                files.delete(partition.location)
                files.system.copy(partition.staged, partition.location)

    def _point(self, entry: Entry) -> None:
        locations, seq = {label: partition.location for label, partition in entry.partitions.items()}, entry.seq
        while locations:
            self.hive.point(locations, self.labels)
            self.labels.update(locations)
            # If we were paused, a later run has published meanwhile, and we have just undone that.
            later = self.ledger.entries(seq + 1, self.ledger.last_seq())
            locations = {label: p.location for label, p in State().after(later).partitions.items()}
            seq += len(later)


def _suits_serde(column: T.StructField) -> bool:
    has_plain_names = all(re.fullmatch(r"\w+", name, re.ASCII) for name in nested_names(column.dataType))
    return has_plain_names and all(_SERDE_TYPES.fullmatch(inner.typeName()) for inner in nested_types(column.dataType))
