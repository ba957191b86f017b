"""One row for each key and day."""

from __future__ import annotations

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from zipper_spark.core.layout import Layout


def repeats(rows: DataFrame, layout: Layout) -> DataFrame:
    """The (key, day) pairs that have several rows."""
    is_repeated = F.col("count") > 1
    return rows.groupBy(*layout.key, "day").count().where(is_repeated).select(*layout.key, "day")


def winners(rows: DataFrame, layout: Layout) -> DataFrame:
    """Each key's row of highest `rank` on each day, with its number of `copies`.

    `is_tied` says that a row with another effect has the same rank. This aggregates rather than ranks in a
    window, so that a hot key is reduced before the shuffle.
    """
    effect = F.when(F.col("present"), F.expr(layout.fingerprint(layout.slots))).otherwise(0)
    # The events of one record have an order of their own. A row without an origin is its own record.
    order, is_tied = F.struct("rank", "part", "effect"), _varies_at_the_top("effect") & _varies_at_the_top("origin")
    rows = rows.withColumn("effect", effect).withColumn("origin", F.coalesce("origin", "effect"))
    per_key = rows.groupBy(*layout.key, "day")
    best = per_key.agg(
        F.max_by(F.struct(*layout.slots, "present"), order).alias("best"),
        is_tied.alias("is_tied"),
        F.count("*").alias("copies"),
    )
    return best.select(*layout.key, "best.*", "day", "is_tied", "copies")


def _varies_at_the_top(column: str) -> Column:
    """Among the rows of the highest rank, two orders find the column's highest value and its lowest."""
    upwards, downwards = F.struct("rank", column), F.struct("rank", F.bitwise_not(column).alias(column))
    return F.max(upwards)[column] != F.bitwise_not(F.max(downwards)[column])
