"""What the catalog says about a table, asked in SQL."""

from __future__ import annotations

import re
from dataclasses import dataclass
from urllib.parse import unquote

from pyspark.sql import SparkSession

from zipper_spark import sql
from zipper_spark.files import plain_location


@dataclass(frozen=True)
class Description:
    details: dict[str, str]
    partition_columns: list[str]

    @property
    def location(self) -> str:
        return plain_location(self.details["Location"])

    @property
    def provider(self) -> str:
        return self.details.get("Provider", "view").lower()

    @property
    def file_format(self) -> str:
        if self.provider != "hive":
            return self.provider
        serde = self.details.get("Serde Library", "").lower()
        return next((name for name in ("parquet", "orc") if name in serde), serde)

    def is_set(self, property_name: str) -> bool:
        properties = self.details.get("Table Properties", "")
        return bool(re.search(rf"[\[, ]{re.escape(property_name)}=true[,\]]", properties, re.IGNORECASE))


def describe(spark: SparkSession, quoted_table: str) -> Description | None:
    if not spark.catalog.tableExists(quoted_table):
        return None
    rows = spark.sql(f"DESCRIBE TABLE EXTENDED {quoted_table}").collect()
    section, details, partition_columns = "", {}, []
    for name, value, _ in rows:
        if name.startswith("# ") and not value:
            section = name
        elif section == "# Partition Information" and name and name != "# col_name":
            partition_columns.append(name.strip("`"))
        elif section in ("# Detailed Table Information", "# Storage Information"):
            details[name] = value
    return Description(details, partition_columns)


def partition_values(spark: SparkSession, quoted_table: str) -> list[list[str]]:
    """The values of each partition that the metastore lists."""
    names = (row[0] for row in spark.sql(f"SHOW PARTITIONS {quoted_table}").collect())
    return [[unquote(part.partition("=")[2]) for part in name.split("/")] for name in names]


def create_database_of(spark: SparkSession, table: str) -> None:
    database = table.rpartition(".")[0]
    if database and not spark.catalog.databaseExists(sql.table_name(database)):
        spark.sql(f"CREATE DATABASE IF NOT EXISTS {sql.table_name(database)}")
