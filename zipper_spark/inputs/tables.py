"""Tables and queries as sources."""

from __future__ import annotations

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import reduce

from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import DataFrame, SparkSession

from zipper_spark.errors import ConfigError, SourceError
from zipper_spark.inputs.delivery import Delivery, dated, dates_in, find_column, read_dates, spellings_of_day
from zipper_spark.model.dates import ISO
from zipper_spark.model.table_config import SourceConfig
from zipper_spark.spark import catalog, jvm, sql

MAX_QUERY_DAYS = 1_000
_NAME_AFTER_FROM = re.compile(r"\b(?:from|join)\s+((?:\w+|`[^`]+`)(?:\.(?:\w+|`[^`]+`))*)", re.IGNORECASE)


def read_table(
    spark: SparkSession, source: SourceConfig, dates: Sequence[dt.date], may_be_empty: Collection[dt.date]
) -> list[Delivery]:
    try:
        _refresh(spark, source, dates)
        if "{date}" in source.query:
            return _query_each_day(spark, source, dates, may_be_empty)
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
    """Reads the wanted dates of a frame that holds many. A listed partition is there even if it has no rows."""
    field, pattern = find_column(frame, source.date_column), source.date_format
    if len(dates) == 1:  # other days need not be scanned, or even be well formed
        spellings = spellings_of_day(frame, field, pattern, dates[0], partitions)
    elif partitions is None:
        spellings = dates_in(frame, field, pattern)
    else:
        spellings = read_dates(partitions, field.name, pattern)
    found = sorted(set(spellings.values()) & set(dates))
    return [dated(frame, field, spellings, found)] if found else []


def unread_day(spark: SparkSession, source: SourceConfig, day: dt.date, spellings: Sequence[str]) -> DataFrame | None:
    """Gives a day's frame without a look at its rows. It is None where reading the day would find or report a fault."""
    try:
        _refresh(spark, source, [day])
        frame = _frame(spark, source, day)
        if source.date_column:
            frame = frame.where(sql.one_of(f"CAST({sql.name(source.date_column)} AS string)", map(sql.text, spellings)))
        frame.schema  # noqa: B018 (Spark Connect analyses a query only now)
    except AnalysisException:
        return None
    return frame


def query_for(source: SourceConfig, day: dt.date) -> str:
    return source.query.replace("{date}", source.date_format.write(day))


def names_the_date(source: SourceConfig) -> bool:
    """Tells whether the query reads a table or a path of each date's own."""
    return any("__date__" in name for name in _NAME_AFTER_FROM.findall(source.query.replace("{date}", "__date__")))


def _refresh(spark: SparkSession, source: SourceConfig, dates: Sequence[dt.date]) -> None:
    """Makes a long-lived session forget which files a table had. Others may have added or replaced some since."""
    if source.table:
        catalog.refresh(spark, source.table)
        return
    jvm.forget_cached_tables(spark)
    for name in {name for day in dates[:MAX_QUERY_DAYS] for name in _NAME_AFTER_FROM.findall(query_for(source, day))}:
        if "/" in name:  # as in parquet.`/path`, which is listed anew each time, and which Spark 4.2 cannot refresh
            continue
        with suppress(AnalysisException):  # the query's own alias, or a column as in extract(day FROM seen)
            catalog.refresh(spark, name)


def _frame(spark: SparkSession, source: SourceConfig, day: dt.date) -> DataFrame:
    if source.table:
        return spark.table(source.table)
    frame = spark.sql(query_for(source, day))
    jvm.refresh_file_listings(frame)
    return frame


def _partitions(spark: SparkSession, source: SourceConfig) -> set[str] | None:
    """Gives the date column's values according to the metastore, if it is a partition column there."""
    description = catalog.describe(spark, source.table) if source.table else None
    if description is None or description.details.get("Partition Provider") != "Catalog":
        return None
    columns = [name.lower() for name in description.partition_columns]
    if source.date_column.lower() not in columns:
        return None
    position = columns.index(source.date_column.lower())
    return {values[position] for values in catalog.partition_values(spark, source.table)}


def _query_each_day(
    spark: SparkSession, source: SourceConfig, dates: Sequence[dt.date], may_be_empty: Collection[dt.date]
) -> list[Delivery]:
    """Reads each day as `run` reads it. Days with the same columns share a delivery."""
    if len(dates) > MAX_QUERY_DAYS:
        raise ConfigError(
            f"A query with {{date}} is planned once for each day, and {len(dates):,} days are over the limit of "
            f"{MAX_QUERY_DAYS:,}. Select all days in the query and set source.date_column."
        )
    by_columns: dict[str, dict[dt.date, DataFrame]] = defaultdict(dict)
    for day in dates:
        if (rows := _rows_of_day(spark, source, day)) is not None:
            by_columns[sql.column_list(rows.schema)][day] = rows
    deliveries = []
    for frames in by_columns.values():
        column = sql.unused_name("day", next(iter(frames.values())).columns)
        tagged = (frame.selectExpr("*", f"'{day}' AS {column}") for day, frame in frames.items())
        rows, found = reduce(lambda a, b: a.unionByName(b), tagged), list(frames)
        if not (source.date_column or frames.keys() <= set(may_be_empty)):
            filled = _filled(rows, column, found)
            found = [day for day in found if day in filled or day in may_be_empty]
        if len(found) == 1:
            deliveries.append(Delivery(frames[found[0]], found))
        elif found:
            deliveries.append(Delivery(rows, found, column))
    return deliveries


def _filled(rows: DataFrame, column: str, dates: Sequence[dt.date]) -> Collection[dt.date]:
    if len(dates) == 1:
        return [] if rows.isEmpty() else dates
    return set(dates_in(rows, rows.schema[column], ISO).values())


def _rows_of_day(spark: SparkSession, source: SourceConfig, day: dt.date) -> DataFrame | None:
    try:
        frame = _frame(spark, source, day)
        frame.schema  # noqa: B018 (Spark Connect analyses a query only now)
    except AnalysisException as error:
        cause = str(error).strip().splitlines()[0]
        if re.search(r"\[(TABLE_OR_VIEW|PATH)_NOT_FOUND", cause) and source.date_format.write(day) in cause:
            return None
        raise
    if not source.date_column:
        return frame
    return next((delivery.rows for delivery in select_dates(frame, source, [day])), None)
