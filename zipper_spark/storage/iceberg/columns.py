"""The columns and types that Iceberg takes."""

from __future__ import annotations

from pyspark.sql import types as T

from zipper_spark.errors import SchemaError
from zipper_spark.model.data_types import nested_types
from zipper_spark.model.schema import Schema
from zipper_spark.spark import sql

# Those of MetadataColumns.java. A table that has such a column cannot be merged into, or read whole.
_RESERVED = ("_file", "_pos", "_deleted", "_spec_id", "_partition", "_row_id", "_last_updated_sequence_number")
_STORABLE = (
    *(T.BooleanType, T.NumericType, T.StringType, T.CharType, T.VarcharType, T.BinaryType),
    *(T.DateType, T.TimestampType, T.TimestampNTZType, T.ArrayType, T.MapType, T.StructType),
)


def require_storable(added: Schema, has_variants: bool) -> None:
    for column in added:
        if column.name.lower() in _RESERVED:
            raise SchemaError(f"Iceberg keeps the name {column.name!r} for itself. Give it another in source.rename.")
        for inner in nested_types(column.dataType):
            if not (isinstance(inner, _STORABLE) or (has_variants and inner.typeName() == "variant")):
                raise SchemaError(
                    f"The Iceberg table cannot hold {inner.simpleString()}, which the column {column.name!r} has. "
                    "Nothing was changed. Cast it in source.query."
                )


def require_promotable(stored: Schema, widened: Schema) -> None:
    for column in widened:
        old, new = stored[column.name].dataType, column.dataType
        if isinstance(old, T.DecimalType) and isinstance(new, T.DecimalType) and old.scale != new.scale:
            raise SchemaError(
                f"Iceberg cannot change the scale of {column.name}, which is {sql.type_name(old)}. Nothing was "
                "changed. Copy the table with `zipper-spark convert`, and give it the wider type with --type."
            )


def stored_type(data_type: T.DataType) -> T.DataType:
    """Widens the integers that Iceberg lacks."""
    if isinstance(data_type, T.StructType):
        return T.StructType([T.StructField(field.name, stored_type(field.dataType)) for field in data_type])
    if isinstance(data_type, T.ArrayType):
        return T.ArrayType(stored_type(data_type.elementType))
    if isinstance(data_type, T.MapType):
        return T.MapType(stored_type(data_type.keyType), stored_type(data_type.valueType))
    return T.IntegerType() if isinstance(data_type, (T.ByteType, T.ShortType)) else data_type
