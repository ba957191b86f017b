"""Delta's table features: those that a run turns on when it needs them, and those that stand in its way."""

from __future__ import annotations

import json
import logging
from collections.abc import Iterable, Mapping
from typing import Any

from pyspark.sql import SparkSession
from pyspark.sql import types as T

from zipper_spark.errors import ConfigError, SchemaError, TableStateError
from zipper_spark.model.data_types import is_plain_parquet_name, nested_names, nested_types
from zipper_spark.model.schema import Schema
from zipper_spark.spark import catalog, jvm, sql
from zipper_spark.storage import refusals
from zipper_spark.storage.catalog_table import CatalogTable

log = logging.getLogger(__name__)
DELETION_VECTORS = "delta.enableDeletionVectors"
_COLUMN_MAPPING = {"delta.columnMapping.mode": "name", "delta.minReaderVersion": "2", "delta.minWriterVersion": "5"}
_OF_TYPES = {"timestamp_ntz": "timestampNtz", "variant": "variantType"}
_COMPUTED = {"generatedColumns": "delta.generationExpression", "identityColumns": "delta.identity.start"}


def properties_for(columns: Iterable[T.StructField]) -> Mapping[str, str]:
    """Gives the properties that a new table needs for its columns' names."""
    names = [name for column in columns for name in (column.name, *nested_names(column.dataType))]
    return {} if all(map(is_plain_parquet_name, names)) else _COLUMN_MAPPING


def turn_on_for(spark: SparkSession, quoted_name: str, added: Schema) -> None:
    """Turns on what new columns need."""
    description = catalog.describe(spark, quoted_name) if properties_for(added) else None
    if description and not has_column_mapping(description):
        log.warning("Turning on column mapping for a new column's name. Readers need Delta reader version 2")
        spark.sql(f"ALTER TABLE {quoted_name} SET {sql.table_properties(_COLUMN_MAPPING)}")
    kinds = {inner.typeName() for column in added for inner in nested_types(column.dataType)}
    for feature in (feature for kind, feature in _OF_TYPES.items() if kind in kinds):
        log.warning("Turning on the table feature %s for a new column's type. Readers need reader version 3", feature)
        spark.sql(f"ALTER TABLE {quoted_name} SET TBLPROPERTIES ('delta.feature.{feature}' = 'supported')")


def detail(table: CatalogTable) -> dict[str, Any]:
    return table.spark.sql(f"DESCRIBE DETAIL {table.quoted_name}").collect()[0].asDict()


def require_writable(table: CatalogTable) -> None:
    """Refuses features that clash with a run, which writes every column itself and replaces the rows that it closes."""
    name = table.config.table
    if table.description.is_set("delta.appendOnly"):
        raise TableStateError(
            f"{name} takes only new rows, so no version could be closed. Nothing was changed. Run `ALTER TABLE {name} "
            "SET TBLPROPERTIES ('delta.appendOnly' = 'false')`."
        )
    for column, metadata in _column_metadata(table, ["identityColumns"]).items():
        if metadata.get("delta.identity.allowExplicitInsert") is False:
            raise TableStateError(
                f"{column!r} is GENERATED ALWAYS AS IDENTITY, so no version could keep its value when it is closed. "
                f"Nothing was changed. Instead, {refusals.conversion(table.config)}"
            )
    if jvm.is_available(table.spark) and (cause := jvm.why_delta_cannot_write(table.spark, table.quoted_name)):
        raise TableStateError(
            f"This session's Delta cannot write {name}: {catalog.cause_of(cause)}. Nothing was changed."
        )


def require_retypable(table: CatalogTable) -> None:
    """Refuses features that would not survive `alter`, which replaces the schema."""
    require_writable(table)
    name, description = table.config.table, table.description
    for column, metadata in _column_metadata(table, _COMPUTED).items():
        if metadata.keys() & _COMPUTED.values():
            raise SchemaError(
                f"Delta computes {column!r}, and would forget how if the table's types changed. Nothing was changed. "
                "Copy the table with `zipper-spark convert`, and give it the wider type with --type."
            )
    if description.is_set("delta.enableChangeDataFeed") and has_column_mapping(description):
        raise SchemaError(
            f"Delta cannot change a type in {name}, which has both a change data feed and column mapping. Nothing was "
            "changed. Set the table property delta.enableChangeDataFeed to false, run `alter`, and turn it on again."
        )


def is_catalog_managed(table: CatalogTable) -> bool:
    """Tells whether the catalog keeps the table's maintenance to itself: REORG, OPTIMIZE and VACUUM."""
    return "catalogManaged" in (detail(table).get("tableFeatures") or ())


def has_column_mapping(description: catalog.Description) -> bool:
    return description.properties.get("delta.columnmapping.mode") in ("name", "id")


def _column_metadata(table: CatalogTable, features: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Reads the columns' metadata, which Delta hides from Spark.

    It is empty unless the table has one of the features.
    """
    used = set(features).intersection(detail(table).get("tableFeatures") or ())
    if not used:
        return {}
    if not jvm.is_available(table.spark):
        raise ConfigError(f"Spark Connect cannot tell how {table.config.table} uses {min(used)}. Use spark-submit.")
    fields = json.loads(jvm.delta_schema(table.spark, table.quoted_name))["fields"]
    return {field["name"]: field["metadata"] for field in fields}
