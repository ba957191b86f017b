"""Refusing to write into a directory that belongs to someone else."""

from __future__ import annotations

import os
import re
from urllib.parse import unquote

from pyspark.sql import SparkSession

from zipper_spark.errors import ConfigError
from zipper_spark.model.table_config import TableConfig
from zipper_spark.spark import catalog, sql
from zipper_spark.spark.files import files_for, is_below, no_glob, plain_location

_SCHEME = re.compile(r"^[A-Za-z][\w+.-]*:(//[^/]*|(?=/))")


def planned_location(spark: SparkSession, config: TableConfig) -> str:
    """The directory that a new table gets. Spark takes a relative `location` to be inside the database's."""
    if ":" in _SCHEME.sub("", config.location):
        raise ConfigError(f"`location` is {config.location!r}, and Hadoop cannot use a directory with ':' in its path.")
    if _SCHEME.match(config.location) or config.location.startswith("/"):
        return plain_location(config.location)
    if not config.location:
        return catalog.default_location(spark, config.table)
    database = catalog.database_location(spark, catalog.database_of(spark, config.table))
    return plain_location(f"{database}/{config.location}")


def first_file_in(spark: SparkSession, directory: str) -> str | None:
    """A file that shows the directory to be in use. Marker files, such as _SUCCESS and .keep, do not."""
    files = files_for(spark)
    for pattern in ("/_delta_log/*", "/_zipper/*", ""):
        if found := files.glob(no_glob(directory) + pattern):
            return found[0].path
    return None


def require_original_warehouse(spark: SparkSession, config: TableConfig) -> None:
    """An embedded metastore holds absolute paths, so the tables of a copied warehouse are still the original's."""
    metastore = str(spark.conf.get("spark.hadoop.javax.jdo.option.ConnectionURL", ""))
    warehouse = plain_location(str(spark.conf.get("spark.sql.warehouse.dir"))).removeprefix("file:")
    if not metastore.startswith(f"jdbc:derby:{warehouse}/metastore_db"):
        return
    original = catalog.database_location(spark, "default").removeprefix("file:")
    # Spark records the default database with its special characters encoded once too often.
    if os.path.realpath(warehouse) in (os.path.realpath(original), os.path.realpath(unquote(original))):
        return
    ledger = catalog.describe(spark, sql.table_name(config.ledger))
    place = ledger.location if ledger else catalog.database_location(spark, catalog.database_of(spark, config.table))
    if not is_below(place.removeprefix("file:"), warehouse):
        raise ConfigError(
            f"The warehouse {warehouse} was copied or moved from {original}, and {config.table} would still be written "
            f"there. Nothing was changed. Use the folder at {original}, or load the table into a new warehouse."
        )
