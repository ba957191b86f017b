"""A Hive table's partitions: where they point, what files they hold, and moving them."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property

from pyspark.sql import DataFrame, SparkSession

from zipper_spark.model.managed_column import NULL
from zipper_spark.model.partitioning import WHOLE_TABLE, Partitioning
from zipper_spark.model.schema import Schema
from zipper_spark.spark import catalog, jvm, sql
from zipper_spark.spark.files import (
    File,
    HadoopFiles,
    files_for,
    from_uri,
    is_below,
    no_glob,
    overlap,
    plain_location,
    tagged_by_file,
)
from zipper_spark.storage.ledger.entry import Partition

SIGNPOST = "READ_THIS_TABLE_THROUGH_THE_METASTORE"
_SIGNPOST_TEXT = b"This directory also holds replaced files. This file makes a reader of the directory fail.\n"


def digest(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()[:16]


def files_digest(directory: str, files: Iterable[File]) -> str:
    return digest(f"{file.path[len(directory) :]} {file.size}" for file in files if file.size)


def file_format_of(description: catalog.Description) -> str:
    if description.provider != "hive":
        return description.provider
    serde = description.details.get("Serde Library", "").lower()
    return next((name for name in ("parquet", "orc") if name in serde), serde)


class Partitions:
    """Of a table that has some. `WholeTable` stands in for one that has none."""

    def __init__(
        self, spark: SparkSession, table: str, description: catalog.Description, partitioning: Partitioning
    ) -> None:
        self.spark, self.table, self.description, self.partitioning = spark, table, description, partitioning
        self.file_format = file_format_of(description)
        self.root = self._root_of(description.location)
        # Some readers skip each file whose path has a part that begins with _, so no partition stays below one.
        self.visible_root, self.hidden_root = f"{self.root}/zipper", f"{self.root}/_zipper"
        self.own_roots = (self.visible_root, self.hidden_root)  # of the runs' directories
        self.notes = f"{self.hidden_root}/notes"
        self.vacant = f"{self.hidden_root}/vacant"  # always empty
        self.signpost = f"{self.root}/{SIGNPOST}"
        self.database = description.details["Database"]
        self.name = f"{self.database}.{description.details['Table']}"
        self.columns = description.partition_columns
        self.files = files_for(spark)
        self._metastore = None
        if jvm.is_available(spark):
            self._metastore = jvm.Metastore(spark, self.database, description.details["Table"], self.columns)

    @cached_property
    def known_labels(self) -> set[str]:
        """Gives what `labels` gave at the first call, and those that `point` has added since."""
        return self.labels()

    def labels(self) -> set[str]:
        return set(map(self.partitioning.label_of, catalog.partition_values(self.spark, self.table, self.description)))

    def directory_name(self, label: str) -> str:
        """Names a partition's directory as Hive and Spark escape it."""

        def escape(part: str) -> str:
            return re.sub(r"""["#%'*/:=?\\{\[\]^]""", lambda found: f"%{ord(found.group()):02X}", part)

        pairs = zip(self.columns, self.partitioning.values_of(label))
        return "/".join(f"{escape(column)}={escape(value)}" for column, value in pairs)

    def plain_directory(self, label: str) -> str:
        """Says where Hive itself would put the partition."""
        return f"{self.root}/{self.directory_name(label)}"

    def overlap(self, one: str, other: str) -> bool:
        """Tells whether files of the one directory could be files of the other."""
        return overlap(one, other)

    def contents(self, directory: str) -> list[str]:
        """Lists the files and folders that are the directory's own, hidden ones too."""
        return [path for path in jvm.FileSystem(self.spark).children(directory) if not self._is_ours(path, directory)]

    def files_in(self, directory: str) -> list[File]:
        """Lists a directory's own files, at any depth."""
        return [file for file in self.files.below(directory) if not self._is_ours(file.path, directory)]

    def is_in_run(self, place: str) -> bool:
        return any(is_below(place, root) for root in self.own_roots)

    def put_up_signpost(self) -> None:
        """Leaves an unreadable file, to stop readers of the directory from mixing live and replaced files."""
        if self.files.below(self.signpost):
            return
        if isinstance(self.files, HadoopFiles):
            self.files.system.write(self.signpost, _SIGNPOST_TEXT)
        else:
            self.files.touch(self.signpost)

    def read(self, places: dict[str, str], columns: Schema) -> DataFrame:
        """Reads the rows in some directories or files, each given with its label.

        Columns that a file lacks are NULL.
        """
        partitioning, labels = self.partitioning, set(places.values())
        reader = self.spark.read.format(self.file_format).option("recursiveFileLookup", True)
        rows = reader.schema(sql.column_list(columns.without(partitioning.names))).load(list(map(no_glob, places)))
        if len(labels) == 1:
            pairs = zip(partitioning.columns, partitioning.values_of(labels.pop()))
            return rows.selectExpr("*", *(f"{column.literal(value)} AS {column.quoted}" for column, value in pairs))
        label = sql.unused_name("label", rows.columns)
        return tagged_by_file(rows, places, label).selectExpr(
            *map(sql.name, rows.columns), *partitioning.columns_sql(label)
        )

    def digest_of(self, directory: str) -> str:
        return files_digest(directory, self.files_in(directory))

    def files_of(self, partition: Partition) -> list[File] | None:
        """Finds where its files are now, even while they move out of `staged`. None if some are missing or changed."""
        found: dict[str, File] = {}
        for directory in filter(None, (partition.staged, partition.location)):  # this order misses no moving file
            found.update({file.path[len(directory) :]: file for file in self.files_in(directory) if file.size})
            if digest(f"{name} {file.size}" for name, file in found.items()) == partition.files:
                return list(found.values())
        return None

    def holds_data(self, directory: str) -> bool:
        """Looks for data. Hidden folders count, since a killed job leaves its rows in them."""
        for file in self.files.glob(no_glob(directory), with_hidden=True):
            name = file.path.rpartition("/")[2]
            is_hidden_folder = file.path != directory and name.startswith(("_", ".")) and not name.endswith(".crc")
            if not self._is_ours(file.path, directory) and (
                file.size or (is_hidden_folder and self.holds_data(file.path))
            ):
                return True
        return False

    def leave_note(self, run: str) -> None:
        """Leaves a note. The note's age tells the sweep when the run last did something."""
        self.files.touch(f"{self.notes}/{run}")

    def directories_in_use(self) -> set[str]:
        """Lists the directories of all partitions. Without a JVM, asking for each one's location can take minutes."""
        if not self._metastore:
            self.spark.catalog.refreshTable(self.table)
            files = set(map(from_uri, self.spark.table(self.table).inputFiles()))
            if self.root not in files:  # Hive's own reader, if the session chooses it, names only the root
                return {file.rpartition("/")[0] for file in files}
        return set(self.locations(sorted(self.labels())).values())

    def locations(self, labels: Sequence[str]) -> dict[str, str]:
        """Gives the directories of partitions that exist."""
        if self._metastore:
            found = self._metastore.locations([self._values(label) for label in labels])
            return {label: plain_location(found[self._values(label)]) for label in labels}
        return {label: self._location_by_sql(label) for label in labels}

    def point(self, locations: Mapping[str, str]) -> None:
        """Makes the partitions point at these directories. It is safe to repeat."""
        existing, open_label = self.known_labels, self.partitioning.open_label
        # Where they switch one by one, as on Glue, a changed key then shows twice for a moment, rather than not at all.
        locations = dict(sorted(locations.items(), key=lambda item: item[0] == open_label))
        if self._metastore:
            # New partitions start out vacant, so that readers see all of the switch or none of it.
            self._add({label: self.vacant for label in locations if label not in existing})
            self._metastore.repoint({self._values(label): place for label, place in locations.items()})
            if "Statistics" in self.description.details:
                self._metastore.drop_table_statistics()
        else:
            for label in locations:
                if label not in existing:
                    self._add({label: locations[label]})
                self._set_location(label, locations[label])
        existing.update(locations)
        self.spark.catalog.refreshTable(self.table)

    def drop(self, labels: Collection[str]) -> None:
        """Drops partitions. They must point to an empty directory, because a managed table's take their files along."""
        if listed := sorted(self.known_labels.intersection(labels)):
            self.spark.sql(f"ALTER TABLE {self.table} DROP IF EXISTS {', '.join(map(self._spec, listed))}")
            self.known_labels.difference_update(listed)

    def turn_off_discovery(self) -> bool:
        """Returns whether it was on. Hive 4 does not look into our folders, and drops the partitions that it misses."""
        if is_on := self.description.is_set("discover.partitions"):
            self.spark.sql(f"ALTER TABLE {self.table} SET TBLPROPERTIES ('discover.partitions' = 'false')")
        return is_on

    def _is_ours(self, path: str, directory: str) -> bool:
        """Spots our folders and the signpost, which are no part of the table's directory."""
        return directory == self.root and any(
            f"{path}/".startswith(f"{own}/") for own in (*self.own_roots, self.signpost)
        )

    def _root_of(self, location: str) -> str:
        return location

    def _values(self, label: str) -> jvm.Values:
        return tuple(self.partitioning.values_of(label))

    def _add(self, locations: Mapping[str, str]) -> None:
        if locations:
            specs = " ".join(f"{self._spec(label)} LOCATION {sql.text(place)}" for label, place in locations.items())
            self.spark.sql(f"ALTER TABLE {self.table} ADD IF NOT EXISTS {specs}")

    def _set_location(self, label: str, location: str) -> None:
        self.spark.sql(f"ALTER TABLE {self.table} {self._spec(label)} SET LOCATION {sql.text(location)}")

    def _location_by_sql(self, label: str) -> str:
        return catalog.partition_location(self.spark, self.table, self._spec(label))

    def _spec(self, label: str) -> str:
        return sql.partition(self.columns, (None if value == NULL else value for value in self._values(label)))


class WholeTable(Partitions):
    """A table without partitions, handled as one partition: it is the table's own location that moves.

    Its plain directory is the table's, and our folders are no part of that.
    """

    def labels(self) -> set[str]:
        is_in_use = self._location() != self.root or any(file.size for file in self.files_in(self.root))
        return {WHOLE_TABLE} if is_in_use else set()

    def directory_name(self, label: str) -> str:
        return label

    def plain_directory(self, label: str) -> str:
        return self.root

    def overlap(self, one: str, other: str) -> bool:
        others = {one, other} - {self.root}
        if len(others) == 1 and one != other and self.is_in_run(others.pop()):
            return False
        return overlap(one, other)

    def directories_in_use(self) -> set[str]:
        return {self._location()}

    def locations(self, labels: Sequence[str]) -> dict[str, str]:
        return {label: self._location() for label in labels}

    def point(self, locations: Mapping[str, str]) -> None:
        if locations[WHOLE_TABLE] != self._location():
            self.spark.sql(f"ALTER TABLE {self.table} SET LOCATION {sql.text(locations[WHOLE_TABLE])}")
        if self._metastore:
            self._metastore.drop_table_statistics()
        self.known_labels.add(WHOLE_TABLE)
        self.spark.catalog.refreshTable(self.table)

    def turn_off_discovery(self) -> bool:
        return False

    def _root_of(self, location: str) -> str:
        return re.sub(rf"/_?zipper/[^/]+/{WHOLE_TABLE}$", "", location)

    def _location(self) -> str:
        description = catalog.describe(self.spark, self.table)
        assert description
        return description.location
