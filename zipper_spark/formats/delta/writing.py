"""The two ways to write one Delta commit. Each carries the entry, and is guarded by txnAppId and txnVersion."""

from __future__ import annotations

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.formats.catalog_table import CatalogTable
from zipper_spark.ledger import codec
from zipper_spark.ledger.entry import Entry
from zipper_spark.planning.scale import Scale
from zipper_spark.planning.write import Patch, Write
from zipper_spark.spark import jvm, sql
from zipper_spark.spark.settings import temporarily


def rewrite(table: CatalogTable, entry: Entry, write: Write | None) -> None:
    """Replaces the partitions that change. Without any, it commits no rows, and perhaps new columns."""
    rows = write.rows() if write else _no_rows(table, entry)
    if comments := {column.name: column.metadata for column in entry.added_columns if column.metadata}:
        rows = rows.select(*(F.col(sql.name(n)).alias(n, metadata=comments.get(n, {})) for n in rows.columns))
    writer = rows.writeTo(table.quoted_name).options(
        compression=_compression(table),
        txnAppId=entry.head.app_id,
        txnVersion=str(entry.seq),
        userMetadata=codec.encode(entry),
        mergeSchema=str(bool(entry.added_columns)),
        partitionOverwriteMode="static",
    )
    if write:
        writer.overwrite(F.expr(table.config.partitioning.is_in(write.partitions)))
    else:
        writer.append()


def merge(table: CatalogTable, entry: Entry, patch: Patch) -> None:
    """Marks the removed rows in deletion vectors and appends the rest, so no file is rewritten."""
    spark, partitioning = table.spark, table.config.partitioning
    view, is_removal = f"zipper_{entry.run_id}", sql.unused_name("is_removal", patch.added.columns)
    removals = patch.removed_keys.selectExpr("*", f"true AS {is_removal}")
    source = patch.added.selectExpr("*", f"false AS {is_removal}").unionByName(removals, allowMissingColumns=True)
    is_open = partitioning.is_open(f"t.{partitioning.column.quoted}")
    same_key = " AND ".join(f"t.{key} <=> s.{key}" for key in map(sql.name, patch.removed_keys.columns))
    columns = [sql.name(name) for name in patch.added.columns]
    statement = (
        f"MERGE INTO {table.quoted_name} t USING {view} s ON {is_open} AND s.{is_removal} AND {same_key} "
        f"WHEN MATCHED THEN DELETE WHEN NOT MATCHED AND NOT s.{is_removal} "
        f"THEN INSERT ({', '.join(columns)}) VALUES ({', '.join(f's.{column}' for column in columns)})"
    )
    settings = {
        "spark.databricks.delta.write.txnAppId": entry.head.app_id,
        "spark.databricks.delta.write.txnVersion": str(entry.seq),
        "spark.databricks.delta.commitInfo.userMetadata": codec.encode(entry).replace("$", "\\u0024"),
        "spark.sql.parquet.compression.codec": _compression(table),
        "spark.databricks.delta.merge.materializeSource": "none",  # it is checkpointed already
    }
    Scale().joinable(source, patch.rows).createTempView(view)
    try:
        if jvm.is_available(spark):
            jvm.run_in_cloned_session(spark, statement, settings)
        else:
            with temporarily(spark, settings):
                spark.sql(statement)
    finally:
        spark.catalog.dropTempView(view)


def _no_rows(table: CatalogTable, entry: Entry) -> DataFrame:
    nulls = (f"CAST(NULL AS {sql.type_name(c.dataType)}) AS {sql.name(c.name)}" for c in entry.added_columns)
    return table.rows().limit(0).selectExpr("*", *nulls)


def _compression(table: CatalogTable) -> str:
    """The codec that the table's properties name. Delta itself takes it from the session alone."""
    properties = table.description.properties
    named = (properties.get(name) for name in ("compression", "parquet.compression", "delta.parquet.compression.codec"))
    return str(next(filter(None, named), table.spark.conf.get("spark.sql.parquet.compression.codec"))).lower()
