"""Values as text, and text as keys."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from zipper_spark.errors import ConfigError
from zipper_spark.history import faults, strict
from zipper_spark.model.names import suggestion
from zipper_spark.model.schema import Schema
from zipper_spark.spark import sql

_TIME = "yyyy-MM-dd'T'HH:mm:ss.SSSSSS"
JSON_OPTIONS = (
    f"map('ignoreNullFields', 'false', 'timestampFormat', {sql.text(_TIME + 'XXX')}, "
    f"'timestampNTZFormat', {sql.text(_TIME)})"
)


def as_text(value: str, data_type: T.DataType) -> str:
    if isinstance(data_type, (T.StructType, T.ArrayType, T.MapType)):
        return f"to_json({value}, {JSON_OPTIONS})"
    return f"hex({value})" if isinstance(data_type, T.BinaryType) else f"CAST({value} AS string)"


def matching(rows: DataFrame, pairs: Iterable[tuple[str, str | None]]) -> DataFrame:
    """Keeps the rows that have, in each named column, one of the values given for it."""
    fields, wanted = Schema(rows.schema), defaultdict(list)
    for name, value in pairs:
        if not fields.has(name):
            raise ConfigError(f"The table has no column {name!r}. {suggestion(name, rows.columns)}")
        field = fields[name]
        column = sql.name(field.name)
        wanted[column].append(f"{column} IS NULL" if value is None else f"{column} = {_typed(rows, value, field)}")
    for tests in wanted.values():
        rows = rows.where(" OR ".join(tests))
    return rows


def _typed(rows: DataFrame, written: str, field: T.StructField) -> str:
    text = sql.text(written)
    if isinstance(field.dataType, T.StringType):
        return text
    if isinstance(field.dataType, (T.StructType, T.ArrayType, T.MapType)):
        raise ConfigError(f"--key takes plain values, and {field.name!r} is a {field.dataType.typeName()}.")
    value = strict.from_text(text, field.dataType, strict.Spelling())
    misfit = faults.misfit("key", field.name, field.dataType, text, value)
    faults.refuse_any("--key", rows.sparkSession.range(0, 1, 1, 1), [misfit])
    return value
