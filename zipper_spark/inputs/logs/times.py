"""A flat log's event times, as SQL. The session's time zone takes no part."""

from __future__ import annotations

from pyspark.sql import types as T

from zipper_spark.history import strict
from zipper_spark.records.message import FIRST_SECOND, LAST_SECOND
from zipper_spark.spark import sql

_MICROSECONDS_PER_UNIT = {1: "1000000", 10**3: "1000", 10**6: "1", 10**9: "0.001"}


def from_epoch(number: str) -> str:
    """Seconds, milliseconds, microseconds or nanoseconds, told apart by their size. Any other number gives NULL."""
    units = " ".join(
        f"WHEN epoch BETWEEN {FIRST_SECOND * per_second} AND {LAST_SECOND * per_second} THEN bigint(epoch * {factor})"
        for per_second, factor in _MICROSECONDS_PER_UNIT.items()
    )
    return strict.let("epoch", f"try_cast({number} AS decimal(26, 6))", f"timestamp_micros(CASE {units} END)")


def from_column(column: T.StructField, zone: str) -> str:
    """A time without an offset is one in `zone`. NULL if the value is no time."""
    value = sql.name(column.name)
    if isinstance(column.dataType, T.TimestampType):
        return value
    if isinstance(column.dataType, T.NumericType):
        return from_epoch(value)
    to_microseconds = f"regexp_replace(CAST({value} AS string), '([.][0-9]{{6}})[0-9]+', {sql.text('$1')})"
    written = strict.from_text("written", T.TimestampType(), strict.Spelling({"timezone": zone}))
    is_number = strict.matches("written", r"\d+(\.\d+)?")
    return strict.let("written", to_microseconds, f"if({is_number}, {from_epoch('written')}, {written})")
