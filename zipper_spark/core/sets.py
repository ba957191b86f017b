"""The daily comparison of a snapshot with the previous state. Both are given as their `fingerprints`."""

from __future__ import annotations

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.core.layout import Layout


def fingerprints(rows: DataFrame, layout: Layout, *extra: str) -> DataFrame:
    """Each row's key, and a hash of the columns in which a difference changes the table."""
    fingerprint = F.expr(layout.fingerprint(layout.compared))
    return rows.select(*layout.key, fingerprint.alias("fingerprint"), *extra)


def changed_set(snapshot: DataFrame, previous: DataFrame, layout: Layout) -> DataFrame:
    """The snapshot's rows that the previous state does not have: new keys, and keys with new values."""
    changed = snapshot.join(previous, on=[*layout.key, "fingerprint"], how="left_anti")
    return changed.select(*layout.key, "fingerprint")


def deleted_set(snapshot: DataFrame, previous: DataFrame, layout: Layout) -> DataFrame:
    """The previous state's keys that the snapshot does not have."""
    deleted = previous.join(snapshot, on=layout.key, how="left_anti")
    return deleted.select(*layout.key)


def repeated_keys(snapshot: DataFrame, layout: Layout) -> DataFrame:
    """The keys that the snapshot has more than once."""
    is_repeated = F.col("count") > 1
    return snapshot.groupBy(*layout.key).count().where(is_repeated).select(*layout.key)
