"""Finding out from its data how a table is laid out."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from zipper_spark.model.date_column import DateColumn
from zipper_spark.model.dates import COMPACT, ISO, DatePattern
from zipper_spark.spark import sql

_PATTERNS = (COMPACT, ISO, DatePattern("yyyy/MM/dd"), DatePattern("yyyy.MM.dd"), DatePattern("yyyy_MM_dd"))
_FAR_FUTURE = dt.date(2050, 1, 1)
_SAMPLE_ROWS = 10_000
_START_NAME = re.compile(r"start|begin|^s_?d(ate|t)$|from|eff|开始|生效", re.IGNORECASE)
_END_NAME = re.compile(r"(^|_)end|^e_?d(ate|t)$|_to$|until|expir|结束|失效", re.IGNORECASE)
_KEY_NAME = re.compile(r"(^|_)(id|key|no|code)$|代码|编号", re.IGNORECASE)


class Dates(NamedTuple):
    column: DateColumn
    latest: dt.date


@dataclass
class Survey:
    """What could not be told stays None, or empty, and has a line in `doubts`."""

    keys: list[str] = field(default_factory=list)
    day: DateColumn | None = None  # of a source that holds many days
    is_history: bool = False
    start: DateColumn | None = None
    end: DateColumn | None = None
    partition: DateColumn | None = None
    open_end: dt.date | None = None
    interval: str | None = None
    last_change: dt.date | None = None
    doubts: list[str] = field(default_factory=list)


def survey(rows: DataFrame, partitioned_by: Sequence[str], keys: Sequence[str]) -> Survey:
    found, dates = Survey(keys=list(keys)), date_columns(rows)
    partition = next((d for d in dates if d.column.name.lower() in map(str.lower, partitioned_by)), None)
    unending = [d for d in dates if d.latest >= _FAR_FUTURE]
    has_named_start = any(_START_NAME.search(d.column.name) for d in dates if d not in unending)
    if partition in unending or (unending and has_named_start and not partition):
        _survey_history(found, rows, dates, partition or _by_name(unending, _END_NAME)[0], partition is not None)
        return found
    if any(map(_START_NAME.search, rows.columns)) and any(map(_END_NAME.search, rows.columns)):
        found.doubts.append(
            "This was taken for a source, as no end column has a far-future date. If it is a zipper table whose open "
            "rows end on NULL, 99999999 or a timestamp, copy it with a date such as 9999-12-31 there."
        )
    if partition:
        found.day = partition.column
        rows = _on(rows, partition).drop(partition.column.name)
    elif dates:
        names = ", ".join(repr(d.column.name) for d in dates)
        found.doubts.append(
            f"The table was taken for one day's snapshot. If it holds many, set source.date_column: {names}?"
        )
    _guess_keys(found, rows)
    return found


def _survey_history(found: Survey, rows: DataFrame, dates: list[Dates], last: Dates, is_partitioned: bool) -> None:
    others = [d for d in dates if d != last]
    ends = last.column.decode()
    tests = [f"avg(int({d.column.decode()} {sign} {ends})) > 0.95" for sign in ("<=>", "<=") for d in others]
    passed = rows.selectExpr("true", *tests).collect()[0][1:]
    copies = [d for d, is_copy in zip(others, passed) if is_copy]
    starts = [d for d, is_earlier in zip(others, passed[len(others) :]) if is_earlier and d.latest < _FAR_FUTURE]
    starts = _by_name(starts, _START_NAME)
    end = _by_name(copies, _END_NAME)[0] if copies and is_partitioned else last
    found.is_history, found.end, found.partition, found.open_end = True, end.column, last.column, last.latest
    if not is_partitioned:
        found.doubts.append("The table is not partitioned by its end date. `adopt` gives the SQL that copies it.")
    validity = {d.column.name for d in (last, end, *starts[:1])}
    _guess_keys(found, _on(rows, last).drop(*validity))
    if not starts:
        found.doubts.append("No column has dates that lie before the end dates: set validity.start.")
        return
    if found.keys:
        _survey_neighbours(found, rows, [d.column for d in starts])
    found.start = found.start or starts[0].column
    if found.interval is None:
        found.doubts.append("No key's versions follow each other in one way, so validity.interval is not known.")
        if len(starts) > 1:
            found.doubts.append(f"validity.start is a guess among {[d.column.name for d in starts]}.")
    closed_end = f"date_add(nullif({ends}, DATE'{last.latest}'), {int(found.interval != 'half_open')})"
    latest = rows.selectExpr(f"string(max(greatest({found.start.decode()}, {closed_end})))").collect()[0][0]
    found.last_change = ISO.read(latest or "")
    if (found.start.type, found.start.pattern) != (end.column.type, end.column.pattern):
        found.doubts.append("Start and end differ in type or format. Copy the table with both alike.")


def _survey_neighbours(found: Survey, rows: DataFrame, starts: list[DateColumn]) -> None:
    """The start column is the one that follows on from the previous version's end: by a day, or at once."""
    assert found.end
    end, keys = found.end.decode(), ", ".join(map(sql.name, found.keys))
    before = f"lag({end}) OVER (PARTITION BY {keys} ORDER BY {end})"
    gaps = rows.selectExpr(*(f"datediff({start.decode()}, {before}) AS g{n}" for n, start in enumerate(starts)))
    counts = gaps.selectExpr(*(f"array(count_if(g{n} = 1), count_if(g{n} = 0))" for n in range(len(starts))))
    start, (closed, half_open) = max(zip(starts, counts.collect()[0]), key=lambda pair: max(pair[1]))
    # Among half-open versions a gap of one day is a day's absence. Among closed ones, none is an overlap.
    if half_open > closed or (closed and not half_open):
        found.start, found.interval = start, "half_open" if half_open else "closed"


def _guess_keys(found: Survey, state: DataFrame) -> None:
    if found.keys:
        return
    plain = (T.StringType, T.IntegralType, T.DecimalType)
    names = [f.name for f in state.schema if isinstance(f.dataType, plain)]
    named = [name for name in names if _KEY_NAME.search(name)][:4]
    options = [*((name,) for name in named), *combinations(named, 2), *((n,) for n in names[:1] if n not in named)]
    tests = (f"count(DISTINCT struct({', '.join(map(sql.name, option))})) = count(*)" for option in options)
    has_rows, *is_unique = state.selectExpr("count(*) > 0", *tests).collect()[0]
    found.keys = next((list(option) for option, unique in zip(options, is_unique) if unique and has_rows), [])
    if found.keys:
        found.doubts.append(f"`keys` is a guess: {found.keys} is unique among the latest rows.")
    else:
        found.doubts.append("No likely column is unique among the latest rows: set `keys`, or run init with --key.")


def date_columns(rows: DataFrame) -> list[Dates]:
    """The columns in which nearly every value is a date."""
    candidates = []
    for column in rows.schema:
        kind = sql.type_name(column.dataType)
        patterns = {"string": _PATTERNS, "int": (COMPACT,), "date": (ISO,)}.get(kind, ())
        candidates += [DateColumn(column.name, kind, pattern) for pattern in patterns]
    shares = (f"count({c.decode()}) > 0.9 * count({c.quoted})" for c in candidates)
    is_date = rows.limit(_SAMPLE_ROWS).selectExpr("count(*)", *shares).collect()[0][1:]
    columns = [column for column, passed in zip(candidates, is_date) if passed]
    latest = rows.selectExpr("count(*)", *(f"string(max({c.decode()}))" for c in columns)).collect()[0][1:]
    return [Dates(column, day) for column, written in zip(columns, latest) if (day := ISO.read(written or ""))]


def _by_name(dates: list[Dates], likely: re.Pattern[str]) -> list[Dates]:
    return sorted(dates, key=lambda d: not likely.search(d.column.name))


def _on(rows: DataFrame, dates: Dates) -> DataFrame:
    return rows.where(f"{dates.column.quoted} = {dates.column.literal(dates.column.write(dates.latest))}")
