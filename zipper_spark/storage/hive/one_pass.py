"""A new day in one read of the snapshot, which itself becomes the new open partition.

Each row looks its fingerprint up among those of the open versions. A row that is found keeps that version's start,
untracked values and surrogate key, and the others are the changed set. The other sets, and the checks, then need only
narrow columns of what was written.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from zipper_spark.history import append, carried, comparison, scale
from zipper_spark.history.change_set import ChangeSet
from zipper_spark.history.layout import Layout
from zipper_spark.history.plans import Plan
from zipper_spark.history.stored_versions import StoredVersions
from zipper_spark.history.work import RepeatedKeysError, Work
from zipper_spark.model.schema import Schema
from zipper_spark.spark import jvm, sql
from zipper_spark.storage.hive import staging
from zipper_spark.storage.hive.delete import discard_own_run
from zipper_spark.storage.hive.options import HiveOptions
from zipper_spark.storage.hive.partitions import Partitions
from zipper_spark.storage.ledger.state import State

FINGERPRINT = "__zipper_fingerprint"  # a column of the files, which the table does not declare
_LOOKUP_BYTES = 96  # for each row of a broadcast hash table, without its columns


@dataclass
class OnePass:
    """The plan, for one run. It writes the open partition before the run knows whether it will commit."""

    hive: Partitions
    run: str  # its name
    state: State
    options: HiveOptions
    table_columns: Schema
    read: Callable[..., DataFrame]  # takes labels, and columns of the files that the table does not declare
    written: dict[str, str] = field(default_factory=dict)  # the open partition's label, with its fingerprints' recipe

    @property
    def plan(self) -> Plan:
        return Plan("one_pass", self._apply, self._obstacle, _drawback, self.discard)

    def discard(self) -> None:
        if self.written:
            discard_own_run(self.hive, self.run)
        self.written = {}

    def _obstacle(self, work: Work) -> str:
        layout = work.layout
        if work.given.is_events:
            return "the input is no whole snapshot"
        if self.options.overwrites or self.hive.file_format != "parquet" or layout.columns.has(FINGERPRINT):
            return "readers by path, or of ORC, would see the fingerprints of one pass"
        if not (self.hive.columns and jvm.is_available(self.hive.spark)):
            return "one pass needs partitions, and cannot run on Spark Connect"
        return append.obstacle(work) or ("" if work.stored.open_count else "the table has no open rows")

    def _apply(self, work: Work) -> ChangeSet:
        stored, layout = work.stored, work.layout
        old, new = self._open_rows_before_and_after(work)
        start = layout.validity.start
        is_changed = start.equals(layout.slot_of(start), start.write(stored.first))
        rows, changed = new.selectExpr("count(*)", f"count_if({is_changed})").collect()[0]
        if rows - changed > stored.open_count:
            self.discard()
            raise RepeatedKeysError

        # The versions that end are those that the snapshot does not have. Their keys are changed or deleted.
        survivors = new.where(f"NOT {is_changed}").select("fingerprint")
        ended = old.join(survivors.hint("broadcast"), on="fingerprint", how="left_anti")
        closing = stored.scale.checkpoint(ended.select(*layout.key, *layout.slots, *layout.carried, "since"))
        closed, deleted, repeated = _counts(new, new.where(is_changed).select(*layout.key), closing, stored, changed)
        if (
            repeated or rows - changed != stored.open_count - closed
        ):  # or a version was found twice, or by another's hash
            self.discard()
            raise RepeatedKeysError
        if not (changed or closed):
            self.discard()
        return append.close_and_open(work, new.where(is_changed), closing, changed, closed, deleted)

    def _open_rows_before_and_after(self, work: Work) -> tuple[DataFrame, DataFrame]:
        """Writes the new open partition. Both frames are in the working form, with `fingerprint`."""
        layout, label = work.layout, work.layout.partitioning.open_label
        recipe = _recipe(layout, self.hive.spark.version)
        if self.state.partitions[label].fingerprints == recipe:
            old = _packed(self.read([label], T.StructField(FINGERPRINT, T.LongType())), layout)
        else:
            old = _fingerprinted(work.stored.rows, layout)
        rows = _as_open_versions(_fingerprinted(work.given.rows, layout), old, work.stored)
        self.written = {label: recipe}
        place = staging.stage_open_rows(self.hive, f"{self.hive.visible_root}/{self.run}", rows, self.table_columns)
        return old, _packed(self.hive.read({place: label}, Schema(rows.schema)), layout)


def _drawback(work: Work) -> str:
    if work.given.is_checkpointed:
        return "the input is held on the executors already"
    return "" if _fits_in_a_broadcast(work.stored) else "what the open versions keep does not fit in a broadcast"


def _kept_slots(layout: Layout) -> list[str]:
    """Lists the values that a version keeps, and that a snapshot with its tracked values does not have."""
    starts = [layout.slot_of(column) for column in (layout.validity.start, layout.derived.start_copy) if column]
    return [*starts, *layout.carried, *(slot for slot in layout.slots if slot not in _identifying(layout))]


def _identifying(layout: Layout) -> list[str]:
    return [slot for slot in layout.slots if slot in layout.key_slots or slot in layout.tracked]


def _as_open_versions(snapshot: DataFrame, old: DataFrame, stored: StoredVersions) -> DataFrame:
    """Gives the snapshot as open versions, in the stored form and with FINGERPRINT."""
    layout, kept = stored.layout, _kept_slots(stored.layout)
    lookup = old.selectExpr(*(f"{slot} AS old_{slot}" for slot in [*layout.key_slots, "fingerprint", *kept]))
    dated = snapshot.selectExpr("*", f"'{stored.first}' AS since", f"{layout.validity.open_until} AS until")
    # Only the fingerprint is a join key, for Spark's map of longs. A hit compares the keys.
    keys = (f"coalesce(old_{s} = {s}, old_{s} IS NULL AND {s} IS NULL)" for s in layout.key_slots)
    joined = dated.join(
        lookup.hint("broadcast"), F.expr(" AND ".join(["old_fingerprint = fingerprint", *keys])), "left"
    )
    values = {**{slot: slot for slot in layout.slots}, **layout.managed_values}
    values.update({slot: carried.new_surrogate_key(layout) for slot in layout.carried})
    values.update({slot: f"if(old_fingerprint IS NULL, {values[slot]}, old_{slot})" for slot in kept})
    return joined.selectExpr(
        *(f"{values[slot]} AS {sql.name(column.name)}" for slot, column in layout.slots.items()),
        *(f"{values[slot]} AS {column.quoted}" for slot, column in layout.managed_slots.items()),
        f"fingerprint AS {FINGERPRINT}",
    ).coalesce(scale.tasks_for(stored.open_count, layout))


def _counts(
    new: DataFrame, changed_keys: DataFrame, closing: DataFrame, stored: StoredVersions, changed: int
) -> tuple[int, int, int]:
    """Counts the versions that close, the deleted set, and the changed keys that repeat. One job."""
    layout = stored.layout
    changed_keys = stored.scale.joinable(changed_keys, changed)
    sharing = new.join(changed_keys, layout.key, "left_semi").groupBy(*layout.key).count().where("count > 1")
    counted = (
        closing.selectExpr("1 AS closed", "0 AS deleted", "0 AS repeated")
        .union(comparison.deleted_set(changed_keys, closing, layout).selectExpr("0", "1", "0"))
        .union(sharing.selectExpr("0", "0", "1"))
    )
    closed, deleted, repeated = counted.selectExpr(*(f"count_if({n} = 1)" for n in counted.columns)).collect()[0]
    return closed, deleted, repeated


def _fingerprinted(rows: DataFrame, layout: Layout) -> DataFrame:
    return rows.selectExpr("*", f"{layout.fingerprint_sql(_identifying(layout))} AS fingerprint")


def _packed(stored: DataFrame, layout: Layout) -> DataFrame:
    return layout.pack_versions(stored, f"{FINGERPRINT} AS fingerprint")


def _recipe(layout: Layout, spark_version: str) -> str:
    """Gives a digest of all that decides a row's fingerprint."""
    made_of = spark_version, sql.column_list(layout.columns), layout.fingerprint_sql(_identifying(layout))
    return hashlib.sha256("\n".join(made_of).encode()).hexdigest()[:16]


def _fits_in_a_broadcast(stored: StoredVersions) -> bool:
    """Estimates the mean of the run's two broadcasts. It runs a job if they have values of any length."""
    layout = stored.layout
    lookup = stored.rows.select(*layout.key_slots, *_kept_slots(layout))
    if {"array", "struct"} & {layout.slots[slot].dataType.typeName() for slot in layout.key_slots}:
        return False
    room = scale.broadcast_bytes(lookup.sparkSession) - stored.open_count * (_LOOKUP_BYTES + 8 * len(lookup.columns))
    # A start is as short as `_LOOKUP_BYTES` takes it to be.
    sizes = scale.unbounded_sizes(lookup.drop(layout.slot_of(layout.validity.start)))
    if room < 0 or not sizes:
        return room >= 0
    return sum(filter(None, lookup.selectExpr(*(f"sum({size})" for size in sizes)).collect()[0])) <= room
