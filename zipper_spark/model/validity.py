"""How a table writes the start and the end of a version.

The rest of the code sees a version as [since, until): it holds on `since`, and no longer on `until`. Both are ISO
text, and an open version has `open_end` for its `until`. With times of day they are moments: see `time_column`.
"""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Union

from pyspark.sql import Column
from pyspark.sql import functions as F

from zipper_spark.errors import ConfigError
from zipper_spark.model.date_column import DateColumn
from zipper_spark.model.dates import ONE_DAY, DateLike, whole_date
from zipper_spark.model.managed_column import NULL, Naming, by_name
from zipper_spark.model.time_column import TimeColumn
from zipper_spark.spark import sql
from zipper_spark.spark.dialects import SPARK, Dialect

ValidityColumn = Union[DateColumn, TimeColumn]
_SDATE, _EDATE = DateColumn("sdate"), DateColumn("edate")


@dataclass(frozen=True)
class Validity:
    start: ValidityColumn = _SDATE
    end: ValidityColumn = _EDATE
    partition: ValidityColumn = _EDATE  # the end column, or a copy of its date
    open_end: dt.date = dt.date(9999, 12, 31)
    interval: str = "closed"
    grain: str = "day"
    names_grain: bool = False  # the configuration spells it out

    @property
    def includes_end(self) -> bool:
        """Tells whether a version still holds on the end date that is stored."""
        return self.interval == "closed"

    @property
    def has_times(self) -> bool:
        return isinstance(self.start, TimeColumn)

    @property
    def copies(self) -> list[ValidityColumn]:
        return [] if self.partition == self.end else [self.partition]

    @property
    def open_until(self) -> str:
        """Gives SQL for the `until` of an open version."""
        return sql.text(self.open_end.isoformat())

    def business_date(self, value: DateLike) -> dt.date:
        day = whole_date(value)
        if not dt.date.min < day < self.open_end:
            raise ConfigError(f"The date {day} must lie after {dt.date.min} and before open_end, {self.open_end}.")
        return day

    def require_plain_open_end(self) -> None:
        """Refuses an odd open end for a new table. One that exists may have any text that sorts last."""
        for end in (self.end, *self.copies):
            if re.fullmatch(r"\d\d?\W\w+\W\d{4}.*|[0-3]\d[0-3]\d9999|[A-Za-z]{3,9}\W+\d\d?\W+\d{4}", end.open_as):
                raise ConfigError(
                    f"The open end {end.open_as!r} is a date in another spelling than those of {end.name}. "
                    "Write it with the year first, as in 9999-12-31."
                )

    def date_of(self, moment: str) -> Column:
        """Gives the date, as ISO text, of a column such as `since` or `until`."""
        return F.expr(self._date_sql(moment))

    def is_on(self, moment: str, dates: Iterable[dt.date]) -> Column:
        """Tests whether such a column has one of the dates."""
        return F.expr(sql.one_of(self._date_sql(moment), (f"'{date}'" for date in dates)))

    def _date_sql(self, moment: str) -> str:
        return f"left({moment}, 10)" if self.has_times else moment

    def until_of(self, end: dt.date) -> dt.date:
        """Gives the date on which a version with this stored end was replaced."""
        return end + ONE_DAY if self.includes_end and end < self.open_end else end

    def written_end(self, end: ValidityColumn, until: dt.date) -> str:
        """Gives what a version that is replaced on `until` has in `end`: the end column, or its copy."""
        if until >= self.open_end:
            return end.open_as or end.write(self.open_end)
        return end.write(until - ONE_DAY if self.includes_end else until)

    def end_sql(self, end: ValidityColumn, until: str) -> str:
        """Spells `written_end` in SQL, and in the column's type."""
        last = f"CAST(date_sub(CAST({until} AS date), 1) AS string)" if self.includes_end else until
        return (
            f"if({until} = {self.open_until}, {end.literal(self.written_end(end, self.open_end))}, {end.encode(last)})"
        )

    def since_sql(self) -> str:
        return self.start.moment()

    def until_sql(self) -> str:
        until = self.end.moment()
        if isinstance(self.end, DateColumn) and self.includes_end:
            until = f"CAST(date_add({self.end.decode()}, 1) AS string)"
        if self.end.open_as:  # then that date is no end at all
            until = f"nullif({until}, {self.open_until})"
        return f"if({self.is_open_sql(self.end)}, {self.open_until}, {until})"

    # The conditions below are on the stored columns, so that Spark can skip files and partitions.

    def is_open_sql(self, end: ValidityColumn, naming: Naming = by_name, dialect: Dialect = SPARK) -> str:
        return end.equals(naming(end), self.written_end(end, self.open_end), dialect)

    def has_started(self, day: dt.date) -> Column:
        """Tests whether a version has started by the end of that day."""
        start = self.start
        if self.has_times and day < dt.date.max:
            return start.column < start.value(start.write(day + ONE_DAY))
        return start.column <= start.value(start.write(day))

    def lasts_until(self, end: ValidityColumn, until: dt.date) -> Column:
        """Tests whether a version is replaced on `until` or later, or never. A copy by month lets some others pass."""
        if until >= self.open_end:
            return F.expr(self.is_open_sql(end))
        return _or_open(end.column >= end.value(self.written_end(end, until)), end)

    def holds_at(self, instant: dt.datetime) -> Column:
        """Tests whether a version with times of day holds at an instant that knows its offset."""
        assert isinstance(self.start, TimeColumn)
        value = F.expr(self.start.encode(self.start.moment_of(f"CAST('{instant.isoformat()}' AS timestamp)")))
        return (self.start.column <= value) & _or_open(self.end.column > value, self.end)

    def has_started_sql(self, iso: str, dialect: Dialect) -> str:
        """Spells `has_started` for a view, where the date is itself SQL."""
        if isinstance(self.start, TimeColumn):
            return f"{self.start.iso_date_sql(dialect)} <= {iso}"
        return f"{dialect.name(self.start.name)} <= {self.start.encode(iso, dialect)}"

    def lasts_through(self, iso: str, end: ValidityColumn, dialect: Dialect = SPARK) -> str:
        """Gives SQL for a view that tests whether the version has not yet ended at the end of the date `iso`."""
        if isinstance(end, TimeColumn):
            is_open = f"substr({dialect.cast(dialect.name(end.name), 'string')}, 1, 4) >= '{self.open_end.year}'"
            return _or_open_sql(f"({is_open} OR {iso} < {end.iso_date_sql(dialect)})", end, dialect)
        before = "<=" if self.includes_end or end.is_monthly else "<"
        return _or_open_sql(f"{end.encode(iso, dialect)} {before} {dialect.name(end.name)}", end, dialect)


def _or_open(condition: Column, end: ValidityColumn) -> Column:
    """Lets a NULL end pass. Every other open end sorts last by itself."""
    return condition | end.column.isNull() if end.open_as == NULL else condition


def _or_open_sql(condition: str, end: ValidityColumn, dialect: Dialect) -> str:
    return f"({condition} OR {dialect.name(end.name)} IS NULL)" if end.open_as == NULL else condition
