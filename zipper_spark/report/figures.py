"""The report's numbers. They come from the history as it stands, so corrections show."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.history.display import as_text
from zipper_spark.history.layout import Layout
from zipper_spark.model.dates import to_date
from zipper_spark.results import DayCounts

MAX_TIMELINE_VERSIONS = 1_000


class Version(NamedTuple):
    since: dt.date
    until: dt.date | None
    values: list[str | None]


class Timeline(NamedTuple):
    key: list[str | None]
    versions: list[Version]


@dataclass(frozen=True)
class Activity:
    days: list[DayCounts]
    updates_by_column: list[tuple[str, int]]  # the busiest first


@dataclass(frozen=True)
class Space:
    rows: int
    size: int
    bytes_per_row: float  # in the largest partition, whose files are most like a snapshot's


def activity(versions: DataFrame, loaded: Iterable[dt.date], layout: Layout) -> Activity:
    """Counts each day's changes. An update is a version that starts where its key's previous one ends."""
    fingerprints = ", ".join(layout.fingerprint_sql([slot]) for slot in layout.tracked) or "0"
    dates = (layout.validity.date_of(moment).alias(moment) for moment in ("since", "until"))
    narrow = versions.where(layout.spans_a_midnight).select(
        *layout.key, *dates, F.expr(f"array({fingerprints}) AS fingerprints")
    )
    order = f"OVER (PARTITION BY {', '.join(layout.key)} ORDER BY since)"
    compared = narrow.selectExpr("*", f"if(since = lag(until) {order}, lag(fingerprints) {order}, NULL) AS before")
    edges = compared.selectExpr("*", "stack(2, since, true, until, false) AS (date, is_start)")
    per_column = ", ".join(
        f"count_if(is_start AND fingerprints[{n}] != before[{n}])" for n in range(len(layout.tracked))
    )
    by_date = edges.where(f"date < {layout.validity.open_until}").groupBy("date")
    rows = by_date.agg(
        F.expr("array(count_if(is_start), count_if(NOT is_start), count_if(is_start AND before IS NOT NULL))"),
        F.expr(f"array({per_column or 0})"),
    ).collect()
    counts, days, keys = {to_date(date): counts for date, counts, _ in rows}, [], 0
    for date in sorted({*loaded, *counts}):
        starts, ends, updates = counts.get(date, (0, 0, 0))
        days.append(DayCounts(date, starts - updates, updates, ends - updates, keys - ends))
        keys += starts - ends
    columns = zip(layout.names_of(layout.tracked), map(sum, zip(*(row[2] for row in rows))))
    return Activity(days, sorted((column for column in columns if column[1]), key=lambda column: -column[1]))


def space(stored: DataFrame, layout: Layout) -> Space:
    label = f"{layout.partitioning.label_sql()} AS label"
    blocks = stored.selectExpr(label, "input_file_name()", "input_file_block_start()", "input_file_block_length() AS n")
    sizes = blocks.groupBy(*blocks.columns).count().groupBy("label").agg(F.sum("count"), F.sum("n")).collect()
    rows, size = max(((rows, size) for _, rows, size in sizes), default=(1, 0))
    return Space(sum(row[1] for row in sizes), sum(row[2] for row in sizes), size / rows)


def timelines(versions: DataFrame, keys: DataFrame, layout: Layout) -> list[Timeline]:
    def texts(slots: Iterable[str]) -> str:
        return f"array({', '.join(as_text(slot, layout.slots[slot].dataType) for slot in slots)})"

    chosen = versions.where(layout.spans_a_midnight).join(keys, layout.key, "left_semi").orderBy(*layout.key, "since")
    values = texts(slot for slot in layout.slots if slot not in layout.key_slots)
    until = f"nullif(until, {layout.validity.open_until})"
    rows = chosen.selectExpr(texts(layout.key_slots), "since", until, values).take(MAX_TIMELINE_VERSIONS)
    return [
        Timeline(
            key, [Version(to_date(row[1][:10]), to_date(row[2][:10]) if row[2] else None, row[3]) for row in group]
        )
        for key, group in groupby(rows, key=lambda row: row[0])
    ]
