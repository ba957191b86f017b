"""Reading some landing dates of a change log, flat or as records, and summing up what they hold."""

from __future__ import annotations

import datetime as dt
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql import functions as F

from zipper_spark.core.events import is_partial_move, refusal
from zipper_spark.model.batch import Batch
from zipper_spark.model.dates import as_ranges
from zipper_spark.model.table_config import TableConfig
from zipper_spark.sources.changes import times
from zipper_spark.sources.changes.flat import flat_events
from zipper_spark.sources.changes.marks import as_marks, mark, marks_in
from zipper_spark.sources.changes.record_checks import RecordFindings, digest_of
from zipper_spark.sources.changes.records import parse, raw_records
from zipper_spark.sources.delivery import Delivery, renamed
from zipper_spark.spark import sql

_NO_RECORDS = RecordFindings("", [], 0, {}, [])


@dataclass(frozen=True)
class Log:
    deliveries: Sequence[Delivery] = ()  # of flat events
    records: RecordFindings = _NO_RECORDS
    # With event times: a summary of each landing date, and its number of events for each day.
    batches: Mapping[dt.date, Batch] = field(default_factory=dict)
    counts: Mapping[dt.date, Mapping[dt.date, int]] = field(default_factory=dict)


def read_log(spark: SparkSession, deliveries: Sequence[Delivery], config: TableConfig) -> Log:
    """With event times, the events are kept on the executors, so that those that were counted are those applied."""
    changes = config.changes
    assert changes
    if changes.format:
        dates = sorted(date for delivery in deliveries for date in delivery.dates)
        notes = [note for delivery in deliveries for note in delivery.notes]
        return read_records(raw_records(spark, deliveries, changes), dates, config, notes)
    flat = [flat_events(renamed(delivery, config.renaming), config) for delivery in deliveries]
    return _with_times(flat, _NO_RECORDS, config) if changes.has_times else Log(flat)


def read_records(records: DataFrame, dates: Sequence[dt.date], config: TableConfig, notes: Sequence[str] = ()) -> Log:
    events, findings = parse(records, dates, config)
    return _with_times([replace(events, notes=[*notes, *events.notes])], findings, config)


def _with_times(flat: Sequence[Delivery], records: RecordFindings, config: TableConfig) -> Log:
    flat = [_with_days(delivery, config) for delivery in flat]
    days: dict[dt.date, dict[dt.date, Row]] = {date: {} for delivery in flat for date in delivery.dates}
    for landed, rows in _summary([delivery.rows for delivery in flat if delivery.rows is not None]).items():
        days[landed] = {dt.date.fromisoformat(row["day"]): row for row in rows}
    batches = {landed: _batch(landed, rows, records) for landed, rows in days.items()}
    counts = {landed: {day: row["events"] for day, row in rows.items()} for landed, rows in days.items()}
    return Log(flat, records, batches, counts)


def _with_days(delivery: Delivery, config: TableConfig) -> Delivery:
    if delivery.rows is None:
        return delivery
    rows = delivery.rows.selectExpr("*", *as_marks(day=times.day_of(mark("time"), config.time_zone)))
    day, fault, open_end = mark("day"), mark("fault"), config.validity.open_end
    advice = sql.text(", which no table can hold. Give it its real time, or filter it out in source.query")
    never = f"if({day} > '0001-01-01' AND {day} < '{open_end}', NULL, concat('an event dated ', {day}, {advice}))"
    rows = rows.withColumn(fault, F.expr(f"coalesce({fault}, {never})"))
    return replace(delivery, rows=rows.localCheckpoint(eager=False))


def _summary(frames: Sequence[DataFrame]) -> dict[dt.date, list[Row]]:
    """For each landing date, a row for each day on which its events happened. It refuses for the earliest fault."""
    if not frames:
        return {}
    events = reduce(DataFrame.unionByName, (frame.selectExpr(*_plain_marks(frame)) for frame in frames))
    per_day = events.groupBy("landed", "day").agg(
        F.min("fault").alias("fault"),
        F.count("*").alias("events"),
        F.expr(f"{digest_of('origin')} AS digest"),
        F.expr(f"{digest_of('xxhash64(time)')} AS time_digest"),
        F.expr(f"any(is_truncate OR {is_partial_move(events)}) AS spans_keys"),
    )
    found = defaultdict(list)
    for row in sorted(per_day.collect(), key=lambda row: row["landed"]):
        if row["fault"]:
            raise refusal(row["landed"], row["fault"])
        found[dt.date.fromisoformat(row["landed"])].append(row)
    return found


def _plain_marks(events: DataFrame) -> list[str]:
    return [f"{mark(name)} AS {name}" for name in marks_in(events) if not name.startswith("order")]


def _batch(landed: dt.date, days: Mapping[dt.date, Row], records: RecordFindings) -> Batch:
    return Batch(
        events=sum(row["events"] for row in days.values()),
        days=tuple(as_ranges(days)),
        digest=records.digests.get(landed, sum(row["digest"] for row in days.values())),
        late_digest=sum(row["time_digest"] for day, row in days.items() if day < landed),
        spans_keys=any(row["spans_keys"] for row in days.values()),
        table=records.table,
    )
