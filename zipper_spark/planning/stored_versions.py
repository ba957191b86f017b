"""The part of a table that a run reads."""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Protocol

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from zipper_spark.core.layout import Layout
from zipper_spark.ledger.state import State
from zipper_spark.planning import scale as scales
from zipper_spark.planning.scale import Scale


class Reader(Protocol):
    """What planning needs of a transaction."""

    spark: SparkSession

    def read(self, labels: Sequence[str]) -> DataFrame: ...


@dataclass(frozen=True)
class StoredVersions:
    reader: Reader
    layout: Layout
    scale: Scale
    sizes: dict[str, int]  # the partitions that are read, with their rows
    rows: DataFrame
    first: dt.date  # the first date that the run may change
    is_append: bool  # it is after the last loaded date

    @property
    def count(self) -> int:
        return sum(self.sizes.values())

    @property
    def is_previous_state(self) -> bool:
        """As on an ordinary night: all that is read is open, and none of it started on `first` or later."""
        return self.is_append and self.layout.partitioning.is_all_open(self.sizes)

    def previous_state(self) -> DataFrame:
        """The versions that hold on the day before `first`."""
        if self.is_previous_state:
            return self.rows
        first = self.first.isoformat()
        return self.rows.where((F.col("since") < first) & (F.col("until") >= first))

    def count_previous_keys(self) -> int:
        return self.count if self.is_previous_state or not self.count else self.previous_state().count()

    def count_open(self) -> int:
        return self.sizes.get(self.layout.partitioning.open_label, 0)

    def in_partitions(self, labels: Collection[str]) -> DataFrame:
        if set(labels) == set(self.sizes):
            return self.rows
        if self.scale.is_small:
            return self.rows.where(self.layout.partitioning.is_in(labels, self.layout.partition_slot))
        return self.layout.pack_versions(self.reader.read(sorted(labels)))


def from_date(reader: Reader, state: State, layout: Layout, first: dt.date, input_bytes: float = 0) -> StoredVersions:
    """The versions that hold on the day before `first`, or later. For a new day, that is the open partition."""
    sizes = {label: state.rows(label) for label in layout.partitioning.to_read(first, state.filled_labels)}
    scale = Scale(scales.is_small(sum(sizes.values()), layout) and input_bytes < scales.SMALL_INPUT_BYTES)
    is_append = all(day < first for day in state.days)
    return StoredVersions(reader, layout, scale, sizes, _read(reader, sizes, layout, scale), first, is_append)


def whole_table(reader: Reader, state: State, layout: Layout) -> StoredVersions:
    sizes, scale = {label: state.rows(label) for label in state.filled_labels}, Scale()
    return StoredVersions(reader, layout, scale, sizes, _read(reader, sizes, layout, scale), dt.date.min, False)


def _read(reader: Reader, labels: Collection[str], layout: Layout, scale: Scale) -> DataFrame:
    if not labels:
        return scale.fit(layout.no_versions(reader.spark))
    versions = layout.pack_versions(reader.read(sorted(labels)))
    return scale.checkpoint(versions) if scale.is_small else versions
