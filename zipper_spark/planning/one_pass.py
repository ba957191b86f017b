"""A new day in one read of the snapshot, which itself becomes the new open partition.

Each row looks its fingerprint up among those of the open versions. A row that is found keeps that version's start,
and the others are the changed set. The other sets, and the checks, then need only narrow columns of what was written.
"""

from __future__ import annotations

import hashlib
from typing import Protocol

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from zipper_spark.core import new_day, sets
from zipper_spark.core.layout import Layout
from zipper_spark.planning import edits, scale
from zipper_spark.planning.change_set import ChangeSet
from zipper_spark.planning.intake import Input
from zipper_spark.planning.stored_versions import StoredVersions
from zipper_spark.spark import sql

FINGERPRINT = "__zipper_fingerprint"  # a column of the files, which the table does not declare
_LOOKUP_BYTES = 128  # for each row of a broadcast hash table, without the text of its key


class Draft(Protocol):
    """A new open partition that is written before the run knows whether it will commit. Rows are as stored."""

    def open_rows(self, recipe: str) -> DataFrame | None:
        """The table's, with FINGERPRINT. None unless their files have one that was made by this recipe."""

    def write(self, rows: DataFrame, recipe: str) -> DataFrame:
        """Returns the rows, as read from their files."""

    def discard(self) -> None: ...


def suits(given: Input, stored: StoredVersions) -> bool:
    """The snapshot must have all that the open versions hold. An untracked column keeps an older value."""
    layout = stored.layout
    return (
        edits.is_new_day(stored)
        and len(given.days) == 1
        and not (given.is_checkpointed or layout.columns.has(FINGERPRINT))
        and len(layout.key_slots) + len(layout.tracked) == len(layout.slots)
        and stored.open_count > 0
        and _fits_in_a_broadcast(stored)
    )


def new_day_of(given: Input, stored: StoredVersions, draft: Draft) -> ChangeSet | None:
    """None if a key repeats. The draft stays only if there are changes."""
    layout, day = stored.layout, stored.first
    recipe = _recipe(layout, given.rows.sparkSession.version)
    kept = draft.open_rows(recipe)
    old = _fingerprinted(stored.rows, layout) if kept is None else _packed(kept, layout)
    new = _packed(draft.write(_with_starts(_fingerprinted(given.rows, layout), old, stored), recipe), layout)

    start = layout.validity.start
    is_changed = start.equals(layout.slot_of(start), start.write(day))
    rows, changed = new.selectExpr("count(*)", f"count_if({is_changed})").collect()[0]
    if rows - changed > stored.open_count:
        draft.discard()
        return None

    # The versions that end are those that the snapshot does not have. Their keys are changed or deleted.
    survivors = new.where(f"NOT {is_changed}").select(*layout.key_slots, "fingerprint")
    ended = old.alias("old").join(survivors.hint("broadcast").alias("new"), _is_same_row(layout), "left_anti")
    until = f"'{day}' AS until"
    closing = stored.scale.checkpoint(ended.selectExpr(*layout.key, *layout.slots, "since", until))
    changed_keys = new.where(is_changed).select(*layout.key)
    closed, deleted, repeated = _counts(new, changed_keys, closing, stored, changed)
    if repeated or rows - changed != stored.open_count - closed:  # or some version was found twice
        draft.discard()
        return None
    if not (changed or closed):
        draft.discard()
        return edits.no_change(stored, given.duplicates_by_date)

    added = new_day.opened(new.where(is_changed), day, layout).unionByName(closing)
    keys = stored.scale.joinable(closing.select(*layout.key), closed)
    return edits.of_new_day(stored, added, keys, changed, closed, deleted, given.duplicates_by_date)


def _with_starts(snapshot: DataFrame, old: DataFrame, stored: StoredVersions) -> DataFrame:
    """The snapshot as open versions, in the stored form and with FINGERPRINT."""
    layout = stored.layout
    starts = [layout.slot_of(column) for column in (layout.validity.start, layout.derived.start_copy) if column]
    lookup = old.select(*layout.key_slots, "fingerprint", *starts).hint("broadcast")
    dated = snapshot.selectExpr("*", f"'{stored.first}' AS since", f"{layout.validity.open_until} AS until")
    joined = dated.alias("new").join(lookup.alias("old"), _is_same_row(layout), "left")
    values = {slot: f"coalesce(old.{slot}, {v})" if slot in starts else v for slot, v in layout.managed_values.items()}
    return joined.selectExpr(
        *(f"new.{slot} AS {sql.name(column.name)}" for slot, column in layout.slots.items()),
        *(f"{values[slot]} AS {column.quoted}" for slot, column in layout.managed_slots.items()),
        f"new.fingerprint AS {FINGERPRINT}",
    ).coalesce(scale.tasks_for(stored.open_count, layout))


def _counts(
    new: DataFrame, changed_keys: DataFrame, closing: DataFrame, stored: StoredVersions, changed: int
) -> tuple[int, int, int]:
    """The versions that close, the deleted set, and the changed keys that repeat. One job."""
    layout = stored.layout
    changed_keys = stored.scale.joinable(changed_keys, changed)
    sharing = new.join(changed_keys, layout.key, "left_semi").groupBy(*layout.key).count().where("count > 1")
    counted = (
        closing.selectExpr("1 AS closed", "0 AS deleted", "0 AS repeated")
        .union(sets.deleted_set(changed_keys, closing, layout).selectExpr("0", "1", "0"))
        .union(sharing.selectExpr("0", "0", "1"))
    )
    closed, deleted, repeated = counted.selectExpr(*(f"count_if({n} = 1)" for n in counted.columns)).collect()[0]
    return closed, deleted, repeated


def _is_same_row(layout: Layout) -> Column:
    """Only the fingerprint is a join key, which gets Spark's fast map of longs. The keys are compared on a hit."""
    keys = (f"coalesce(old.{s} = new.{s}, old.{s} IS NULL AND new.{s} IS NULL)" for s in layout.key_slots)
    return F.expr(" AND ".join(["old.fingerprint = new.fingerprint", *keys]))


def _fingerprinted(rows: DataFrame, layout: Layout) -> DataFrame:
    return rows.selectExpr("*", f"{layout.fingerprint(layout.slots)} AS fingerprint")


def _packed(stored: DataFrame, layout: Layout) -> DataFrame:
    return layout.pack_versions(stored, f"{FINGERPRINT} AS fingerprint")


def _recipe(layout: Layout, spark_version: str) -> str:
    """A digest of all that decides a row's fingerprint."""
    made_of = spark_version, sql.column_list(layout.columns), layout.fingerprint(layout.slots)
    return hashlib.sha256("\n".join(made_of).encode()).hexdigest()[:16]


def _fits_in_a_broadcast(stored: StoredVersions) -> bool:
    layout, room = stored.layout, scale.broadcast_bytes(stored.reader.spark)
    room -= stored.open_count * (_LOOKUP_BYTES + 16 * (len(layout.key_slots) - 1))
    kinds = {slot: layout.slots[slot].dataType.typeName() for slot in layout.key_slots}
    if room < 0 or {"array", "struct"} & set(kinds.values()):
        return False
    lengths = [f"sum(octet_length({slot}))" for slot, kind in kinds.items() if kind in ("string", "binary")]
    return not lengths or 2 * sum(filter(None, stored.rows.selectExpr(*lengths).collect()[0])) <= room
