"""A Delta table: creating it, and finding its last run."""

from __future__ import annotations

import datetime as dt
import logging
import re

from pyspark.sql import SparkSession

from zipper_spark.model.schema import Schema
from zipper_spark.model.table_config import TableConfig
from zipper_spark.spark import extensions, sql
from zipper_spark.storage.catalog_table import CatalogTable
from zipper_spark.storage.delta import features
from zipper_spark.storage.delta.features import COLUMN_MAPPING, DELETION_VECTORS, needs_column_mapping
from zipper_spark.storage.delta.history import History
from zipper_spark.storage.delta.transaction import DeltaTransaction, finish
from zipper_spark.storage.interface import Use
from zipper_spark.storage.lake import in_effect, version_of
from zipper_spark.storage.ledger.interface import Position
from zipper_spark.storage.ledger.state import State
from zipper_spark.storage.reading import state_at

log = logging.getLogger(__name__)
_HAS_STATISTICS = re.compile("string|(tiny|small|big)?int|decimal|date|timestamp")


class DeltaTable(CatalogTable):
    def __init__(self, spark: SparkSession, config: TableConfig) -> None:
        super().__init__(spark, config)
        extensions.DELTA.require_in(spark)

    def definition(self, fields: Schema) -> str:
        properties = [COLUMN_MAPPING] if needs_column_mapping(fields) else []
        properties += [f"'{DELETION_VECTORS}' = 'true'"] if self.config.format_options.get("deletion_vectors") else []
        properties.append(f"'delta.dataSkippingStatsColumns' = {sql.text(self._columns_with_statistics(fields))}")
        partitioned = sql.partitioned_by(self.config.partitioning.names)
        return f"({sql.column_definitions(fields)}) USING delta {partitioned} TBLPROPERTIES ({', '.join(properties)})"

    def _columns_with_statistics(self, fields: Schema) -> str:
        """Lists the columns that a run searches by. Statistics of all columns make each write slower."""
        names = [*self.config.keys, *(column.name for column in self.config.managed_columns)]
        in_files = Schema(fields[name] for name in names).without(self.config.partitioning.names)
        return ",".join(sql.name(f.name) for f in in_files if _HAS_STATISTICS.match(sql.type_name(f.dataType)))

    def check(self, use: Use) -> None:
        super().check(use)
        if use is Use.ADOPT:
            features.require_writable(self)

    def check_columns(self, added: Schema, widened: Schema) -> None:
        if widened:
            features.require_retypable(self)

    def announced_expiry(self) -> dt.date | None:
        return super().announced_expiry() or History(self.config, self.spark).last_expiry()

    def transaction(self, position: Position | None, heal: bool, strict: bool) -> DeltaTransaction:
        if position is None:
            return DeltaTransaction(self, State())
        history, recorded = History(self.config, self.spark), self.ledger.entry(position.seq) if position.seq else None
        commits = history.after(recorded, strict)
        stopped = history.unrecorded_runs(recorded, commits, strict)
        for entry in stopped if heal else ():
            log.info("Recording run %d, which committed and was then stopped", entry.seq)
            finish(self, entry)
        last = stopped[-1] if stopped else recorded
        transaction = DeltaTransaction(self, state_at(self, last, is_finished=heal or not stopped))
        # Delta still counts the txnVersion of a run that was taken back, and would skip the next one.
        standing = in_effect(commits, version_of(recorded))
        for commit in commits:
            if commit.entry and commit not in standing and commit.version > version_of(last):
                transaction.app_id = f"zipper-spark-{commit.entry.run_id}"
        return transaction
