"""Finding the columns of a table that hold dates or times."""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from zipper_spark.model.date_column import DateColumn
from zipper_spark.model.dates import COMPACT, ISO, DatePattern, MonthPattern
from zipper_spark.model.time_column import TIME_TYPES, time_column
from zipper_spark.model.validity import ValidityColumn
from zipper_spark.spark import sql

_FAR_FUTURE = "2050"
_SAMPLE_ROWS = 10_000
_DAYS = (COMPACT, ISO, DatePattern("yyyy/MM/dd"), DatePattern("yyyy.MM.dd"), DatePattern("yyyy_MM_dd"))
_MONTHS = (MonthPattern("yyyyMM"), MonthPattern("yyyy-MM"))
_TIMES = (
    *(f"yyyy-MM-dd HH:mm{rest}" for rest in ("", ":ss", ":ss.S", ":ss.SSS", ":ss.SSSSSS")),
    *("yyyy-MM-ddTHH:mm:ss", "yyyy/MM/dd HH:mm:ss", "yyyyMMddHHmmss"),
)


class Dated(NamedTuple):
    column: ValidityColumn
    latest: dt.date | None  # before the far future
    far_future: str | None  # its highest such value, as the session shows it. It need not be a date
    has_nulls: bool

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def is_monthly(self) -> bool:
        return isinstance(self.column, DateColumn) and self.column.is_monthly

    @property
    def is_open(self) -> str:
        """Gives SQL that tests for an open end in this column."""
        return _is_far(self.column) if self.far_future else f"{self.column.quoted} IS NULL"


def dated_columns(rows: DataFrame, partitioned_by: Collection[str] = ()) -> list[Dated]:
    """Finds the columns in which nearly every value is a date, a time or an open end.

    Months count only in partitions.
    """
    zone, partitions = session_zone(rows), set(map(str.lower, partitioned_by))
    readings = [c for field in rows.schema for c in _readings(field, zone, field.name.lower() in partitions)]
    shares = (f"array(count({c.moment()}), count_if(NOT {_is_nines(c)}))" for c in readings)
    counted = rows.limit(_SAMPLE_ROWS).selectExpr("count(*)", *shares).collect()[0][1:]
    # The sample may have only open rows, and so no values.
    columns = [column for column, (dates, values) in zip(readings, counted) if dates > 0.9 * values or not values]
    facts = (
        f"struct(left(max(if({_is_far(c)}, NULL, {c.moment()})), 10), "
        f"string(max(if({_is_far(c)}, {c.quoted}, NULL))), count({c.quoted}) < count(*), "
        f"count_if(NOT {_is_far(c)} AND {c.quoted} IS NOT NULL), count({c.moment()}))"
        for c in columns
    )
    found: dict[str, Dated] = {}
    for column, fact in zip(columns, rows.selectExpr("count(*)", *facts).collect()[0][1:]):
        latest, far_future, has_nulls, values, dates = fact
        if dates > 0.9 * values or not values:
            dated = Dated(column, ISO.read(latest or ""), far_future, has_nulls)
            if column.name not in found or (dates and not values):
                found[column.name] = dated
    return list(found.values())


def day_columns(found: list[Dated]) -> dict[DateColumn, dt.date]:
    """Finds the columns that could tell a source's days apart, each with its latest."""
    return {d.column: d.latest for d in found if isinstance(d.column, DateColumn) and d.latest and not d.is_monthly}


def session_zone(rows: DataFrame) -> str:
    return str(rows.sparkSession.conf.get("spark.sql.session.timeZone"))


def _readings(field: T.StructField, zone: str, may_be_month: bool) -> list[ValidityColumn]:
    name, kind = field.name, sql.type_name(field.dataType)
    patterns = {"string": _DAYS, "int": (COMPACT,), "bigint": (COMPACT,), "date": (ISO,)}.get(kind, ())
    if may_be_month:
        patterns += {"string": _MONTHS, "int": _MONTHS[:1]}.get(kind, ())
    formats = _TIMES if kind == "string" else [""] * (kind in TIME_TYPES)
    return [*(DateColumn(name, kind, p) for p in patterns), *(time_column(name, kind, zone, f) for f in formats)]


def _is_nines(column: ValidityColumn) -> str:
    """Gives SQL that spots 99999999 or 9999-99-99, or a timestamp that a zone has pushed into the year 10000."""
    return f"(CAST({column.quoted} AS string) RLIKE '^(9999[0-9/._-]{{2}}|[+]1)')"


def _is_far(column: ValidityColumn) -> str:
    return f"coalesce({_is_nines(column)} OR {column.moment()} >= '{_FAR_FUTURE}', false)"
