"""Finding out from its data whether a table is a zipper table, and how it writes its starts and ends."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from zipper_spark.adoption import derived_survey
from zipper_spark.adoption.dated_columns import Dated, session_zone
from zipper_spark.adoption.survey import UPDATE_TIME, doubt_about, likely_keys, unique_among
from zipper_spark.config.shape import read_validity
from zipper_spark.errors import ConfigError
from zipper_spark.history.layout import Layout
from zipper_spark.history.time_values import time_in
from zipper_spark.model.date_column import DateColumn
from zipper_spark.model.dates import ISO
from zipper_spark.model.schema import Schema
from zipper_spark.model.table_config import TableConfig
from zipper_spark.model.time_column import TIME_TYPES, InstantColumn, TimeColumn
from zipper_spark.spark import sql

UNKNOWN = "UNKNOWN"
_START_NAME = re.compile(r"start|begin|^s_?d(ate|t)$|from|eff|开始|生效", re.IGNORECASE)
_END_NAME = re.compile(r"(^|_)end|end_?(date|time)|^e_?d(ate|t)$|_to($|_)|validto|until|expir|结束|失效", re.IGNORECASE)


@dataclass
class HistorySurvey:
    """Its values are those of a configuration. What could not be told has a line in `doubts`."""

    keys: list[str]
    validity: dict[str, Any] = field(default_factory=dict)
    derived: dict[str, Any] = field(default_factory=dict)
    partition_by: list[str] | None = None
    time_zone: str = ""
    updated_at: str = ""
    last_change: dt.date | None = None
    doubts: list[str] = field(default_factory=list)


def has_validity_names(rows: DataFrame) -> bool:
    return any(map(_START_NAME.search, rows.columns)) and any(map(_END_NAME.search, rows.columns))


def survey_history(
    rows: DataFrame, dated: list[Dated], partitioned_by: Sequence[str], keys: Sequence[str]
) -> HistorySurvey | None:
    """Guesses a zipper table's shape. It gives None if the table looks like a source."""
    partitions = [d for d in dated if any(map(d.column.is_named, partitioned_by))]
    end = _end_column(rows, dated, partitions)
    if end is None:
        return None
    copy = next((d for d in partitions if d != end and _tell_the_same(rows, end, d)), None)
    starts = _earlier_columns(rows, [d for d in dated if d not in (end, copy)], end)
    if end not in partitions and not copy:  # a source has its days in partitions that have no open end
        has_daily_copies = any(d not in starts[:1] and not d.is_monthly for d in partitions)
        if has_daily_copies or not any(_START_NAME.search(d.name) for d in starts):
            return None

    found = HistorySurvey(list(keys))
    if not keys:
        found.keys = _guess_keys(rows.drop(*(d.name for d in (copy, *starts[:1]) if d)), end, partitioned_by)
        found.doubts.append(doubt_about(found.keys))
    start, interval = _following_start(rows, found.keys, starts, end)
    is_proven = bool(end.far_future or interval or end in partitions or copy or "valid" in end.name.lower())
    if not interval and len(starts) > 1:
        found.doubts.append(f"validity.start is a guess among {[d.name for d in starts]}.")
    _describe_validity(found, rows, start, end, interval)
    if copy:
        _describe_copy(found, rows, copy, end)
    if start:
        _survey_versions(found, rows, partitioned_by)
    _describe_partitions(found, partitioned_by)
    # Contracts and subscriptions have starts and NULL ends too.
    return found if is_proven or found.derived else None


def _end_column(rows: DataFrame, dated: list[Dated], partitions: list[Dated]) -> Dated | None:
    ends = [d for d in dated if not d.is_monthly and (d.far_future or (d.has_nulls and _END_NAME.search(d.name)))]
    ends.sort(key=lambda d: (not _END_NAME.search(d.name), d in partitions, "valid" not in d.name.lower()))
    for partition in partitions:
        if partition.far_future or partition in ends:
            return next((d for d in ends if d == partition or _tell_the_same(rows, d, partition)), None)
    return next(iter(ends), None)


def _tell_the_same(rows: DataFrame, end: Dated, copy: Dated) -> bool:
    length = 7 if copy.is_monthly else 10
    one, other = (f"if({d.is_open}, '', left({d.column.moment()}, {length}))" for d in (end, copy))
    return bool(rows.selectExpr(f"avg(int({one} <=> {other})) > 0.95").collect()[0][0])


def _earlier_columns(rows: DataFrame, dated: list[Dated], end: Dated) -> list[Dated]:
    """Lists the columns that could be the start, the likeliest first."""
    candidates = [d for d in dated if d.latest and not (d.far_future or d.is_monthly)]
    last = f"if({end.is_open}, '9999-99-99', left({end.column.moment()}, 10))"
    tests = (f"avg(int(left({d.column.moment()}, 10) <= {last})) > 0.95" for d in candidates)
    passed = rows.selectExpr("count(*)", *tests).collect()[0][1:]
    return sorted(
        (d for d, is_earlier in zip(candidates, passed) if is_earlier),
        key=lambda d: (not _START_NAME.search(d.name), d.column.type != end.column.type, "valid" not in d.name.lower()),
    )


def _guess_keys(rows: DataFrame, end: Dated, partitioned_by: Sequence[str]) -> list[str]:
    """Guesses the keys. A surrogate key is unique among the open rows too, but it never repeats."""
    surrogates = filter(derived_survey.SURROGATE_NAME.search, rows.columns)
    options = likely_keys(rows.where(end.is_open).drop(end.name, *partitioned_by, *surrogates))
    never_repeating = unique_among(rows, options)
    return next((option for option in options if option not in never_repeating), options[0] if options else [])


def _following_start(rows: DataFrame, keys: list[str], starts: list[Dated], end: Dated) -> tuple[Dated | None, str]:
    """Finds the start that follows the previous version's end, by a day or at once, and the interval if that tells."""
    if not (starts and keys):
        return next(iter(starts), None), ""
    last = f"if({end.is_open}, '9999-99-99', {end.column.moment()})"
    pairs = rows.selectExpr(
        f"lag({last}) OVER (PARTITION BY {', '.join(map(sql.name, keys))} ORDER BY {last}) AS before",
        *(f"{start.column.moment()} AS s{n}" for n, start in enumerate(starts)),
    )
    next_day = "string(date_add(try_cast(left(before, 10) AS date), 1))"
    tests = (f"array(count_if(s{n} = {next_day}), count_if(s{n} = before))" for n in range(len(starts)))
    start, (closed, half_open) = max(zip(starts, pairs.selectExpr(*tests).collect()[0]), key=lambda pair: max(pair[1]))
    # Among half-open versions a gap of one day is a day's absence. Among closed ones, none is an overlap.
    if half_open > closed or (closed and not half_open):
        return start, "half_open" if half_open else "closed"
    return starts[0], ""


def _describe_validity(found: HistorySurvey, rows: DataFrame, start: Dated | None, end: Dated, interval: str) -> None:
    column = start.column if start and not end.latest else end.column  # an open end alone tells no format
    if start is None:
        found.doubts.append("No column has dates that lie before the end dates: set validity.start.")
    elif (start.column.type, start.column.format) != (end.column.type, column.format):
        found.doubts.append("Start and end differ in type or format. Make a view with both alike, and `convert` it.")
    if isinstance(column, TimeColumn):
        found.time_zone = session_zone(rows)
        found.doubts.append("time_zone is this Spark session's. Set the zone of your business day.")
        if interval == "closed":
            found.doubts.append("Versions end on the day before the next ones start. `adopt` says what to do.")
        interval = "half_open"
    elif not interval:
        found.doubts.append("No key's versions follow each other in one way, so validity.interval is not known.")
    found.validity = {
        "start": start.name if start else UNKNOWN,
        "end": end.name,
        "type": column.type,
        **({"format": column.format} if column.type == "string" else {}),
        "open_end": _open_end(rows, end),
        "interval": interval or UNKNOWN,
    }


def _open_end(rows: DataFrame, end: Dated) -> str | dt.date:
    column = end.column
    if isinstance(column, InstantColumn) and end.far_future:  # with its offset, it holds in any `time_zone`
        micros = rows.selectExpr(f"max(unix_micros({column.quoted}))").collect()[0][0]
        for hours in (0, -14):  # the instant may lie past the year 9999 in UTC
            with suppress(OverflowError):
                epoch = dt.datetime.fromtimestamp(0, dt.timezone(dt.timedelta(hours=hours)))
                return (epoch + dt.timedelta(microseconds=micros)).isoformat(" ")
    day = column.read(end.far_future or "") if isinstance(column, DateColumn) else None
    return day or end.far_future or "none"


def _describe_copy(found: HistorySurvey, rows: DataFrame, copy: Dated, end: Dated) -> None:
    column, open_end = copy.column, found.validity["open_end"]
    assert isinstance(column, DateColumn)
    found.validity.update(partition=column.name, partition_type=column.type, partition_format=column.format)
    is_plain = isinstance(open_end, dt.date) and copy.far_future == column.write(open_end)
    if not is_plain:
        found.validity["partition_open_end"] = copy.far_future or "none"


def _survey_versions(found: HistorySurvey, rows: DataFrame, partitioned_by: Sequence[str]) -> None:
    interval = found.validity["interval"].replace(UNKNOWN, "closed")
    try:
        validity = read_validity({**found.validity, "interval": interval}, found.time_zone, ())
    except ConfigError as error:
        found.doubts.append(str(error))
        return
    config = TableConfig("surveyed", tuple(found.keys), validity=validity)
    layout = Layout(Schema(rows.schema).without(column.name for column in config.managed_columns), config)
    versions = layout.pack_versions(rows)
    found.last_change = ISO.read(versions.select(F.max(layout.last_change)).collect()[0][0] or "")
    found.derived = derived_survey.roles(versions, layout, partitioned_by, found.doubts)
    if isinstance(validity.start, TimeColumn):
        _survey_starts(found, versions.where(layout.is_sound), validity.start, layout)


def _survey_starts(found: HistorySurvey, versions: DataFrame, start: TimeColumn, layout: Layout) -> None:
    """Looks for the column that the starts follow, if they have times of day."""
    timed = versions.where("length(since) > 10")
    slots = [
        slot
        for slot, column in layout.slots.items()
        if column.name != found.derived.get("start_copy")
        and (column.dataType.typeName() in TIME_TYPES or UPDATE_TIME.search(column.name))
    ]
    times = (
        f"{time_in(T.StructField(slot, layout.slots[slot].dataType), found.time_zone)} AS {slot}" for slot in slots
    )
    shares = (f"avg(int({start.moment_of(slot)} <=> since))" for slot in slots)
    count, *following = timed.selectExpr("since", *times).selectExpr("count(*)", *shares).collect()[0]
    if not count:
        return
    share, found.updated_at = max(zip(following, layout.names_of(slots)), default=(0, ""))
    if share <= 0.9:
        found.updated_at = ""
        found.doubts.append(
            "The starts have times of day, and follow no column. Set validity.grain: `event` if new ones come from a "
            "log or from `run --at`, or `day` if they may start at midnight."
        )
    if "dbt_scd_id" in layout.columns.lower_names:
        found.doubts.append("Unless dbt's snapshot sets `hard_deletes`, it never closes a key: `missing_keys: keep`.")


def _describe_partitions(found: HistorySurvey, partitioned_by: Sequence[str]) -> None:
    usual = found.validity.get("partition", found.validity["end"])
    flag = found.derived.get("current", {}).get("column", usual)
    known = {name.lower() for name in (usual, found.validity["end"], flag)}
    if others := [name for name in partitioned_by if name.lower() not in known]:
        found.doubts.append(
            f"The table is partitioned by {', '.join(others)}, which is neither its end date nor its current flag, "
            "so it cannot be adopted in place. Copy it with `zipper-spark convert`."
        )
    elif [name.lower() for name in partitioned_by] != [usual.lower()]:
        found.partition_by = list(partitioned_by)
