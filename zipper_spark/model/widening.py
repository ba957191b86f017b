"""Which types a column can be widened to, without changing a value."""

from __future__ import annotations

import re

from pyspark.sql import types as T

from zipper_spark.errors import SchemaError
from zipper_spark.model.data_types import declared_length, declared_type, fits, simple_type
from zipper_spark.spark.sql import DECLARED_TYPE

_LONGEST_VARCHAR = 65_535  # Hive's


def widened(column: T.StructField, written: str) -> T.StructField | None:
    """The column with the type that a user wrote. None if it has that type."""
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
