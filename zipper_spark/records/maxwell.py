"""Maxwell's records: one row each, in `data`, with the former values of the changed columns in `old`."""

from __future__ import annotations

import re
from typing import Any

from pyspark.sql import types as T

from zipper_spark.records import scalars
from zipper_spark.records.message import Message, Place, Sample, Settings, Tool, sortable

_ROW_ACTIONS = {"insert": "insert", "bootstrap-insert": "read", "update": "update", "delete": "delete"}
_OTHER_ACTIONS = {
    **dict.fromkeys(["truncate", "table-truncate"], "truncate"),
    **dict.fromkeys(["bootstrap-complete", "heartbeat"], "skip"),
    "bootstrap-start": "start",
}
_STATEMENT = re.compile(r"(table|database)-(create|alter|drop)|ddl")


def message(record: dict[str, Any]) -> Message | None:
    kind, table, time = str(record.get("type")), (record.get("database"), record.get("table")), record.get("ts")
    if kind == "bootstrap-insert":  # a position on it is that of the request for the bootstrap
        return Message("read", table, time, rows=[(record.get("data"), None)], snapshot="next")
    if action := _ROW_ACTIONS.get(kind):
        return Message(action, table, time, _place(record), [(record.get("data"), record.get("old"))])
    if _STATEMENT.fullmatch(kind):
        statement = record.get("sql") or (f"DROP TABLE `{table[1]}`" if kind == "table-drop" else "")
        return Message("statement", table, time, _place(record), statement=statement)
    return Message(_OTHER_ACTIONS[kind], table, time, _place(record)) if kind in _OTHER_ACTIONS else None


def _place(record: dict[str, Any]) -> Place:
    # A transaction's last row has `commit` in place of an xoffset.
    in_transaction = record.get("xid"), 1 if record.get("commit") else None, record.get("xoffset")
    server, (file, _, offset) = str(record.get("server_id") or ""), str(record.get("position") or "").rpartition(":")
    if file:
        return Place(server, file, sortable(file, offset, *in_transaction[1:]))
    # An xid is drawn when its transaction begins, so it need not follow the commits.
    return Place(server, detail=sortable(*in_transaction), kind="binlog" if record.get("xid") else "unnumbered")


def reader(data_type: T.DataType, column: str, declared: Any, settings: Settings) -> scalars.Read:
    return scalars.reader(data_type, settings.rules)


def sample(record: dict[str, Any]) -> Sample:
    return Sample(keys=record.get("primary_key_columns") or ())


TOOL = Tool("maxwell", message, lambda declared: {}, reader, sample)
