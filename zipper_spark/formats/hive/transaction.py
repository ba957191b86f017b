"""Hive: write new directories, commit by adding a ledger partition, then point the partitions at them.

Nothing is overwritten before the commit, and the next run finishes what a stopped one committed.
"""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from pyspark.sql import DataFrame, DataFrameWriter
from pyspark.sql import types as T

from zipper_spark.core.layout import Layout
from zipper_spark.core.limits import Limit
from zipper_spark.errors import ConfigError, SchemaError, TableStateError
from zipper_spark.formats.hive import columns as hive_columns
from zipper_spark.formats.hive import orc
from zipper_spark.formats.hive import undo as hive_undo
from zipper_spark.formats.hive.columns import LONGEST_COMMENT, suits_serde
from zipper_spark.formats.hive.delete import Deleter, owner_mark
from zipper_spark.formats.hive.partitions import HiveTable, digest, files_digest
from zipper_spark.formats.hive.purge import purge
from zipper_spark.formats.hive.sweep import remove_orphan, sweep
from zipper_spark.formats.interface import Rewrite, Store, retried
from zipper_spark.ledger.entry import Entry, Partition
from zipper_spark.ledger.log import Position
from zipper_spark.ledger.state import State
from zipper_spark.model.dates import as_ranges, describe
from zipper_spark.model.schema import Columns, lower_names
from zipper_spark.model.validity import NULL_LABEL
from zipper_spark.spark import sql
from zipper_spark.spark.files import PRIVATE_DIRECTORY, HadoopFiles, no_glob, overlap, tagged_by_file

log = logging.getLogger(__name__)

# From this size the open partition repays a job of its own, whose writer need not look at each row's partition.
DIRECT_WRITE_ROWS = 300_000


class HiveStore(Store):
    _may_heal = False
    _forget_began = 0.0  # by the file system's clock

    @cached_property
    def hive(self) -> HiveTable:
        return HiveTable(self.spark, self.table, self.description, self.validity)

    @property
    def file_format(self) -> str:
        return self.description.file_format if self.exists() else self.config.stored_as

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
            hive_columns.require_storable_names(column, self.file_format)
            if self.exists() and self.description.provider == "hive" and not suits_serde(column):
                raise SchemaError(
                    f"Hive cannot add the column {column.name!r} of type {column.dataType.simpleString()}. "
                    "Cast it, or rename its nested fields, in source.query."
                )
        if added and self.exists() and (cause := hive_columns.rejection(self.hive, added)):
            raise SchemaError(
                f"The metastore cannot add {', '.join(repr(column.name) for column in added)} to {self.config.table}: "
                f"{cause}. Nothing was changed. Rename or cast the column in source.query."
            )

    def value_limits(self, layout: Layout) -> list[Limit]:
        columns = layout.slots.items() if self.file_format == "orc" else []
        return super().value_limits(layout) + [limit for slot, c in columns if (limit := orc.limit(slot, c))]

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
        entry = self._marked(entry)
        if entry.operation == "forget":
            self.hive.leave_note(entry.name)
            self._forget_began = self.hive.files.below(f"{self.hive.notes}/{entry.name}")[0].modified
        partitions = self._stage(state, entry, rewrite) if rewrite else {}
        if self.config.publish == "overwrite" and state.head.settings.publish == "repoint":
            partitions = {**self._moved_into_place(state), **partitions}
        self._require_replaceable(state, partitions)
        entry = state.with_head(
            replace(entry, partitions=partitions), self.config, labels=digest({*self.labels, *partitions})
        )
        self._record(entry)
        self._publish(entry)
        try:
            self.notes += sweep(self.hive, self.ledger, entry, self.config.grace_hours * 3600)
        except Exception as error:
            log.warning("The run is complete, but old files could not be removed; the next run retries: %s", error)

    def adopt(self, state: State, entry: Entry, rows: Mapping[str, int]) -> None:
        partitions = {
            label: Partition(rows.get(label, 0), place, self.hive.digest_of(place))
            for label, place in self.hive.locations(sorted(self.labels)).items()
        }
        entry = self._marked(entry)
        self._record(state.with_head(replace(entry, partitions=partitions), self.config, labels=digest(self.labels)))
        self.ledger.mark_done(entry.seq)

    def require_purgeable(self) -> None:
        if not isinstance(self.hive.files, HadoopFiles):
            raise ConfigError("`forget` must find hidden files, which Spark Connect cannot do. Use spark-submit.")

    def purge(self, seq: int) -> list[str]:
        deleter = Deleter(self.hive, self.ledger, self.ledger.entries(1, self.ledger.last_seq()), self._forget_began)
        purge(deleter)
        if not deleter.left:
            return ["The table's superseded and orphaned files are deleted."]
        warning = "Some old files are left, and may hold the keys. Delete them yourself if nothing else needs them."
        return [warning, *deleter.notes()]

    def _definition(self, fields: Columns) -> str:
        codec = f", 'orc.compress' = '{orc.readable_codec(self.spark)}'" if self.config.stored_as == "orc" else ""
        properties = f"TBLPROPERTIES ('discover.partitions' = 'false'{codec})"  # a timed MSCK would revive directories
        columns, partition = sql.column_definitions(fields[:-1], LONGEST_COMMENT), sql.column_list(fields[-1:])
        if self.spark.conf.get("spark.sql.catalogImplementation") == "hive" and all(map(suits_serde, fields)):
            return f"({columns}) PARTITIONED BY ({partition}) STORED AS {self.config.stored_as} {properties}"
        log.warning("Only Spark will read %s: the session has no Hive support, or Hive lacks a type", self.config.table)
        partitioned = f"PARTITIONED BY ({sql.name(fields[-1].name)})"
        return f"({columns}, {partition}) USING {self.config.stored_as} {partitioned} {properties}"

    def _recover(self, position: Position, heal: bool, strict: bool) -> State:
        if not position.seq:
            if self.labels and strict:
                raise self.not_adopted()
            return State()
        entry = self.ledger.entry(position.seq)
        if heal and not position.is_done:
            entry = self._finish_or_undo(entry, strict)
        state = self._state_at(entry, is_finished=heal or position.is_done)
        self._may_heal = heal
        if strict and state.is_finished:
            if digest(self.labels) != entry.head.labels:
                raise self.foreign_write("partitions were added or dropped")
            self._require_pointers(state, list(state.partitions))
        return state

    def _finish_or_undo(self, stopped: Entry, strict: bool) -> Entry:
        """Returns the ledger's last entry."""
        obstacle = hive_undo.obstacle(self.hive, stopped)
        if not obstacle:
            log.info("Finishing run %d, which committed and was then stopped", stopped.seq)
            self._publish(stopped)
            return stopped
        before = State().after(entries := self.ledger.entries(1, stopped.seq - 1))
        undo = hive_undo.undoing(self.hive, stopped, before)
        if undo is None:
            if strict:
                raise self.foreign_write(f"run {stopped.seq} cannot be finished, because {obstacle}")
            return stopped  # `adopt` takes the table as it stands
        undo = before.with_head(self._marked(undo), self.config, labels=digest(self.labels))
        undo = replace(undo, head=replace(undo.head, settings=(entries or [stopped])[-1].head.settings))
        for run in (stopped.name, undo.name):
            self.hive.leave_note(run)
        self._record(undo)
        self.ledger.mark_done(undo.seq)
        self.opened_at = undo.seq
        what = f"{stopped.operation} {describe(as_ranges(stopped.loaded))}".strip()
        self.notes.append(f"Run {stopped.seq} ({what}) was undone, because {obstacle}. Repeat it if you need it.")
        log.warning(self.notes[-1])
        return undo

    def _marked(self, entry: Entry) -> Entry:
        return replace(entry, run_id=f"{entry.run_id}_{owner_mark(self.ledger)}")

    def _require_replaceable(self, state: State, partitions: Mapping[str, Partition]) -> None:
        """`publish: overwrite` will delete what is in the plain directories, so it must be ours."""
        targets = {label: p.location for label, p in partitions.items() if p.staged}
        occupied = {label: place for label, place in targets.items() if self.hive.files.below(place)}
        if not occupied:
            return
        pointers = self.hive.locations(sorted(self.labels))
        deleter = Deleter(self.hive, self.ledger, [state.last]) if state.last else None
        for label, place in occupied.items():
            users = {other for other, pointer in pointers.items() if overlap(place, pointer)}
            if users - {label}:
                doubt = f"partition {min(users - {label})} uses it"
            elif pointers.get(label) == place:
                continue
            else:
                doubt = deleter.doubt(place) if deleter else "this table did not write it"
            if doubt:
                raise TableStateError(
                    f"`publish: overwrite` would replace the files in {place}, but {doubt}. Nothing was changed. "
                    "Move those files away, or use `publish: repoint`."
                )

    @cached_property
    def _writer_options(self) -> dict[str, str]:
        """The table's own codec, block sizes and the like, which only INSERT would apply by itself."""
        own = (f"{self.file_format}.", "compression")
        options = {name: value for name, value in self.description.properties.items() if name.startswith(own)}
        default = {"orc.compress": orc.readable_codec(self.spark)} if self.file_format == "orc" else {}
        return {**default, **options, **PRIVATE_DIRECTORY}

    @cached_property
    def _stored_fields(self) -> list[T.StructField]:
        return self.stored().schema.fields

    def _checked_places(self, state: State, labels: Sequence[str]) -> dict[str, str]:
        unpublished = state.last.partitions if state.last and not state.is_finished else {}
        places = {}
        for label in labels:
            partition = state.partitions[label]
            places[label] = (label in unpublished and partition.staged) or partition.location
            if self.hive.digest_of(places[label]) != partition.files:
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
        self.hive.leave_note(entry.name)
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
            files = part.selectExpr(*map(sql.name, names), *more).write.options(**self._writer_options)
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
        return replace(partition, staged=partition.location, location=self.hive.plain_directory(label))

    def _moved_into_place(self, state: State) -> dict[str, Partition]:
        """On a switch to `publish: overwrite`, earlier runs' directories return to the plain layout too."""
        partitions = self.unfold(state).partitions.items()
        ours = {label: p for label, p in partitions if p.location.startswith(self.hive.own_root + "/")}
        return {label: self._in_place(label, replace(p, replaced=p.location)) for label, p in ours.items()}

    def _record(self, entry: Entry) -> None:
        if not self.ledger.append(entry, entry.name):
            remove_orphan(Deleter(self.hive, self.ledger, [self.ledger.entry(entry.seq)]), entry.name)
            raise self.lost_race()
        self.opened_at = None  # from here on, no failure is a lost race

    def _publish(self, entry: Entry) -> None:
        """Safe to repeat, and to run beside a rival that finishes the same entry."""
        if entry.added_columns:
            retried(lambda: hive_columns.add_columns(self.hive, entry.added_columns))
        if entry.partitions:
            self._copy_into_place(entry)
            retried(lambda: self._point(entry))
            self.hive.leave_note(entry.name)  # the grace period starts now
        retried(lambda: self.ledger.mark_done(entry.seq))

    def _copy_into_place(self, entry: Entry) -> None:
        files, deleter = self.hive.files, Deleter(self.hive, self.ledger, [entry])
        for label, partition in entry.partitions.items():
            if partition.staged and self.hive.digest_of(partition.location) != partition.files:
                if not isinstance(files, HadoopFiles):
                    raise ConfigError("Spark Connect cannot finish a run with `publish: overwrite`. Use spark-submit.")
                if deleter.delete(partition.location, successor=partition):
                    files.system.copy(partition.staged, partition.location)
                elif self.ledger.last_seq() == entry.seq:
                    raise self.foreign_write(f"the staged files of partition {label} are missing ({partition.staged})")

    def _point(self, entry: Entry) -> None:
        locations, seq = {label: partition.location for label, partition in entry.partitions.items()}, entry.seq
        while locations:
            self.hive.point(locations, self.labels)
            self.labels.update(locations)
            # If we were paused, a later run has published meanwhile, and we have just undone that.
            later = self.ledger.entries(seq + 1, self.ledger.last_seq())
            locations = {label: p.location for label, p in State().after(later).partitions.items()}
            seq += len(later)
