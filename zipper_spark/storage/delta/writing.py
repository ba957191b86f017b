"""The ways to write one Delta commit. Each carries the entry, and is guarded by txnAppId and txnVersion."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.model.schema import Schema
from zipper_spark.spark import jvm, sql
from zipper_spark.spark.files import lock_file
from zipper_spark.spark.settings import temporarily
from zipper_spark.storage.catalog_table import CatalogTable
from zipper_spark.storage.lake.merging import merge_statement
from zipper_spark.storage.ledger import codec
from zipper_spark.storage.ledger.entry import Entry
from zipper_spark.storage.write import Patch, Write

_NOT_NULL = "zipper_not_null"
# The tasks of MERGE's join write the files, of about our usual size. That spares a second shuffle of every row.
_WRITING_IN_THE_JOIN = {
    "spark.databricks.delta.merge.repartitionBeforeWrite.enabled": "false",
    "spark.sql.adaptive.coalescePartitions.parallelismFirst": "false",
    "spark.sql.adaptive.advisoryPartitionSizeInBytes": "24m",
}


def rewrite(table: CatalogTable, entry: Entry, write: Write | None, sorts_open_rows: bool = False) -> None:
    """Replaces the partitions that change. Without any, it commits no rows, and perhaps new columns."""
    rows = write.rows(sorts_open_rows=sorts_open_rows) if write else _no_rows(table, entry)
    if comments := {column.name: column.metadata for column in entry.added_columns if column.metadata}:
        rows = rows.select(*(F.col(sql.name(n)).alias(n, metadata=comments.get(n, {})) for n in rows.columns))
    options = {**_options(table, entry), "mergeSchema": str(bool(entry.added_columns))}
    partitioning = table.config.partitioning
    if write is None:
        rows.writeTo(table.quoted_name).options(**options).append()
    elif any(column.type == "boolean" for column in partitioning.columns):  # `overwrite` cannot pass false to Delta
        replaced = partitioning.is_in_sql(write.partitions)
        rows.writeTo(table.quoted_name).options(**options, replaceWhere=replaced).overwrite(F.lit(True))
    else:
        rows.writeTo(table.quoted_name).options(**options).overwrite(partitioning.is_in(write.partitions))


def rewrite_all(table: CatalogTable, entry: Entry, write: Write | None) -> None:
    """Writes every partition again, so that no live file holds a row that a deletion vector hides."""
    rows = table.rows()
    if write:
        is_replaced = table.config.partitioning.is_in_sql(write.partitions)
        rows = rows.where(f"({is_replaced}) IS NOT TRUE").unionByName(write.rows())
    rows.writeTo(table.quoted_name).options(**_options(table, entry)).overwrite(F.lit(True))


def retype(table: CatalogTable, entry: Entry, write: Write | None) -> None:
    """Writes every row again. Delta's own type widening would spare that, and lock most other engines out."""
    rows, fields = (
        write.rows() if write else table.rows().limit(0),
        Schema(table.rows().schema).updated(entry.widened_columns),
    )
    typed = rows.select(*(F.col(sql.name(f.name)).cast(f.dataType).alias(f.name, metadata=f.metadata) for f in fields))
    writer = typed.write.format("delta").mode("overwrite").options(**_options(table, entry), overwriteSchema="true")
    writer.partitionBy(*table.description.partition_columns).saveAsTable(table.quoted_name)


def keep_refusing_nulls(table: CatalogTable) -> list[str]:
    """Adds a constraint in place of each NOT NULL, which `retype` cannot keep. It gives the notes for the user."""
    names = [field.name for field in table.rows().schema if not field.nullable]
    if names and f"delta.constraints.{_NOT_NULL}" not in table.description.properties:
        condition = " AND ".join(f"{sql.name(name)} IS NOT NULL" for name in names)
        table.spark.sql(f"ALTER TABLE {table.quoted_name} ADD CONSTRAINT {_NOT_NULL} CHECK ({condition})")
    return [f"NOT NULL on {', '.join(names)} is now the constraint {_NOT_NULL}."] if names else []


def merge(table: CatalogTable, entry: Entry, patch: Patch, has_vectors: bool) -> None:
    """Rewrites only the files that hold a removed row or, with deletion vectors, none."""
    settings = {
        "spark.databricks.delta.write.txnAppId": entry.head.app_id,
        "spark.databricks.delta.write.txnVersion": str(entry.seq),
        "spark.databricks.delta.commitInfo.userMetadata": codec.encode(entry).replace("$", "\\u0024"),
        "spark.sql.parquet.compression.codec": _compression(table),
        "spark.databricks.delta.merge.materializeSource": "none",  # it is checkpointed already
        **({} if has_vectors else _WRITING_IN_THE_JOIN),
    }
    with merge_statement(table.quoted_name, patch) as statement:
        if jvm.is_available(table.spark):
            jvm.run_in_cloned_session(table.spark, statement, settings)
        else:
            with temporarily(table.spark, settings):
                table.spark.sql(statement)


def local_lock(location: str, busy_message: str | None) -> AbstractContextManager[object]:
    """Locks a table on a local disk, where Delta keeps two writers apart only within one JVM."""
    root = Path(location.removeprefix("file:"))
    is_local = location.startswith("file:") and root.is_dir()
    return lock_file(root / "_zipper.lock", busy_message) if is_local else nullcontext()


def _options(table: CatalogTable, entry: Entry) -> dict[str, str]:
    return {
        "compression": _compression(table),
        "txnAppId": entry.head.app_id,
        "txnVersion": str(entry.seq),
        "userMetadata": codec.encode(entry),
        "partitionOverwriteMode": "static",
    }


def _no_rows(table: CatalogTable, entry: Entry) -> DataFrame:
    nulls = (f"CAST(NULL AS {sql.type_name(c.dataType)}) AS {sql.name(c.name)}" for c in entry.added_columns)
    return table.rows().limit(0).selectExpr("*", *nulls)


def _compression(table: CatalogTable) -> str:
    """Gives the codec that the table's properties name. Delta itself takes it from the session alone."""
    properties = table.description.properties
    named = (properties.get(name) for name in ("compression", "parquet.compression", "delta.parquet.compression.codec"))
    return str(next(filter(None, named), table.spark.conf.get("spark.sql.parquet.compression.codec"))).lower()
