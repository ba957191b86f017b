"""A Delta table: creating it, and finding its last run."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import SparkSession
from pyspark.sql import types as T

from zipper_spark.errors import ConfigError
from zipper_spark.formats import refusals
from zipper_spark.formats.catalog_table import CatalogTable
from zipper_spark.formats.delta import features
from zipper_spark.formats.delta.features import COLUMN_MAPPING, DELETION_VECTORS, needs_column_mapping
from zipper_spark.formats.delta.history import History, in_effect, version_of
from zipper_spark.formats.delta.transaction import DeltaTransaction, finish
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

    def require_adoptable(self) -> None:
        features.require_writable(self)

    def require_widenable(self, widened: Sequence[T.StructField]) -> None:
        features.require_retypable(self)

    def may_have_expired(self) -> bool:
        """A run may have been stopped between its commit and setting the property."""
        if super().may_have_expired():
            return True
        return any(c.entry and c.entry.head.expired_before for c in History(self.spark, self.config).latest(3))

    def transaction(self, state: State) -> DeltaTransaction:
        return DeltaTransaction(self, state)

    def recover(self, position: Position, heal: bool, strict: bool) -> DeltaTransaction:
        history = History(self.spark, self.config)
        last = recorded = self.ledger.entry(position.seq) if position.seq else None
        commits, known = history.after(last, strict), version_of(recorded)
        if strict and commits and commits[0].version > known + 1:
            versions = f"versions {known + 1} to {commits[0].version - 1}"
            cause = f"someone else committed to it, and {versions} have expired from its log"
            raise refusals.foreign_write(self.config, cause, way_back="")
        standing, sound_version = in_effect(commits, known), known
        for commit in standing:
            if commit.entry and commit.entry.seq == (last.seq if last else 0) + 1:
                last = replace(commit.entry, delta_version=commit.version)
                if heal:
                    log.info("Recording run %d, which committed and was then stopped", last.seq)
                    finish(self, last)
            elif strict and (commit.is_foreign or commit.entry):
                raise history.foreign(commit, sound_version) if last else refusals.not_adopted(self.config)
            sound_version = commit.version
        transaction = self.transaction(self.state_at(last, is_finished=heal or last is recorded))
        # Delta still counts the txnVersion of a run that was taken back, and would skip the next one.
        for commit in commits:
            if commit.entry and commit not in standing and commit.version > version_of(last):
                transaction.app_id = f"zipper-spark-{commit.entry.run_id}"
        return transaction
