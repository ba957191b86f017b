"""From a configured source and some dates to DataFrames."""

from __future__ import annotations

import datetime as dt
import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from pyspark.sql import DataFrame, SparkSession

from zipper_spark.errors import ConfigError, NotArrivedError, SourceError
from zipper_spark.history.chosen_keys import with_origin
from zipper_spark.inputs.databases import read_database
from zipper_spark.inputs.delivery import Delivery
from zipper_spark.inputs.misfits import Tolerance
from zipper_spark.inputs.parts import digest_of
from zipper_spark.inputs.paths import read_paths
from zipper_spark.inputs.spelling import Zones
from zipper_spark.inputs.tables import read_table
from zipper_spark.inputs.versioned_tables import read_versions
from zipper_spark.model.table_config import SourceConfig, TableConfig

FEW_DAYS = 14
log = logging.getLogger(__name__)


def source_of(config: TableConfig) -> SourceConfig:
    source = config.source
    if source is None or not (source.table or source.query or source.path or source.jdbc):
        raise ConfigError(
            f"The configuration of {config.table} needs a `source` with a table, a query, a path or `jdbc`."
        )
    return source


def described(config: TableConfig) -> str:
    """Names the source for the ledger. A query or a URL may hold secrets, so it shows neither."""
    source = source_of(config)
    if source.jdbc:
        return f"jdbc {source.jdbc.table or 'query'}"
    return source.table or re.sub(r"//[^/]*:[^/]*@", "//", source.path) or f"query {digest_of(source)}"


def require_dated(config: TableConfig) -> None:
    if source_of(config).jdbc:
        raise ConfigError("A backfill needs a dated source, and source.jdbc shows only the present.")
    if not source_of(config).is_dated:
        raise ConfigError(
            "A backfill needs a dated source: set source.date_column, or put {date} in its path or query."
        )


def opening(config: TableConfig, day: dt.date, loaded: Collection[dt.date]) -> TableConfig:
    """Tells a change data feed that it must bring all rows, if no date comes before this one."""
    source = config.source
    if source is None or not source.is_feed or any(date < day for date in loaded):
        return config
    return replace(config, source=replace(source, opens_on=day))


def read_day(spark: SparkSession, config: TableConfig, day: dt.date) -> Delivery:
    for delivery in read_days(spark, config, [day], may_be_empty=[day]):
        return delivery
    raise not_arrived(config, day)


def read_days(
    spark: SparkSession,
    config: TableConfig,
    dates: Sequence[dt.date],
    may_be_empty: Collection[dt.date] = (),
    skips_unfinished: bool = False,
) -> list[Delivery]:
    """Leaves out the dates that the source lacks. A query lacks one that gives no rows, unless it `may_be_empty`."""
    source = source_of(config)
    if source.jdbc:
        return [read_database(spark, source, source.jdbc, day) for day in dates]
    if source.reads_commits:
        return read_versions(spark, config, source, dates)
    if source.path:
        return read_paths(spark, source, config.keys, dates, Zones.of(config), Tolerance.of(config), skips_unfinished)
    return read_table(spark, source, dates, may_be_empty)


def look_for_days(
    spark: SparkSession, config: TableConfig, dates: Sequence[dt.date], may_be_empty: Collection[dt.date] = ()
) -> list[Delivery]:
    """Reads dates that nobody asked for. A few are read one by one, with no scan of other days."""
    is_one_by_one = len(dates) <= FEW_DAYS and not source_of(config).reads_commits
    groups = [[day] for day in dates] if is_one_by_one else [list(dates)]
    return [delivery for group in groups for delivery in read_days(spark, config, group, may_be_empty)]


def not_arrived(config: TableConfig, day: dt.date) -> NotArrivedError:
    source = source_of(config)
    written = source.date_format.write(day)
    what = f"{source.table or source.path or 'The query'} has no rows with {source.date_column} = {written}"
    if source.path and not source.date_column:
        what = f"There is no data file at {source.path.replace('{date}', written)}"
    elif not source.date_column:
        what = f"The query has no rows for {written}, and no table or partition shows that the day has arrived"
    doubt = "Has the day arrived, and is source.date_format right?" if source.is_dated else "Is the path right?"
    return NotArrivedError(f"{what}. Nothing was changed. {doubt}" + (f" {if_quiet([day])}" * config.is_partial))


def if_quiet(dates: Sequence[dt.date]) -> str:
    skips = " ".join(f"--skip {day}" for day in dates[:FEW_DAYS]) + " ..." * (len(dates) > FEW_DAYS)
    return (
        f"If nothing happened then, add `{skips}`. If the source writes nothing on any quiet day, set "
        "`source.quiet_days: absent`."
    )


def read_keys(spark: SparkSession, config: TableConfig, path: str) -> DataFrame:
    """Reads a CSV file of keys as text, which `key_frame` brings to the table's types."""
    source = SourceConfig(path=path, format="csv")
    deliveries = read_paths(spark, source, config.keys, [dt.date.min], Zones(), Tolerance())
    if not deliveries or deliveries[0].rows is None:
        raise SourceError(f"{path} is missing or empty. It needs a header of {', '.join(config.keys)}, then the keys.")
    for note in deliveries[0].notes:
        log.warning("%s", note)
    return with_origin(deliveries[0].rows, config.keys, path)
