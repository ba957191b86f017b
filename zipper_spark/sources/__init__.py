"""From a configured source and some dates to DataFrames."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence

from pyspark.sql import SparkSession

from zipper_spark.errors import ConfigError, SourceError
from zipper_spark.model.table_config import SourceConfig, TableConfig
from zipper_spark.sources.databases import read_database
from zipper_spark.sources.delivery import Delivery
from zipper_spark.sources.key_files import read_keys as read_keys
from zipper_spark.sources.paths import read_paths
from zipper_spark.sources.tables import Lacking, read_table

FEW_DAYS = 14


def source_of(config: TableConfig) -> SourceConfig:
    source = config.source
    if source is None or not (source.table or source.query or source.path or source.jdbc):
        raise ConfigError(
            f"The configuration of {config.table} needs a `source` with a table, a query, a path or `jdbc`."
        )
    return source


def read_day(spark: SparkSession, config: TableConfig, day: dt.date) -> Delivery:
    source = source_of(config)
    deliveries = _read(spark, config, [day], Lacking.NEVER)
    if not deliveries:
        written = source.date_format.write(day)
        what = f"{source.table or 'The query'} has no rows with {source.date_column} = {written}"
        if source.path and not source.date_column:
            what = f"There is no data file at {source.path.replace('{date}', written)}"
        elif source.path:
            what = f"{source.path} has no rows with {source.date_column} = {written}"
        doubt = "Has the day arrived, and is source.date_format right?" if is_dated(source) else "Is the path right?"
        raise SourceError(f"{what}. Nothing was changed. {doubt}")
    return deliveries[0]


def is_dated(source: SourceConfig) -> bool:
    return bool(source.date_column) or "{date}" in source.path + source.query


def require_dated(config: TableConfig) -> None:
    if source_of(config).jdbc:
        raise ConfigError("A backfill needs a dated source, and source.jdbc shows only the present.")
    if not is_dated(source_of(config)):
        raise ConfigError(
            "A backfill needs a dated source: set source.date_column, or put {date} in its path or query."
        )


def read_days(spark: SparkSession, config: TableConfig, dates: Sequence[dt.date]) -> list[Delivery]:
    """Leaves out the dates that the source lacks."""
    # A query that gives no rows for a day is a missing snapshot, or a quiet day in a change log.
    return _read(spark, config, dates, Lacking.NOT_FOUND if config.changes else Lacking.NOT_FOUND_OR_EMPTY)


def look_for_days(spark: SparkSession, config: TableConfig, dates: Sequence[dt.date]) -> list[Delivery]:
    """As `read_days`, for dates that nobody asked for. A few are read one by one, with no scan of other days."""
    groups = [[day] for day in dates] if len(dates) <= FEW_DAYS else [list(dates)]
    return [delivery for group in groups for delivery in _read(spark, config, group, Lacking.NOT_FOUND_OR_EMPTY)]


def _read(spark: SparkSession, config: TableConfig, dates: Sequence[dt.date], lacking: Lacking) -> list[Delivery]:
    source = source_of(config)
    if source.jdbc:
        return [read_database(spark, source, source.jdbc, day) for day in dates]
    if source.path:
        return read_paths(spark, source, config.keys, dates)
    return read_table(spark, source, dates, lacking)
