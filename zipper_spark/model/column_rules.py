"""Fitting an input's columns to the table's."""

from __future__ import annotations

import datetime as dt
import shlex
from collections.abc import Mapping

from pyspark.sql import types as T

from zipper_spark.errors import ConfigError, SchemaError
from zipper_spark.model.data_types import fits, holding_both, nested_types
from zipper_spark.model.names import suggestion
from zipper_spark.model.schema import Schema
from zipper_spark.model.table_config import TableConfig


def extend(columns: Schema, given: Schema, expected: frozenset[str], config: TableConfig, day: dt.date) -> Schema:
    """Gives the table's columns once it has taken `given`. `expected` are the names that the input may not lack."""
    for name in given.names:
        if config.is_derived(name):
            raise SchemaError(
                f"The input for {day} has a column {name!r}, which the table derives itself. "
                "List it under `ignore` to leave the input's out, or rename it with source.rename."
            )
        if config.is_managed(name):
            raise SchemaError(
                f"The input for {day} has a column {name!r}, which is the name of a validity column. "
                "Rename it in source.query, or choose other names under `validity`."
            )
    for key in config.keys:
        if not given.has(key):
            raise SchemaError(f"The input for {day} lacks the key column {key!r}. {suggestion(key, given.names)}")
    lacking = sorted(n for n in expected if not (given.has(n) or config.is_retired(n) or config.is_derived(n)))
    if lacking and config.missing_columns == "error":
        raise SchemaError(
            f"The input for {day} lacks columns that the previous loaded date had: "
            f"{', '.join(lacking)}. Restore them, follow a new name with source.rename, list a dropped column under "
            "`retired`, or set `missing_columns: fill` to load NULLs."
        )
    added = []
    for column in given:
        known = columns.get(column.name)
        if known is None:
            _require_storable(column, config)
            comment = {name: value for name, value in column.metadata.items() if name == "comment"}
            added.append(T.StructField(column.name, column.dataType, metadata=comment))
        elif not (fits(column.dataType, known.dataType) or config.is_retired(column.name)):
            fix = "copy the table with `zipper-spark convert`, and give it that type with --type"
            if known.name in (wider := _wider_types(columns, given, config)):
                fix = f"run {widening_command(wider)}"
            raise SchemaError(
                f"Column {known.name!r} is {known.dataType.simpleString()} in the table, but "
                f"{column.dataType.simpleString()} in the input for {day}. Cast it in source.query, or {fix}."
            )
    return columns.extended(added)


def widening_command(types: Mapping[str, str]) -> str:
    options = (f"--widen {shlex.quote(f'{column}={type_}')}" for column, type_ in types.items())
    return f"`zipper-spark alter CONFIG {' '.join(options)}`"


def _wider_types(columns: Schema, given: Schema, config: TableConfig) -> dict[str, str]:
    """Lists the needed types all at once, since each `alter` writes the whole table."""
    pairs = ((known, given[known.name].dataType) for known in columns if given.has(known.name))
    return {
        known.name: wider.simpleString()
        for known, type_ in pairs
        if not (fits(type_, known.dataType) or config.is_retired(known.name))
        and (wider := holding_both(known.dataType, type_))
    }


def require_known_options(columns: Schema, config: TableConfig) -> None:
    """Refuses an option that names no column, since a typing slip must not turn tracking off."""
    options = {option: getattr(config, option) for option in ("keys", "track", "ignore", "overwrite", "latest_by")}
    options["changes.keep_when_null"] = config.changes.keep_when_null if config.changes else ()
    options["updated_at"] = [config.updated_at] if config.updated_at else ()
    for option, names in options.items():
        for name in names or ():
            if not columns.has(name) and not (option == "ignore" and config.is_derived(name)):
                raise ConfigError(
                    f"`{option}` names {name!r}, which neither the input nor the table has. "
                    + suggestion(name, columns.names)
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
        if isinstance(struct, T.StructType) and len(Schema(struct).lower_names) < max(1, len(struct.fields)):
            raise SchemaError(
                f"The new column {column.name!r} holds {struct.simpleString()[:200]}. A struct needs at least one "
                "field, and names that differ in more than letter case. Rebuild it in source.query."
            )
    is_compared = column.name.lower() in {name.lower() for name in config.keys + config.latest_by}
    if is_compared and kinds & {"map", "variant"}:
        raise SchemaError(f"Column {column.name!r} holds a map or variant, so it cannot be in `keys` or `latest_by`.")
