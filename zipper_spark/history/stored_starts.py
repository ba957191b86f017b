"""Stored starts that no input accounts for, and that a splice must not take away.

Two versions with equal tracked values may differ in a retired column, or have been kept apart by the job from which
the table was adopted. That job may also have started a version at a time of day, which no snapshot tells.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from zipper_spark.history.layout import Layout
from zipper_spark.model.dates import as_ranges


@dataclass(frozen=True)
class Standing:
    before: dt.date  # the versions that start on this date or later are dropped
    taken_over: Collection[dt.date] = ()  # the dates that another job has loaded
    with_times: Collection[dt.date] = ()  # those of them whose input has no times of day to put in their place


def is_on(moment: str, dates: Collection[dt.date]) -> Column:
    spans = ", ".join(f"array('{span.first}', '{span.last}')" for span in as_ranges(dates))
    return F.expr(
        f"exists(array({spans}), span -> left({moment}, 10) BETWEEN span[0] AND span[1])" if dates else "false"
    )


def with_stored_times(points: DataFrame, is_replaced: Column, layout: Layout) -> DataFrame:
    """Keeps the replaced points of a day that ends as it did. The input's point takes the time of the last one."""
    date, point = F.expr("left(at, 10)"), F.struct("at", "present", "state")
    day, so_far = Window.partitionBy(*layout.key, date), Window.partitionBy(*layout.key).orderBy(date)
    points = points.withColumn("is_replaced", is_replaced)
    is_old = F.col("is_replaced")
    points = points.withColumns(
        {
            "new_end": F.max(F.when(~is_old, point)).over(so_far),
            "old_end": F.max(F.when(is_old, point)).over(day),
            "has_input": F.max(~is_old).over(day),
        }
    )
    stays = F.expr("coalesce(length(old_end.at) > 10 AND new_end.state <=> old_end.state, false)")
    kept = points.where(~is_old | (stays & ~F.expr("has_input AND at = old_end.at")))
    at = F.when(stays & ~is_old, F.col("old_end.at")).otherwise(F.col("at"))
    return kept.select(
        *layout.key, *layout.slots, at.alias("at"), "present", (F.col("is_stored") | stays).alias("is_stored"), "state"
    )


def with_stored_starts(spliced: DataFrame, old: DataFrame, standing: Standing, layout: Layout) -> DataFrame:
    """Cuts the new versions where old ones of the same tracked values began, and gives them their retired values."""
    state, key = layout.fingerprint_sql(layout.tracked), layout.key
    old = old.where(f"since < '{standing.before}'").selectExpr(
        *(f"{name} AS old_{name}" for name in [*key, "since", "until"]),
        f"{state} AS old_state",
        f"{layout.fingerprint_sql(layout.retired)} AS retired",
        f"struct({', '.join(layout.slots)}) AS old",
    )
    overlaps = [
        *(f"{name} = old_{name}" for name in key),
        f"{state} = old_state",
        "old_since < until AND since < old_until",
    ]
    in_turn = Window.partitionBy(*key, "since").orderBy("old_since")
    pairs = spliced.join(old, F.expr(" AND ".join(overlaps)), "left").withColumns(
        {
            "is_first": F.row_number().over(in_turn) == 1,
            "follows": F.lag("old_until").over(in_turn) == F.col("old_since"),
            "differs": F.lag("retired").over(in_turn) != F.col("retired"),
        }
    )
    # After a gap, NULL only says that the version was opened once the column was retired.
    has_values = " OR ".join([*(f"old.{slot} IS NOT NULL" for slot in layout.retired), "false"])
    is_cut = F.expr(f"differs AND (follows OR {has_values})") | F.col("follows") & is_on(
        "old_since", standing.taken_over
    )
    pieces = pairs.where(F.col("is_first") | is_cut).withColumn("next", F.lead("old_since").over(in_turn))

    def value(slot: str) -> str:
        if slot in layout.overwritten:
            return f"if(next IS NULL, {slot}, old.{slot})"
        return f"old.{slot}" if slot in layout.retired else f"if(is_first, {slot}, old.{slot})"

    return pieces.selectExpr(
        *key,
        *(f"{value(slot)} AS {slot}" for slot in layout.slots),
        "if(is_first, since, old_since) AS since",
        "coalesce(next, until) AS until",
        "is_update OR NOT is_first AS is_update",
    )
