"""A Delta table's commits, by the dates on which they were made."""

from __future__ import annotations

import datetime as dt
import time
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from pyspark.sql import SparkSession

from zipper_spark.errors import ConfigError, NotArrivedError, SourceError
from zipper_spark.model.dates import ONE_DAY
from zipper_spark.model.instants import microseconds_at, today
from zipper_spark.spark import catalog, sql
from zipper_spark.spark.extensions import DELTA

_SETTLING_SECONDS = 600  # a commit shows a little after its time, and the two clocks may differ


@dataclass(frozen=True)
class Commits:
    table: str
    zone: str
    versions: Sequence[int]  # from the last one before the first date that is asked for, if the log still has it
    times: Sequence[int]  # in microseconds since 1970

    @classmethod
    def read(cls, spark: SparkSession, table: str, dates: Sequence[dt.date], zone: str) -> Commits:
        if dates[-1] > today(zone):
            raise NotArrivedError(f"{dates[-1]} has not begun in {zone}. Nothing was changed.")
        _require_delta(spark, table)
        limit, start = 100, microseconds_at(dates[0], "", zone)
        while True:
            history = spark.sql(f"DESCRIBE HISTORY {sql.table_name(table)} LIMIT {limit}")
            rows = sorted(history.selectExpr("version", "unix_micros(timestamp)").collect())
            if len(rows) < limit or rows[0][1] < start:
                return cls(table, zone, [row[0] for row in rows], list(accumulate((row[1] for row in rows), max)))
            limit *= 10

    def last_of(self, day: dt.date) -> int:
        """Gives the version that the table had at the end of a day."""
        if not (count := self._count_before(day + ONE_DAY)):
            raise self._unknown(day)
        return self.versions[count - 1]

    def on(self, day: dt.date) -> dict[int, int]:
        """Gives a day's versions, each with its time."""
        first, end = self._count_before(day), self._count_before(day + ONE_DAY)
        if not end or (not first and self.versions[0]):
            raise self._unknown(day)
        return dict(zip(self.versions[first:end], self.times[first:end]))

    def _count_before(self, day: dt.date) -> int:
        return bisect_left(self.times, microseconds_at(day, "", self.zone))

    def _unknown(self, day: dt.date) -> SourceError:
        if self.versions[0]:
            return SourceError(f"The log of {self.table} no longer reaches back to {day}. Nothing was changed.")
        return SourceError(f"{self.table} was created after {day}. Nothing was changed.")


def is_over(day: dt.date, zone: str) -> bool:
    """Tells whether no commit can be added to the day."""
    return time.time() >= microseconds_at(day + ONE_DAY, "", zone) / 10**6 + _SETTLING_SECONDS


def _require_delta(spark: SparkSession, table: str) -> None:
    DELTA.require_in(spark)
    description = catalog.describe(spark, sql.table_name(table))
    if description is None:
        raise SourceError(f"Cannot read {table}: there is no such table.")
    if description.provider != DELTA.name:
        raise ConfigError(f"{table} is no Delta table, so it has neither earlier versions nor a change data feed.")
