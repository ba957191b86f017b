"""The snapshot that follows the last loaded date. Versions only close and open, so it needs no splice."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping

from pyspark.sql import DataFrame

from zipper_spark.formats.interface import Patch, Rewrite
from zipper_spark.ledger.entry import Partition
from zipper_spark.model.dates import DateRange
from zipper_spark.operations.edit import Versions, sized
from zipper_spark.planning import scale as sizing
from zipper_spark.results import DayCounts


class NewDay:
    """`arrivals` are the changed set's rows, `affected` its keys and the deleted set's."""

    def __init__(self, versions: Versions, arrivals: DataFrame, affected: DataFrame, deleted: int) -> None:
        self.versions, self.affected, self.deleted = versions, affected, deleted
        self.layout, self.validity, self.day = versions.layout, versions.layout.validity, versions.first
        start, *ends = self.validity.stored_sql(f"'{self.day}'", self.validity.open_until)
        closing_ends = self.validity.stored_sql(f"'{self.day}'", f"'{self.day}'")[1:]
        opening = self._versions(arrivals, [start, *ends], "true AS is_open")
        ended = versions.all.join(affected, self.layout.key, "left_semi")
        closing = self._versions(ended, [self.layout.validity_slots[0], *closing_ends], "false")
        self.moved = versions.scale.keep(opening.union(closing))
        self.input_rows, self.closed = self.moved.selectExpr("count_if(is_open)", "count_if(NOT is_open)").collect()[0]
        self.partitions = {self.validity.open_label: Partition(versions.count + self.input_rows - self.closed)}
        if self.closed:
            self.partitions[self.validity.label(self.day)] = Partition(self.closed)

    @staticmethod
    def suits(versions: Versions) -> bool:
        """A change to an `overwrite` column alone opens no version, which takes the splice."""
        return versions.is_open_only and not versions.layout.overwritten

    @property
    def fetched(self) -> DataFrame:
        """The input rows that this was built from, with `day`, `until` and `present`."""
        marks = f"'{self.day}' AS day", f"{self.validity.open_until} AS until", "true AS present"
        return self.moved.where("is_open").selectExpr(*self.layout.key, *self.layout.slots, *marks)

    def day_counts(self, duplicates: Mapping[dt.date, int], keys_before: int) -> list[DayCounts]:
        updated = self.closed - self.deleted
        inserted, unchanged = self.input_rows - updated, keys_before - self.closed
        return [DayCounts(self.day, inserted, updated, self.deleted, unchanged, duplicates[self.day])]

    def changed_dates(self) -> list[DateRange]:
        return [DateRange(self.day, None)]

    def rewrite(self) -> Rewrite:
        is_patch = self.input_rows + self.closed < self.versions.count / 2
        return Rewrite(self._rows, self._patch if is_patch else None)

    def _rows(self) -> DataFrame:
        opened = self.moved.where("is_open").drop("is_open", *self.layout.key)
        open_rows = sizing.spread(opened, self.input_rows, self.layout)
        if self.closed < self.versions.count:
            kept = self.versions.all.join(self.affected, self.layout.key, "left_anti")
            open_rows = kept.selectExpr(*opened.columns).union(open_rows)
        closed_rows = self.moved.where("NOT is_open").drop("is_open", *self.layout.key) if self.closed else None
        return sized(open_rows, closed_rows, self.partitions, self.layout)

    def _patch(self) -> Patch:
        keys = self.layout.unpack_keys(self.moved.where("NOT is_open"))
        return Patch(keys, self.layout.unpack_versions(self.moved), self.input_rows + 2 * self.closed)

    def _versions(self, rows: DataFrame, dates: list[str], flag: str) -> DataFrame:
        stored = (f"{value} AS {slot}" for value, slot in zip(dates, self.layout.validity_slots))
        return rows.selectExpr(*self.layout.key, *self.layout.slots, *stored, flag)
