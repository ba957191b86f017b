"""The date conventions. Everywhere else a version is [since, until): ISO text, with `open_end` for no end."""

from __future__ import annotations

import datetime as dt
from dataclasses import dataclass

from pyspark.sql import types as T

from zipper_spark.errors import ConfigError
from zipper_spark.model.dates import COMPACT, ISO, ONE_DAY, DateLike, DatePattern, to_date
from zipper_spark.spark import sql

TYPES: dict[str, T.DataType] = {"string": T.StringType(), "int": T.IntegerType(), "date": T.DateType()}
NULL_LABEL = "__HIVE_DEFAULT_PARTITION__"  # the partition of rows without an end, which an adopted table may have
_ISO_SPANS = {"yyyy": "1, 4", "MM": "6, 2", "dd": "9, 2"}


@dataclass(frozen=True)
class DateColumn:
    """A column that holds dates, and how it writes them."""

    name: str
    type: str = "string"
    pattern: DatePattern = COMPACT

    @property
    def field(self) -> T.StructField:
        return T.StructField(self.name, TYPES[self.type])

    @property
    def quoted(self) -> str:
        return sql.name(self.name)

    def write(self, day: dt.date) -> str:
        """The stored value, as Spark casts it to a string."""
        written = self.pattern.write(day)
        return str(int(written)) if self.type == "int" else written

    def read(self, written: str) -> dt.date | None:
        return self.pattern.read(written.zfill(8) if self.type == "int" else written)

    def literal(self, written: str) -> str:
        if written == NULL_LABEL:
            return f"CAST(NULL AS {self.type})"
        return sql.text(written) if self.type == "string" else f"CAST({sql.text(written)} AS {self.type})"

    def decode(self, value: str = "") -> str:
        """SQL for the column, or `value`, as a date or NULL. It cuts the text up: to_date would use the time zone."""
        if self.type == "date":
            return value or self.quoted
        written = f"CAST({value or self.quoted} AS string)"
        if self.type == "int":
            written = f"if(length({written}) < 8, lpad({written}, 8, '0'), {written})"
        fields = (f"substr({written}, {self.pattern.pattern.index(f) + 1}, {len(f)})" for f in _ISO_SPANS)
        is_shaped = f"{written} RLIKE {sql.text('^' + self.pattern.regex + '$')}"
        return f"if({is_shaped}, try_cast(concat_ws('-', {', '.join(fields)}) AS date), NULL)"

    def encode(self, iso: str) -> str:
        """SQL for the stored value of an ISO string."""
        parts = (f"substr({iso}, {_ISO_SPANS[p]})" if p in _ISO_SPANS else sql.text(p) for p in self.pattern.parts)
        return f"CAST(concat({', '.join(parts)}) AS {self.type})"


def date_column(name: str, type_: str, pattern: DatePattern) -> DateColumn:
    if type_ == "date":
        return DateColumn(name, type_, ISO)
    if not pattern.sorts_by_date or (type_ == "int" and pattern != COMPACT):
        raise ConfigError(
            f"{name} cannot be of type {type_} with the format {pattern.pattern}. Validity dates must sort as dates "
            "do: put the year first, then month and day, and use yyyyMMdd with int."
        )
    return DateColumn(name, type_, pattern)


@dataclass(frozen=True)
class Validity:
    start: DateColumn = DateColumn("sdate")
    end: DateColumn = DateColumn("edate")
    partition: DateColumn = DateColumn("edate")  # the end column itself, or a copy of it
    open_end: dt.date = dt.date(9999, 12, 31)
    interval: str = "closed"

    @property
    def columns(self) -> list[DateColumn]:
        return [self.start, self.end] + ([] if self.partition == self.end else [self.partition])

    @property
    def open_label(self) -> str:
        return self.partition.write(self.open_end)

    @property
    def open_until(self) -> str:
        return sql.text(self.open_end.isoformat())

    def is_validity_column(self, name: str) -> bool:
        return any(column.name.lower() == name.lower() for column in self.columns)

    def business_date(self, value: DateLike) -> dt.date:
        day = to_date(value)
        if not dt.date.min < day < self.open_end:
            raise ConfigError(f"The date {day} must lie after {dt.date.min} and before open_end, {self.open_end}.")
        return day

    def label(self, until: dt.date) -> str:
        """The partition of the versions that are replaced on `until`."""
        if until >= self.open_end:
            return self.open_label
        return self.partition.write(until - ONE_DAY if self.interval == "closed" else until)

    def until(self, label: str) -> dt.date | None:
        """The reverse of `label`; None if the label is no date that a version can end on."""
        end = self.partition.read(label)
        if end is None or end > self.open_end:
            return None
        return end + ONE_DAY if self.interval == "closed" and end != self.open_end else end

    def since_sql(self) -> str:
        return f"CAST({self.start.decode()} AS string)"

    def until_sql(self) -> str:
        is_open = f"{self.end.quoted} = {self.end.literal(self.end.write(self.open_end))}"
        day_after = f"date_add({self.end.decode()}, {int(self.interval == 'closed')})"
        return f"if({is_open}, {self.open_until}, CAST({day_after} AS string))"

    def stored_sql(self, since: str, until: str) -> list[str]:
        """SQL for each of `columns`."""
        last_day = f"CAST(date_sub(CAST({until} AS date), {int(self.interval == 'closed')}) AS string)"
        end = f"if({until} = {self.open_until}, {until}, {last_day})"
        return [self.start.encode(since), *(column.encode(end) for column in self.columns[1:])]

    def label_sql(self, column: str | None = None) -> str:
        return f"coalesce(CAST({column or self.partition.quoted} AS string), '{NULL_LABEL}')"

    def in_partitions(self, labels: list[str], column: str | None = None) -> str:
        column = column or self.partition.quoted
        listed = sql.one_of(column, (self.partition.literal(label) for label in labels if label != NULL_LABEL))
        return f"({listed} OR {column} IS NULL)" if NULL_LABEL in labels else listed

    def holds_on_sql(self, iso: str) -> str:
        """As `holds_on`, for a date that is itself SQL."""
        before = "<=" if self.interval == "closed" else "<"
        has_started = f"{self.start.quoted} <= {self.start.encode(iso)}"
        return f"{has_started} AND {self.partition.encode(iso)} {before} {self.partition.quoted}"

    def holds_on(self, day: dt.date) -> str:
        """SQL on the stored columns, so that Spark prunes the partitions that ended earlier."""
        earliest = self.label(day + ONE_DAY) if day < self.open_end else self.open_label
        has_started = f"{self.start.quoted} <= {self.start.literal(self.start.write(day))}"
        return f"{self.partition.quoted} >= {self.partition.literal(earliest)} AND {has_started}"
