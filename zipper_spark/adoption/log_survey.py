"""Finding out from sample records which tool wrote a change log, and what its rows hold."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from zipper_spark.errors import ConfigError
from zipper_spark.model.names import suggestion
from zipper_spark.model.table_config import FILE_POSITION
from zipper_spark.records import tools
from zipper_spark.records.debezium_values import BASE64
from zipper_spark.records.message import Tool
from zipper_spark.records.table_names import TableNames, pattern_for
from zipper_spark.spark import sql

_SAMPLE_ROWS = 1_000
_LONGEST_RECORD = 100_000
_PLAIN = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_LIKELY_TIME = re.compile(r"(^|_)(at|on|ts|born|seen)$|time|date|gmt_|created|updated|modified", re.IGNORECASE)
_LIKELY_AMOUNT = re.compile(r"amount|amt|price|balance|total|cost|fee|rate|salary|money", re.IGNORECASE)
_UNITS_BY_SIZE = [(10**17, "nanos"), (4 * 10**14, "micros"), (10**11, "millis")]
_LIKELY_KEY = re.compile(r"(^|_)(id|key|no|code)$", re.IGNORECASE)


@dataclass(frozen=True)
class Sample:
    table: str
    row: Mapping[str, Any]
    types: Mapping[str, str]
    keys: Sequence[str]
    has_position: bool


@dataclass
class LogSurvey:
    tool: str
    record_column: str
    table: str
    columns: str = ""  # DDL
    keys: Sequence[str] = ()
    order_by: Sequence[str] = ()
    decimals: str = ""
    time_units: dict[str, str] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)


def survey_log(rows: DataFrame, keys: Sequence[str], is_file: bool) -> LogSurvey | None:
    """Samples a log, or gives None unless a column has a capture tool's records."""
    names = [column.name for column in rows.schema if isinstance(column.dataType, (T.StringType, T.BinaryType))]
    texts = (f"string({sql.name(name)})" for name in names)
    objects = (f"if(startswith(ltrim({text}), '{{'), left({text}, {_LONGEST_RECORD}), NULL)" for text in texts)
    sample = rows.selectExpr(*objects).take(_SAMPLE_ROWS) if names else []
    for position, name in enumerate(names):
        records = list(_objects(row[position] for row in sample))
        for tool in tools.BY_NAME.values():
            if samples := list(filter(None, (_sample(tool, record) for record in records))):
                tables = Counter(each.table for each in samples)
                found = LogSurvey(tool.name, name, pattern_for(list(tables), tables.most_common(1)[0][0]))
                ours = TableNames([found.table])
                own = [each for each in samples if ours.look_up(tuple(each.table.split(".")))[1]]
                if len(own) < len(samples):
                    found.doubts.append(f"changes.table is the most frequent of {sorted(tables)[:20]}.")
                if "*" in found.table:
                    found.doubts.append("changes.table takes tables that differ in a number for shards of one table.")
                _find_columns(found, own, keys)
                _find_order(found, own, [FILE_POSITION] if is_file else rows.columns)
                return found
    return None


def _sample(tool: Tool, record: dict[str, Any]) -> Sample | None:
    """Reads one record, or gives None unless it is one of this tool's records, with a row."""
    try:
        message, declared = tool.message(record), tool.sample(record)
    except (AttributeError, LookupError, TypeError, ValueError):  # another tool's, with other kinds of fields
        return None
    if not (message and message.rows and message.table[-1] and isinstance(row := message.rows[0][0], dict) and row):
        return None
    table = ".".join([str(part) for part in message.table if part][-2:])
    is_ordered = message.action == "read" or (message.place.position is not None and message.place.kind != "fetches")
    return Sample(table, row, declared.types, declared.keys, is_ordered)


def _objects(texts: Iterable[str | None]) -> Iterable[dict[str, Any]]:
    for text in filter(None, texts):
        try:
            yield json.loads(text, parse_float=Decimal)
        except ValueError:  # a load refuses it, and shows it
            continue


def _find_columns(found: LogSurvey, samples: Sequence[Sample], keys: Sequence[str]) -> None:
    declared = {name: type_ for each in samples for name, type_ in each.types.items()}
    names = list(dict.fromkeys(name for each in samples for name in each.row))
    types = {name: declared.get(name) or _guess([each.row.get(name) for each in samples]) for name in names}
    if found.tool == "debezium":
        types |= _encoded_columns(found, {n: [each.row.get(n) for each in samples] for n in names if n not in declared})
    found.columns = ", ".join(f"{name if _PLAIN.fullmatch(name) else sql.name(name)} {types[name]}" for name in names)
    if guessed := [name for name in names if name not in declared]:
        found.doubts.append(
            f"The records do not declare the types of {guessed}, so these come from their values. Compare "
            "changes.columns with the database: a decimal, a date or a time may look like text or a whole number."
        )
    for key in keys:
        if key.lower() not in map(str.lower, names):
            raise ConfigError(f"The records of {found.table} have no column {key!r}. {suggestion(key, names)}")
    found.keys = list(keys or next((each.keys for each in samples if each.keys), ()))
    if not found.keys:
        found.keys = sorted(filter(_LIKELY_KEY.search, names), key=lambda name: name.lower() != "id")[:1]
        found.doubts.append("`keys` must be the database's primary key, which the records do not name.")


def _encoded_columns(found: LogSurvey, values: Mapping[str, Sequence[Any]]) -> dict[str, str]:
    """Guesses which columns are times or decimals, for Debezium without its schema."""
    types = {}
    for name, column in values.items():
        given = [value for value in column if value is not None]
        if given and _LIKELY_TIME.search(name) and all(type(value) is int for value in given):
            if unit := next((unit for least, unit in _UNITS_BY_SIZE if max(map(abs, given)) >= least), ""):
                types[name], found.time_units[name] = "timestamp", unit
        elif given and _LIKELY_AMOUNT.search(name) and all(type(v) is str and BASE64.fullmatch(v) for v in given):
            types[name], found.decimals = "decimal(38,2)", "base64"
            found.doubts.append(f"{name!r} looks like a decimal, whose scale the records lack. Give it the database's.")
    if found.time_units:
        found.doubts.append("changes.time_unit comes from the size of the values. It follows the column's precision.")
    return types


def _guess(values: Sequence[Any]) -> str:
    given = [value for value in values if value is not None]
    kinds = set(map(type, given))
    if kinds == {bool}:
        return "boolean"
    if kinds == {int}:
        return "bigint" if max(map(abs, given)) < 2**63 else "decimal(38,0)"
    if kinds and kinds <= {int, Decimal}:
        scale = max(-int(Decimal(value).as_tuple().exponent) for value in given)
        return f"decimal(38,{scale})" if 0 <= scale <= 6 else "double"
    return "string"


def _find_order(found: LogSurvey, samples: Sequence[Sample], columns: Sequence[str]) -> None:
    if all(each.has_position for each in samples):
        return
    found.order_by = [name for name in columns if name == FILE_POSITION or name.lower().endswith("offset")][:1]
    need = "The records do not say in which order the events of one second came."
    if found.order_by:
        found.doubts.append(f"{need} changes.order_by assumes that {found.order_by[0]} does, for each key.")
    else:
        found.doubts.append(f"{need} Land Kafka's offset with each record, and name it in changes.order_by.")
