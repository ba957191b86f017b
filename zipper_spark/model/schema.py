"""Fitting an input's columns to the table's."""

from __future__ import annotations

import datetime as dt
from collections import Counter
from collections.abc import Iterator, Sequence

from pyspark.sql import types as T

from zipper_spark.errors import ConfigError, SchemaError
from zipper_spark.model.names import suggestion
from zipper_spark.model.table_config import TableConfig
from zipper_spark.spark import sql

Columns = Sequence[T.StructField]
_WIDENINGS = (["tinyint", "smallint", "int", "bigint"], ["float", "double"])


def lower_names(columns: Columns) -> frozenset[str]:
    return frozenset(column.name.lower() for column in columns)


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


def require_distinct_names(names: Sequence[str]) -> None:
    for name, count in Counter(name.lower() for name in names).items():
        if count > 1:
            raise SchemaError(f"The input has {count} columns named {name!r} (letter case does not count). Rename one.")


def extend(columns: Columns, given: Columns, expected: frozenset[str], config: TableConfig, day: dt.date) -> Columns:
    """The table's columns once it has taken `given`. `expected` are the names that the input may not lack."""
    present, given_names = lower_names(given), [column.name for column in given]
    for name in given_names:
        if config.validity.is_validity_column(name):
            raise SchemaError(
                f"The input for {day} has a column {name!r}, which is the name of a validity column. "
                "Rename it in source.query, or choose other names under `validity`."
            )
    for key in config.keys:
        if key.lower() not in present:
            raise SchemaError(f"The input for {day} lacks the key column {key!r}. {suggestion(key, given_names)}")
    if config.missing_columns == "error" and expected - present:
        raise SchemaError(
            f"The input for {day} lacks columns that the previous loaded date had: "
            f"{', '.join(sorted(expected - present))}. Restore them, or set `missing_columns: fill` to load NULLs."
        )
    stored = {column.name.lower(): column for column in columns}
    for column in given:
        known = stored.get(column.name.lower())
        if known is None:
            _require_storable(column, config)
            comment = {name: value for name, value in column.metadata.items() if name == "comment"}
            stored[column.name.lower()] = T.StructField(column.name, column.dataType, metadata=comment)
        elif not fits(column.dataType, known.dataType):
            raise SchemaError(
                f"Column {known.name!r} is {known.dataType.simpleString()} in the table, but "
                f"{column.dataType.simpleString()} in the input for {day}. Cast it in source.query, or copy the "
                "table with the wider type and `adopt` the copy."
            )
    return list(stored.values())


def require_known_options(columns: Columns, config: TableConfig) -> None:
    """A typing slip in a column option must not turn tracking off."""
    for option in ("keys", "track", "ignore", "overwrite", "latest_by"):
        for name in getattr(config, option) or ():
            if name.lower() not in lower_names(columns):
                raise ConfigError(
                    f"`{option}` names {name!r}, which neither the input nor the table has. "
                    + suggestion(name, [column.name for column in columns])
                )


def _require_storable(column: T.StructField, config: TableConfig) -> None:
    kinds = {inner.typeName() for inner in nested_types(column.dataType)}
    if "void" in kinds:
        raise SchemaError(f"The new column {column.name!r} has no type, only NULLs. Cast it in source.query.")
    if any("interval" in kind for kind in kinds):
        raise SchemaError(
            f"The new column {column.name!r} holds an interval, which neither Hive nor Delta stores. "
            "Cast it to a number or a string in source.query."
        )
    for struct in nested_types(column.dataType):
        if isinstance(struct, T.StructType) and len(lower_names(struct.fields)) < max(1, len(struct.fields)):
            raise SchemaError(
                f"The new column {column.name!r} holds {struct.simpleString()[:200]}. A struct needs at least one "
                "field, and names that differ in more than letter case. Rebuild it in source.query."
            )
    is_compared = column.name.lower() in {name.lower() for name in config.keys + config.latest_by}
    if is_compared and kinds & {"map", "variant"}:
        raise SchemaError(f"Column {column.name!r} holds a map or variant, so it cannot be in `keys` or `latest_by`.")
