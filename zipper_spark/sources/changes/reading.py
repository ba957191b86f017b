"""Reading some landing dates of a change log, flat or as records, and summing up what they hold."""

from __future__ import annotations

import datetime as dt
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from zipper_spark.core.events import refusal
from zipper_spark.errors import SchemaError
from zipper_spark.model.batch import Batch
from zipper_spark.model.dates import as_ranges
from zipper_spark.model.names import suggestion
from zipper_spark.model.schema import Schema, require_distinct_names
from zipper_spark.model.table_config import ChangesConfig, TableConfig
from zipper_spark.sources.changes import times, tools
from zipper_spark.sources.changes.flat import Steering, flat_events
from zipper_spark.sources.changes.marks import NO_TEXT, as_marks, mark, marks_in
from zipper_spark.sources.changes.record_checks import RecordFindings, check_records
from zipper_spark.sources.changes.records import RecordParser
from zipper_spark.sources.changes.selecting import with_selection
from zipper_spark.sources.delivery import Delivery, declared_schema
from zipper_spark.spark import sql

_NO_RECORDS = RecordFindings("", [], 0, [])


@dataclass(frozen=True)
class Log:
    deliveries: Sequence[Delivery] = ()  # of flat events
    records: RecordFindings = _NO_RECORDS
    # With event times: a summary of each landing date, and its number of events for each day.
    batches: Mapping[dt.date, Batch] = field(default_factory=dict)
    counts: Mapping[dt.date, Mapping[dt.date, int]] = field(default_factory=dict)


def read_log(spark: SparkSession, deliveries: Sequence[Delivery], config: TableConfig) -> Log:
    """With event times, the events are kept on the executors, so that those that were counted are those applied."""
    changes, records = config.changes, _NO_RECORDS
    assert changes
    if changes.format:
        parsed, records = _from_records(spark, deliveries, config, changes)
        flat = [parsed]
    else:
        flat = [flat_events(delivery, config) for delivery in deliveries]
    if not changes.has_times:
        return Log(flat)
    flat = [_with_days(delivery, config.time_zone) for delivery in flat]
    days: dict[dt.date, dict[dt.date, Row]] = {date: {} for delivery in flat for date in delivery.dates}
    for landed, rows in _summary([delivery.rows for delivery in flat if delivery.rows is not None]).items():
        days[landed] = {dt.date.fromisoformat(row["day"]): row for row in rows}
    batches = {landed: _batch(landed, rows, "" if changes.table else records.table) for landed, rows in days.items()}
    counts = {landed: {day: row["events"] for day, row in rows.items()} for landed, rows in days.items()}
    return Log(flat, records, batches, counts)


def _from_records(
    spark: SparkSession, deliveries: Sequence[Delivery], config: TableConfig, changes: ChangesConfig
) -> tuple[Delivery, RecordFindings]:
    """All dates are parsed together, since planning that takes seconds."""
    columns = declared_schema(spark, changes.columns, "changes.columns")
    require_distinct_names(columns.names)
    order = [mark(f"order{position}") for position in range(len(changes.order_by))]
    frames = [_records(delivery, delivery.rows, changes) for delivery in deliveries if delivery.rows is not None]
    no_records = spark.range(0).selectExpr(f"{NO_TEXT} AS record", "'' AS landed", *(f"0 AS {name}" for name in order))
    records = reduce(DataFrame.unionByName, frames or [no_records])
    parsed = RecordParser(tools.BY_NAME[changes.format], config, columns).parse(records, order).localCheckpoint(False)
    findings = check_records(parsed, columns.names, changes)

    values = (F.col(f"v{n}").alias(column.name, metadata=column.metadata) for n, column in enumerate(columns))
    own = map(F.expr, as_marks(landed="landed", op="''", fault=NO_TEXT))
    events = parsed.where("is_event").select(*values, *map(mark, marks_in(parsed)), *own)
    dates = sorted(date for delivery in deliveries for date in delivery.dates)
    notes = [*(note for delivery in deliveries for note in delivery.notes), *findings.notes]
    rows = with_selection(events, config)
    return Delivery(rows, dates, mark("landed"), notes=notes, order_by=changes.order_by), findings


def _records(delivery: Delivery, rows: DataFrame, changes: ChangesConfig) -> DataFrame:
    require_distinct_names(rows.columns)
    column = Schema(rows.schema).get(changes.record_column)
    if column is None or not isinstance(column.dataType, (T.StringType, T.BinaryType)):
        hint = (
            ""
            if column
            else f" {suggestion(changes.record_column, Schema(rows.schema).without([delivery.date_column]).names)}"
        )
        raise SchemaError(
            f"The change batch has no column {changes.record_column!r} with records as text.{hint} Set "
            "changes.record_column or, for files with a record on each line, `source.format: text`."
        )
    order_by = Steering.find(rows.columns, changes).order_by
    order = as_marks(**{f"order{position}": sql.name(name) for position, name in enumerate(order_by)})
    return rows.selectExpr(f"string({sql.name(column.name)}) AS record", f"{delivery.date_sql} AS landed", *order)


def _with_days(delivery: Delivery, zone: str) -> Delivery:
    if delivery.rows is None:
        return delivery
    rows = delivery.rows.selectExpr("*", *as_marks(day=times.day_of(mark("time"), zone)))
    return replace(delivery, rows=rows.localCheckpoint(eager=False))


def _summary(frames: Sequence[DataFrame]) -> dict[dt.date, list[Row]]:
    """For each landing date, a row for each day on which its events happened. It refuses for the earliest fault."""
    if not frames:
        return {}
    wanted = [f"{mark(name)} AS {name}" for name in ("landed", "day", "time", "origin", "fault")]
    events = reduce(DataFrame.unionByName, (frame.selectExpr(*wanted) for frame in frames))
    per_day = events.groupBy("landed", "day").agg(
        F.min("fault").alias("fault"),
        F.count("*").alias("events"),
        F.expr(f"sum(origin & {2**31 - 1}) AS digest"),  # a sum, in which an event that came twice does not cancel out
        F.expr(f"sum(xxhash64(time) & {2**31 - 1}) AS time_digest"),
    )
    found = defaultdict(list)
    for row in sorted(per_day.collect(), key=lambda row: row["landed"]):
        if row["fault"]:
            raise refusal(row["landed"], row["fault"])
        found[dt.date.fromisoformat(row["landed"])].append(row)
    return found


def _batch(landed: dt.date, days: Mapping[dt.date, Row], table: str) -> Batch:
    return Batch(
        events=sum(row["events"] for row in days.values()),
        days=tuple(as_ranges(days)),
        digest=sum(row["digest"] for row in days.values()),
        late_digest=sum(row["time_digest"] for day, row in days.items() if day < landed),
        table=table,
    )
