"""What "equal" means for values, as SQL: exactly, and as a 64-bit fingerprint."""

from __future__ import annotations

from collections.abc import Iterable

from pyspark.sql import types as T

from zipper_spark.spark import sql

Typed = tuple[str, T.DataType]  # a SQL expression and its type


def comparable(value: str, data_type: T.DataType, depth: int = 0) -> str:
    """Gives a form of the value on which `<=>` is the rule. Spark cannot compare maps and variants as they are."""
    item = f"item{depth}"
    if isinstance(data_type, T.MapType):
        key = comparable(f"{item}.key", data_type.keyType, depth + 1)
        entry = f"named_struct('k', {key}, 'v', {comparable(f'{item}.value', data_type.valueType, depth + 1)})"
        return f"array_sort(transform(map_entries({value}), {item} -> {entry}))"
    if isinstance(data_type, T.ArrayType):
        return f"transform({value}, {item} -> {comparable(item, data_type.elementType, depth + 1)})"
    if isinstance(data_type, T.StructType):
        members = ", ".join(comparable(member, type_, depth) for member, type_ in _members(value, data_type))
        return f"if({value} IS NULL, NULL, struct({members}))"
    return f"to_json({value}, map('timeZone', 'UTC'))" if data_type.typeName() == "variant" else value


def fingerprint(values: Iterable[Typed], depth: int = 0) -> str:
    """Gives a hash that differs whenever the values do, but for a chance of 2**-64.

    xxhash64 skips NULLs and flattens nested values, so each value is preceded by a NULL flag, and each
    collection by its size. It already takes -0.0 for 0.0, and all NaNs for one.
    """
    terms = [term for value, data_type in values for term in _terms(value, data_type, depth)]
    return f"xxhash64({', '.join(terms or ['0'])})"


def _terms(value: str, data_type: T.DataType, depth: int) -> list[str]:
    item, is_null = f"item{depth}", f"isnull({value})"
    size = f"if({is_null}, 0, size({value}))"  # that of NULL depends on the session
    if isinstance(data_type, T.MapType):
        entry = fingerprint([(f"{item}.key", data_type.keyType), (f"{item}.value", data_type.valueType)], depth + 1)
        return [is_null, size, f"sort_array(transform(map_entries({value}), {item} -> {entry}))"]
    if isinstance(data_type, T.ArrayType):
        element = fingerprint([(item, data_type.elementType)], depth + 1)
        return [is_null, size, f"transform({value}, {item} -> {element})"]
    if isinstance(data_type, T.StructType):
        return [is_null, *(term for member in _members(value, data_type) for term in _terms(*member, depth))]
    return [is_null, comparable(value, data_type)]


def _members(value: str, struct: T.StructType) -> list[Typed]:
    return [(f"{value}.{sql.name(field.name)}", field.dataType) for field in struct]
