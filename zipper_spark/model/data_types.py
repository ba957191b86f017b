"""Looking into Spark's types."""

from __future__ import annotations

from collections.abc import Iterator

from pyspark.sql import types as T

from zipper_spark.spark import sql

_WIDENINGS = (["tinyint", "smallint", "int", "bigint"], ["float", "double"])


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


def fits(given: T.DataType, stored: T.DataType) -> bool:
    """Is `given` the stored type, or a narrower one?"""
    if isinstance(given, T.DecimalType) and isinstance(stored, T.DecimalType):
        return given.scale <= stored.scale and given.precision - given.scale <= stored.precision - stored.scale
    source, target = sql.type_name(given).lower(), sql.type_name(stored).lower()
    return source in (target, "void") or any(source in w and target in w[w.index(source) :] for w in _WIDENINGS)
