"""Putting a capture tool's events in the log's own order. The rules are in records/order/."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from zipper_spark.history.events.marks import PLACE, day_of, effect_of
from zipper_spark.history.faults import NO_FAULT
from zipper_spark.history.layout import Layout
from zipper_spark.records.faults import FAULT
from zipper_spark.records.order.event import LOGS, Event
from zipper_spark.records.order.key import KeyOrder
from zipper_spark.spark import python_workers, sql

_PLACED = T.ArrayType(
    T.StructType().add("id", "long").add("highest_time", "long").add("number", "long").add("disorder", FAULT)
)


@dataclass(frozen=True)
class Landmarks:
    """What the records without an event tell."""

    starts: Mapping[str, Sequence[int]] = field(default_factory=dict)  # of each shard's snapshots
    former_names: Mapping[str, str] = field(default_factory=dict)  # of shards that were renamed

    def __or__(self, other: Landmarks) -> Landmarks:
        shards = {*self.starts, *other.starts}
        starts = {shard: [*self.starts.get(shard, ()), *other.starts.get(shard, ())] for shard in shards}
        return Landmarks(starts, {**self.former_names, **other.former_names})


def doubtful_keys(events: DataFrame, layout: Layout) -> DataFrame:
    """Finds the keys whose events do not plainly agree in time and position. Only these need Python."""
    numbered = sql.one_of("kind", (sql.text(name) for name, log in LOGS.items() if log.is_numbered))
    fields = ["shard", "log", "file", "position", "kind", "sent"]
    places = events.where("NOT is_truncate").select(*layout.key, "time", *(f"place.{name}" for name in fields))
    by_time = f"OVER (PARTITION BY {', '.join(layout.key)} ORDER BY time, position)"
    pairs = places.selectExpr("*", f"lag(struct(time, {', '.join(fields)})) {by_time} AS previous")
    agrees = (
        "shard = previous.shard AND log = previous.log AND position > previous.position "
        f"AND (time > previous.time OR {numbered} AND file = previous.file) "
        f"AND ({numbered} OR coalesce(sent >= previous.sent, true))"
    )
    return pairs.where(f"previous IS NOT NULL AND NOT coalesce({agrees}, false)").select(*layout.key).distinct()


def by_position(events: DataFrame) -> DataFrame:
    """Adds `rank` and `disorder`, for keys that are not doubtful."""
    return _ranked(events, "place.position", NO_FAULT)


def placed(events: DataFrame, layout: Layout, arrival: str, landmarks: Landmarks) -> DataFrame:
    """Gives a row for each event that is no copy, by its `id`. `arrival` is SQL for `order_by`, or empty."""
    by_key = f"PARTITION BY {', '.join(layout.key)}"
    own = {
        **{name: f"place.{name}" for name in PLACE},
        "time": "unix_micros(time)",
        "effect": effect_of(layout),
        "arrival": f"dense_rank() OVER ({by_key} ORDER BY {arrival})" if arrival else "CAST(NULL AS int)",
    }
    fields = events.selectExpr(*layout.key, *(f"{own.get(name, name)} AS {name}" for name in Event._fields))
    per_key = fields.groupBy(*layout.key).agg(F.collect_list(F.struct(*Event._fields)).alias("events"))
    make = partial(KeyOrder, dict(landmarks.starts), dict(landmarks.former_names))
    return per_key.select(F.inline(python_workers.call(make, _PLACED, F.col("events"))))


def by_placement(joined: DataFrame, zone: str) -> DataFrame:
    """Does what `by_position` does, for events joined with what `placed` gives. Their times and days may move on."""
    time = "timestamp_micros(highest_time)"
    moved = joined.withColumns({"time": F.expr(time), "day": F.expr(day_of(time, zone))})
    return _ranked(moved, "lpad(string(number), 19, '0')", "disorder").drop("id", "highest_time", "number")


def _ranked(events: DataFrame, place: str, disorder: str) -> DataFrame:
    rank = f"named_struct('time', time, 'order', {place})"
    return events.withColumns({"rank": F.expr(rank), "disorder": F.expr(disorder)})
