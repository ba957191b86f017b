"""Canal's flat messages: several rows each, with every value as text."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from pyspark.sql import types as T

from zipper_spark.records import scalars
from zipper_spark.records.faults import AmbiguousError
from zipper_spark.records.message import Message, Place, Sample, Settings, Tool, microseconds, sortable

# INIT is a row of the first full load, from services that imitate Canal.
_ROW_ACTIONS = {"INSERT": "insert", "INIT": "read", "UPDATE": "update", "DELETE": "delete"}
_STATEMENTS = {"CREATE", "ALTER", "ERASE", "RENAME", "CINDEX", "DINDEX", "QUERY"}
_MARKERS = {"GTID", "XACOMMIT", "XAROLLBACK", "MHEARTBEAT", "HEARTBEAT", "TIDB_WATERMARK"}
_MYSQL_TYPES = {
    r"bigint.*unsigned.*": "decimal(20,0)",
    r"bigint.*|bit.*|int(eger)?\b.*unsigned.*": "bigint",
    r"(tiny|small|medium)?int(eger)?\b.*|year.*": "int",
    r"(float|double).*": "double",
    r"date": "date",
    r"(datetime|timestamp).*": "timestamp",
    r".*blob|(var)?binary.*": "binary",
}


def message(record: dict[str, Any]) -> Message | None:
    kind, table, time = str(record.get("type")), (record.get("database"), record.get("table")), record.get("es")
    # `id` numbers the fetches. It starts again with Canal, and a record that is sent again has a new one.
    place = Place(position=sortable(record.get("id")), sent=microseconds(record.get("ts")), kind="fetches")
    if action := _ROW_ACTIONS.get(kind):
        rows, olds = record.get("data"), record.get("old")
        if action == "delete" and not rows:  # some writers put a deleted row in `old`
            rows, olds = olds, None
        if not (isinstance(rows, list) and rows and isinstance(olds or [], list)):
            rows, olds = [None], None
        pairs, declared = list(zip_longest(rows, (olds or [])[: len(rows)])), record.get("mysqlType")
        if action == "read":
            return Message(action, table, time, place._replace(position=None), pairs, declared, snapshot="next")
        return Message(action, table, time, place, pairs, declared)
    if kind == "TRUNCATE":
        return Message("truncate", table, time, place)
    if kind in _STATEMENTS or str(record.get("isDdl")).lower() == "true":
        return Message("statement", table, time, place, statement=record.get("sql") or "")
    return Message("skip") if kind in _MARKERS else None


def reader(data_type: T.DataType, column: str, declared: Any, settings: Settings) -> scalars.Read:
    if isinstance(data_type, T.BinaryType):  # one character for each byte
        return lambda value: scalars.as_text(value).encode("iso-8859-1")
    listed = re.match(r"(enum|set)\b\s*(.*)", str(declared), re.IGNORECASE | re.DOTALL)
    if not (listed and isinstance(data_type, T.StringType)):
        return scalars.reader(data_type, settings.rules)
    words = [word.replace("''", "'") for word in re.findall(r"'((?:[^']|'')*)'", listed[2])]
    return lambda value: _in_words(scalars.as_text(value), words, is_set=listed[1].lower() == "set")


def _in_words(value: str, words: Sequence[str], is_set: bool) -> str:
    """Spells an ENUM or a SET. The binlog has its number or bits. Services that imitate Canal may send the words."""
    if not re.fullmatch(r"[0-9]+", value):
        return value
    number = int(value)
    if number >= (2 ** len(words) if is_set else len(words) + 1):
        raise AmbiguousError("enum_number")
    if is_set:
        return ",".join(word for bit, word in enumerate(words) if number >> bit & 1)
    return ["", *words][number]


def sample(record: dict[str, Any]) -> Sample:
    types = {name: _spark_type(mysql.lower()) for name, mysql in (record.get("mysqlType") or {}).items()}
    return Sample(types, record.get("pkNames") or ())


def _spark_type(mysql: str) -> str:
    if decimal := re.match(r"decimal\((\d+), ?(\d+)\)", mysql):
        return f"decimal({decimal[1]},{decimal[2]})" if int(decimal[1]) <= 38 else "string"
    return next((spark for pattern, spark in _MYSQL_TYPES.items() if re.fullmatch(pattern, mysql)), "string")


TOOL = Tool("canal", message, lambda declared: declared or {}, reader, sample, writes_local_times=True)
