"""Keys that a user names, in the table's types."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any, Union

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from zipper_spark import sql
from zipper_spark.core.display import as_text, from_text
from zipper_spark.core.events import BAD_INPUT
from zipper_spark.core.layout import Layout
from zipper_spark.core.schema import fits, require_distinct_names
from zipper_spark.errors import ConfigError

ChosenKeys = Union[DataFrame, Iterable[Mapping[str, Any]]]


def key_frame(spark: SparkSession, keys: ChosenKeys, layout: Layout) -> DataFrame:
    """The distinct keys, in the working form. A value that does not fit its column fails the job."""
    columns = [layout.slots[slot] for slot in layout.key_slots]
    names = [column.name for column in columns]
    frame = keys if isinstance(keys, DataFrame) else _as_text_frame(spark, keys, names)
    require_distinct_names(frame.columns)
    given = {field.name.lower(): field.dataType for field in frame.schema}
    if not given.keys() >= set(map(str.lower, names)):
        raise ConfigError(f"The keys need the columns {', '.join(names)}, and have {', '.join(frame.columns)}.")
    values = []
    for column in columns:
        value, data_type = sql.name(column.name), given[column.name.lower()]
        if not fits(data_type, column.dataType):
            typed = from_text(as_text(value, data_type), column.dataType)
            message = f"{BAD_INPUT}A value for the key {column.name!r} is no {column.dataType.simpleString()}: "
            failure = f"raise_error(concat({sql.text(message)}, {as_text(value, data_type)}))"
            value = f"if({value} IS NULL, NULL, coalesce({typed}, {failure}))"
        values.append(f"{value} AS {sql.name(column.name)}")
    return layout.pack(frame.selectExpr(*values)).selectExpr(*layout.key).distinct()


def _as_text_frame(spark: SparkSession, keys: Iterable[Mapping[str, Any]], names: list[str]) -> DataFrame:
    def written(value: Any) -> str | None:
        return None if value is None else value.hex() if isinstance(value, (bytes, bytearray)) else str(value)

    rows = []
    for key in keys:
        lowered = {name.lower(): value for name, value in key.items()} if isinstance(key, Mapping) else {}
        if lowered.keys() != set(map(str.lower, names)):
            raise ConfigError(f"Each key needs a value for exactly these columns: {', '.join(names)}.")
        rows.append([written(lowered[name.lower()]) for name in names])
    listed = F.explode(F.from_json(F.lit(json.dumps(rows)), "array<array<string>>")).alias("key")
    cells = (f"key[{position}] AS {sql.name(name)}" for position, name in enumerate(names))
    return spark.range(0, 1, 1, 1).select(listed).selectExpr(*cells)
