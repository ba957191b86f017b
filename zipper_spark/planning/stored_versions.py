"""The part of a table that a run reads."""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from zipper_spark.core.layout import IS_SOUND, Layout
from zipper_spark.ledger.state import State
from zipper_spark.planning import scale as scales
from zipper_spark.planning.key_range import KeyRange
from zipper_spark.planning.scale import Scale


class Reader(Protocol):
    """What planning needs of a transaction."""

    spark: SparkSession

    def read(self, labels: Sequence[str]) -> DataFrame: ...

    def read_all(self) -> DataFrame: ...


@dataclass(frozen=True)
class StoredVersions:
    reader: Reader
    layout: Layout
    scale: Scale
    sizes: dict[str, int]  # the partitions that the run may rewrite, with their rows
    rows: DataFrame  # those of their versions that it may change
    first: dt.date  # the first date that the run may change
    is_append: bool  # it is after the last loaded date, so `rows` are the open versions, and all are older
    has_history: bool = True  # False if the table is new
    key_range: KeyRange | None = None  # of the keys that the run changes, once that is known
    taken_over: frozenset[dt.date] = frozenset()  # the dates that another job has loaded, if the run reaches any

    @property
    def count(self) -> int:
        return sum(self.sizes.values())

    @property
    def scope(self) -> str:
        """SQL that tells the sound ones of `rows` from the other versions in their partitions."""
        return self.layout.is_open if self.is_append else f"{IS_SOUND} AND until >= '{self.first}'"

    @cached_property
    def open_count(self) -> int:
        partitioning = self.layout.partitioning
        if partitioning.columns or not self.count:
            return self.sizes.get(partitioning.open_label, 0)
        return self.rows.where(self.layout.is_open).count()

    def in_key_range(self) -> DataFrame:
        """As `rows`, for a join with the keys that change."""
        if self.key_range is None or self.scale.is_small:
            return self.rows
        return self.rows.where(self.key_range.holds(self.layout.key_slots[0]))

    def previous_state(self) -> DataFrame:
        """The versions that hold on the day before `first`."""
        if self.is_append:
            return self.rows
        first = self.first.isoformat()
        return self.rows.where((F.col("since") < first) & (F.col("until") >= first))

    def count_previous_keys(self) -> int:
        return self.open_count if self.is_append or not self.count else self.previous_state().count()

    def in_partitions(self, labels: Collection[str]) -> DataFrame:
        """All their versions."""
        layout, partitioning = self.layout, self.layout.partitioning
        if self.is_append and partitioning.is_all_open(labels):
            return self.rows
        if partitioning.is_by_end_date and not self.is_append:
            if set(labels) == set(self.sizes):
                return self.rows
            if self.scale.is_small:
                return self.rows.where(partitioning.is_in(labels, layout.slot_of))
        return self.scale.fit(layout.pack_versions(self.reader.read(sorted(labels))))

    def all_versions(self) -> DataFrame:
        """Of the whole table, for a look at a few columns."""
        if not self.has_history:
            return self.layout.no_versions(self.reader.spark)
        return self.layout.pack_versions(self.reader.read_all())


def from_date(reader: Reader, state: State, layout: Layout, first: dt.date, input_bytes: float = 0) -> StoredVersions:
    """The versions that hold on the day before `first`, or later. For a new day, those are the open ones."""
    partitioning, is_append = layout.partitioning, all(day < first for day in state.days)
    sizes = {label: state.rows(label) for label in partitioning.to_read(first, state.filled_labels)}
    scale = Scale(scales.is_small(sum(sizes.values()), layout) and input_bytes < scales.SMALL_INPUT_BYTES, input_bytes)
    if is_append:
        labels, condition = (
            sizes.keys() & {partitioning.open_label},
            "" if partitioning.columns else partitioning.is_open(),
        )
    else:
        labels, condition = set(sizes), "" if partitioning.is_by_end_date else partitioning.lasts_until(first)
    rows = _read(reader, labels, layout, scale, condition)
    taken_over = frozenset(date for date in state.taken_over if date >= first)
    return StoredVersions(reader, layout, scale, sizes, rows, first, is_append, state.seq > 0, taken_over=taken_over)


def in_partitions(reader: Reader, state: State, layout: Layout, labels: Collection[str]) -> StoredVersions:
    sizes, scale = {label: state.rows(label) for label in labels}, Scale()
    return StoredVersions(reader, layout, scale, sizes, _read(reader, sizes, layout, scale), dt.date.min, False)


def _read(reader: Reader, labels: Collection[str], layout: Layout, scale: Scale, condition: str = "") -> DataFrame:
    if not labels:
        return scale.fit(layout.no_versions(reader.spark))
    stored = reader.read(sorted(labels))
    versions = layout.pack_versions(stored.where(condition) if condition else stored)
    return scale.checkpoint(versions) if scale.is_small else versions
