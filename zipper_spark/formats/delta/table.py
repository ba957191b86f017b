"""A Delta table: creating it, and finding its last run."""

from __future__ import annotations

import logging
import re
from dataclasses import replace

from pyspark.sql import SparkSession

from zipper_spark.errors import ConfigError
from zipper_spark.formats import refusals
from zipper_spark.formats.catalog_table import CatalogTable
from zipper_spark.formats.delta.features import COLUMN_MAPPING, DELETION_VECTORS, needs_column_mapping
from zipper_spark.formats.delta.history import History, version_of
from zipper_spark.formats.delta.transaction import DeltaTransaction, copy_to_ledger
from zipper_spark.ledger.log import Position
from zipper_spark.ledger.state import State
from zipper_spark.model.schema import Schema
from zipper_spark.model.table_config import TableConfig
from zipper_spark.spark import delta_jars, sql

log = logging.getLogger(__name__)
_HAS_STATISTICS = re.compile("string|(tiny|small|big)?int|decimal|date|timestamp")


class DeltaTable(CatalogTable):
    def __init__(self, spark: SparkSession, config: TableConfig) -> None:
        super().__init__(spark, config)
        if "delta" not in str(spark.conf.get("spark.sql.extensions", "")).lower():
            options = " ".join(f"--conf {key}={value}" for key, value in delta_jars.SETTINGS.items())
            raise ConfigError(
                "This Spark session has no Delta Lake. Use local_session(..., delta=True), or give spark-submit: "
                f"--packages {delta_jars.package()} {options}"
            )

    def refresh(self) -> None:
        """Delta reads its log anew for each query. A table of another format may be read by mistake."""
        if self.description.provider != "delta":
            self.spark.catalog.refreshTable(self.quoted_name)

    def definition(self, fields: Schema) -> str:
        properties = [COLUMN_MAPPING] if needs_column_mapping(fields) else []
        properties += [f"'{DELETION_VECTORS}' = 'true'"] if self.config.format_options.get("deletion_vectors") else []
        properties.append(f"'delta.dataSkippingStatsColumns' = {sql.text(self._columns_with_statistics(fields))}")
        partitioned = sql.partitioned_by(self.config.partitioning.names)
        return f"({sql.column_definitions(fields)}) USING delta {partitioned} TBLPROPERTIES ({', '.join(properties)})"

    def _columns_with_statistics(self, fields: Schema) -> str:
        """Those that a run searches by. Statistics of all columns make each write slower."""
        names = [*self.config.keys, *(column.name for column in self.config.managed_columns)]
        in_files = Schema(fields[name] for name in names).without(self.config.partitioning.names)
        return ",".join(sql.name(f.name) for f in in_files if _HAS_STATISTICS.match(sql.type_name(f.dataType)))

    def transaction(self, state: State) -> DeltaTransaction:
        return DeltaTransaction(self, state)

    def recover(self, position: Position, heal: bool, strict: bool) -> DeltaTransaction:
        history = History(self.spark, self.config)
        last = recorded = self.ledger.entry(position.seq) if position.seq else None
        commits = history.after(last, strict)
        for commit in commits:
            if commit.entry and commit.entry.seq == (last.seq if last else 0) + 1:
                last = replace(commit.entry, delta_version=commit.version)
                if heal:
                    log.info("Recording run %d, which committed and was then stopped", last.seq)
                    copy_to_ledger(self.ledger, last)
            elif strict and not commit.keeps_rows:
                raise history.foreign(commit) if last else refusals.not_adopted(self.config)
        transaction = self.transaction(self.state_at(last, is_finished=heal or last is recorded))
        if strict and commits and commits[0].version > version_of(recorded) + 1:
            transaction.accept_expired(version_of(recorded) + 1, commits[0].version - 1)
        return transaction
