"""An Iceberg table: what it can take, creating it, and finding its last run."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from pyspark.sql import SparkSession
from pyspark.sql import types as T

from zipper_spark.errors import ConfigError
from zipper_spark.model.data_types import fits
from zipper_spark.model.schema import Schema
from zipper_spark.model.table_config import TableConfig
from zipper_spark.spark import catalog, sql
from zipper_spark.spark.extensions import ICEBERG
from zipper_spark.storage import refusals
from zipper_spark.storage.catalog_table import retried
from zipper_spark.storage.iceberg import columns
from zipper_spark.storage.iceberg.branch import Branch
from zipper_spark.storage.iceberg.history import History, Lineage, branch_of
from zipper_spark.storage.iceberg.ledger import IcebergLedger
from zipper_spark.storage.iceberg.metadata import OWN_PROPERTIES, Metadata
from zipper_spark.storage.iceberg.transaction import IcebergTransaction
from zipper_spark.storage.interface import Use
from zipper_spark.storage.lake.log import Commit, version_of
from zipper_spark.storage.lake.table import LakeTable, LakeTransaction
from zipper_spark.storage.ledger.entry import Entry
from zipper_spark.storage.ledger.interface import Position
from zipper_spark.storage.ledger.state import State


class IcebergTable(LakeTable):
    def __init__(self, spark: SparkSession, config: TableConfig) -> None:
        super().__init__(spark, config)
        ICEBERG.require_in(spark)
        name = catalog.catalog_of(spark, config.table)
        plugin = str(spark.conf.get(f"spark.sql.catalog.{name}", "")).lower()
        is_sessions_own = catalog.is_in_session_catalog(spark, config.table)
        if not plugin or (is_sessions_own and ICEBERG.name not in plugin):
            raise ConfigError(
                f"{config.table} is in the catalog {name}, which is no Iceberg catalog of this session. Write `table` "
                f"as catalog.database.table. In local mode, the catalog is `{ICEBERG.name}`. On a cluster, it is one "
                "that spark.sql.catalog.<name> sets up."
            )

    @cached_property
    def ledger(self) -> IcebergLedger:
        return IcebergLedger(self.spark, self.config)

    @cached_property
    def history(self) -> History:
        return History(self.spark, self.config, Metadata(self.spark, self.config.table))

    def exists(self) -> bool:
        return (self._description is not None or catalog.exists_now(self.spark, self.quoted_name)) and super().exists()

    def definition(self, fields: Schema) -> str:
        partitioned = sql.partitioned_by(self.config.partitioning.names)
        return f"({sql.column_definitions(fields)}) USING iceberg {partitioned} {sql.table_properties(OWN_PROPERTIES)}"

    def as_stored(self, new: Schema) -> Schema:
        return Schema(T.StructField(field.name, columns.stored_type(field.dataType)) for field in new)

    def check(self, use: Use) -> None:
        super().check(use)
        staging = [key for key in ("spark.wap.id", "spark.wap.branch") if self.spark.conf.get(key, None)]
        if use is Use.OPEN and staging and self.description.is_set("write.wap.enabled"):
            raise ConfigError(f"{staging[0]} would keep the run from the readers of {self.config.table}. Unset it.")

    def check_columns(self, added: Schema, widened: Schema) -> None:
        version = self.description.properties.get("format-version", "") if self.exists() else ""
        columns.require_storable(added, has_variants=version not in ("", "1", "2"))
        if widened:
            columns.require_promotable(Schema(self.rows().schema), widened)

    def transaction(self, position: Position | None, heal: bool, strict: bool) -> LakeTransaction:
        self.history.seen = None
        transaction = super().transaction(position, heal, strict)
        if strict and transaction.state.last:
            self._require_same_columns(version_of(transaction.state.last))
        return transaction

    def transaction_at(self, state: State, recorded: Entry | None, commits: Sequence[Commit]) -> IcebergTransaction:
        # Not `exists()`, which would now find a table that a rival has just created, and take its run for our start.
        began = self.history.seen or (self.history.look() if self._description else Lineage({}, {}))
        return IcebergTransaction(self, state, self.history, began)

    def finish(self, entry: Entry) -> None:
        """Keeps the run's own branch, and with it the snapshot. No other run up to its `seq` needs one any more."""
        if entry.widened_columns:
            retried(lambda: self._widen(Schema(entry.widened_columns)))
        seen = self.history.seen or self.history.look()
        for name, seq in seen.branches.items():
            if name != branch_of(entry) and (seq <= entry.seq or entry.seq == 1):  # or those of an earlier ledger
                Branch(self.history.metadata, name).drop()
        super().finish(entry)

    def _widen(self, widened: Schema) -> None:
        stored = Schema(self.rows(refresh=True).schema)
        for column in widened:
            if not fits(column.dataType, stored[column.name].dataType):
                change = f"ALTER COLUMN {sql.name(column.name)} TYPE {sql.type_name(column.dataType)}"
                self.spark.sql(f"ALTER TABLE {self.quoted_name} {change}")

    def _require_same_columns(self, version: int) -> None:
        """Refuses a column that was dropped or renamed. That changes what the rows say, and makes no snapshot."""
        if self.history.seen and version in self.history.seen.snapshots:
            for name in Schema(self.history.rows_at(version).schema).without(self.rows().columns).names:
                raise refusals.foreign_write(self.config, f"the column {name!r} was dropped or renamed", way_back="")
