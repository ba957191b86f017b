"""The ledger of Hive and Delta tables: a Parquet table with one partition for each entry.

Adding a partition fails if it exists, so of two runs that want one `seq` the metastore lets exactly one have it.
"""

from __future__ import annotations

from collections.abc import Sequence

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from zipper_spark.errors import TableStateError
from zipper_spark.spark import catalog, sql
from zipper_spark.spark.files import PRIVATE_DIRECTORY, files_for, no_glob
from zipper_spark.storage.ledger import codec
from zipper_spark.storage.ledger.entry import Entry
from zipper_spark.storage.ledger.interface import Ledger, Position

_STRICT = "zipper.strict_metastore"


class ParquetLedger(Ledger):
    def __init__(self, spark: SparkSession, name: str) -> None:
        self.spark, self.name, self.table = spark, name, sql.table_name(name)
        self._description: catalog.Description | None = None

    @property
    def location(self) -> str:
        description = self._describe()
        assert description is not None
        return description.location

    def create(self) -> None:
        columns = ", ".join(f"{name} {type_}" for name, type_ in codec.COLUMNS.items())
        statement = (
            f"CREATE TABLE IF NOT EXISTS {self.table} ({columns}, seq int, phase string) USING parquet "
            "PARTITIONED BY (seq, phase) COMMENT 'The runs of a zipper table. Do not edit.'"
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

    def entries(self, first: int, last: int) -> list[Entry]:
        if first > last:
            return []
        wanted = self.spark.table(self.table).where(f"phase = 'commit' AND seq >= {first} AND seq <= {last}")
        entries = sorted((codec.decode(row[0]) for row in wanted.selectExpr("entry").collect()), key=lambda e: e.seq)
        if [entry.seq for entry in entries] != list(range(first, last + 1)):
            raise TableStateError(
                f"The ledger {self.name} has lost entries between {first} and {last}. Restore its files, or drop it "
                "and run `zipper-spark adopt` to start a new one."
            )
        return entries

    def frame(self) -> DataFrame:
        if self.position() is None:
            columns = {"seq": "int", **codec.COLUMNS}
            runs = self.spark.range(0).selectExpr(*(f"CAST(NULL AS {t}) AS {name}" for name, t in columns.items()))
        else:
            runs = self.spark.table(self.table).where("phase = 'commit'")
        return runs.selectExpr("seq", *codec.COLUMNS, *codec.SHOWN_FIELDS).orderBy("seq")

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
                raise TableStateError(
                    f"The ledger {self.name} has lost the files in {directory}. Restore them or, failing that, drop "
                    "the ledger, `adopt` the table, and `forget` the erased keys again."
                )
        return self.spark.read.schema(columns).parquet(*map(no_glob, directories))

    def mark_done(self, seq: int) -> None:
        """Marks a run as done. The markers share one empty directory, which spares making one for each run."""
        slot = f"PARTITION (seq = {seq}, phase = 'done') LOCATION {sql.text(self.directory('done'))}"
        self.spark.sql(f"ALTER TABLE {self.table} ADD IF NOT EXISTS {slot}")

    def _describe(self) -> catalog.Description | None:
        self._description = self._description or catalog.describe(self.spark, self.table)
        return self._description

    def _write_file(self, entry: Entry, directory: str) -> None:
        values = codec.encode_row(entry)
        row = (F.lit(value).cast(type_).alias(name) for value, (name, type_) in zip(values, codec.COLUMNS.items()))
        self.spark.range(0, 1, 1, 1).select(*row).write.options(**PRIVATE_DIRECTORY).parquet(directory)

    def _claim(self, seq: int, directory: str) -> None:
        slot = f"PARTITION (seq = {seq}, phase = 'commit')"
        self.spark.sql(f"ALTER TABLE {self.table} ADD {slot} LOCATION {sql.text(directory)}")
