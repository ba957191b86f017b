"""A digest of the names, sizes and times of each date's files, by which source.recheck_days sees a repair.

No row is read. Of a query, only the files count that belong to the date: a table that it joins may change every night,
and an old date must not be loaded again with that table's newer rows.
"""

from __future__ import annotations

import datetime as dt
import hashlib
from collections.abc import Iterable, Iterator, Sequence

from pyspark.sql import SparkSession

from zipper_spark.errors import ConfigError
from zipper_spark.inputs import parts
from zipper_spark.inputs.listing import Listed, parent
from zipper_spark.inputs.paths import listed_days
from zipper_spark.inputs.tables import unread_day
from zipper_spark.model.table_config import SourceConfig
from zipper_spark.spark import catalog, sql
from zipper_spark.spark.extensions import ICEBERG
from zipper_spark.spark.files import File, files_for, from_uri, is_below


def of_dates(spark: SparkSession, source: SourceConfig, dates: Sequence[dt.date]) -> dict[dt.date, str]:
    """Gives each date's digest. It is empty if a query shows no file to belong to the date."""
    if source.path:
        found, is_dated, _ = listed_days(spark, source, dates)
        listed = {day: found.get(day if is_dated else dates[0], []) for day in dates}
        return {day: _digest(source, (file for file in listed[day] if not file.is_hidden)) for day in dates}
    read = {day: list(_files_read(spark, source, day)) for day in dates}
    return {day: _digest(source, files) if files or source.table else "" for day, files in read.items()}


def is_of(digest: str, source: SourceConfig) -> bool:
    return digest.startswith(parts.digest_of(source))


def _digest(source: SourceConfig, files: Iterable[File | Listed]) -> str:
    lines = sorted({f"{file.path} {file.size} {float(file.modified):.3f}" for file in files})
    return parts.digest_of(source) + hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16]


def _files_read(spark: SparkSession, source: SourceConfig, day: dt.date) -> Iterator[File]:
    spellings, files = parts.spellings_of(source, day), files_for(spark)
    frame = unread_day(spark, source, day, spellings)
    paths = set() if frame is None else set(map(from_uri, frame.inputFiles()))
    joined = parts.tables_read(spark, source, [day])

    def belongs(path: str) -> bool:
        return bool(source.table and len(joined) < 2) or any(written in path for written in spellings)

    for table in sorted({*joined, source.table} - {""}):
        description = catalog.describe(spark, sql.table_name(table))
        if description is None or "Location" not in description.details:
            continue
        if description.provider == ICEBERG.name:
            raise ConfigError(
                f"source.recheck_days cannot tell a day's files in {table}, since Spark does not name those of an "
                "Iceberg table. Nothing was changed. Remove the setting, and run a repaired date yourself."
            )
        root, directories = description.location, _partitions_of_day(spark, table, description, spellings)
        if directories:
            paths = {path for path in paths if not is_below(path, root)}
        elif root in paths and belongs(root):  # for Hive's own reader, Spark names the table and not its files
            directories = [root]
        paths.discard(root)
        yield from (file for directory in directories for file in files.below(directory))
    own = set(filter(belongs, paths))
    yield from (file for directory in set(map(parent, own)) for file in files.below(directory) if file.path in own)


def _partitions_of_day(
    spark: SparkSession, table: str, description: catalog.Description, spellings: Sequence[str]
) -> list[str]:
    quoted, columns = sql.table_name(table), description.partition_columns
    listed = (
        catalog.partition_values(spark, quoted, description)
        if description.details.get("Partition Provider") == "Catalog" and columns
        else []
    )
    own = (values for values in listed if parts.dates_in_partition(values).intersection(spellings))
    return [catalog.partition_location(spark, quoted, sql.partition(columns, values)) for values in own]
