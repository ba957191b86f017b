"""A table with versions as a source: as it was at the end of each date, or through Delta's change data feed."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from pyspark.sql import Column, DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from zipper_spark.errors import ConfigError, DuplicateKeyError, SchemaError, SourceError
from zipper_spark.inputs.commits import Commits
from zipper_spark.inputs.delivery import Delivery, renamed
from zipper_spark.inputs.logs import selecting
from zipper_spark.inputs.tables import MAX_QUERY_DAYS
from zipper_spark.model.dates import as_ranges, days_between
from zipper_spark.model.instants import microseconds_at
from zipper_spark.model.names import suggestion
from zipper_spark.model.schema import Schema
from zipper_spark.model.table_config import SourceConfig, TableConfig
from zipper_spark.results import describe_keys
from zipper_spark.spark import sql
from zipper_spark.spark.outages import full_text

_TYPE, _VERSION, _TIME, _DATE = "_change_type", "_commit_version", "_commit_timestamp", "_commit_date"
_GIVES_ROW = f"{_TYPE} IN ('insert', 'update_postimage')"
# What Delta's errors mean, by their classes.
_CAUSES = {
    "DELTA_MISSING_CHANGE_DATA|DELTA_CHANGE_TABLE_FEED_DISABLED": "the change data feed was off (the table property "
    "delta.enableChangeDataFeed turns it on)",
    "DELTA_CHANGE_DATA_FEED_INCOMPATIBLE": "its columns were changed in a way that the feed cannot cross",
    "FileNotFoundException|FILE_NOT_EXIST|BEYOND_DELETED_FILE_RETENTION|DELTA_TRUNCATED_TRANSACTION_LOG|"
    "Cannot time travel|DELTA_VERSION_NOT_FOUND": "the files of that time have been vacuumed, or are no longer kept",
}


def read_versions(
    spark: SparkSession, config: TableConfig, source: SourceConfig, dates: Sequence[dt.date]
) -> list[Delivery]:
    if source.time_travel and len(dates) > MAX_QUERY_DAYS:
        raise ConfigError(
            f"Time travel reads each day apart, and {len(dates):,} are over the limit of {MAX_QUERY_DAYS:,}."
        )
    commits = Commits.read(spark, source.table, dates, config.time_zone, needs_feed=source.is_feed)
    if source.time_travel:
        return [Delivery(_at_end_of(spark, commits, day), [day]) for day in dates]
    deliveries = [_opening(spark, commits, day) for day in dates if day == source.opens_on]
    try:
        for first, last in as_ranges(day for day in dates if day != source.opens_on):
            deliveries.append(_feed(spark, config, commits, list(days_between(first, last or first))))
    except SourceError as error:
        raise SourceError(
            f"{error} To go on from a later date, add `snapshots: {{table: {source.table}, time_travel: true}}`, and "
            "load a date that is over with `run --snapshot`."
        ) from error
    return deliveries


def _at_end_of(spark: SparkSession, commits: Commits, day: dt.date) -> DataFrame:
    with _explaining(commits.table, day):
        rows = spark.sql(f"SELECT * FROM {sql.table_name(commits.table)} VERSION AS OF {commits.last_of(day)}")
        rows.schema  # noqa: B018 (Spark Connect analyses a query only now)
    return rows


def _opening(spark: SparkSession, commits: Commits, day: dt.date) -> Delivery:
    """Gives the first date's batch. It inserts all rows at midnight, since the feed has only those that change."""
    midnight = microseconds_at(day, "", commits.zone)
    marks = (
        f"'insert' AS {_TYPE}",
        f"{commits.last_of(day)}L AS {_VERSION}",
        f"timestamp_micros({midnight}L) AS {_TIME}",
    )
    return Delivery(_at_end_of(spark, commits, day).selectExpr("*", *marks), [day])


def _feed(spark: SparkSession, config: TableConfig, commits: Commits, dates: Sequence[dt.date]) -> Delivery:
    """Reads the events of some dates in a row."""
    places = {version: f"{day}{time}" for day in dates for version, time in commits.on(day).items()}
    if not places:
        return Delivery(None, dates)
    with _explaining(commits.table, dates[0]):
        reader = spark.read.options(readChangeFeed="true", startingVersion=min(places), endingVersion=max(places))
        changes = _in_table_names(reader.table(sql.table_name(commits.table)).drop(_TIME), config)
        events = _with_times(_without_replaced_rows(changes, config), places).localCheckpoint()
        _require_one_row_each(events, _in_table_names(_at_end_of(spark, commits, dates[-1]), config), config, commits)
    if 0 in places:  # it was dropped and created again, so the feed has no deletes for the rows before
        truncate = spark.range(0, 1, 1, 1).selectExpr(f"'truncate' AS {_TYPE}", f"-1L AS {_VERSION}")
        events = events.unionByName(_with_times(truncate, {-1: places[0]}), allowMissingColumns=True)
    return Delivery(events, dates, _DATE) if dates[1:] else Delivery(events.drop(_DATE), dates)


def _in_table_names(rows: DataFrame, config: TableConfig) -> DataFrame:
    return renamed(Delivery(rows, [dt.date.min]), config.renaming).rows or rows


def _keys(rows: DataFrame, config: TableConfig) -> list[Column]:
    selected = {name.lower(): each for name, each in (config.changes.select if config.changes else {}).items()}
    for key in config.keys:
        if key.lower() not in selected and not Schema(rows.schema).has(key):
            raise SchemaError(f"The source lacks the key column {key!r}. {suggestion(key, rows.columns)}")
    return [
        selecting.computed(rows, key, selected[key.lower()]) if key.lower() in selected else F.col(sql.name(key))
        for key in config.keys
    ]


def _without_replaced_rows(changes: DataFrame, config: TableConfig) -> DataFrame:
    """Leaves out a key's old row where the same commit gives it a new one, as an update or an overwrite does."""
    has_new_row = F.max(F.expr(_GIVES_ROW)).over(Window.partitionBy(*_keys(changes, config), _VERSION))
    flag = sql.unused_name("is_event", changes.columns)
    return changes.withColumn(flag, F.expr(_GIVES_ROW) | ~has_new_row).where(flag).drop(flag)


def _with_times(events: DataFrame, places: Mapping[int, str]) -> DataFrame:
    """Adds each commit's date and time. They are those by which the commits were chosen."""
    tags = {str(version): place for version, place in places.items()}
    placed = sql.tagged(events, _VERSION, tags, _DATE, of="bigint")
    return placed.withColumns(
        {_TIME: F.expr(f"timestamp_micros(bigint(substr({_DATE}, 11)))"), _DATE: F.expr(f"left({_DATE}, 10)")}
    )


def _require_one_row_each(events: DataFrame, rows: DataFrame, config: TableConfig, commits: Commits) -> None:
    """Refuses keys that the feed misleads about. Of a key with two rows, it may delete one, and the other stays."""
    said = events.groupBy(F.struct(*_keys(events, config)).alias("key")).agg(
        F.expr(f"int(max_by({_GIVES_ROW}, {_VERSION})) AS said")
    )
    found = rows.select(F.struct(*_keys(rows, config)).alias("key")).join(said, "key").groupBy("key", "said").count()
    if wrong := found.where("count != said").select("key").take(5):
        keys = describe_keys([dict(zip(config.keys, key)) for (key,) in wrong])
        raise DuplicateKeyError(
            f"{commits.table} has, or has had, several rows for one key, so its feed does not tell the key's state. "
            f"For example: {keys}. Nothing was changed. Correct `keys`, or load the date from a snapshot, with "
            f"`snapshots: {{table: {commits.table}, time_travel: true}}` and `run --snapshot`."
        )


@contextmanager
def _explaining(table: str, day: dt.date) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        for pattern, cause in _CAUSES.items():
            if re.search(pattern, full_text(error)):
                raise SourceError(f"Cannot read {table} for {day}: {cause}. Nothing was changed.") from error
        raise
