"""Reading a time out of a user's column: a timestamp, text, or a number since 1970."""

from __future__ import annotations

from pyspark.sql import types as T

from zipper_spark.history import faults, strict
from zipper_spark.records.message import FIRST_SECOND, LAST_SECOND
from zipper_spark.spark import sql

_MICROSECONDS_PER_UNIT = {1: "1000000", 10**3: "1000", 10**6: "1", 10**9: "0.001"}


def time_in(column: T.StructField, zone: str) -> str:
    """Gives SQL for a timestamp, or NULL if the value is no time. One without an offset is in `zone`."""
    value = sql.name(column.name)
    if isinstance(column.dataType, T.TimestampType):
        return value
    if isinstance(column.dataType, T.NumericType):
        return _from_epoch(value)
    to_microseconds = f"regexp_replace(CAST({value} AS string), '([.][0-9]{{6}})[0-9]+', {sql.text('$1')})"
    written = strict.from_text("written", T.TimestampType(), strict.Spelling({"timezone": zone}))
    is_number = strict.matches("written", r"\d+(\.\d+)?")
    return strict.let("written", to_microseconds, f"if({is_number}, {_from_epoch('written')}, {written})")


def fault_of_row_time(slot: str, column: T.StructField, zone: str) -> str:
    """Gives SQL for a fault where the slot, which holds `updated_at`, has a value that is no time."""
    time = time_in(T.StructField(slot, column.dataType), zone)
    return faults.when(f"trim(string({slot})) != '' AND {time} IS NULL", "row_time", column.name, slot)


def _from_epoch(number: str) -> str:
    """Reads seconds, milliseconds, microseconds or nanoseconds, told apart by their size.

    Any other number gives NULL.
    """
    units = " ".join(
        f"WHEN epoch BETWEEN {FIRST_SECOND * per_second} AND {LAST_SECOND * per_second} THEN bigint(epoch * {factor})"
        for per_second, factor in _MICROSECONDS_PER_UNIT.items()
    )
    return strict.let("epoch", f"try_cast({number} AS decimal(26, 6))", f"timestamp_micros(CASE {units} END)")
