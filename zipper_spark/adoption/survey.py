"""Finding out from its data how a source table is laid out, and which columns are a table's keys."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from zipper_spark.adoption.dated_columns import Dated, day_columns, session_zone
from zipper_spark.history.events.marks import day_of
from zipper_spark.history.time_values import time_in
from zipper_spark.model.date_column import DateColumn
from zipper_spark.model.dates import ONE_DAY
from zipper_spark.spark import sql

_KEY_NAME = re.compile(r"(^|_)(id|key|no|code)$|代码|编号", re.IGNORECASE)


_FLAG = re.compile(r"_*(is_?)?(del|deleted?|removed)(_?(flag|mark|yn))?|是否删除|删除标[记志识]", re.IGNORECASE)
UPDATE_TIME = re.compile(r"update|modif|changed|^(m|u)time$|更新时间|修改时间", re.IGNORECASE)
_FLAG_VALUES = {"1": {"0", "1"}, "true": {"true", "false"}, "Y": {"y", "n"}, "yes": {"yes", "no"}}  # by what deletes


@dataclass(frozen=True)
class Increment:
    time_column: str
    flag: str
    deleted: str  # the flag's value in a deleted row


def survey_increment(rows: DataFrame, day: dt.date) -> Increment | None:
    """Tells an increment from one day's `rows`.

    A snapshot may have the same columns, but most of its rows are older.
    """
    flags: Sequence[str] = [name for name in rows.columns if _FLAG.fullmatch(name)]
    candidates = [field for field in rows.schema if UPDATE_TIME.search(field.name)]
    if not (flags and candidates):
        return None
    zone, flag = session_zone(rows), f"lower(trim(string({sql.name(flags[0])})))"
    recent = (f"avg(int(coalesce({day_of(time_in(c, zone), zone)} >= '{day - ONE_DAY}', false)))" for c in candidates)
    values, *shares = rows.selectExpr(f"slice(collect_set({flag}), 1, 3)", *recent).collect()[0]
    deleted = next((code for code, both in _FLAG_VALUES.items() if values and both.issuperset(values)), None)
    time = next((field.name for field, share in zip(candidates, shares) if share and share > 0.9), None)
    return Increment(time, flags[0], deleted) if time and deleted else None


@dataclass
class SourceSurvey:
    keys: list[str] = field(default_factory=list)
    day: DateColumn | None = None  # if it holds many days
    increment: Increment | None = None
    doubts: list[str] = field(default_factory=list)


def survey_source(
    rows: DataFrame, dated: list[Dated], partitioned_by: Sequence[str], keys: Sequence[str]
) -> SourceSurvey:
    found, days = SourceSurvey(list(keys)), day_columns(dated)
    found.day = day = next((column for column in days if any(map(column.is_named, partitioned_by))), None)
    if day:
        rows = rows.where(day.equals(day.quoted, day.write(days[day]))).drop(day.name)
        found.increment = survey_increment(rows, days[day])
    elif days:
        names = ", ".join(repr(column.name) for column in days)
        found.doubts.append(
            f"The table was taken for one day's snapshot. If it holds many, set source.date_column: {names}?"
        )
    if not keys:
        found.keys = next(iter(likely_keys(rows)), [])
        if found.increment and not found.keys:  # it may have several rows for a key
            found.keys = list(filter(_KEY_NAME.search, rows.columns))[:1]
            found.doubts.append("`keys` is a guess from the columns' names.")
            return found
        found.doubts.append(doubt_about(found.keys))
    return found


def likely_keys(state: DataFrame) -> list[list[str]]:
    """Lists the sets of columns that are unique in it, the likeliest first."""
    plain = (T.StringType, T.IntegralType, T.DecimalType)
    names = [f.name for f in state.schema if isinstance(f.dataType, plain)]
    named = [name for name in names if _KEY_NAME.search(name)][:4]
    options = [*((name,) for name in named), *combinations(named, 2), *((n,) for n in names[:1] if n not in named)]
    return unique_among(state, [list(option) for option in options])


def unique_among(rows: DataFrame, options: list[list[str]]) -> list[list[str]]:
    tests = (f"count(DISTINCT struct({', '.join(map(sql.name, option))})) = count(*)" for option in options)
    has_rows, *is_unique = rows.selectExpr("count(*) > 0", *tests).collect()[0]
    return [option for option, unique in zip(options, is_unique) if unique and has_rows]


def doubt_about(keys: list[str]) -> str:
    if keys:
        return f"`keys` is a guess: {keys} is unique among the latest rows."
    return "No likely column is unique among the latest rows: set `keys`, or run init with --key."
