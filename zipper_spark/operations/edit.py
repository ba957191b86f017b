"""Turning a splice into new partitions."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping, Sequence
from functools import partial, reduce

from pyspark.sql import DataFrame

from zipper_spark.core import splice, tally
from zipper_spark.core.layout import Layout
from zipper_spark.formats.interface import Patch, Rewrite, Store
from zipper_spark.ledger.entry import Partition
from zipper_spark.ledger.state import State
from zipper_spark.model.calendar import Window
from zipper_spark.model.dates import DateRange
from zipper_spark.planning import scale as sizing
from zipper_spark.results import DayCounts
from zipper_spark.spark import sql


class Versions:
    """The stored versions that hold on the eve of a date or later. For a new day, that is the open partition."""

    def __init__(self, store: Store, state: State, layout: Layout, first: dt.date, input_bytes: float = 0) -> None:
        self.store, self.state, self.layout, self.first = store, state, layout, first
        self.labels = state.labels_from(first, layout.validity)
        self.count = sum(map(state.rows, self.labels))
        self.is_append = all(day < first for day in state.days)
        self.is_open_only = self.is_append and set(self.labels) <= {layout.validity.open_label}
        self.scale = sizing.Scale(sizing.is_small(self.count, layout) and input_bytes < sizing.SMALL_INPUT_BYTES)
        self.all = self._read(self.labels)

    def in_partitions(self, labels: Sequence[str]) -> DataFrame:
        if set(labels) == set(self.labels):
            return self.all
        if self.scale.is_small:
            return self.all.where(self.layout.validity.in_partitions(list(labels), self.layout.validity_slots[-1]))
        return self._read(labels)

    def on_the_eve(self) -> DataFrame:
        """The previous loaded date's state."""
        return self.all if self.is_append else self.all.where(f"since < '{self.first}'")

    def keys_on_the_eve(self) -> int:
        return self.count if self.is_append or not self.count else self.on_the_eve().count()

    def _read(self, labels: Sequence[str]) -> DataFrame:
        if not labels:
            nulls = (f"CAST(NULL AS {column.type}) AS {column.quoted}" for column in self.layout.validity.columns)
            return self.scale.fit(self.layout.pack_versions(self.store.spark.range(0).selectExpr(*nulls)))
        versions = self.layout.pack_versions(self.store.read(self.state, labels))
        return self.scale.keep(versions) if self.scale.is_small else versions


class Edit:
    """The new versions of the `affected` keys, or of all keys, and the partitions that this changes."""

    def __init__(
        self,
        versions: Versions,
        incoming: DataFrame | None,
        windows: Sequence[Window],
        affected: DataFrame | None,
    ) -> None:
        self.versions, self.affected, self.layout = versions, affected, versions.layout
        old = versions.all if affected is None else versions.all.join(affected, self.layout.key, "left_semi")
        scale = versions.scale
        self.gathered = scale.keep(splice.gather(old, incoming, self.layout))
        self.spliced = scale.keep(splice.splice(self.gathered, windows, self.layout, whole_states=affected is None))
        self.tally = tally.Tally.of(tally.by_date(self.gathered, self.spliced, self.layout, scale).collect())
        label, growth = self.layout.validity.label, self.tally.growth()
        self.untils = {label(until): until for until in growth}
        self.partitions = {label(u): Partition(versions.state.rows(label(u)) + more) for u, more in growth.items()}

    @property
    def fetched(self) -> DataFrame:
        """The input rows that this was built from, with `day`, `until` and `present`."""
        return self.gathered.where("NOT is_old").withColumnRenamed("since", "day")

    def day_counts(self, duplicates: Mapping[dt.date, int], keys_before: int) -> list[DayCounts]:
        return self.tally.day_counts(duplicates, keys_before)

    def changed_dates(self) -> list[DateRange]:
        return self.tally.changed_dates(self.layout.validity.open_end)

    def rewrite(self) -> Rewrite | None:
        if not self.partitions:
            return None
        added = sum(map(self.tally.new_versions, self.untils.values()))
        is_patch = self.versions.is_open_only and self.affected is not None and added < self.versions.count / 2
        return Rewrite(self._rows, partial(self._patch, added) if is_patch else None)

    def _rows(self) -> DataFrame:
        open_label = self.layout.validity.open_label
        closed = [label for label in self.partitions if label != open_label]
        open_rows = None
        if open_label in self.partitions:
            count = self.tally.new_versions(self.untils[open_label])
            open_rows = self._with_kept([open_label], sizing.spread(self._added([open_label]), count, self.layout))
        closed_rows = self._with_kept(closed, self._added(closed)) if closed else None
        return sized(open_rows, closed_rows, self.partitions, self.layout)

    def _patch(self, added: int) -> Patch:
        # A patch adds versions only to the partitions that change, so it may remove only from those.
        is_rewritten = sql.one_of("until", (f"'{until}'" for until in self.untils.values()))
        keys = self.layout.unpack_keys(self.gathered.where(f"is_old AND {is_rewritten}"))
        return Patch(keys, self.layout.unpack_versions(self._added(list(self.partitions))), 2 * added)

    def _added(self, labels: Sequence[str]) -> DataFrame:
        stored = self.layout.validity.stored_sql("since", "until")
        wanted = ", ".join(f"'{self.untils[label]}'" for label in labels)
        return self.spliced.where(f"until IN ({wanted})").selectExpr(
            *self.layout.slots, *(f"{value} AS {slot}" for value, slot in zip(stored, self.layout.validity_slots))
        )

    def _with_kept(self, labels: Sequence[str], added: DataFrame) -> DataFrame:
        filled = [label for label in labels if self.versions.state.rows(label)]
        if not filled:
            return added
        stored = self.versions.in_partitions(filled)
        if self.affected is None:
            kept = stored.where(f"NOT {splice.IS_SOUND}")
        else:
            kept = splice.without_sound_versions_of(stored, self.affected, self.layout)
        return kept.selectExpr(*added.columns).union(added)


def sized(
    open_rows: DataFrame | None, closed_rows: DataFrame | None, partitions: dict[str, Partition], layout: Layout
) -> DataFrame:
    """Rows to write, in the user's names, arranged so that small partitions become one file each."""
    parts = []
    if open_rows is not None:
        # No shuffle: the files follow those that were read, unless that would make them small.
        parts.append(open_rows.coalesce(sizing.tasks_for(partitions[layout.validity.open_label].rows, layout)))
    if closed_rows is not None:
        rows = sum(partition.rows for label, partition in partitions.items() if label != layout.validity.open_label)
        is_small = sizing.is_small(rows, layout) and len(partitions) < 10
        end_date = layout.validity_slots[-1]
        parts.append(closed_rows.coalesce(1) if is_small else sizing.rebalanced(closed_rows, end_date))
    return layout.unpack_versions(reduce(lambda a, b: a.union(b), parts))
