"""From a ChangeSet to what a format writes: whole partitions, or a patch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import reduce

from pyspark.sql import DataFrame

from zipper_spark.planning import scale
from zipper_spark.planning.change_set import ChangeSet
from zipper_spark.planning.stored_versions import StoredVersions
from zipper_spark.spark import sql

_FEW_PARTITIONS = 10


@dataclass(frozen=True)
class Patch:
    """A change to few rows, in the user's names: drop the open versions of some keys, and add versions."""

    removed_keys: DataFrame
    added: DataFrame
    rows: int  # in both together


@dataclass(frozen=True)
class Write:
    """`rows` and `patch` lead to the same table. A format takes whichever it writes faster."""

    changes: ChangeSet
    stored: StoredVersions
    removed: Mapping[str, int]  # versions, for each partition that changes
    added: Mapping[str, int]

    @property
    def partitions(self) -> dict[str, int]:
        """The partitions that change, with the rows that they will have."""
        return {label: self._kept(label) + added for label, added in self.added.items()}

    def rows(self) -> DataFrame:
        """Their whole new content, in the user's names, arranged so that small partitions become one file each."""
        layout, sizes, parts = self.changes.layout, self.partitions, []
        open_label = layout.partitioning.open_label
        if open_label in sizes:
            # No shuffle: the files follow those that were read, unless that would make them small.
            open_rows = self._content([open_label], is_spread=True)
            parts.append(open_rows.coalesce(scale.tasks_for(sizes[open_label], layout)))
        if closed := sorted(sizes.keys() - {open_label}):
            closed_rows = self._content(closed, is_spread=False)
            is_small = scale.is_small(sum(sizes[label] for label in closed), layout) and len(sizes) < _FEW_PARTITIONS
            parts.append(closed_rows.coalesce(1) if is_small else scale.rebalanced(closed_rows, layout.partition_slot))
        return layout.unpack_versions(reduce(_union, parts))

    def patch(self) -> Patch | None:
        """None unless the run removes only open versions, and adds few."""
        changes, layout, added = self.changes, self.changes.layout, sum(self.added.values())
        if changes.keys is None or changes.removed is None or changes.added is None:
            return None
        if not self.stored.is_previous_state or added >= self.stored.count / 2:
            return None
        return Patch(
            removed_keys=layout.unpack_keys(self._within(changes.removed, self.removed)),
            added=layout.unpack_versions(layout.as_stored(self._within(changes.added, self.added))),
            rows=added + sum(self.removed.values()),
        )

    def _kept(self, label: str) -> int:
        return self.stored.sizes.get(label, 0) - self.removed[label]

    def _content(self, labels: Collection[str], is_spread: bool) -> DataFrame:
        changes, layout, parts = self.changes, self.changes.layout, []
        if with_kept := [label for label in labels if self._kept(label) or changes.added is None]:
            kept = changes.remaining(self.stored.in_partitions(with_kept))
            parts.append(kept.selectExpr(*layout.slots, *layout.managed_slots))
        if changes.added is not None:
            added = layout.as_stored(self._within(changes.added, labels))
            parts.append(
                scale.spread(added, sum(self.added[label] for label in labels), layout) if is_spread else added
            )
        return reduce(_union, parts)

    def _within(self, versions: DataFrame, labels: Collection[str]) -> DataFrame:
        label_of, wanted = self.changes.layout.partitioning.label, set(labels)
        untils = (f"'{until}'" for until in self.changes.turnover or {} if label_of(until) in wanted)
        return versions.where(sql.one_of("until", untils))


def plan(changes: ChangeSet, stored: StoredVersions) -> Write | None:
    """None if no row changes."""
    partitioning = changes.layout.partitioning
    removed: Counter[str] = Counter()
    added: Counter[str] = Counter()
    changing = set()
    for until, turnover in (changes.turnover or {}).items():
        label = partitioning.label(until)
        removed[label] += turnover.removed
        added[label] += turnover.added
        if turnover.is_change:
            changing.add(label)
    if changes.turnover is None and changes.removed is not None:
        labels = changes.removed.selectExpr(f"{partitioning.label_sql(changes.layout.partition_slot)} AS label")
        removed.update({row["label"]: row["count"] for row in labels.groupBy("label").count().collect()})
        changing = set(removed)
    if not changing:
        return None
    in_order = sorted(changing)
    return Write(
        changes, stored, {label: removed[label] for label in in_order}, {label: added[label] for label in in_order}
    )


def _union(first: DataFrame, second: DataFrame) -> DataFrame:
    return first.unionByName(second)
