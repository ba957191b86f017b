"""Looking at a table's files from outside."""

from pathlib import Path
from urllib.parse import unquote, urlparse

from zipper_spark.storage import registry


def stored_table(table):
    return registry.named(table.config.format).open_table(table.spark, table.config)


def root_of(table):
    stored = stored_table(table)
    return Path(
        (stored.partitions.root if table.config.format == "hive" else stored.description.location).removeprefix("file:")
    )


def data_files(table):
    """Every Parquet or ORC file below the root, live or not, with its time."""
    found = (path for path in root_of(table).rglob("part-*") if path.suffix in (".parquet", ".orc"))
    return {path: path.stat().st_mtime_ns for path in found}


def live_files(rows):
    return {Path(unquote(urlparse(row[0]).path)) for row in rows.selectExpr("input_file_name()").distinct().collect()}
