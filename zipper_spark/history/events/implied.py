"""Events that no record spells out: the deletes of a truncate, a snapshot's rows, and inherited changes."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.history.events.marks import marks
from zipper_spark.history.layout import Layout


def on_the_day_before(versions: DataFrame, days: Sequence[dt.date]) -> DataFrame:
    """Gives the versions that hold on the day before each of `days`, with that `day`."""
    with_days = versions.selectExpr("*", f"explode(array({', '.join(_texts(days))})) AS day")
    return with_days.where("since < day AND until >= day")


def with_truncates_as_deletes(
    events: DataFrame, earlier: DataFrame, days: Sequence[str], held: DataFrame | None, layout: Layout
) -> DataFrame:
    """Turns truncates into deletes.

    `days` are those with a truncate, and `earlier` has the keys that exist before the events, each with a `day`. A key
    can be hit only by the last truncate of a day on which it has an event, and by the first one after that day.
    A snapshot's truncate spares the keys that it has `held`.
    """
    ordinary = events.where("NOT is_truncate")
    others = [name for name in events.columns if name not in (*layout.key, *layout.slots, "day")]
    per_day = events.where("is_truncate").groupBy("day")
    rank = F.struct("rank")  # a snapshot's truncate has none, and max_by passes over NULL
    last = per_day.agg(F.max_by(F.struct(*others), rank).alias("last")).select("day", "last.*")
    keys = [*layout.key, *layout.key_slots]
    alive = ordinary.where("present").select(*keys, "day").unionByName(earlier.select(*keys, "day"))
    alive = alive if held is None else alive.unionByName(held.select(*keys, "day"))
    upcoming = f"explode(slice(filter(array({', '.join(_texts(days))}), truncated -> truncated >= day), 1, 2)) AS day"
    hit = alive.selectExpr(*keys, upcoming).distinct()
    hit = hit if held is None else hit.join(held, [*layout.key, "day"], "left_anti")
    placed = ordinary.where("place.action = 'truncate'").select(*layout.key, "origin")  # see `with_nearby_truncates`
    deletes = hit.join(last.hint("broadcast"), on="day").join(placed, [*layout.key, "origin"], "left_anti")
    return ordinary.unionByName(deletes, allowMissingColumns=True)


def with_nearby_truncates(events: DataFrame, layout: Layout) -> DataFrame:
    """Adds a truncate as a delete of each key with an event within a day of it, to be put in order with these."""
    keys = [*layout.key, *layout.key_slots]
    days = "explode(transform(array(-1, 0, 1), n -> string(date_add(day, n)))) AS day"
    nearby = events.where("NOT is_truncate").selectExpr(*keys, days).distinct()
    truncates = events.where("is_truncate").drop(*layout.key, *layout.slots).withColumn("is_truncate", F.lit(False))
    return events.unionByName(nearby.join(truncates.hint("broadcast"), on="day"), allowMissingColumns=True)


def of_snapshots(rows: DataFrame, days: Sequence[dt.date], layout: Layout) -> DataFrame:
    """Gives each snapshot as a truncate at midnight, and then its rows."""
    each_day = rows.sparkSession.range(1).selectExpr(f"explode(array({', '.join(_texts(days))})) AS date")
    truncates = layout.pack(each_day, *marks(day="date", present="false", is_truncate="true", origin="0L"), only=[])
    upserts = rows.selectExpr(*layout.key, *layout.slots, *marks(day="day", origin="0L", part="1"))
    return truncates.unionByName(upserts).withColumn("moment", F.col("day"))


def inherited_changes(versions: DataFrame, days: Sequence[dt.date], layout: Layout) -> DataFrame:
    """Gives what the table says happened on these days. It has no rank, so each day's own events come after it."""
    both_ends = "stack(2, until, false, 0, since, true, 1) AS (day, present, part)"
    is_by_event = layout.validity.grain == "event"
    versions = versions.where(layout.is_sound if is_by_event else layout.spans_a_midnight)
    changes = versions.selectExpr(*layout.key, *layout.slots, both_ends).where(layout.validity.is_on("day", days))
    own = marks(day="left(day, 10)", present="present", part="part", origin="0L")
    return changes.selectExpr(*layout.key, *layout.slots, *own, "day AS moment")


def _texts(days: Sequence[dt.date | str]) -> list[str]:
    return [f"'{day}'" for day in days]
