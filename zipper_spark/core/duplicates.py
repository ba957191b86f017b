"""One row for each key and day."""

from __future__ import annotations

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.core.layout import Layout


def repeats(rows: DataFrame, layout: Layout) -> DataFrame:
    """The (key, day) pairs that have several rows."""
    return rows.groupBy(*layout.key, "day").count().where("count > 1").selectExpr(*layout.key, "day")


def winners(rows: DataFrame, layout: Layout) -> DataFrame:
    """Each key's row of highest `rank` on each day, with its number of `copies`.

    `is_tied` says that a row with another effect has the same rank. This aggregates rather than ranks in a
    window, so that a hot key is reduced before the shuffle.
    """
    effect = f"if(present, {layout.fingerprint(layout.slots)}, 0)"
    best = (
        rows.selectExpr("*", f"{effect} AS effect")
        .groupBy(*layout.key, "day")
        .agg(
            F.expr(f"max_by(struct({', '.join(layout.slots)}, present), struct(rank, effect)) AS best"),
            F.expr("max(struct(rank, effect)).effect != ~max(struct(rank, ~effect AS effect)).effect AS is_tied"),
            F.expr("count(*) AS copies"),
        )
    )
    return best.selectExpr(*layout.key, "best.*", "day", "is_tied", "copies")
