"""Iceberg's metadata tables and procedures, for one table."""

from __future__ import annotations

from pyspark.sql import DataFrame, SparkSession

from zipper_spark.spark import catalog, sql

MAIN = "main"
# Each commit writes a metadata file that lists all snapshots. With this, Iceberg keeps only the last hundred files.
OWN_PROPERTIES = {"write.metadata.delete-after-commit.enabled": "true"}


class Metadata:
    def __init__(self, spark: SparkSession, table: str) -> None:
        self.spark, self.catalog = spark, catalog.catalog_of(spark, table)
        self.quoted_name = sql.table_name(catalog.full_name(spark, table))

    def table(self, name: str, version: int | None = None) -> DataFrame:
        travel = "" if version is None else f" VERSION AS OF {version}"
        return self.spark.sql(f"SELECT * FROM {self.quoted_name}.{name}{travel}")

    def refs(self) -> dict[str, int]:
        """Gives the snapshot of each branch and tag, as the catalog has it now. A session caches it otherwise."""
        catalog.refresh(self.spark, self.quoted_name)
        return {ref["name"]: ref["snapshot_id"] for ref in self.table("refs").collect()}

    def call(self, procedure: str, *arguments: str) -> str:
        """Gives the statement that calls a procedure on the table."""
        listed = ", ".join([f"table => {sql.text(self.quoted_name)}", *arguments])
        return f"CALL {sql.name(self.catalog)}.system.{procedure}({listed})"
