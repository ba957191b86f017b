"""The ledger in a Hive metastore: a Parquet table with one partition for each entry.

Adding a partition fails if it exists, so of two runs that want one `seq` the metastore lets exactly one have it.
"""

from __future__ import annotations

from collections.abc import Sequence

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from zipper_spark.spark import catalog, sql
from zipper_spark.spark.files import PRIVATE_DIRECTORY, files_for, no_glob
from zipper_spark.storage.ledger.entry import Entry
from zipper_spark.storage.ledger.interface import Position
from zipper_spark.storage.ledger.tabled import TabledLedger

_STRICT = "zipper.strict_metastore"


class ParquetLedger(TabledLedger):
    def __init__(self, spark: SparkSession, name: str, description: catalog.Description | None = None) -> None:
        super().__init__(spark, name)
        self._description = description

    @property
    def location(self) -> str:
        description = self._describe()
        assert description is not None
        return description.location

    def create(self) -> None:
        statement = (
            f"CREATE TABLE IF NOT EXISTS {self.table} ({self.COLUMNS}) USING parquet "
            f"PARTITIONED BY (seq, phase) COMMENT {sql.text(self.COMMENT)}"
        )
        properties = "'discover.partitions' = 'false'"
        try:
            self.spark.sql(f"{statement} TBLPROPERTIES ({properties})")
        except AnalysisException as error:
            if "strict managed table" not in str(error):
                raise
            location = sql.text(catalog.default_location(self.spark, self.name))
            self.spark.sql(f"{statement} LOCATION {location} TBLPROPERTIES ({properties}, '{_STRICT}' = 'true')")

    def is_in_strict_metastore(self) -> bool:
        """Tells whether a managed table must be transactional there, so that ours are external."""
        description = self._describe()
        return description is not None and description.is_set(_STRICT)

    def position(self) -> Position | None:
        description = self._describe()
        if description is None:
            return None
        slots = {(int(seq), phase) for seq, phase in catalog.partition_values(self.spark, self.table, description)}
        last = max((seq for seq, phase in slots if phase == "commit"), default=0)
        return Position(last, not last or (last, "done") in slots)

    def directory(self, name: str) -> str:
        return f"{self.location}/{name}"

    def append(self, entry: Entry, name: str) -> bool:
        directory = self.directory(name)
        self._write_file(entry, directory)
        try:
            self._claim(entry.seq, directory)
        except Exception:
            # A call that was retried on the way may have won all the same.
            if self.last_seq() < entry.seq:
                raise
            if self.entry(entry.seq).run_id != entry.run_id:
                return False
        return True

    def write_side_rows(self, name: str, rows: DataFrame, by: str = "") -> None:
        rows.write.options(**PRIVATE_DIRECTORY).parquet(self.directory(name), partitionBy=by or None)

    def side_row_names(self, folder: str) -> set[str]:
        return {f"{folder}/{name}" for name in files_for(self.spark).names_in(self.directory(folder))}

    def delete_side_rows(self, name: str) -> None:
        files_for(self.spark).delete(self.directory(name))

    def side_rows(self, names: Sequence[str], columns: str) -> DataFrame:
        directories = [self.directory(name) for name in names]
        for directory in directories:
            if not files_for(self.spark).below(directory):
                raise self.lost_side_rows(f"the files in {directory}")
        return self.spark.read.schema(columns).parquet(*map(no_glob, directories))

    def mark_done(self, seq: int) -> None:
        """Marks a run as done. The markers share one empty directory, which spares making one for each run."""
        slot = f"PARTITION (seq = {seq}, phase = 'done') LOCATION {sql.text(self.directory('done'))}"
        self.spark.sql(f"ALTER TABLE {self.table} ADD IF NOT EXISTS {slot}")

    def _describe(self) -> catalog.Description | None:
        self._description = self._description or catalog.describe(self.spark, self.table)
        return self._description

    def _write_file(self, entry: Entry, directory: str) -> None:
        self.row_of(entry).write.options(**PRIVATE_DIRECTORY).parquet(directory)

    def _claim(self, seq: int, directory: str) -> None:
        slot = f"PARTITION (seq = {seq}, phase = 'commit')"
        self.spark.sql(f"ALTER TABLE {self.table} ADD {slot} LOCATION {sql.text(directory)}")
