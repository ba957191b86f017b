"""Looking into Spark's types, and widening them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from pyspark.sql import types as T

from zipper_spark.errors import ConfigError, SchemaError
from zipper_spark.spark import sql
from zipper_spark.spark.sql import DECLARED_TYPE

_WIDENINGS = (["tinyint", "smallint", "int", "bigint"], ["float", "double"])
_SIMPLE = {
    data_type.simpleString(): data_type
    for data_type in (
        *(T.StringType(), T.BooleanType(), T.DateType(), T.TimestampType(), T.TimestampNTZType()),
        *(T.ByteType(), T.ShortType(), T.IntegerType(), T.LongType(), T.FloatType(), T.DoubleType()),
    )
}
_MAX_PRECISION = 38
_LONGEST_VARCHAR = 65_535  # Hive's


def simple_type(name: str) -> T.DataType:
    """Parses a type without nested ones, by its name in lower case. Spark's own parser would need a session."""
    found = re.fullmatch(r"decimal\((\d+)(?:,(\d+))?\)", name)
    if found and int(found[2] or 0) <= int(found[1]) <= _MAX_PRECISION:
        return T.DecimalType(int(found[1]), int(found[2] or 0))
    if name not in _SIMPLE:
        raise ConfigError(f"{name!r} is not a type such as bigint, double, decimal(18,2) or string.")
    return _SIMPLE[name]


def nested_types(data_type: T.DataType) -> Iterator[T.DataType]:
    yield data_type
    if isinstance(data_type, T.StructType):
        for field in data_type:
            yield from nested_types(field.dataType)
    elif isinstance(data_type, T.ArrayType):
        yield from nested_types(data_type.elementType)
    elif isinstance(data_type, T.MapType):
        yield from nested_types(data_type.keyType)
        yield from nested_types(data_type.valueType)


def nested_names(data_type: T.DataType) -> list[str]:
    return [name for inner in nested_types(data_type) if isinstance(inner, T.StructType) for name in inner.names]


def is_plain_parquet_name(name: str) -> bool:
    """Tells whether a name survives in the text of a Parquet schema, where these characters end a name."""
    return not re.search(r"[ ,;{}()\n\t=]", name)


def fits(given: T.DataType, stored: T.DataType) -> bool:
    """Tells whether `given` is the stored type, or a narrower one."""
    if isinstance(given, T.DecimalType) and isinstance(stored, T.DecimalType):
        return given.scale <= stored.scale and given.precision - given.scale <= stored.precision - stored.scale
    if isinstance(given, T.ArrayType) and isinstance(stored, T.ArrayType):
        return fits(given.elementType, stored.elementType)
    if isinstance(given, T.MapType) and isinstance(stored, T.MapType):
        return fits(given.keyType, stored.keyType) and fits(given.valueType, stored.valueType)
    if isinstance(given, T.StructType) and isinstance(stored, T.StructType):
        has_same_names = list(map(str.lower, given.names)) == list(map(str.lower, stored.names))
        return has_same_names and all(fits(a.dataType, b.dataType) for a, b in zip(given, stored))
    source, target = sql.type_name(given).lower(), sql.type_name(stored).lower()
    return source in (target, "void") or any(source in w and target in w[w.index(source) :] for w in _WIDENINGS)


def holding_both(stored: T.DataType, given: T.DataType) -> T.DataType | None:
    """Gives the narrowest type that a column can be widened to, so that it takes `given` too."""
    if isinstance(given, T.DecimalType) and isinstance(stored, T.DecimalType):
        scale = max(given.scale, stored.scale)
        precision = max(given.precision - given.scale, stored.precision - stored.scale) + scale
        return T.DecimalType(precision, scale) if precision <= _MAX_PRECISION else None
    return given if isinstance(given, T.AtomicType) and fits(stored, given) else None


def declared_length(column: T.StructField) -> tuple[str, int] | None:
    """Gives a length such as ("varchar", 20)."""
    found = re.fullmatch(r"(char|varchar)\((\d+)\)", column.metadata.get(sql.DECLARED_TYPE, ""))
    return (found[1], int(found[2])) if found else None


def declared_type(column: T.StructField) -> str:
    return str(column.metadata.get(sql.DECLARED_TYPE, sql.type_name(column.dataType)))


def is_char(column: T.StructField | None) -> bool:
    """Tells whether Spark fills the column's values with spaces."""
    return column is not None and declared_type(column).startswith("char(")


def widened(column: T.StructField, written: str) -> T.StructField | None:
    """Gives the column with the type that a user wrote. None if it has that type."""
    retyped = with_type(column, written)
    if declared_type(retyped) == declared_type(column):
        return None
    (kind, old_length), new = declared_length(column) or ("", 0), declared_length(retyped)
    if kind == "char" or not fits(column.dataType, retyped.dataType) or (new and not 0 < old_length < new[1]):
        raise SchemaError(
            f"{column.name} is {declared_type(column)}, and {declared_type(retyped)} is no wider integer, float, "
            "decimal or varchar. Nothing was changed. For another type, copy the table with `zipper-spark convert`."
        )
    return retyped


def with_type(column: T.StructField, written: str) -> T.StructField:
    name = re.sub(r"\s", "", written.lower())
    name = {"integer": "int", "long": "bigint"}.get(name, name)
    metadata = {key: value for key, value in column.metadata.items() if key != DECLARED_TYPE}
    if (found := re.fullmatch(r"varchar\(([1-9][0-9]*)\)", name)) and int(found[1]) <= _LONGEST_VARCHAR:
        name, metadata = "string", {**metadata, DECLARED_TYPE: name}
    return T.StructField(column.name, simple_type(name), column.nullable, metadata)
