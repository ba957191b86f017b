"""What ledgers share whose entries are the rows of a table in Spark's catalog."""

from __future__ import annotations

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from zipper_spark.errors import TableStateError
from zipper_spark.spark import sql
from zipper_spark.storage.ledger import codec
from zipper_spark.storage.ledger.entry import Entry
from zipper_spark.storage.ledger.interface import Ledger


class TabledLedger(Ledger):
    COLUMNS = ", ".join(f"{name} {type_}" for name, type_ in {**codec.COLUMNS, "seq": "int", "phase": "string"}.items())
    COMMENT = "The runs of a zipper table. Do not edit."

    def __init__(self, spark: SparkSession, name: str) -> None:
        self.spark, self.name, self.table = spark, name, sql.table_name(name)

    def read(self, table: str) -> DataFrame:
        return self.spark.table(table)

    def entries(self, first: int, last: int) -> list[Entry]:
        if first > last:
            return []
        wanted = self.read(self.table).where(f"phase = 'commit' AND seq >= {first} AND seq <= {last}")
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
            runs = self.read(self.table).where("phase = 'commit'")
        return runs.selectExpr("seq", *codec.COLUMNS, *codec.SHOWN_FIELDS).orderBy("seq")

    def row_of(self, entry: Entry) -> DataFrame:
        values = codec.encode_row(entry)
        row = (F.lit(value).cast(type_).alias(name) for value, (name, type_) in zip(values, codec.COLUMNS.items()))
        return self.spark.range(0, 1, 1, 1).select(*row)

    def lost_side_rows(self, what: str) -> TableStateError:
        return TableStateError(
            f"The ledger {self.name} has lost {what}. Restore them or, failing that, drop the ledger, `adopt` the "
            "table, and `forget` the erased keys again."
        )
