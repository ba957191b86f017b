"""What a capture tool's record says, in terms that all tools share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

from pyspark.sql import types as T

from zipper_spark.records.scalars import Read, Rules

SECOND, MINUTE, HOUR = 10**6, 60 * 10**6, 3600 * 10**6
# Seconds since 1970 in the years 1973 to 2191. In another unit the ranges do not meet, and 20240131 lies in none.
FIRST_SECOND, LAST_SECOND = 10**8, 7 * 10**9


class Place(NamedTuple):
    """Where a record stands in its log. The texts sort as the log does."""

    log: str = ""  # the server, if the record names it
    file: str = ""  # of a binlog: binlog.000007
    position: str | None = None
    detail: str = ""  # the likely order among the records of one position
    sent: int | None = None  # when the tool wrote it, by its own clock
    kind: str = "binlog"  # a key of LOGS in order/event.py


class Message(NamedTuple):
    action: str  # insert, read, update, delete, truncate; statement; start, of a snapshot; or skip
    table: Sequence[Any] = ()  # database, schema and table, as far as the tool has them
    time: Any = None  # since 1970
    place: Place = Place()
    rows: Sequence[tuple[Any, Any]] = ()  # each row, with its values before an update
    declared: Any = None  # what the record says of its columns
    statement: str = ""
    snapshot: str = ""  # of a read that belongs to a snapshot of the whole table: first, next or last


@dataclass(frozen=True)
class Settings:
    """The configuration, as far as it bears on values."""

    rules: Rules = field(default_factory=Rules)
    decimals: str = ""
    time_units: Mapping[str, str] = field(default_factory=dict)  # by the column's name in lower case


@dataclass(frozen=True)
class Sample:
    """What `init` learns from one record, beside its message."""

    types: Mapping[str, str] = field(default_factory=dict)  # in Spark's DDL, as far as the record declares them
    keys: Sequence[str] = ()


class Tool(NamedTuple):
    name: str
    # From a record to what it says. None for one that the tool never writes.
    message: Callable[[dict[str, Any]], Message | None]
    # From a message's `declared` to each column's part of it.
    declarations: Callable[[Any], Mapping[str, Any]]
    # The reader of a scalar, given its column's name and declaration.
    reader: Callable[[T.DataType, str, Any, Settings], Read]
    sample: Callable[[dict[str, Any]], Sample]
    has_whole_rows: bool = False  # before and after, so a field that it lacks is not in the table
    placeholders: Sequence[Any] = ()  # values that stand for "unchanged"
    splits_key_changes: bool = False  # into a delete and an insert with one position
    writes_local_times: bool = False


def sortable(*parts: Any) -> str:
    """Joins parts into text that sorts. Each part has its length before it, so that 100 sorts after 99."""
    return "".join(["0" if part is None else chr(48 + len(text := str(part))) + text for part in parts])


def microseconds(time: Any) -> int | None:
    """Reads seconds, milliseconds, microseconds or nanoseconds, told apart by their size."""
    if time is None:
        return None
    try:
        number = time if type(time) is int else Decimal(time)
        for per_second in (10**3, 1, 10**6, 10**9):
            if FIRST_SECOND * per_second <= number <= LAST_SECOND * per_second:
                return int(number * SECOND // per_second)
    except (TypeError, ValueError, ArithmeticError):
        pass
    return None
