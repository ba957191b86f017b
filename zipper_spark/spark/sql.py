"""Putting names and values into Spark SQL so that they stay text."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from zipper_spark.errors import SchemaError

DECLARED_TYPE = "__CHAR_VARCHAR_TYPE_STRING"  # where Spark keeps the length of a string column
NTZ_MICROSECONDS = "yyyyMMddHHmmssSSSSSS"
_STABLE_JSON = "'timestampFormat', 'yyyyMMddHHmmssSSSSSS', 'timeZone', 'UTC', 'ignoreNullFields', 'true'"
# A quoted name, a string, or a word that is not a function's name.
_TOKEN = re.compile(r"""`((?:[^`]|``)+)`|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|(\w+)\b(?!\s*\()""")


def name(identifier: str) -> str:
    if "${" in identifier:  # Spark expands ${...} even between backquotes, and has no escape for it
        raise SchemaError(f"The name {identifier!r} contains '${{', which Spark takes for a variable. Rename it.")
    return "`" + identifier.replace("`", "``") + "`"


def table_name(dotted: str) -> str:
    return ".".join(name(part) for part in dotted.split("."))


def text(value: str) -> str:
    """Gives a string literal."""
    return "'" + re.sub(r"['\\$\n\r]", lambda found: f"\\u{ord(found.group()):04x}", value) + "'"


def one_of(expression: str, values: Iterable[str]) -> str:
    """Gives a condition, given the values as SQL."""
    listed = ", ".join(values)
    return f"{expression} IN ({listed})" if listed else "false"


def stable_json(struct: str, ntz_format: str = "") -> str:
    """Gives JSON that does not depend on the session's settings, and leaves NULLs out.

    Without `ntz_format`, a timestamp_ntz is cut to milliseconds.
    """
    options = _STABLE_JSON + (f", 'timestampNTZFormat', {text(ntz_format)}" if ntz_format else "")
    return f"to_json({struct}, map({options}))"


def from_stable_json(written: str, type_: str) -> str:
    return f"from_json({written}, {text(type_)}, map({_STABLE_JSON}))"


def type_name(data_type: T.DataType) -> str:
    """Gives the type as DDL. Unlike simpleString, it quotes nested names and drops lengths and collations."""
    if isinstance(data_type, T.StructType):
        return "struct<" + ",".join(f"{name(field.name)}:{type_name(field.dataType)}" for field in data_type) + ">"
    if isinstance(data_type, T.ArrayType):
        return f"array<{type_name(data_type.elementType)}>"
    if isinstance(data_type, T.MapType):
        return f"map<{type_name(data_type.keyType)},{type_name(data_type.valueType)}>"
    if isinstance(data_type, (T.StringType, T.CharType, T.VarcharType)):
        return "string"
    return data_type.simpleString()


def column_list(fields: Iterable[T.StructField]) -> str:
    return ", ".join(f"{name(field.name)} {type_name(field.dataType)}" for field in fields)


def parsed_columns(spark: SparkSession, columns: str) -> T.StructType:
    """Reverses `column_list`."""
    return spark.sql(f"SELECT CAST(NULL AS struct<{columns}>) AS row").select("row.*").schema


def column_definitions(fields: Iterable[T.StructField], longest_comment: int | None = None) -> str:
    """Lists the columns as `column_list` does, with their comments and lengths."""

    def comment(field: T.StructField) -> str:
        written = field.metadata.get("comment")
        return f" COMMENT {text(str(written)[:longest_comment])}" if written else ""

    def declared(field: T.StructField) -> str:
        length = field.metadata.get(DECLARED_TYPE, "")
        return str(length) if re.fullmatch(r"(var)?char\(\d+\)", length) else type_name(field.dataType)

    return ", ".join(f"{name(field.name)} {declared(field)}{comment(field)}" for field in fields)


def columns_named_in(expression: str, columns: Sequence[str]) -> list[str]:
    words = {(quoted.replace("``", "`") or word).lower() for quoted, word in _TOKEN.findall(expression)}
    return [column for column in columns if column.lower() in words]


def partitioned_by(names: Sequence[str]) -> str:
    return f"PARTITIONED BY ({', '.join(map(name, names))})" if names else ""


def table_properties(properties: Mapping[str, str]) -> str:
    return f"TBLPROPERTIES ({', '.join(f'{text(key)} = {text(value)}' for key, value in properties.items())})"


def partition(columns: Iterable[str], values: Iterable[str | None]) -> str:
    pairs = (f"{name(column)} = {'NULL' if value is None else text(value)}" for column, value in zip(columns, values))
    return f"PARTITION ({', '.join(pairs)})"


def unused_name(wanted: str, taken: Iterable[str]) -> str:
    lowered = {column.lower() for column in taken}
    while wanted.lower() in lowered:
        wanted += "_"
    return wanted


def lookup(spark: SparkSession, mapping: Mapping[str, str], key: str, value: str) -> DataFrame:
    """Gives a small two-column frame to join with. It travels as one literal, so it needs no Python worker."""
    entries = F.from_json(F.lit(json.dumps(dict(mapping))), "map<string,string>")
    return spark.range(0, 1, 1, 1).select(F.explode(entries).alias(key, value)).hint("broadcast")


def tagged(frame: DataFrame, expression: str, tags: Mapping[str, str], column: str, of: str = "string") -> DataFrame:
    """Adds `column` with the tag that `tags` gives each row's `expression`, `of` its type. Other rows are left out."""
    key = unused_name("tag_key", [*frame.columns, column])
    keyed = frame.selectExpr("*", f"{expression} AS {key}")
    typed = lookup(frame.sparkSession, tags, key, column).selectExpr(f"CAST({key} AS {of}) AS {key}", name(column))
    return keyed.join(typed, key, "inner").drop(key)
