"""Tables and queries as sources."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from functools import reduce

from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import DataFrame, SparkSession

from zipper_spark import catalog, sql
from zipper_spark.config import SourceConfig
from zipper_spark.errors import ConfigError, SourceError
from zipper_spark.sources.delivery import Delivery, dated, dates_in, find_column, read_dates, without_column

MAX_QUERY_DAYS = 1_000


def read_table(
    spark: SparkSession, source: SourceConfig, dates: Sequence[dt.date], skip_empty_queries: bool
) -> list[Delivery]:
    try:
        if "{date}" in source.query and (len(dates) > 1 or skip_empty_queries):
            return _query_each_day(spark, source, dates, skip_empty_queries)
        frame = _frame(spark, source, dates[0])
        if not source.date_column:
            return [Delivery(frame, dates)]
        return select_dates(frame, source, dates, _partitions(spark, source))
    except ParseException as error:
        raise ConfigError(f"The source is not valid SQL: {str(error).strip()}") from None
    except AnalysisException as error:
        raise SourceError(f"Cannot read {source.table or 'source.query'}: {str(error).splitlines()[0]}") from None


def select_dates(
    frame: DataFrame, source: SourceConfig, dates: Sequence[dt.date], partitions: set[str] | None = None
) -> list[Delivery]:
    """The wanted dates of a frame that holds many. A listed partition is there even if it has no rows."""
    field, pattern = find_column(frame, source.date_column), source.date_format
    if len(dates) == 1:
        # Ask for the day alone: other days need not be scanned, or even be well formed.
        value = dates[0].isoformat() if field.dataType.typeName() == "date" else pattern.write(dates[0])
        if field.dataType.typeName() not in ("string", "date") and not value.isdigit():
            raise ConfigError(f"{field.name} is a number, which source.date_format {pattern.pattern} cannot give.")
        delivery = dated(frame, field, {value: dates[0]}, dates)
        is_there = value in partitions if partitions is not None else delivery.rows and not delivery.rows.isEmpty()
        return [delivery] if is_there else []
    spellings = dates_in(frame, field, pattern) if partitions is None else read_dates(partitions, field.name, pattern)
    found = sorted(set(spellings.values()) & set(dates))
    return [dated(frame, field, spellings, found)] if found else []


def _frame(spark: SparkSession, source: SourceConfig, day: dt.date) -> DataFrame:
    if source.query:
        return spark.sql(source.query.replace("{date}", source.date_format.write(day)))
    spark.catalog.refreshTable(source.table)  # a corrected day may have replaced files that Spark has listed
    return spark.table(source.table)


def _partitions(spark: SparkSession, source: SourceConfig) -> set[str] | None:
    """The date column's values according to the metastore, if it is a partition column there."""
    description = catalog.describe(spark, source.table) if source.table else None
    if description is None or description.details.get("Partition Provider") != "Catalog":
        return None
    columns = [name.lower() for name in description.partition_columns]
    if source.date_column.lower() not in columns:
        return None
    position = columns.index(source.date_column.lower())
    return {values[position] for values in catalog.partition_values(spark, source.table)}


def _query_each_day(
    spark: SparkSession, source: SourceConfig, dates: Sequence[dt.date], skip_empty: bool
) -> list[Delivery]:
    if len(dates) > MAX_QUERY_DAYS:
        raise ConfigError(
            f"A query with {{date}} is planned once for each day, and {len(dates):,} days are over the limit of "
            f"{MAX_QUERY_DAYS:,}. Select all days in the query and set source.date_column."
        )
    frames = [without_column(_frame(spark, source, day), source.date_column) for day in dates]
    column = sql.unused_name("day", frames[0].columns)
    rows = reduce(lambda a, b: a.union(b), (f.selectExpr("*", f"'{day}' AS {column}") for f, day in zip(frames, dates)))
    if skip_empty:
        dates = sorted(dates_in(rows, rows.schema[column], source.date_format).values())
    return [Delivery(rows, dates, column)] if dates else []
