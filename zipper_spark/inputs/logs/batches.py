"""Reading some landing dates of a change log, flat or as records, and summing up what they hold."""

from __future__ import annotations

import datetime as dt
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql import functions as F

from zipper_spark.history import faults
from zipper_spark.history.events.marks import IS_PARTIAL_MOVE, MARKS, day_of
from zipper_spark.inputs.delivery import Delivery, renamed
from zipper_spark.inputs.logs.flat import flat_events
from zipper_spark.inputs.logs.own_columns import mark
from zipper_spark.inputs.logs.record_checks import RecordFindings, digest_of
from zipper_spark.inputs.logs.records import parse, raw_records
from zipper_spark.model.batch import Batch, Extent
from zipper_spark.model.dates import as_ranges
from zipper_spark.model.table_config import TableConfig
from zipper_spark.records.order.event import LONGEST_SNAPSHOT, LONGEST_STATEMENT


@dataclass(frozen=True)
class Log:
    deliveries: Sequence[Delivery] = ()  # of flat events
    records: RecordFindings = field(default_factory=RecordFindings)
    # With event times: a summary of each landing date, and its number of events for each day.
    batches: Mapping[dt.date, Batch] = field(default_factory=dict)
    counts: Mapping[dt.date, Mapping[dt.date, int]] = field(default_factory=dict)


def read_log(spark: SparkSession, deliveries: Sequence[Delivery], config: TableConfig) -> Log:
    """Reads the events. With event times they stay on the executors, so that those counted are those applied."""
    changes = config.changes
    assert changes
    if changes.format:
        dates = sorted(date for delivery in deliveries for date in delivery.dates)
        events, findings = parse(raw_records(spark, deliveries, changes), dates, config)
        notes = [note for delivery in (*deliveries, events) for note in delivery.notes]
        return _summed_up([_with_days(replace(events, notes=notes), config)], findings, config)
    flat = [flat_events(renamed(delivery, config.renaming), config) for delivery in deliveries]
    if not changes.has_times:
        return Log(flat)
    return _summed_up([_kept(_with_days(delivery, config)) for delivery in flat], RecordFindings(), config)


def _with_days(delivery: Delivery, config: TableConfig) -> Delivery:
    if delivery.rows is None:
        return delivery
    day, fault, open_end = mark("day"), mark("fault"), config.validity.open_end
    rows = delivery.rows.withColumn(day, F.expr(day_of(mark("time"), config.time_zone)))
    never = faults.when(f"NOT ({day} > '0001-01-01' AND {day} < '{open_end}')", "impossible_day", value=day)
    return replace(delivery, rows=rows.withColumn(fault, F.expr(faults.first_of([fault, never]))))


def _kept(delivery: Delivery) -> Delivery:
    return delivery if delivery.rows is None else replace(delivery, rows=delivery.rows.localCheckpoint(eager=False))


def _summed_up(flat: Sequence[Delivery], records: RecordFindings, config: TableConfig) -> Log:
    groups: dict[dt.date, list[Row]] = {date: [] for delivery in flat for date in delivery.dates}
    counts = {date: Counter[dt.date]() for date in groups}
    frames = [delivery.rows for delivery in flat if delivery.rows is not None]
    if config.holds_bad_rows:  # such an event may have no day
        frames = [frame.where(f"NOT {faults.may_be_held(mark('fault'))}") for frame in frames]
    for row in _summary(frames):
        if row["fault"]:
            raise faults.refusal(f"The change batch for {row['landed']}", row["fault"])
        landed = dt.date.fromisoformat(row["landed"])
        groups[landed].append(row)
        counts[landed][dt.date.fromisoformat(row["day"])] += row["events"]
    return Log(flat, records, {landed: _batch(landed, rows, records) for landed, rows in groups.items()}, counts)


def _summary(frames: Sequence[DataFrame]) -> list[Row]:
    """Gives a row for each landing date, day and server, in order."""
    if not frames:
        return []
    marks = [f"{mark(name)} AS {name}" for name in MARKS]
    events = reduce(DataFrame.unionByName, (frame.selectExpr(*marks) for frame in frames))
    is_read = "place.action = 'read'"
    position = f"coalesce(place.position, if({is_read}, '', '0'))"  # any change may follow a read without one
    is_stamped_late = f"{is_read} AND place.position IS NOT NULL OR place.kind = 'readings'"
    longest = f"if({is_stamped_late}, {LONGEST_SNAPSHOT}, {LONGEST_STATEMENT})"
    groups = events.groupBy("landed", "day", "place.log").agg(
        F.min("fault").alias("fault"),
        F.count("*").alias("events"),
        F.expr(f"{digest_of('origin')} AS digest"),
        F.expr(f"{digest_of('xxhash64(time)')} AS time_digest"),
        F.expr(f"any(is_truncate OR {IS_PARTIAL_MOVE}) AS spans_keys"),
        F.expr(f"min({position}) AS lowest"),
        F.expr(f"max({position}) AS highest"),
        F.expr(f"min(unix_micros(time) - {longest}) AS reaches_back_to"),
        F.expr("max(unix_micros(time)) AS last_time"),
    )
    return sorted(groups.collect(), key=lambda row: (row["landed"], row["day"] or "", row["log"] or ""))


def _batch(landed: dt.date, rows: Sequence[Row], records: RecordFindings) -> Batch:
    days = [dt.date.fromisoformat(row["day"]) for row in rows]
    extents = (Extent(day, *(row[name] for name in Extent._fields[1:])) for day, row in zip(days, rows))
    return Batch(
        events=sum(row["events"] for row in rows),
        days=tuple(as_ranges(set(days))),
        digest=records.digests.get(landed, sum(row["digest"] for row in rows)),
        late_digest=sum(row["time_digest"] for day, row in zip(days, rows) if day < landed),
        spans_keys=landed in records.reads_until or any(row["spans_keys"] for row in rows),
        tables=tuple(records.tables.get(landed, ())),
        fields=tuple(sorted({name for each in records.shapes if each.first.landed == landed for name in each.fields})),
        extents=tuple(extent for extent in extents if extent.log is not None),
        reads_until=records.reads_until.get(landed, 0),
    )
