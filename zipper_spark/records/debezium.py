"""Debezium's change events in JSON, with or without Kafka Connect's `schema` and `payload` around them."""

from __future__ import annotations

import base64
import hashlib
import json
import uuid
from collections.abc import Mapping
from typing import Any

from zipper_spark.records import debezium_values
from zipper_spark.records.json_text import Number
from zipper_spark.records.message import SECOND, Message, Place, Sample, Tool, microseconds, sortable

_ACTIONS = {"c": "insert", "r": "read", "u": "update", "d": "delete", "t": "truncate"}
_HEARTBEAT = {"ts_ms", "ts_us", "ts_ns", "schema"}

UNAVAILABLE = "__debezium_unavailable_value"
_IN_BASE64 = base64.b64encode(UNAVAILABLE.encode()).decode()
PLACEHOLDERS = [
    UNAVAILABLE,
    _IN_BASE64,  # bytea
    UNAVAILABLE.encode().hex(),
    [UNAVAILABLE],  # arrays of text, bytea, numbers and UUIDs
    [_IN_BASE64],
    list(UNAVAILABLE.encode()),
    [Number(float(byte)) for byte in UNAVAILABLE.encode()],
    [str(uuid.UUID(bytes=hashlib.md5(UNAVAILABLE.encode(), usedforsecurity=False).digest(), version=3))],
    {UNAVAILABLE: UNAVAILABLE},  # hstore, as a map and as JSON
    json.dumps({UNAVAILABLE: UNAVAILABLE}, separators=(",", ":")),
]


def message(record: dict[str, Any]) -> Message | None:
    body = record.get("payload", record)
    if not isinstance(body, dict):
        return Message("skip") if body is None else None  # a tombstone
    op, source = body.get("op"), body.get("source")
    if op == "m" or body.keys() <= _HEARTBEAT or (body.get("status") in ("BEGIN", "END") and "event_count" in body):
        return Message("skip")
    if not isinstance(source, dict):
        return None
    table, time = (
        (source.get("db"), source.get("schema"), source.get("table") or source.get("collection")),
        source.get("ts_ms"),
    )
    snapshot, action = str(source.get("snapshot")).lower(), _ACTIONS.get(str(op))
    if action is None:
        if op is not None or not ("ddl" in body or "tableChanges" in body):
            return None
        if snapshot not in ("none", "false"):  # a snapshot describes each table by dropping and creating it
            return Message("skip")
        table = (table[0] or body.get("databaseName"), *table[1:])
        return Message("statement", table, time, _place(source, body, False), statement=body.get("ddl") or "")
    if action == "insert" and snapshot not in ("none", "false"):  # as older releases mark MySQL's snapshots
        action = "read"
    place, declared = _place(source, body, action == "read"), _declared(record) if body is not record else None
    rows = [(body.get("before"), None) if action == "delete" else (body.get("after"), body.get("before"))]
    if action != "read":
        return Message(action, table, time, place, rows, declared)
    # Older releases leave a snapshot's time at 0. It is cut to the second, because MySQL's later events are too.
    time = microseconds(time or body.get("ts_ms"))
    time = time and time // SECOND
    if snapshot == "incremental":  # it stands between the changes, at the moment when it was sent
        return Message(action, table, time, place._replace(position=None), rows, declared)
    part = next((end for end in ("first", "last") if snapshot.startswith(end)), "next")
    return Message(action, table, time, place, rows, declared, snapshot=part)


def _place(source: dict[str, Any], body: dict[str, Any], is_read: bool) -> Place:
    """Finds a record's place. A read comes before the changes at its position."""
    get, sent, is_change = source.get, microseconds(body.get("ts_ms")), None if is_read else 1
    connector = get("connector") or _connector_of(source)
    if connector in ("mysql", "mariadb"):
        file = str(get("file") or "")
        position = sortable(file, get("pos"), get("row") or 0, is_change) if file else None
        return Place(str(get("server_id") or ""), file, position, "", sent, "binlog" if file else "unnumbered")
    if connector == "postgresql":
        if get("lsn") is None:
            return Place(sent=sent, kind="unnumbered")
        return Place("", "", sortable(get("lsn"), is_change), "", sent, "commits")
    if connector in ("sqlserver", "db2"):  # SQL Server's change_lsn need not follow the order within a transaction
        kind = "readings" if connector == "db2" else "transactions"
        detail = sortable(get("change_lsn"), get("event_serial_no"))
        return Place("", "", sortable(get("commit_lsn") or get("change_lsn"), is_change), detail, sent, kind)
    if connector == "oracle":  # several changes share an SCN
        position = sortable(get("commit_scn") or get("scn"), is_change)
        detail = sortable(get("txSeq"), get("scn"), get("rs_id"), get("ssn"), get("lcr_position"))
        is_numbered = is_read or get("txSeq") or get("rs_id") or get("lcr_position")
        return Place("", "", position, detail, sent, "transactions" if is_numbered else "unnumbered")
    return Place(log=str(connector), kind="unchecked")


def _connector_of(source: Mapping[str, Any]) -> str:
    """Guesses the connector of a record whose `source` was cut down."""
    marks = {"lsn": "postgresql", "commit_lsn": "sqlserver", "scn": "oracle", "collection": "mongodb"}
    return next((connector for name, connector in marks.items() if name in source), "mysql")


def _declared(record: dict[str, Any]) -> Any:
    images = (record.get("schema") or {}).get("fields") or ()
    return next((image.get("fields") for image in images if image.get("field") == "after"), None)


def declarations(declared: Any) -> Mapping[str, Any]:
    return {column["field"]: column for column in declared or ()}


def sample(record: dict[str, Any]) -> Sample:
    return Sample({name: debezium_values.spark_type(each) for name, each in declarations(_declared(record)).items()})


TOOL = Tool(
    "debezium",
    message,
    declarations,
    debezium_values.reader,
    sample,
    has_whole_rows=True,
    placeholders=PLACEHOLDERS,
    splits_key_changes=True,
)
