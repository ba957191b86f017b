"""A Hive table: what it can take, creating it, and finding its last run."""

from __future__ import annotations

import logging
from dataclasses import replace
from functools import cached_property

from pyspark.sql import DataFrame

from zipper_spark.errors import ConfigError, SchemaError, TableStateError
from zipper_spark.history.layout import Layout
from zipper_spark.history.limits import Limit
from zipper_spark.model.data_types import is_plain_parquet_name
from zipper_spark.model.schema import Schema
from zipper_spark.spark import catalog, jvm, sql
from zipper_spark.spark.files import is_below
from zipper_spark.spark.settings import run_settings
from zipper_spark.storage import refusals
from zipper_spark.storage.catalog_table import CatalogTable
from zipper_spark.storage.hive import columns, foreign_writes, orc, recovery
from zipper_spark.storage.hive.options import HiveOptions
from zipper_spark.storage.hive.partitions import Partitions, WholeTable, file_format_of
from zipper_spark.storage.hive.transaction import HiveTransaction
from zipper_spark.storage.interface import StoredTable, Use
from zipper_spark.storage.ledger.interface import Position
from zipper_spark.storage.ledger.parquet import ParquetLedger
from zipper_spark.storage.ledger.state import State
from zipper_spark.storage.reading import state_at

log = logging.getLogger(__name__)

_SPARKS_READER = "spark.sql.hive.convertMetastoreParquet"


class HiveTable(CatalogTable):
    @cached_property
    def ledger(self) -> ParquetLedger:
        return ParquetLedger(self.spark, self.config.ledger)

    @property
    def options(self) -> HiveOptions:
        return HiveOptions.of(self.config)

    @cached_property
    def partitions(self) -> Partitions:
        kind = Partitions if self.description.partition_columns else WholeTable
        return kind(self.spark, self.quoted_name, self.description, self.config.partitioning)

    def rows(self, refresh: bool = False) -> DataFrame:
        rows = super().rows(refresh)
        if all(map(is_plain_parquet_name, rows.columns)) or self.spark.conf.get(_SPARKS_READER, "true") == "true":
            return rows  # by the session's choice of reader, which adopted files may need
        with run_settings(self.spark, {_SPARKS_READER: "true"}):  # Hive's reader cannot parse the name
            return super().rows()

    def holds_file(self, path: str) -> bool:
        is_hive_table = self.exists() and "Table" in self.description.details
        return is_below(path, self.partitions.root) if is_hive_table else super().holds_file(path)

    @property
    def file_format(self) -> str:
        return file_format_of(self.description) if self.exists() else self.options.stored_as

    def check(self, use: Use) -> None:
        if use is Use.CREATE and not catalog.is_in_session_catalog(self.spark, self.config.table):
            raise ConfigError(
                f"{self.config.table} is outside spark_catalog, the only catalog that keeps Hive's partitions. Nothing "
                "was changed. Set `format` to that catalog's, or begin `table` with `spark_catalog.`."
            )
        super().check(use)
        if use is Use.OPEN:
            self._require_replaceable_files()
        elif use is Use.ADOPT and "publish" not in self.config.format_options:
            raise ConfigError(
                "Adopting a Hive table needs `publish:` in the configuration. Use `repoint` if every reader goes "
                "through the metastore, and `overwrite` if any reads the table's directory."
            )
        elif use is Use.ERASE and not jvm.is_available(self.spark):
            raise ConfigError("`forget` must find hidden files, which Spark Connect cannot do. Use spark-submit.")

    def _require_replaceable_files(self) -> None:
        obstacles = {
            "bucketed": "Num Buckets" in self.description.details,
            "neither Parquet nor ORC": self.file_format not in ("parquet", "orc"),
        }
        for obstacle, applies in obstacles.items():
            if applies:
                raise TableStateError(
                    f"{self.config.table} is {obstacle}, so its files cannot be replaced safely. "
                    f"Instead, {refusals.conversion(self.config)}"
                )

    def inherit_storage(self, old: StoredTable) -> None:
        if isinstance(old, HiveTable) and old.file_format == "orc":
            self.config = replace(self.config, format_options={"stored_as": "orc", **self.config.format_options})

    def check_columns(self, added: Schema, widened: Schema) -> None:
        if widened:
            self._require_widenable(widened)
        for column in added:
            columns.require_storable_names(column, self.file_format)
            if self.exists() and self.description.provider == "hive" and not columns.suits_serde(column):
                raise SchemaError(
                    f"Hive cannot add the column {column.name!r} of type {column.dataType.simpleString()}. "
                    "Cast it, or rename its nested fields, in source.query."
                )
        if added and self.exists() and (cause := columns.rejection(self.partitions, added)):
            raise SchemaError(
                f"The metastore cannot add {', '.join(map(repr, added.names))} to {self.config.table}: "
                f"{cause}. Nothing was changed. Rename or cast the column in source.query."
            )

    def _require_widenable(self, widened: Schema) -> None:
        if not jvm.is_available(self.spark):
            raise ConfigError("Spark Connect cannot change a type in the metastore. Use spark-submit.")
        if cause := columns.rejection(self.partitions, widened=list(widened)):
            raise SchemaError(
                f"The metastore cannot widen the columns of {self.config.table}: {cause}. Nothing was changed."
            )

    def value_limits(self, layout: Layout) -> list[Limit]:
        slots = layout.slots.items() if self.file_format == "orc" else []
        return super().value_limits(layout) + [limit for slot, column in slots if (limit := orc.limit(slot, column))]

    def definition(self, fields: Schema) -> str:
        stored_as, names = self.options.stored_as, self.config.partitioning.names
        codec = f", 'orc.compress' = '{orc.readable_codec(self.spark)}'" if stored_as == "orc" else ""
        properties = f"TBLPROPERTIES ('discover.partitions' = 'false'{codec})"  # a timed MSCK would revive directories
        in_files = sql.column_definitions(fields.without(names), columns.LONGEST_COMMENT)
        in_paths = sql.column_list(fields[name] for name in names)
        if self.spark.conf.get("spark.sql.catalogImplementation") == "hive" and all(map(columns.suits_serde, fields)):
            return f"({in_files}) {f'PARTITIONED BY ({in_paths})' if names else ''} STORED AS {stored_as} {properties}"
        log.warning("Only Spark will read %s: the session has no Hive support, or Hive lacks a type", self.config.table)
        listed = ", ".join(filter(None, [in_files, in_paths]))
        return f"({listed}) USING {stored_as} {sql.partitioned_by(names)} {properties}"

    def transaction(self, position: Position | None, heal: bool, strict: bool) -> HiveTransaction:
        if position is None:
            return HiveTransaction(self, State(), lambda: self.partitions)
        if self.description.provider != "hive":  # Spark caches the columns of its own tables
            self.spark.catalog.refreshTable(self.quoted_name)
        if not position.seq:
            if strict and self.partitions.known_labels:
                raise refusals.not_adopted(self.config)
            return HiveTransaction(self, state_at(self, None), lambda: self.partitions)
        last, note = self.ledger.entry(position.seq), ""
        if heal and not position.is_done:
            last, note = recovery.finish_or_undo(self.partitions, self.ledger, self.config, last, strict)
        state = state_at(self, last, is_finished=heal or position.is_done)
        transaction = HiveTransaction(self, state, lambda: self.partitions, may_heal=heal)
        transaction.notes += [note] if note else []
        if strict and state.is_finished:
            foreign_writes.require_same_partitions(transaction, self.partitions, heal)
        return transaction
