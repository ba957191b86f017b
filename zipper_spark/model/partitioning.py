"""Which partition a version lies in, and so what a run or a query must read.

A partition's *label* is its value as text, such as 20240131. Only this module knows that a label is an end date.
Other code may count on two things: a version's `until` decides its label, and all open versions share one label.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from zipper_spark.model.date_column import DateColumn
from zipper_spark.model.dates import ONE_DAY
from zipper_spark.model.validity import Validity
from zipper_spark.spark import sql
from zipper_spark.spark.dialects import Dialect

NULL_LABEL = "__HIVE_DEFAULT_PARTITION__"  # the partition of rows without an end, which an adopted table may have


@dataclass(frozen=True)
class Partitioning:
    """One partition for each end date. Conditions are SQL on the stored columns, so that Spark prunes partitions."""

    validity: Validity
    column: DateColumn  # the end column itself, or a copy of it

    @property
    def own_columns(self) -> list[DateColumn]:
        """Those that the table has for the partitioning alone."""
        return [] if self.column == self.validity.end else [self.column]

    @property
    def open_label(self) -> str:
        return self.label(self.validity.open_end)

    def label(self, until: dt.date) -> str:
        """The partition of the versions that are replaced on `until`."""
        return self.column.write(self.validity.end_of(until))

    def value_sql(self, until: str) -> str:
        """As `label`, in SQL and in the column's type."""
        return self.column.encode(self.validity.end_sql(until))

    def to_read(self, first: dt.date, labels: Iterable[str]) -> list[str]:
        """The partitions that may have a version that holds on the day before `first`, or later."""
        ends = {label: self.column.read(label) for label in labels}
        dated = {label: end for label, end in ends.items() if end and end <= self.validity.open_end}
        return sorted(label for label, end in dated.items() if self.validity.until_of(end) >= first)

    def is_all_open(self, labels: Collection[str]) -> bool:
        """Do these partitions have nothing but open versions?"""
        return set(labels) <= {self.open_label}

    def literal(self, label: str) -> str:
        return self.column.null() if label == NULL_LABEL else self.column.literal(label)

    def label_sql(self, value: str = "") -> str:
        """The label of a stored row. `value` stands in for the partition column, here and below."""
        return f"coalesce(CAST({value or self.column.quoted} AS string), '{NULL_LABEL}')"

    def is_in(self, labels: Collection[str], value: str = "") -> str:
        value = value or self.column.quoted
        is_listed = sql.one_of(value, (self.column.literal(label) for label in labels if label != NULL_LABEL))
        return f"({is_listed} OR {value} IS NULL)" if NULL_LABEL in labels else is_listed

    def is_open(self, value: str = "") -> str:
        return self.is_in([self.open_label], value)

    def is_replaced_on(self, day: dt.date) -> str:
        return self.is_in([self.label(day)])

    def holds_on(self, day: dt.date) -> str:
        earliest = self.label(day + ONE_DAY) if day < self.validity.open_end else self.open_label
        return f"{self.column.quoted} >= {self.column.literal(earliest)} AND {self.validity.has_started(day)}"

    def is_open_sql(self, dialect: Dialect) -> str:
        """As `is_open`, for a view."""
        return f"{dialect.name(self.column.name)} = {self.column.literal(self.open_label, dialect)}"

    def holds_on_sql(self, iso: str, dialect: Dialect) -> str:
        """As `holds_on`, for a view, where the date is itself SQL."""
        start = self.validity.start
        has_started = f"{dialect.name(start.name)} <= {start.encode(iso, dialect)}"
        return f"{has_started} AND {self.validity.lasts_through(iso, self.column, dialect)}"

    def listing_sql(self, table: str) -> str:
        """A query with which a person can find rows that lie in the wrong partition."""
        return f"SELECT DISTINCT {self.column.quoted}, {self.validity.end.quoted} FROM {table}"
