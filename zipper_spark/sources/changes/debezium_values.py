"""Debezium's encodings of decimals, dates and times. A record's schema names them; without one, the value must."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pyspark.sql import types as T

from zipper_spark.core.strict import let, matches
from zipper_spark.sources.changes.tool import Field, index_of
from zipper_spark.spark import sql

_COLUMN = "struct<field: string, name: string, parameters: struct<scale: string>>"
SCHEMA = f"struct<fields: array<struct<field: string, fields: array<{_COLUMN}>>>>"
DECLARED = f"get(header.schema.fields, {index_of('header.schema.fields.field', 'after')}).fields"

_PER_SECOND = {"": 10**3, "Micro": 10**6, "Nano": 10**9}  # by the prefix of Time and Timestamp
_YEAR_1, _YEAR_1900, _YEAR_2200, _YEAR_10000 = -62_135_596_800, -2_208_988_800, 7_258_118_400, 253_402_300_800
_DAY = 86_400
_BASE64 = "(?:[A-Za-z0-9+/]{4}){0,5}[A-Za-z0-9+/]{2}(?:[A-Za-z0-9+/][A-Za-z0-9+/=]|==)"  # up to 18 bytes
_WHOLE_NUMBER = r"[+]?\d+"
_PRIMITIVES = {"int8": "int", "int16": "int", "int32": "int", "int64": "bigint", "boolean": "boolean"}
_PRIMITIVES |= {"float": "float", "double": "double", "bytes": "binary"}


def decoded(field: Field, decimals: str) -> str:
    if isinstance(field.column.dataType, T.NumericType):
        return _number_text(field, decimals)
    if isinstance(field.column.dataType, T.StringType):
        return f"if({field.declared}.name IS NULL, {field.text}, {_uncompiled(_readable_text(field))})"
    return field.text


def value(field: Field, otherwise: str) -> str:
    """A date or a time that is written as a number. Anything else is read in the usual way."""
    data_type, number = field.column.dataType, _whole_number(field)
    if isinstance(data_type, T.DateType):
        own = f"if(declared IS NULL OR {_is_named(field, 'Date')}, {_date(number)}, NULL)"
    elif isinstance(data_type, T.TimestampNTZType):
        own = _without_zone(_microseconds(field))
    elif isinstance(data_type, T.TimestampType):  # the database's clock, counted as if it showed UTC
        own = f"to_utc_timestamp(timestamp_micros({_microseconds(field)}), {sql.text(field.zone or 'UTC')})"
    elif isinstance(data_type, T.ArrayType) and isinstance(data_type.elementType, T.TimestampType):
        return f"if({field.raw} RLIKE '[\\\\[,] *-?[0-9]', NULL, {otherwise})"  # which would take them for seconds
    else:
        return otherwise
    return f"if({number} IS NULL, {_uncompiled(otherwise)}, {own})"


def advice(column: T.StructField) -> str:
    if isinstance(column.dataType, T.DecimalType):
        return "Without the record's schema, digits alone may be base64: set changes.decimals to base64 or text."
    if isinstance(column.dataType, (T.TimestampType, T.TimestampNTZType)):
        return (
            "Without the record's schema, a number may fit two units: declare it as bigint, and convert it in "
            "changes.select with timestamp_millis or timestamp_micros."
        )
    return ""


def assumed_scale(field: Field) -> str | None:
    column = field.column
    if not isinstance(column.dataType, T.DecimalType):
        return None
    note = (
        f"{column.name!r} comes as base64 without its scale, and was read with {column.dataType.scale} decimal "
        "place(s). If the database has the same, set `changes.decimals: base64`."
    )
    is_base64 = matches(field.raw, f'"(?!{_WHOLE_NUMBER}"){_BASE64}"')
    return f"if(declared IS NULL AND {is_base64}, {sql.text(note)}, NULL)"


def declared_types(schema: Mapping[str, Any]) -> dict[str, str]:
    """For `init`: the columns' types in Spark's DDL."""
    images = [image for image in schema.get("fields", []) if image.get("field") == "after"]
    return {column["field"]: _spark_type(column) for image in images for column in image.get("fields", [])}


def _spark_type(column: Mapping[str, Any]) -> str:
    name, parameters = column.get("name", "").rpartition(".")[2], column.get("parameters") or {}
    if name == "Decimal" and 0 <= int(parameters["scale"]) <= int(parameters.get("connect.decimal.precision", 38)):
        precision = int(parameters.get("connect.decimal.precision", 38))
        return f"decimal({precision},{parameters['scale']})" if precision <= 38 else "string"
    if name.endswith("Timestamp"):
        return "timestamp"
    if name.endswith(("Decimal", "Time")):
        return "string"
    return "date" if name == "Date" else _PRIMITIVES.get(column["type"], "string")


def _uncompiled(rare: str) -> str:
    """Spark interprets what is inside a lambda. Each task would otherwise take a second to generate the code."""
    return let("nothing", "0", rare)


def _is_named(field: Field, logical_type: str) -> str:
    """Kafka Connect and Debezium each have a package of such names."""
    return f"endswith({field.declared}.name, '.{logical_type}')"


def _whole_number(field: Field) -> str:
    return f"if(ascii({field.raw}) = 34, NULL, try_cast({field.raw} AS bigint))"


def _number_text(field: Field, decimals: str) -> str:
    """A decimal is its digits as a whole number in base64, unless the connector writes it as text or as a number."""
    raw, text, data_type = field.raw, field.text, field.column.dataType
    scale, is_bytes, unsure = (
        f"try_cast({field.declared}.parameters.scale AS int)",
        _is_named(field, "Decimal"),
        "false",
    )
    if isinstance(data_type, T.DecimalType) and decimals != "text":
        may_be_bytes = f"declared IS NULL AND {matches(text, _BASE64)}"
        scale, is_bytes = f"if(declared IS NULL, {data_type.scale}, {scale})", f"({is_bytes} OR {may_be_bytes})"
        if not decimals:
            unsure = f"ascii({raw}) = 34 AND {may_be_bytes} AND {matches(text, _WHOLE_NUMBER)}"
    # A numeric without a declared scale comes as {"scale": 2, "value": "BNI="}.
    has_own_scale = f"ascii({raw}) = 123"
    with_scale = f"named_struct('value', {text}, 'scale', {scale})"
    encoded = f"if({has_own_scale}, from_json({raw}, 'value string, scale int'), {with_scale})"
    is_encoded = f"{has_own_scale} OR ascii({raw}) = 34 AND {is_bytes}"
    return f"CASE WHEN {unsure} THEN NULL WHEN {is_encoded} THEN {let('encoded', encoded, _DIGITS)} ELSE {text} END"


def _decimal_digits() -> str:
    """`encoded` as decimal text. It is in two's complement, and `conv` takes 64 bits at a time."""
    magnitude = "lpad(if(is_negative, translate(bytes, '0123456789ABCDEF', 'FEDCBA9876543210'), bytes), 36, '0')"
    high, low = (f"CAST(conv(substr(bits, {start}, 16), 16, 10) AS decimal(20))" for start in (5, 21))
    whole = f"string(try_add(try_multiply({high}, {2**64}), {low} + int(is_negative)))"
    padded = f"if(startswith(bits, '0000'), concat(repeat('0', encoded.scale), {whole}), NULL)"
    point = "length(whole) - encoded.scale"
    pointed = (
        f"concat(regexp_replace(left(whole, {point}), '^0+(?=[0-9])', ''), "
        f"if(encoded.scale > 0, concat('.', substr(whole, {point} + 1)), repeat('0', -encoded.scale)))"
    )
    signed = f"concat(if(is_negative, '-', ''), {let('bits', magnitude, let('whole', padded, pointed))})"
    as_hex = f"if({matches('encoded.value', _BASE64)}, hex(try_to_binary(encoded.value, 'base64')), NULL)"
    return let("bytes", as_hex, let("is_negative", "bytes >= '8'", signed))


_DIGITS = _decimal_digits()


def _readable_text(field: Field) -> str:
    """For a string column: the value as the database shows it."""
    name, number = f"{field.declared}.name", _whole_number(field)
    clock, of_day = (_without_zone(_in_declared_unit(field, kind)) for kind in ("Timestamp", "Time"))
    return (
        f"CASE WHEN endswith({name}, 'Decimal') THEN {_number_text(field, '')} "
        f"WHEN {number} IS NULL THEN {field.text} WHEN {_is_named(field, 'Date')} THEN string({_date(number)}) "
        f"WHEN endswith({name}, 'Timestamp') THEN string({clock}) "
        f"WHEN endswith({name}, 'Time') THEN nullif(regexp_extract(string({of_day}), '^1970-01-01 (.*)'), '') "
        f"ELSE {field.text} END"
    )


def _date(days: str) -> str:
    is_a_date = f"{days} BETWEEN {_YEAR_1 // _DAY} AND {_YEAR_10000 // _DAY - 1}"
    return f"if({is_a_date}, date_from_unix_date(int({days})), NULL)"


def _without_zone(microseconds: str) -> str:
    return f"TIMESTAMP_NTZ '1970-01-01 00:00:00' + INTERVAL '0.000001' SECOND * ({microseconds})"


def _microseconds(field: Field) -> str:
    """Without a schema, the unit is the coarsest that gives a year up to 9999, if that year is a likely one."""
    cases, number = [], _whole_number(field)
    for per_second in _PER_SECOND.values():
        seconds = f"{number} DIV {per_second}"
        is_likely = f"{seconds} BETWEEN {_YEAR_1900} AND {_YEAR_2200} OR {seconds} >= {_YEAR_10000 - _DAY}"
        cases.append(f"WHEN {_is_a_time(number, per_second)} THEN if({is_likely}, {_scaled(number, per_second)}, NULL)")
    return f"CASE WHEN declared IS NOT NULL THEN {_in_declared_unit(field, 'Timestamp')} {' '.join(cases)} END"


def _in_declared_unit(field: Field, kind: str) -> str:
    number = _whole_number(field)
    cases = (
        f"WHEN {_is_named(field, prefix + kind)} AND {_is_a_time(number, unit)} THEN {_scaled(number, unit)}"
        for prefix, unit in _PER_SECOND.items()
    )
    return f"CASE {' '.join(cases)} END"


def _is_a_time(number: str, per_second: int) -> str:
    return f"{number} DIV {per_second} BETWEEN {_YEAR_1} AND {_YEAR_10000 - 1}"


def _scaled(number: str, per_second: int) -> str:
    if per_second > 10**6:
        return f"if({number} % 1000 = 0, {number} DIV 1000, NULL)"
    return f"{number} * {10**6 // per_second}"
