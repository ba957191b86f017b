"""From a ChangeSet to what a format writes: whole partitions, or a patch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial, reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.history import scale
from zipper_spark.history.change_set import ChangeSet
from zipper_spark.history.stored_versions import KeyRange, StoredVersions
from zipper_spark.model.managed_column import Naming

_FEW_PARTITIONS = 10


@dataclass(frozen=True)
class Patch:
    """A change to single rows, in the user's names: drop some versions, and add others."""

    removed: DataFrame  # the columns that identify a version among those that are `eligible`
    eligible: Callable[[Naming], str]  # a condition on the table, for a statement
    added: DataFrame
    rows: int  # in both together, at most
    key_range: KeyRange | None = None  # of the removed rows


@dataclass(frozen=True)
class Write:
    """`rows` and `patch` lead to the same table. A format takes whichever it writes faster."""

    change_set: ChangeSet
    stored: StoredVersions
    removed: Mapping[str, int]  # versions, for each partition that changes
    added: Mapping[str, int]

    @property
    def partitions(self) -> dict[str, int]:
        """Gives the partitions that change, with the rows that they will have."""
        return {label: self._kept(label) + added for label, added in self.added.items()}

    def rows(self, without: Collection[str] = (), sorts_open_rows: bool = False) -> DataFrame:
        """Gives their whole new content, in the user's names, so that small partitions become one file each."""
        layout, parts = self.change_set.layout, []
        sizes = {label: rows for label, rows in self.partitions.items() if label not in without}
        partitioning = layout.partitioning
        closed = sorted(sizes.keys() - {partitioning.open_label})
        # No shuffle for a partition that grows large: its files follow those that were read, unless they are small.
        is_one_large = len(closed) == 1 and not partitioning.is_by_end_date
        for label in sorted(sizes) if is_one_large else sizes.keys() - set(closed):
            if sorts_open_rows and label == partitioning.open_label:
                parts.append(scale.spread(self._content([label], is_spread=False), sizes[label], layout))
            else:
                parts.append(self._content([label], is_spread=True).coalesce(scale.tasks_for(sizes[label], layout)))
        if closed and not is_one_large:
            closed_rows, slots = self._content(closed, is_spread=False), map(layout.slot_of, partitioning.columns)
            is_small = scale.is_small(sum(sizes[label] for label in closed), layout) and len(sizes) < _FEW_PARTITIONS
            parts.append(closed_rows.coalesce(1) if is_small else scale.rebalanced(closed_rows, slots))
        return layout.unpack_versions(reduce(_union, parts))

    def patch(self) -> Patch | None:
        """Gives None if the partitions are better written whole: few of their rows stay, or none is added."""
        change_set, layout, added = self.change_set, self.change_set.layout, sum(self.added.values())
        partitioning, rows = layout.partitioning, added + sum(self.removed.values())
        if change_set.removed is None or change_set.added is None or not any(map(self._kept, self.added)):
            return None
        old, new = self._within(change_set.removed, self.removed), self._within(change_set.added, self.added)
        if partitioning.is_by_end_date and (change_set.keys is None or added >= self.stored.count / 2):
            return None
        if self.stored.is_append and change_set.keys is not None:
            return Patch(
                layout.unpack_keys(old), partitioning.is_open_sql, self._stored_form(new), rows, change_set.key_range
            )

        old, new = self._without(old, new), self._without(new, old)
        ends = (layout.validity.start, layout.validity.end)
        removed = layout.unpack_keys(old, *(f"{layout.managed_values[layout.slot_of(c)]} AS {c.quoted}" for c in ends))
        return Patch(
            removed, partial(partitioning.is_in_sql, self.removed), self._stored_form(new), rows, change_set.key_range
        )

    def _stored_form(self, versions: DataFrame) -> DataFrame:
        return self.change_set.layout.unpack_versions(self.change_set.layout.as_stored(versions))

    def _without(self, versions: DataFrame, others: DataFrame) -> DataFrame:
        """Leaves out the versions that `others` has too. A splice gives some back as they were."""
        layout = self.change_set.layout
        identity = [*layout.key, "since", "until", *layout.carried, layout.fingerprint_sql(layout.slots)]
        others = others.selectExpr(*(f"{part} AS other{position}" for position, part in enumerate(identity)))
        # The hash gets no column of its own in `versions`: see spark/constraints.py.
        is_same = " AND ".join(f"{part} = other{position}" for position, part in enumerate(identity))
        return versions.join(self.stored.scale.joinable(others), on=F.expr(is_same), how="left_anti")

    def _kept(self, label: str) -> int:
        return self.stored.sizes.get(label, 0) - self.removed[label]

    def _content(self, labels: Collection[str], is_spread: bool) -> DataFrame:
        change_set, layout, parts = self.change_set, self.change_set.layout, []
        if with_kept := [label for label in labels if self._kept(label)]:
            kept = change_set.remaining(
                self.stored.in_partitions(with_kept), self.stored, layout.partitioning.is_all_open(with_kept)
            )
            parts.append(kept.selectExpr(*layout.slots, *layout.managed_slots))
        if change_set.added is not None:
            added = layout.as_stored(self._within(change_set.added, labels))
            parts.append(
                scale.spread(added, sum(self.added[label] for label in labels), layout) if is_spread else added
            )
        if not parts:
            return layout.no_versions(self.stored.rows.sparkSession).selectExpr(*layout.slots, *layout.managed_slots)
        return reduce(_union, parts)

    def _within(self, versions: DataFrame, labels: Collection[str]) -> DataFrame:
        label_of, wanted = self.change_set.layout.partitioning.label, set(labels)
        untils = [until for until in self.change_set.turnover or {} if label_of(until) in wanted]
        return versions.where(self.change_set.layout.validity.is_on("until", untils))


def plan(change_set: ChangeSet, stored: StoredVersions) -> Write | None:
    """Works out which partitions change. It gives None if no row does."""
    partitioning = change_set.layout.partitioning
    removed: Counter[str] = Counter()
    added: Counter[str] = Counter()
    changing = set(stored.sizes if change_set.widened_columns else ())
    for until, turnover in (change_set.turnover or {}).items():
        label = partitioning.label(until)
        removed[label] += turnover.removed
        added[label] += turnover.added
        if turnover.is_change:
            changing.add(label)
    if change_set.turnover is None and change_set.removed is not None:
        labels = change_set.removed.selectExpr(f"{partitioning.label_sql(change_set.layout.slot_of)} AS label")
        removed.update({row["label"]: row["count"] for row in labels.groupBy("label").count().collect()})
        changing = set(removed)
    if not changing:
        return None
    in_order = sorted(changing)
    return Write(
        change_set, stored, {label: removed[label] for label in in_order}, {label: added[label] for label in in_order}
    )


def _union(first: DataFrame, second: DataFrame) -> DataFrame:
    return first.unionByName(second)
