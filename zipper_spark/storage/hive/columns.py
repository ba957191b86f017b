"""Which columns and values a Hive table can take."""

from __future__ import annotations

import logging
import re
import uuid
from collections.abc import Iterable, Sequence

from pyspark.errors import AnalysisException
from pyspark.sql import types as T

from zipper_spark.errors import SchemaError
from zipper_spark.model.data_types import declared_type, nested_names, nested_types
from zipper_spark.model.schema import Schema
from zipper_spark.spark import catalog, jvm, sql
from zipper_spark.storage.hive.partitions import Partitions

log = logging.getLogger(__name__)

LONGEST_COMMENT = 255  # the metastore's column for it holds no more
_SERDE_TYPES = re.compile(
    "string|boolean|byte|short|integer|long|float|double|decimal|date|timestamp|binary|struct|array|map"
)


def suits_serde(column: T.StructField) -> bool:
    has_plain_names = all(re.fullmatch(r"\w+", name, re.ASCII) for name in nested_names(column.dataType))
    return has_plain_names and all(_SERDE_TYPES.fullmatch(inner.typeName()) for inner in nested_types(column.dataType))


def require_storable_names(column: T.StructField, file_format: str) -> None:
    if "," in column.name:
        raise SchemaError(f"Hive cannot store the column name {column.name!r}, for its comma. Rename it.")
    if file_format == "orc" and any("`" in name for name in (column.name, *nested_names(column.dataType))):
        raise SchemaError(f"ORC loses the column {column.name!r}, for the backquote in a name. Rename it.")


def add_columns(hive: Partitions, columns: Iterable[T.StructField], table: str = "") -> None:
    """Adds the columns that the table lacks. `table` names a stand-in for it."""
    table = table or hive.table
    hive.spark.catalog.refreshTable(table)
    if missing := Schema(columns).without(hive.spark.table(table).columns):
        hive.spark.sql(f"ALTER TABLE {table} ADD COLUMNS ({sql.column_definitions(missing, LONGEST_COMMENT)})")


def widen(hive: Partitions, columns: Iterable[T.StructField], table: str = "") -> None:
    """Widens columns, which Spark's SQL cannot. `table` is the bare name of a stand-in."""
    name = table or hive.description.details["Table"]
    jvm.Metastore(hive.spark, hive.database, name).change_types({c.name.lower(): declared_type(c) for c in columns})
    hive.spark.catalog.refreshTable(f"{catalog.in_metastore(hive.database)}.{sql.name(name)}")


def rejection(hive: Partitions, added: Iterable[T.StructField] = (), widened: Sequence[T.StructField] = ()) -> str:
    """Says why the metastore would not take the columns, found on an empty copy of the table. Empty if it would."""
    spark, name = hive.spark, f"zipper_trial_{uuid.uuid4().hex}"
    trial = f"{catalog.in_metastore(hive.database)}.{name}"
    try:  # with a location the copy is external, so dropping it deletes nothing
        spark.sql(f"CREATE TABLE {trial} LIKE {hive.table} LOCATION {sql.text(hive.vacant)}")
    except AnalysisException as error:
        log.warning("The new columns could not be tried on a copy of the table: %s", catalog.cause_of(error))
        return ""
    try:
        if widened:
            widen(hive, widened, name)
        add_columns(hive, added, trial)
        altered = Schema(added).without(spark.table(trial).columns).lower_names
        return f"it would change the name {min(altered)!r}" if altered else ""
    except AnalysisException as error:
        return catalog.cause_of(error)
    finally:  # if the metastore is down, this fails too, and the columns are not blamed
        spark.sql(f"DROP TABLE IF EXISTS {trial}")
