"""Debezium's change events in JSON, with or without Kafka Connect's `schema` and `payload` around them."""

from __future__ import annotations

import base64
import hashlib
import json
import uuid
from collections.abc import Mapping
from typing import Any

from pyspark.sql import types as T

from zipper_spark.model.table_config import ChangesConfig
from zipper_spark.sources.changes import debezium_values
from zipper_spark.sources.changes.tool import Envelope, Field, Sample, Tool, by_code, member

_ACTIONS = {"insert": ["c", "r"], "update": ["u"], "delete": ["d"], "truncate": ["t"], "skip": ["m"]}
# Each connector has some of these: MySQL, PostgreSQL, SQL Server and Db2, Oracle.
_POSITION = ["file", "pos", "row", "lsn", "commit_lsn", "change_lsn", "event_serial_no", "commit_scn", "scn"]
_SOURCE = ", ".join(f"{name} string" for name in ["db", "schema", "table", "ts_ms", *_POSITION])
_BODY = f"op string, ts_ms string, ddl string, status string, source struct<{_SOURCE}>"


def _field(name: str) -> str:
    return f"coalesce(header.payload.{name}, header.{name})"


_OP, _SOURCE_TIME = _field("op"), _field("source.ts_ms")
_IS_NO_EVENT = (
    f"{_OP} IS NULL AND ({_field('ddl')} IS NOT NULL OR array_contains(names, 'tablechanges') "
    f"OR {_field('status')} IN ('BEGIN', 'END') AND array_contains(names, 'event_count') "
    "OR size(array_except(names, array('ts_ms', 'ts_us', 'ts_ns', 'schema'))) = 0 "  # a heartbeat
    f"OR array_contains(names, 'payload') AND {member('payload')} IS NULL)"  # a tombstone
)
# Older releases leave a snapshot's time at 0. It is cut to the second, because MySQL's later events are too.
_SNAPSHOT_TIME = f"try_cast(coalesce(nullif({_SOURCE_TIME}, '0'), {_field('ts_ms')}) AS bigint) DIV 1000 * 1000"

_UNAVAILABLE = "__debezium_unavailable_value"
_IN_BASE64 = base64.b64encode(_UNAVAILABLE.encode()).decode()
_PLACEHOLDERS = [
    _UNAVAILABLE,
    _IN_BASE64,  # bytea
    [_UNAVAILABLE],  # arrays of text, bytea, numbers and UUIDs
    [_IN_BASE64],
    list(_UNAVAILABLE.encode()),
    list(map(float, _UNAVAILABLE.encode())),
    [str(uuid.UUID(bytes=hashlib.md5(_UNAVAILABLE.encode(), usedforsecurity=False).digest(), version=3))],
    {_UNAVAILABLE: _UNAVAILABLE},  # hstore, as a map and as JSON
    json.dumps({_UNAVAILABLE: _UNAVAILABLE}, separators=(",", ":")),
]


class Debezium(Tool):
    name = "debezium"
    header = f"{_BODY}, payload struct<{_BODY}>, schema {debezium_values.SCHEMA}"
    payload = "payload"
    envelope = Envelope(
        action=f"CASE {by_code(_OP, _ACTIONS)} WHEN {_IS_NO_EVENT} THEN 'skip' END",
        table_path=[_field(f"source.{name}") for name in ("db", "schema", "table")],
        time=f"if({_OP} = 'r', string({_SNAPSHOT_TIME}), {_SOURCE_TIME})",
        position=[*(_field(f"source.{name}") for name in _POSITION), f"if({_OP} = 'r', NULL, 1)"],
        images=(
            f"array(named_struct('row', if({_OP} = 'd', {member('before')}, {member('after')}), "
            f"'old', {member('before')}))"
        ),
        statement=_field("ddl"),
        has_position=f"coalesce({', '.join(_field(f'source.{name}') for name in _POSITION)}) IS NOT NULL",
        declared=debezium_values.DECLARED,
    )
    rows_schema = "before {row}, after {row}, payload struct<before: {row}, after: {row}>"
    rows = "array(parsed.before, parsed.after, parsed.payload.before, parsed.payload.after)"
    splits_key_changes = True
    old_lists_changes = False
    placeholders = tuple(json.dumps(value, separators=(",", ":")) for value in _PLACEHOLDERS)

    def decoded(self, field: Field, changes: ChangesConfig) -> str:
        return debezium_values.decoded(field, changes.decimals)

    def value(self, field: Field) -> str:
        return debezium_values.value(field, otherwise=super().value(field))

    def remark(self, field: Field, changes: ChangesConfig) -> str | None:
        return None if changes.decimals else debezium_values.assumed_scale(field)

    def advice(self, column: T.StructField) -> str:
        return f"{super().advice(column)} {debezium_values.advice(column)}"

    def sample(self, record: Mapping[str, Any]) -> Sample | None:
        body = record.get(self.payload) or record
        if not (isinstance(body, dict) and "op" in body and isinstance(body.get("source"), dict)):
            return None
        source, row = body["source"], body.get("after") or body.get("before")
        if not isinstance(row, dict):
            return None
        table = f"{source.get('schema') or source.get('db')}.{source.get('table')}"
        return Sample(table, row, debezium_values.declared_types(record.get("schema") or {}))
