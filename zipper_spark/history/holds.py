"""Held keys. On a date whose snapshot holds it, a key keeps the state that it had before, whatever that becomes."""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import reduce

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from zipper_spark.errors import OutOfOrderError
from zipper_spark.history.layout import Layout
from zipper_spark.history.scale import Scale
from zipper_spark.results import describe_keys
from zipper_spark.spark import sql


@dataclass(frozen=True)
class Holds:
    """The held keys of the dates that a run may reach."""

    keys: DataFrame | None = None  # the key and `day`, each pair once
    # Events build on the dates up to this one. A change cannot be handed on through those without replaying them.
    built_on_until: dt.date = dt.date.min

    def fixed(self) -> DataFrame | None:
        if self.keys is None or self.built_on_until == dt.date.min:
            return None
        return self.keys.where(F.col("day") <= str(self.built_on_until))

    def following(self, own: DataFrame | None, loaded: Collection[dt.date], layout: Layout) -> DataFrame | None:
        """Gives the holds that hand a change on, with the run's `own`. `resume` is the date on which each ends."""
        earlier = None if self.keys is None else self.keys.where(F.col("day") > str(self.built_on_until))
        frames = [frame.select(*layout.key, "day") for frame in (earlier, own) if frame is not None]
        return _with_resumes(reduce(DataFrame.unionByName, frames), sorted(loaded), layout) if frames else None

    def require_undisturbed(self, versions: DataFrame, layout: Layout, scale: Scale) -> None:
        """Refuses new versions that start or end on a hold on which events build."""
        if (fixed := self.fixed()) is None:
            return
        days = F.explode(F.array(*map(layout.validity.date_of, ("since", "until")))).alias("day")
        edges = versions.select(*layout.key, *layout.key_slots, days)
        disturbed = edges.join(scale.joinable(fixed), [*layout.key, "day"], "left_semi")
        for (day,) in disturbed.select("day").orderBy("day").take(1):
            raise OutOfOrderError(
                f"The run changes keys before {day}, for example {describe_keys(layout.sample_keys(disturbed))}. The "
                "snapshot of that date holds them, and later batches build on it. Nothing was changed. Load that "
                f"snapshot again with their rows mended, or run `zipper-spark rollback CONFIG --date {day}`, and load "
                "the dates in order."
            )


def _with_resumes(keys: DataFrame, loaded: Sequence[dt.date], layout: Layout) -> DataFrame:
    following = [*loaded[1:], layout.validity.open_end]
    places = {str(day): f"{after}{position}" for position, (day, after) in enumerate(zip(loaded, following))}
    placed = keys.join(sql.lookup(keys.sparkSession, places, "day", "place"), "day")
    # The dates of one unbroken hold have the same distance between their two numberings.
    in_turn = F.row_number().over(Window.partitionBy(*layout.key).orderBy("day"))
    numbered = placed.withColumn("hold", F.expr("int(substr(place, 11))") - in_turn)
    resume = F.max(F.expr("left(place, 10)")).over(Window.partitionBy(*layout.key, "hold"))
    return numbered.select(*layout.key, "day", resume.alias("resume"))


def deferred(points: DataFrame, holds: DataFrame | None, layout: Layout) -> DataFrame:
    """Moves a timeline's points from held dates to the hold's end, unless a later one stands there.

    `holds` is what `Holds.following` gives. It adds `ends_hold`.
    """
    if holds is None:
        return points.withColumn("ends_hold", F.lit(False))
    at, is_moved = F.col("at"), F.col("resume").isNotNull()
    joined = points.withColumn("day", layout.validity.date_of("at")).join(holds, [*layout.key, "day"], "left")
    moved = joined.withColumns(
        {"was_at": at, "at": F.coalesce("resume", at), "is_stored": F.col("is_stored") & ~is_moved}
    ).where(at < str(layout.validity.open_end))
    moment = Window.partitionBy(*layout.key, "at")
    ranked = moved.withColumns({"latest": F.max("was_at").over(moment), "ends_hold": F.max(is_moved).over(moment)})
    return ranked.where(F.col("was_at") == F.col("latest")).select(*points.columns, "ends_hold")
