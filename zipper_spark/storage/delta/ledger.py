"""`ledger: delta`."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager

from pyspark.sql import Column, DataFrame

from zipper_spark.model.schema import Schema
from zipper_spark.spark import catalog
from zipper_spark.storage.delta import features
from zipper_spark.storage.delta.writing import local_lock
from zipper_spark.storage.lake.ledger import LakeLedger


class DeltaLedger(LakeLedger):
    provider = "delta"

    def properties(self, columns: Schema, searched: str) -> Mapping[str, str]:
        statistics = {"delta.dataSkippingStatsColumns": searched} if searched else {}
        return {"delta.dataSkippingNumIndexedCols": "0", **statistics, **features.properties_for(columns)}

    def insert_once(self, row: DataFrame, seq: int) -> None:
        statement = f"MERGE INTO {self.table} t USING {{row}} s ON t.seq = {seq} WHEN NOT MATCHED THEN INSERT *"
        with self._locked(self.table):
            self.spark.sql(statement, row=row)

    def write(self, table: str, rows: DataFrame, replaced: Column | None = None) -> None:
        writer = rows.writeTo(table).option("partitionOverwriteMode", "static")
        with self._locked(table):
            if replaced is None:
                writer.append()
            else:
                writer.overwrite(replaced)

    def add_columns(self, table: str, columns: Schema) -> None:
        with self._locked(table):
            features.turn_on_for(self.spark, table, columns)
            super().add_columns(table, columns)

    def _locked(self, table: str) -> AbstractContextManager[object]:
        description = catalog.describe(self.spark, table)
        return local_lock(description.location if description else "", busy_message=None)
