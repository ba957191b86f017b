"""What is wrong with a row or a record, as a value. history/faults.py has the message for each kind."""

from __future__ import annotations

from typing import NamedTuple

from pyspark.sql import types as T

SHOWN = 200  # characters of a value that a fault keeps
# In a frame, a fault is the array of its fields. A nested struct would slow down every row that Python gives.
FAULT = T.ArrayType(T.StringType())
# The faults that `bad_rows: hold` holds. The others are about a file or a setting, and not about one row.
MAY_BE_HELD = (
    *("value", "number", "date", "timestamp", "timestamp_ntz"),
    *("record_value", "enum_number", "infinite_time", "nanoseconds"),
    *("null_steering", "event_time", "row_time", "impossible_day", "conflict"),
)


class Fault(NamedTuple):
    kind: str
    column: str = ""
    value: str = ""  # as the input has it
    expected: str = ""  # such as a type or an encoding
    row: str = ""  # the line or the record, where it helps to find the fault


class BadRecordError(Exception):
    """A record cannot be read. Its reader gives a row with the fault."""

    def __init__(self, kind: str, column: str = "", value: str = "", expected: str = "", row: str = "") -> None:
        super().__init__(kind)
        self.fault = Fault(kind, column, value, expected, row)


class AmbiguousError(ValueError):
    """A value has two readings. The argument is the kind of fault."""


def misfit_in_file(data_type: T.DataType, needs_offset: bool) -> str:
    """Gives the kind of fault that a file has if a value is not of this type."""
    if isinstance(data_type, T.NumericType):
        return "number"
    if needs_offset and isinstance(data_type, T.TimestampType):
        return "time_without_offset"
    return data_type.typeName() if data_type.typeName() in ("date", "timestamp", "timestamp_ntz") else "value"


def misfit_in_record(data_type: T.DataType, needs_offset: bool) -> str:
    """Gives the kind of fault that a capture tool's record has if a value is not of this type."""
    return "record_time_without_offset" if needs_offset and isinstance(data_type, T.TimestampType) else "record_value"
