"""The daily comparison: two anti-joins on (key, fingerprint), so that wide rows stay out of the shuffle."""

from __future__ import annotations

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.core.layout import Layout


def fingerprints(rows: DataFrame, layout: Layout) -> DataFrame:
    return rows.selectExpr(*layout.key, f"{layout.fingerprint(layout.compared)} AS print")


def changed_set(snapshot: DataFrame, previous: DataFrame, layout: Layout) -> DataFrame:
    """The keys of the snapshot's rows that are not in the previous state. Takes `fingerprints`."""
    # Written with =, the fingerprint would become a join key and force a second shuffle.
    is_same_row = f"{layout.same_key('a', 'b')} AND (a.print ^ b.print) = 0"
    return snapshot.alias("a").join(previous.alias("b"), F.expr(is_same_row), "left_anti").selectExpr(*layout.key)


def deleted_set(snapshot: DataFrame, previous: DataFrame, layout: Layout) -> DataFrame:
    """The previous state's keys that are not in the snapshot."""
    return previous.join(snapshot, layout.key, "left_anti").selectExpr(*layout.key)


def repeated_keys(snapshot: DataFrame, layout: Layout) -> DataFrame:
    return snapshot.groupBy(*layout.key).count().where("count > 1").selectExpr(*layout.key)
