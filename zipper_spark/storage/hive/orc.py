"""What ORC needs: a codec that Hive 3.1 reads, and values that come back as they were written."""

from __future__ import annotations

from pyspark.sql import SparkSession
from pyspark.sql import types as T

from zipper_spark.history.limits import Limit
from zipper_spark.model.data_types import nested_types
from zipper_spark.spark import sql

_CODECS_OF_HIVE_3 = ("NONE", "ZLIB", "SNAPPY", "LZO", "LZ4")

# ORC counts in the Julian calendar, which has no 5 to 14 October 1582, and does so in the JVM's time zone.
# It also loses the sign of the fraction in the last second before 1970.
_ALTERED = {
    "date": "{0} BETWEEN DATE'1582-10-05' AND DATE'1582-10-14'",
    "timestamp": "{0} BETWEEN TIMESTAMP'1582-10-04 00:00:00Z' AND TIMESTAMP'1582-10-16 00:00:00Z' "
    "OR unix_micros({0}) BETWEEN -999000 AND -1",
}


def readable_codec(spark: SparkSession) -> str:
    """Gives the session's codec, unless it is one that Hive 3.1 lacks, such as Spark 4's default, ZSTD."""
    codec = str(spark.conf.get("spark.sql.orc.compression.codec")).upper().replace("UNCOMPRESSED", "NONE")
    return codec if codec in _CODECS_OF_HIVE_3 else "SNAPPY"


def limit(value: str, column: T.StructField) -> Limit | None:
    if not any(inner.typeName() in _ALTERED for inner in nested_types(column.dataType)):
        return None
    reason = "ORC would store another date or time in its place. Change it in source.query, or use Parquet"
    return Limit(value, _is_altered(value, column.dataType), reason)


def _is_altered(value: str, data_type: T.DataType, depth: int = 0) -> str:
    def in_any(items: str, item_type: T.DataType) -> str:
        return f"exists({items}, item{depth} -> {_is_altered(f'item{depth}', item_type, depth + 1)})"

    if isinstance(data_type, T.StructType):
        tests = [_is_altered(f"{value}.{sql.name(field.name)}", field.dataType, depth) for field in data_type]
    elif isinstance(data_type, T.ArrayType):
        tests = [in_any(value, data_type.elementType)]
    elif isinstance(data_type, T.MapType):
        tests = [in_any(f"map_keys({value})", data_type.keyType), in_any(f"map_values({value})", data_type.valueType)]
    else:
        tests = [_ALTERED.get(data_type.typeName(), "false").format(value)]
    return f"({' OR '.join(tests)})"
