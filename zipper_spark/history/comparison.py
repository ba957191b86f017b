"""The daily comparison of a snapshot with the previous state, in which each side is read once and shuffled once.

Both sides are reduced to their `fingerprints`. tests/history/test_daily_cost.py counts the scans and the shuffles.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.history.incoming import Input
from zipper_spark.history.layout import Layout
from zipper_spark.history.stored_versions import KeyRange, StoredVersions, key_bounds, key_range_of


@dataclass(frozen=True)
class KeySets:
    """Several sets of keys, computed in one job."""

    rows: DataFrame  # each with the `kind` of its set
    sizes: Mapping[str, int]
    key_range: KeyRange | None

    @property
    def total(self) -> int:
        return sum(self.sizes.values())

    def size(self, kind: str) -> int:
        return self.sizes.get(kind, 0)

    def of_kind(self, kind: str) -> DataFrame:
        return self.rows.where(f"kind = '{kind}'")


def daily_sets(given: Input, stored: StoredVersions) -> dict[str, DataFrame]:
    """Gives the changed set, the deleted set and, where there can be any, the repeated keys."""
    layout, scale = stored.layout, stored.scale
    snapshot, previous = fingerprints(given.rows, layout), fingerprints(stored.previous_state(), layout)
    if not scale.is_small:
        snapshot, previous = _shuffled_once(snapshot, layout), _shuffled_once(previous, layout)
    found = {"changed": changed_set(snapshot, scale.joinable(previous), layout)}
    found["deleted"] = deleted_set(scale.joinable(snapshot), previous, layout)
    if not given.is_unique:
        found["repeated"] = repeated_keys(snapshot, layout)
    return found


def together(key_sets: Mapping[str, DataFrame]) -> DataFrame:
    """Unites the sets in one plan, where the sets can share their shuffles."""
    rows, *others = (keys.selectExpr("*", f"'{kind}' AS kind") for kind, keys in key_sets.items())
    for other in others:
        rows = rows.unionByName(other, allowMissingColumns=True)
    return rows


def compute(key_sets: Mapping[str, DataFrame], stored: StoredVersions) -> KeySets:
    rows = stored.scale.checkpoint(together(key_sets))
    sizes = [f"count_if(kind = '{kind}')" for kind in key_sets]
    found = rows.selectExpr(*sizes, *key_bounds(stored.layout)).collect()[0]
    return KeySets(rows, dict(zip(key_sets, found)), key_range_of(found[len(sizes) :], stored.layout))


def _shuffled_once(fingerprints: DataFrame, layout: Layout) -> DataFrame:
    """Partitions the rows by key, in a shuffle that all the sets share.

    Spark shares a shuffle only among plans that are the same beneath it. Left alone, it would drop the fingerprint
    from the sets that do not need it, and move joins beneath the shuffle. A filter that keeps every row stops both:
    it names the fingerprint, and Spark moves nothing past a value that it takes for random.
    """
    partitions = int(fingerprints.sparkSession.conf.get("spark.sql.shuffle.partitions") or 1)
    keeps_every_row = (F.spark_partition_id() >= 0) | (F.col("fingerprint") == 0)
    return fingerprints.repartition(partitions, *layout.key).where(keeps_every_row)


def fingerprints(rows: DataFrame, layout: Layout, *extra: str) -> DataFrame:
    """Gives each row's key, and a hash of the columns in which a difference changes the table."""
    fingerprint = layout.fingerprint(layout.compared)
    return rows.select(*layout.key, fingerprint.alias("fingerprint"), *extra)


def changed_set(snapshot: DataFrame, previous: DataFrame, layout: Layout) -> DataFrame:
    """Finds the snapshot's rows that the previous state does not have: new keys, and keys with new values."""
    changed = snapshot.join(previous, on=[*layout.key, "fingerprint"], how="left_anti")
    return changed.select(*layout.key, "fingerprint")


def deleted_set(snapshot: DataFrame, previous: DataFrame, layout: Layout) -> DataFrame:
    """Finds the previous state's keys that the snapshot does not have."""
    deleted = previous.join(snapshot, on=layout.key, how="left_anti")
    return deleted.select(*layout.key)


def repeated_keys(snapshot: DataFrame, layout: Layout) -> DataFrame:
    """Finds the keys that the snapshot has more than once."""
    is_repeated = F.col("count") > 1
    return snapshot.groupBy(*layout.key).count().where(is_repeated).select(*layout.key)
