"""Values as text, and text as keys."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from zipper_spark import sql
from zipper_spark.config_section import suggestion
from zipper_spark.errors import ConfigError

JSON_OPTIONS = (
    "map('ignoreNullFields', 'false', 'timestampFormat', \"yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX\", "
    "'timestampNTZFormat', \"yyyy-MM-dd'T'HH:mm:ss.SSSSSS\")"
)


def as_text(value: str, data_type: T.DataType) -> str:
    if isinstance(data_type, (T.StructType, T.ArrayType, T.MapType)):
        return f"to_json({value}, {JSON_OPTIONS})"
    return f"hex({value})" if isinstance(data_type, T.BinaryType) else f"CAST({value} AS string)"


def from_text(value: str, data_type: T.DataType) -> str:
    """NULL if the text is no value of that type."""
    return (
        f"unhex({value})" if isinstance(data_type, T.BinaryType) else f"try_cast({value} AS {sql.type_name(data_type)})"
    )


def matching(rows: DataFrame, pairs: Iterable[tuple[str, str | None]]) -> DataFrame:
    """The rows that have, in each named column, one of the values given for it."""
    fields, wanted = {field.name.lower(): field for field in rows.schema}, defaultdict(list)
    for name, value in pairs:
        if name.lower() not in fields:
            raise ConfigError(f"The table has no column {name!r}. {suggestion(name, rows.columns)}")
        field = fields[name.lower()]
        column = sql.name(field.name)
        wanted[column].append(
            f"{column} IS NULL" if value is None else f"{column} = {from_text(sql.text(value), field.dataType)}"
        )
    for tests in wanted.values():
        rows = rows.where(" OR ".join(tests))
    return rows
