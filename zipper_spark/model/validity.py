"""How a table writes the start and the end of a version.

The rest of the code sees a version as [since, until): it holds on `since`, and no longer on `until`. Both are ISO
text, and an open version has `open_end` for its `until`.
"""

from __future__ import annotations

import datetime as dt
from dataclasses import dataclass

from zipper_spark.errors import ConfigError
from zipper_spark.model.date_column import DateColumn
from zipper_spark.model.dates import ONE_DAY, DateLike, to_date
from zipper_spark.spark import sql
from zipper_spark.spark.dialects import SPARK, Dialect

_SDATE, _EDATE = DateColumn("sdate"), DateColumn("edate")


@dataclass(frozen=True)
class Validity:
    start: DateColumn = _SDATE
    end: DateColumn = _EDATE
    partition: DateColumn = _EDATE  # the key validity.partition, which only `TableConfig.partitioning` reads
    open_end: dt.date = dt.date(9999, 12, 31)
    interval: str = "closed"

    @property
    def includes_end(self) -> bool:
        """Does a version still hold on the end date that is stored?"""
        return self.interval == "closed"

    @property
    def open_until(self) -> str:
        """SQL for the `until` of an open version."""
        return sql.text(self.open_end.isoformat())

    def business_date(self, value: DateLike) -> dt.date:
        day = to_date(value)
        if not dt.date.min < day < self.open_end:
            raise ConfigError(f"The date {day} must lie after {dt.date.min} and before open_end, {self.open_end}.")
        return day

    def end_of(self, until: dt.date) -> dt.date:
        """The stored end of a version that is replaced on `until`."""
        if until >= self.open_end:
            return self.open_end
        return until - ONE_DAY if self.includes_end else until

    def until_of(self, end: dt.date) -> dt.date:
        """The reverse of `end_of`."""
        return end + ONE_DAY if self.includes_end and end != self.open_end else end

    def since_sql(self) -> str:
        return f"CAST({self.start.decode()} AS string)"

    def until_sql(self) -> str:
        is_open = f"{self.end.quoted} = {self.end.literal(self.end.write(self.open_end))}"
        day_after = f"date_add({self.end.decode()}, {int(self.includes_end)})"
        return f"if({is_open}, {self.open_until}, CAST({day_after} AS string))"

    def end_sql(self, until: str) -> str:
        """As `end_of`, from ISO text to ISO text."""
        last_day = f"CAST(date_sub(CAST({until} AS date), {int(self.includes_end)}) AS string)"
        return f"if({until} = {self.open_until}, {until}, {last_day})"

    def has_started(self, day: dt.date) -> str:
        """SQL on the stored start, like `starts_on`."""
        return f"{self.start.quoted} <= {self.start.literal(self.start.write(day))}"

    def starts_on(self, day: dt.date) -> str:
        return f"{self.start.quoted} = {self.start.literal(self.start.write(day))}"

    def lasts_through(self, iso: str, end: DateColumn, dialect: Dialect = SPARK) -> str:
        """SQL: has the version not yet ended on the date `iso`? `end` is the end column, or a copy of it."""
        return f"{end.encode(iso, dialect)} {'<=' if self.includes_end else '<'} {dialect.name(end.name)}"
