"""Keys that a user names, in the table's types."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any, Union

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from zipper_spark.errors import ConfigError
from zipper_spark.history import faults, strict
from zipper_spark.history.display import as_text
from zipper_spark.history.layout import Layout
from zipper_spark.model.data_types import fits
from zipper_spark.model.schema import Schema, require_distinct_names
from zipper_spark.spark import sql

ChosenKeys = Union[DataFrame, Iterable[Mapping[str, Any]]]
_ORIGIN = "zipper.origin"


def key_frame(spark: SparkSession, keys: ChosenKeys, layout: Layout) -> DataFrame:
    """Gives the distinct keys, in the working form. A value that does not fit its column is refused."""
    columns = [layout.slots[slot] for slot in layout.key_slots]
    names = [column.name for column in columns]
    frame = keys if isinstance(keys, DataFrame) else _as_text_frame(spark, keys, names)
    require_distinct_names(frame.columns)
    if not all(map(Schema(frame.schema).has, names)):
        raise ConfigError(f"The keys need the columns {', '.join(names)}, and have {', '.join(frame.columns)}.")
    return layout.pack(_typed(frame, columns)).selectExpr(*layout.key, *layout.key_slots).distinct()


def with_origin(frame: DataFrame, keys: Iterable[str], origin: str) -> DataFrame:
    """Gives the key columns, marked with the file that a refusal should name."""
    return frame.select(*(F.col(sql.name(key)).alias(key, metadata={_ORIGIN: origin}) for key in keys))


def _typed(frame: DataFrame, columns: Iterable[T.StructField]) -> DataFrame:
    """Gives these columns of `frame`, in their types. A rounded key would be another row's key."""
    given = Schema(frame.schema)
    values, misfits = [], []
    for column in columns:
        value, data_type = sql.name(column.name), given[column.name].dataType
        if not fits(data_type, column.dataType):
            if isinstance(column.dataType, (T.StructType, T.ArrayType)):
                raise ConfigError(f"Give the key {column.name!r} in a DataFrame, as {column.dataType.simpleString()}.")
            text = as_text(value, data_type)
            value = strict.from_text(text, column.dataType, strict.Spelling())
            misfits.append(faults.misfit("key", column.name, column.dataType, text, value))
        values.append(f"{value} AS {sql.name(column.name)}")
    faults.refuse_any(frame.schema[0].metadata.get(_ORIGIN, "The list of keys"), frame, misfits)
    return frame.selectExpr(*values)


def _as_text_frame(spark: SparkSession, keys: Iterable[Mapping[str, Any]], names: list[str]) -> DataFrame:
    def written(value: Any) -> str | None:
        return None if value is None else value.hex() if isinstance(value, (bytes, bytearray)) else str(value)

    rows = []
    for key in keys:
        lowered = {name.lower(): value for name, value in key.items()} if isinstance(key, Mapping) else {}
        if lowered.keys() != set(map(str.lower, names)) or len(lowered) != len(key):
            raise ConfigError(f"Each key needs a value for exactly these columns: {', '.join(names)}.")
        rows.append([written(lowered[name.lower()]) for name in names])
    listed = F.explode(F.from_json(F.lit(json.dumps(rows)), "array<array<string>>")).alias("key")
    cells = (f"key[{position}] AS {sql.name(name)}" for position, name in enumerate(names))
    return spark.range(0, 1, 1, 1).select(listed).selectExpr(*cells)
