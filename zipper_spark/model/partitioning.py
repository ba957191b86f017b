"""Which partition a version lies in, and so what a run or a query must read.

A partition's *label* is its value as text, such as 20240131, or its values, as in ACTIVE/99991231. Only this module
knows what a label means. Other code may count on two things: the date of a version's `until` decides its label, and
all open versions share one label.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import Union

from pyspark.sql import Column
from pyspark.sql import functions as F

from zipper_spark.model.date_column import DateColumn
from zipper_spark.model.dates import ONE_DAY, to_date
from zipper_spark.model.derived import Flag
from zipper_spark.model.managed_column import NULL, Naming, by_name
from zipper_spark.model.time_column import TimeColumn
from zipper_spark.model.validity import Validity, ValidityColumn
from zipper_spark.spark import sql
from zipper_spark.spark.dialects import SPARK, Dialect

PartitionColumn = Union[DateColumn, Flag]
WHOLE_TABLE = "all"  # the one label of a table without partitions
_SLASH = "%2F"  # within one of several values


@dataclass(frozen=True)
class Partitioning:
    """Conditions are on the stored columns, so that Spark prunes partitions. `_sql` is for statements and views."""

    validity: Validity
    columns: Sequence[PartitionColumn]

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def is_by_end_date(self) -> bool:
        """Tells whether a closed partition is written once, with versions that all end on one date."""
        return any(not column.is_monthly for column in self._dated)

    @property
    def open_label(self) -> str:
        return self.label(self.validity.open_end)

    def label(self, until: dt.date) -> str:
        """Gives the partition of the versions that are replaced on `until`."""
        is_open = until >= self.validity.open_end
        return self.label_of(
            [c.written(is_open) if isinstance(c, Flag) else self.validity.written_end(c, until) for c in self.columns]
        )

    def label_of(self, values: Sequence[str]) -> str:
        if len(values) == 1:
            return values[0]
        return "/".join(value.replace("/", _SLASH) for value in values) or WHOLE_TABLE

    def values_of(self, label: str) -> list[str]:
        """Reverses `label_of`."""
        if len(self.columns) < 2:
            return [label] * len(self.columns)
        return [value.replace(_SLASH, "/") for value in label.split("/")]

    def to_read(self, first: dt.date, labels: Iterable[str]) -> list[str]:
        """Lists the partitions that may have a version that holds on the day before `first`, or later."""
        return sorted(label for label in labels if (until := self.latest_until(label)) and until >= first)

    def to_expire(self, day: dt.date, labels: Iterable[str]) -> list[str]:
        """Lists the partitions that may have a version that is replaced on `day`, or earlier."""
        limit = self.latest_until(self.label(day)) or day
        closed = (label for label in labels if not self.is_all_open([label]))
        return sorted(label for label in closed if (until := self.latest_until(label)) and until <= limit)

    def latest_until(self, label: str) -> dt.date | None:
        """Gives the latest end of the versions that belong in a partition.

        None if none does: an adopted table may have such a one.
        """
        validity, untils = self.validity, [self.validity.open_end]
        for column, value in zip(self.columns, self.values_of(label)):
            if isinstance(column, DateColumn) and value != validity.written_end(column, validity.open_end):
                end = column.read(value)
                if end is None or end > validity.open_end:
                    return None
                untils.append(validity.until_of(end))
        return min(untils)

    def is_all_open(self, labels: Collection[str]) -> bool:
        """Tells whether these partitions have nothing but open versions."""
        return set(labels) <= ({self.open_label} if self.columns else set())

    def label_sql(self, naming: Naming = by_name) -> str:
        """Gives SQL for the label of a stored row."""
        values = [f"coalesce(CAST({naming(column)} AS string), '{NULL}')" for column in self.columns]
        if len(values) < 2:
            return values[0] if values else f"'{WHOLE_TABLE}'"
        return "concat_ws('/', " + ", ".join(f"replace({value}, '/', '{_SLASH}')" for value in values) + ")"

    def columns_sql(self, label: str) -> list[str]:
        """Reverses `label_sql`: the partition columns, each under its name."""
        values = [f"replace(split({label}, '/')[{n}], '{_SLASH}', '/')" for n in range(len(self.columns))]
        pairs = zip(self.columns, values if len(values) > 1 else [label])
        return [f"CAST(nullif({value}, '{NULL}') AS {column.type}) AS {column.quoted}" for column, value in pairs]

    def is_in(self, labels: Collection[str], naming: Naming = by_name) -> Column:
        return F.expr(self.is_in_sql(labels, naming))

    def is_in_sql(self, labels: Collection[str], naming: Naming = by_name) -> str:
        if not self.columns:
            return str(bool(labels)).lower()
        # One list for the column with the most values keeps the condition short, and lets a metastore prune by it.
        listed = self.columns.index(self._dated[-1]) if self._dated else 0
        groups: dict[str, list[str]] = {}
        for values in map(self.values_of, labels):
            others = (c.equals(naming(c), v) for n, (c, v) in enumerate(zip(self.columns, values)) if n != listed)
            groups.setdefault("".join(f"{test} AND " for test in others), []).append(values[listed])
        tests = [others + _is_any(self.columns[listed], values, naming) for others, values in groups.items()]
        return f"({' OR '.join(tests or ['false'])})"

    def is_open(self) -> Column:
        return F.expr(self.is_open_sql())

    def is_open_sql(self, naming: Naming = by_name, dialect: Dialect = SPARK) -> str:
        if not self.columns:
            return self.validity.is_open_sql(self.validity.end, naming, dialect)
        pairs = zip(self.columns, self.values_of(self.open_label))
        return " AND ".join(column.equals(naming(column), value, dialect) for column, value in pairs)

    def is_replaced_on(self, day: dt.date) -> Column:
        in_partition, validity = self.is_in([self.label(day)]), self.validity
        return in_partition if self.is_by_end_date else in_partition & validity.is_on(validity.until_sql(), [day])

    def lasts_until(self, until: dt.date) -> Column:
        """Tests whether a version is replaced on that date or later, or never."""
        return reduce(and_, (self.validity.lasts_until(end, until) for end in self._ends))

    def holds_on(self, when: dt.date) -> Column:
        """Tests whether a version holds at the end of a day or, in a table with times of day, at an instant."""
        day, validity = to_date(when), self.validity
        if isinstance(when, dt.datetime) and validity.has_times and day < validity.open_end:
            return self.lasts_until(day) & validity.holds_at(when)
        return self.lasts_until(day + ONE_DAY if day < validity.open_end else day) & validity.has_started(day)

    def is_open_in_view(self, dialect: Dialect) -> str:
        """Spells `is_open` for a view. The other engines write and show timestamps in ways of their own."""
        end = self.validity.end
        if self.columns or dialect is SPARK or not isinstance(end, TimeColumn) or end.open_as == NULL:
            return self.is_open_sql(lambda column: dialect.name(column.name), dialect)
        return self.validity.lasts_through(f"'{self.validity.open_end}'", end, dialect)

    def holds_on_sql(self, iso: str, dialect: Dialect) -> str:
        """Spells `holds_on` for a view, where the date is itself SQL."""
        lasts = (self.validity.lasts_through(iso, end, dialect) for end in self._ends)
        return " AND ".join([self.validity.has_started_sql(iso, dialect), *lasts])

    def month_join_sql(self, iso: str) -> tuple[str, str] | None:
        """Gives Spark's SQL for the month of a row's partition, and for those that the date `iso` must read.

        Spark prunes partitions at run time by an equality, but not by `holds_on_sql`. All from the present month on
        count as one, with the open rows. So no row depends on how far the ledger has got.
        """
        if not self._dated:
            return None
        column, now = self._dated[-1], "trunc(current_date(), 'MM')"

        def month(value: str) -> str:
            return f"left(CAST({value} AS string), {column.format.index('MM') + 2})"

        def of_date(date: str) -> str:
            return month(column.encode(f"CAST({date} AS string)"))

        months = f"sequence(least(trunc({iso}, 'MM'), {now}), {now}, INTERVAL 1 MONTH)"
        return f"least({month(column.quoted)}, {of_date(now)})", f"transform({months}, first -> {of_date('first')})"

    @property
    def _dated(self) -> list[DateColumn]:
        return [column for column in self.columns if isinstance(column, DateColumn)]

    @property
    def _ends(self) -> Sequence[ValidityColumn]:
        """Lists the columns that together tell when a version ends."""
        return self._dated if self.is_by_end_date else [*self._dated, self.validity.end]


def _is_any(column: PartitionColumn, values: Collection[str], naming: Naming) -> str:
    is_listed = sql.one_of(naming(column), (column.literal(value) for value in values if value != NULL))
    return f"({is_listed} OR {naming(column)} IS NULL)" if NULL in values else is_listed
