"""A Delta or Iceberg table's commits, by the dates on which they were made."""

from __future__ import annotations

import datetime as dt
import time
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from pyspark.sql import Row, SparkSession

from zipper_spark.errors import ConfigError, NotArrivedError, SourceError
from zipper_spark.model.dates import ONE_DAY
from zipper_spark.model.instants import microseconds_at, today
from zipper_spark.spark import catalog, sql
from zipper_spark.spark.extensions import DELTA, ICEBERG

_SETTLING_SECONDS = 600  # a commit shows a little after its time, and the two clocks may differ


@dataclass(frozen=True)
class Commits:
    table: str
    zone: str
    versions: Sequence[int]  # from the last one before the first date that is asked for, if the log still has it
    times: Sequence[int]  # in microseconds since 1970
    is_whole: bool  # they begin with the table's first

    @classmethod
    def read(cls, spark: SparkSession, table: str, dates: Sequence[dt.date], zone: str, needs_feed: bool) -> Commits:
        if dates[-1] > today(zone):
            raise NotArrivedError(f"{dates[-1]} has not begun in {zone}. Nothing was changed.")
        rows = _LOGS[_provider_of(spark, table, needs_feed)](spark, table, microseconds_at(dates[0], "", zone))
        times = list(accumulate((row[1] for row in rows), max))
        return cls(table, zone, [row[0] for row in rows], times, is_whole=not rows or rows[0][2])

    def last_of(self, day: dt.date) -> int:
        """Gives the version that the table had at the end of a day."""
        if not (count := self._count_before(day + ONE_DAY)):
            raise self._unknown(day)
        return self.versions[count - 1]

    def on(self, day: dt.date) -> dict[int, int]:
        """Gives a day's versions, each with its time."""
        first, end = self._count_before(day), self._count_before(day + ONE_DAY)
        if not end or not (first or self.is_whole):
            raise self._unknown(day)
        return dict(zip(self.versions[first:end], self.times[first:end]))

    def _count_before(self, day: dt.date) -> int:
        return bisect_left(self.times, microseconds_at(day, "", self.zone))

    def _unknown(self, day: dt.date) -> SourceError:
        if not self.is_whole:
            return SourceError(f"The log of {self.table} no longer reaches back to {day}. Nothing was changed.")
        return SourceError(f"{self.table} was created after {day}. Nothing was changed.")


def is_over(day: dt.date, zone: str) -> bool:
    """Tells whether no commit can be added to the day."""
    return time.time() >= microseconds_at(day + ONE_DAY, "", zone) / 10**6 + _SETTLING_SECONDS


def _provider_of(spark: SparkSession, table: str, needs_feed: bool) -> str:
    try:
        description = catalog.describe(spark, sql.table_name(table))
    except Exception:  # Spark cannot describe a Delta table without Delta
        DELTA.require_in(spark)
        raise
    if description is None:
        raise SourceError(f"Cannot read {table}: there is no such table.")
    if needs_feed and description.provider != DELTA.name:
        raise ConfigError(f"{table} is no Delta table, so it has no change data feed.")
    if description.provider not in _LOGS:
        raise ConfigError(f"{table} is no Delta table and no Iceberg table, so it has no earlier versions.")
    return description.provider


def _delta_log(spark: SparkSession, table: str, start: int) -> list[Row]:
    limit = 100
    while True:
        history = spark.sql(f"DESCRIBE HISTORY {sql.table_name(table)} LIMIT {limit}")
        rows = sorted(history.selectExpr("version", "unix_micros(timestamp)", "version = 0").collect())
        if len(rows) < limit or rows[0][1] < start:
            return rows
        limit *= 10


def _iceberg_log(spark: SparkSession, table: str, start: int) -> list[Row]:
    """Lists each snapshot when it became the current one, also again after a rollback."""
    catalog.refresh(spark, sql.table_name(table))
    history = spark.table(f"{sql.table_name(catalog.full_name(spark, table))}.history")
    return history.selectExpr("snapshot_id", "unix_micros(made_current_at)", "parent_id IS NULL").collect()


# Each gives (version, time, whether it is the table's first), at least from the last commit before `start` on.
_LOGS = {DELTA.name: _delta_log, ICEBERG.name: _iceberg_log}
