"""The part of a table that a run reads, and the range of keys that narrows it further."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from zipper_spark.history.layout import Layout
from zipper_spark.history.scale import Scale
from zipper_spark.spark import sql

_KEPT_BY_TEXT = (T.IntegralType, T.DecimalType, T.DateType, T.StringType)


@dataclass(frozen=True)
class KeyRange:
    """Of the first key column."""

    column: str
    lowest: str  # SQL
    highest: str

    def holds(self, value: str) -> str:
        return f"{value} BETWEEN {self.lowest} AND {self.highest}"


def key_bounds(layout: Layout) -> list[str]:
    """Gives SQL over keys in the working form, whose results `key_range_of` takes."""
    if not isinstance(layout.slots[layout.key_slots[0]].dataType, _KEPT_BY_TEXT):
        return []
    return ["string(min(k0))", "string(max(k0))", "any(n0)"]


def key_range_of(aggregated: Sequence[str], layout: Layout) -> KeyRange | None:
    """Builds the range.

    Text must be ASCII: other bytes may come back changed from the driver or a file's statistics.
    """
    lowest, highest, has_null = aggregated or (None, None, None)
    if lowest is None or highest is None or has_null or not (lowest + highest).isascii():
        return None
    column = layout.slots[layout.key_slots[0]]
    bounds = (f"CAST({sql.text(bound)} AS {sql.type_name(column.dataType)})" for bound in (lowest, highest))
    return KeyRange(column.name, *bounds)


@dataclass(frozen=True)
class StoredVersions:
    read: Callable[[Sequence[str]], DataFrame]  # gives the stored rows of some partitions
    read_all: Callable[[], DataFrame]
    layout: Layout
    scale: Scale
    sizes: dict[str, int]  # the partitions that the run may rewrite, with their rows
    rows: DataFrame  # those of their versions that it may change
    first: dt.date  # the first date that the run may change
    is_append: bool  # it is after the last loaded date, so `rows` are the open versions, and all are older
    has_history: bool = True  # False if the table is new
    taken_over: frozenset[dt.date] = frozenset()  # the dates that another job has loaded, if the run reaches any

    @property
    def count(self) -> int:
        return sum(self.sizes.values())

    @property
    def scope(self) -> Column:
        """Tells the sound ones of `rows` from the other versions in their partitions."""
        return self.layout.is_open if self.is_append else self.layout.is_sound & (F.col("until") >= str(self.first))

    @cached_property
    def open_count(self) -> int:
        partitioning = self.layout.partitioning
        if partitioning.columns or not self.count:
            return self.sizes.get(partitioning.open_label, 0)
        return self.rows.where(self.layout.is_open).count()

    def within(self, key_range: KeyRange | None) -> DataFrame:
        """Gives `rows` for a join with keys of that range."""
        if key_range is None or self.scale.is_small:
            return self.rows
        return self.rows.where(key_range.holds(self.layout.key_slots[0]))

    def previous_state(self) -> DataFrame:
        """Gives the versions that hold on the day before `first`."""
        if self.is_append:
            return self.rows
        first = self.first.isoformat()
        return self.rows.where((F.col("since") < first) & (F.col("until") >= first))

    def count_previous_keys(self) -> int:
        return self.open_count if self.is_append or not self.count else self.previous_state().count()

    def in_partitions(self, labels: Collection[str]) -> DataFrame:
        """Gives all versions in these partitions."""
        layout, partitioning = self.layout, self.layout.partitioning
        if self.is_append and partitioning.is_all_open(labels):
            return self.rows
        if partitioning.is_by_end_date and not self.is_append:
            if set(labels) == set(self.sizes):
                return self.rows
            if self.scale.is_small:
                return self.rows.where(partitioning.is_in(labels, layout.slot_of))
        return self.scale.fit(layout.pack_versions(self.read(sorted(labels))))

    def all_versions(self) -> DataFrame:
        """Gives the versions of the whole table, for a look at a few columns."""
        if not self.has_history:
            return self.layout.no_versions(self.rows.sparkSession)
        return self.layout.pack_versions(self.read_all())
