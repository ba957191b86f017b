"""A Delta table: creating it, and finding its last run."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property

from pyspark.sql import SparkSession

from zipper_spark.errors import ConfigError
from zipper_spark.model.schema import Schema
from zipper_spark.model.table_config import TableConfig
from zipper_spark.spark import catalog, extensions, sql
from zipper_spark.storage import refusals
from zipper_spark.storage.catalog_table import retried
from zipper_spark.storage.delta import features
from zipper_spark.storage.delta.history import History
from zipper_spark.storage.delta.ledger import DeltaLedger
from zipper_spark.storage.delta.transaction import DeltaTransaction
from zipper_spark.storage.interface import Use
from zipper_spark.storage.lake.log import Commit, in_effect, version_of
from zipper_spark.storage.lake.table import LakeTable
from zipper_spark.storage.ledger.entry import Entry
from zipper_spark.storage.ledger.interface import Ledger
from zipper_spark.storage.ledger.parquet import ParquetLedger
from zipper_spark.storage.ledger.state import State

_HAS_STATISTICS = re.compile("string|(tiny|small|big)?int|decimal|date|timestamp")


class DeltaTable(LakeTable):
    def __init__(self, spark: SparkSession, config: TableConfig) -> None:
        super().__init__(spark, config)
        extensions.DELTA.require_in(spark)

    @cached_property
    def ledger(self) -> Ledger:
        """Opens the ledger that exists or else the one that is asked for, or that suits the catalog."""
        config, wanted = self.config, self.config.format_options.get("ledger")
        if description := catalog.describe(self.spark, sql.table_name(config.ledger)):
            kind = "hive" if description.partition_columns else "delta"
        else:
            kind = wanted or ("hive" if catalog.is_in_session_catalog(self.spark, config.table) else "delta")
        if wanted not in (None, kind):
            raise ConfigError(
                f"{config.table} has `ledger: {kind}`. Set that or, for another, {refusals.conversion(config)}"
            )
        if kind == "hive":
            return ParquetLedger(self.spark, config.ledger, description)
        return DeltaLedger(self.spark, config)

    @cached_property
    def history(self) -> History:
        return History(self.spark, self.config)

    def definition(self, fields: Schema) -> str:
        properties = {
            **features.properties_for(fields),
            **({features.DELETION_VECTORS: "true"} if self.config.format_options.get("deletion_vectors") else {}),
            "delta.dataSkippingStatsColumns": self._columns_with_statistics(fields),
        }
        partitioned = sql.partitioned_by(self.config.partitioning.names)
        return f"({sql.column_definitions(fields)}) USING delta {partitioned} {sql.table_properties(properties)}"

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

    def transaction_at(self, state: State, recorded: Entry | None, commits: Sequence[Commit]) -> DeltaTransaction:
        # Delta still counts the txnVersion of a run that was taken back, and would skip the next one.
        app_id, standing = state.head.app_id, in_effect(commits, version_of(recorded))
        for commit in commits:
            if commit.entry and commit not in standing and commit.version > version_of(state.last):
                app_id = f"zipper-spark-{commit.entry.run_id}"
        return DeltaTransaction(self, state, self.history, app_id)

    def finish(self, entry: Entry) -> None:
        if entry.clustered_by:
            columns = ", ".join(map(sql.name, entry.clustered_by))
            retried(lambda: self.spark.sql(f"ALTER TABLE {self.quoted_name} CLUSTER BY ({columns})"))
        super().finish(entry)
