"""The ledger of an Iceberg table, in the same catalog."""

from __future__ import annotations

from collections.abc import Mapping

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from zipper_spark.model.schema import Schema
from zipper_spark.spark import catalog
from zipper_spark.storage.iceberg.metadata import MAIN, OWN_PROPERTIES, Metadata
from zipper_spark.storage.lake.ledger import LakeLedger


class IcebergLedger(LakeLedger):
    provider = "iceberg"

    def read(self, table: str) -> DataFrame:
        catalog.refresh(self.spark, table)
        return super().read(table)

    def has_table(self, table: str) -> bool:
        return catalog.exists_now(self.spark, table)

    def properties(self, columns: Schema, searched: str) -> Mapping[str, str]:
        statistics = {f"write.metadata.metrics.column.{searched}": "full"} if searched else {}
        return {**OWN_PROPERTIES, "write.metadata.metrics.default": "none", **statistics}

    def drop_table(self, table: str) -> None:
        self.spark.sql(f"DROP TABLE IF EXISTS {table} PURGE")

    def insert_once(self, row: DataFrame, seq: int) -> None:
        """Overwrites nothing. Unlike an append, that fails if a rival has added a row with this `seq` meanwhile."""
        base = Metadata(self.spark, self.name).refs().get(MAIN)
        if self.last_seq() < seq:
            since = {} if base is None else {"validate-from-snapshot-id": str(base)}
            row.writeTo(self.table).options(**since, **{"isolation-level": "serializable"}).overwrite(
                F.col("seq") == seq
            )

    def write(self, table: str, rows: DataFrame, replaced: Column | None = None) -> None:
        if replaced is None:
            rows.writeTo(table).append()
        else:
            rows.writeTo(table).overwrite(replaced)
