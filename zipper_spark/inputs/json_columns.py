"""Giving the values that `records` has read their declared types."""

from __future__ import annotations

from collections.abc import Iterator

from pyspark.sql import types as T

from zipper_spark.history import faults, strict
from zipper_spark.history.strict import Spelling
from zipper_spark.records.faults import misfit_in_file
from zipper_spark.records.rows import carrier
from zipper_spark.records.scalars import Rules, is_left_to_spark
from zipper_spark.spark import sql

_PATTERNS = {"date": "dateformat", "timestamp": "timestampformat", "timestamp_ntz": "timestampntzformat"}


def rules_of(spelling: Spelling, keeps_spacing: bool) -> Rules:
    options = spelling.options
    return Rules(
        zone="" if spelling.needs_offset else options["timezone"],
        decimal_mark=spelling.decimal_mark,
        has_locale="locale" in options,
        may_round_floats=spelling.may_round_floats,
        float_words={options[option]: word for option, word in strict.FLOAT_WORDS.items() if option in options},
        keeps_spacing=keeps_spacing,
        left_to_spark=frozenset(name for name, option in _PATTERNS.items() if option in options),
    )


def rows_type(columns: T.StructType, marks: T.StructType) -> T.ArrayType:
    """Gives the type of what a reader gives for one text: rows with v0, v1, ... and the marks."""
    values = (T.StructField(f"v{n}", carrier(column.dataType)) for n, column in enumerate(columns))
    return T.ArrayType(T.StructType([*values, *marks]))


def typed(value: str, data_type: T.DataType, spelling: Spelling) -> str:
    """Gives SQL for the typed value.

    Python has checked most values, so a cast is exact. The others are NULL if they do not fit.
    """
    if not _has_unchecked_text(data_type, spelling):
        return value if carrier(data_type) == data_type else f"CAST({value} AS {sql.type_name(data_type)})"
    if isinstance(data_type, T.StructType):
        fields = (
            f"{sql.text(f.name)}, {typed(f'{value}.{sql.name(f.name)}', f.dataType, spelling)}" for f in data_type
        )
        return f"if({value} IS NULL, NULL, named_struct({', '.join(fields)}))"
    if isinstance(data_type, T.ArrayType):
        return f"transform({value}, item -> {typed('item', data_type.elementType, spelling)})"
    if isinstance(data_type, T.MapType):
        values = f"transform_values({value}, (name, item) -> {typed('item', data_type.valueType, spelling)})"
        return f"CAST({values} AS {sql.type_name(data_type)})"
    is_variant = data_type.typeName() == "variant"
    return f"try_parse_json({value})" if is_variant else strict.from_text(value, data_type, spelling)


def misfits(value: str, data_type: T.DataType, path: str, spelling: Spelling) -> Iterator[str]:
    """Gives SQL for a fault, or NULL, for each part of a value that Python has not checked."""
    if not _has_unchecked_text(data_type, spelling):
        return
    if isinstance(data_type, T.StructType):
        for field in data_type:
            yield from misfits(f"{value}.{sql.name(field.name)}", field.dataType, f"{path}.{field.name}", spelling)
    elif isinstance(data_type, (T.ArrayType, T.MapType)):
        items = value if isinstance(data_type, T.ArrayType) else f"map_values({value})"
        for fault in misfits("item", _inner_types(data_type)[0], f"{path}[]", spelling):
            yield f"array_min(transform({items}, item -> {fault}))"
    else:
        kind = misfit_in_file(data_type, spelling.needs_offset)
        yield faults.misfit(kind, path, data_type, value, typed(value, data_type, spelling))


def _has_unchecked_text(data_type: T.DataType, spelling: Spelling) -> bool:
    if inner := _inner_types(data_type):
        return any(_has_unchecked_text(each, spelling) for each in inner)
    return is_left_to_spark(data_type, rules_of(spelling, True))


def _inner_types(data_type: T.DataType) -> list[T.DataType]:
    if isinstance(data_type, T.StructType):
        return [field.dataType for field in data_type]
    if isinstance(data_type, T.ArrayType):
        return [data_type.elementType]
    return [data_type.valueType] if isinstance(data_type, T.MapType) else []
