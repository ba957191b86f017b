"""Debezium's encodings of decimals, dates, times and bytes. A record's schema names them, or else the user must."""

from __future__ import annotations

import binascii
import datetime as dt
import re
from collections.abc import Callable, Mapping
from typing import Any

from pyspark.sql import types as T

from zipper_spark.records import scalars
from zipper_spark.records.faults import AmbiguousError
from zipper_spark.records.json_text import Number
from zipper_spark.records.message import Settings
from zipper_spark.records.scalars import EPOCH, Read

NANOSECONDS = {"millis": 10**6, "micros": 10**3, "nanos": 1}  # in each unit
BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}(?:[A-Za-z0-9+/][A-Za-z0-9+/=]|==)")
_PREFIXES = {"": "millis", "Micro": "micros", "Nano": "nanos"}  # of the logical types Time and Timestamp
_YEAR_1, _YEAR_10000 = -62_135_596_800 * 10**9, 253_402_300_800 * 10**9
_EPOCH_DAY = EPOCH.toordinal()
_INFINITIES = {
    **dict.fromkeys([9223372036825200000, 2**63 - 1], "infinity"),
    **dict.fromkeys([-9223372036832400000, -(2**63)], "-infinity"),
}
_HEX = re.compile(r"([0-9a-f]{2})+")
_PRIMITIVES = {"int8": "int", "int16": "int", "int32": "int", "int64": "bigint", "boolean": "boolean"}
_PRIMITIVES |= {"float": "float", "double": "double", "bytes": "binary"}


def reader(data_type: T.DataType, column: str, declared: Any, settings: Settings) -> Read:
    while declared and declared.get("type") == "array" and not isinstance(data_type, T.StringType):
        declared = declared.get("items")
    usual, kind = scalars.reader(data_type, settings.rules), _logical_type(declared or {})
    if isinstance(data_type, T.NumericType):
        return _number(usual, data_type, declared, settings.decimals)
    if isinstance(data_type, T.StringType):
        return _readable(kind, declared) if kind else usual
    if isinstance(data_type, T.DateType):
        return _date(usual, counts_days=declared is None or kind == "Date")
    if isinstance(data_type, (T.TimestampType, T.TimestampNTZType)):
        unit = _unit(kind, "Timestamp") if kind else settings.time_units.get(column.lower(), "")
        zone = settings.rules.zone or "UTC" if isinstance(data_type, T.TimestampType) else None
        return _timestamp(usual, column, unit, zone, kind if declared else None)
    return _bytes(declared) if isinstance(data_type, T.BinaryType) else usual


def spark_type(declared: Mapping[str, Any]) -> str:
    """Gives `init` a column's type in Spark's DDL."""
    kind, parameters = _logical_type(declared), declared.get("parameters") or {}
    if kind == "Decimal" and 0 <= int(parameters["scale"]) <= int(parameters.get("connect.decimal.precision", 38)):
        precision = int(parameters.get("connect.decimal.precision", 38))
        return f"decimal({precision},{parameters['scale']})" if precision <= 38 else "string"
    if kind.endswith(("Decimal", "Time", "NanoTimestamp")):
        return "string"
    if kind.endswith("Timestamp"):
        return "timestamp"
    return "date" if kind in ("Date", "IsoDate") else _PRIMITIVES.get(declared["type"], "string")


def _logical_type(declared: Mapping[str, Any]) -> str:
    """Gives the type's bare name. Kafka Connect and Debezium each have a package of such names."""
    return str(declared.get("name") or "").rpartition(".")[2]


def _unit(kind: str, ending: str) -> str:
    return _PREFIXES.get(kind.removesuffix(ending), "") if kind.endswith(ending) else ""


def _unscaled(encoded: Any, scale: Any) -> Number:
    """Decodes a decimal, which is its digits as a whole number, in base64."""
    if not (isinstance(encoded, str) and BASE64.fullmatch(encoded) and type(scale) is int and abs(scale) < 20_000):
        raise ValueError
    whole = int.from_bytes(binascii.a2b_base64(encoded), "big", signed=True)
    if scale <= 0:
        return Number(whole * 10**-scale)
    digits = str(abs(whole)).rjust(scale + 1, "0")
    return Number(f"{'-' * (whole < 0)}{digits[:-scale]}.{digits[-scale:]}")


def _decimal(declared: Any) -> Callable[[Any], Any]:
    """Decodes what the record itself says is a decimal."""
    scale = int(declared["parameters"]["scale"]) if _logical_type(declared or {}) == "Decimal" else None

    def decode(value: Any) -> Any:
        if isinstance(value, dict):  # a numeric without a declared scale: {"scale": 2, "value": "BNI="}
            return _unscaled(value.get("value"), value.get("scale"))
        return _unscaled(value, scale) if scale is not None and type(value) is str else value

    return decode


def _number(usual: Read, data_type: T.DataType, declared: Any, decimals: str) -> Read:
    decode = _decimal(declared)
    if isinstance(data_type, T.IntegralType) and not _logical_type(declared or {}):
        return usual
    if declared or not isinstance(data_type, T.DecimalType) or decimals == "text":
        return lambda value: usual(value if type(value) is int else decode(value))
    scale = data_type.scale

    def read(value: Any) -> Any:
        if type(value) is not str or not BASE64.fullmatch(value):
            return usual(decode(value))
        if decimals:
            return usual(_unscaled(value, scale))
        raise AmbiguousError("base64_decimal")

    return read


def _date(usual: Read, counts_days: bool) -> Read:
    def read(value: Any) -> Any:
        if type(value) is int and counts_days:
            return dt.date.fromordinal(_EPOCH_DAY + value).isoformat()
        return usual(value.removesuffix("Z") if type(value) is str else value)  # isostring writes 2024-03-05Z

    return read


def _timestamp(usual: Read, column: str, unit: str, zone: str | None, kind: str | None) -> Read:
    """Reads numbers that count the database's clock as if it showed UTC. `kind` is None without a schema."""
    suffix = "" if zone is None else "Z" if zone == "UTC" else f" {zone}"

    def read(value: Any) -> Any:
        if type(value) is not int:
            is_bare = kind == "IsoTimestamp" and type(value) is str  # its Z is not the database's
            if not is_bare:
                return usual(value)
            clock = scalars.clock_and_zone(value)[0]
        elif value in _INFINITIES:
            raise AmbiguousError("infinite_time")
        elif not unit and kind is not None:
            raise ValueError
        else:
            microseconds, rest = divmod(value * NANOSECONDS[unit or _only_unit(value)], 1000)
            if rest:
                raise AmbiguousError("nanoseconds")
            clock = EPOCH + dt.timedelta(0, 0, microseconds)
        return clock.isoformat() + suffix

    return read


def _only_unit(number: int) -> str:
    if number == 0 or not _YEAR_1 <= number * NANOSECONDS["micros"] < _YEAR_10000:
        return "nanos"
    raise AmbiguousError("time_without_unit")


def _readable(kind: str, declared: Any) -> Read:
    """Gives a reader for a string column, which spells the value as the database shows it."""
    decode, of_timestamp, of_time = _decimal(declared), _unit(kind, "Timestamp"), _unit(kind, "Time")

    def read(value: Any) -> str:
        if kind.endswith("Decimal"):
            return scalars.as_text(decode(value))
        if type(value) is not int:
            return scalars.as_text(value)
        if kind == "Date":
            return dt.date.fromordinal(_EPOCH_DAY + value).isoformat()
        if of_timestamp and value in _INFINITIES:
            return _INFINITIES[value]
        if of_timestamp:
            seconds, fraction = divmod(value * NANOSECONDS[of_timestamp], 10**9)
            return f"{EPOCH + dt.timedelta(seconds=seconds)}{_fraction(fraction)}"
        if of_time:  # MySQL's may be negative, or longer than a day
            seconds, fraction = divmod(abs(value) * NANOSECONDS[of_time], 10**9)
            clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
            return "-" * (value < 0) + clock + _fraction(fraction)
        return str(value)

    return read


def _fraction(nanoseconds: int) -> str:
    return f".{nanoseconds:09}".rstrip("0").rstrip(".")


def _bytes(declared: Any) -> Read:
    """Gives a reader of bytes. Hex is valid base64 too, but of real base64 only short values look like hex."""
    shortest = 16 if declared is None else 2 if declared.get("type") == "string" else None

    def read(value: Any) -> bytes:
        if shortest and type(value) is str and len(value) >= shortest and _HEX.fullmatch(value):
            raise AmbiguousError("hex_or_base64")
        return scalars.from_base64(value)

    return read
