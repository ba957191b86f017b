"""Maxwell's records: one row each, in `data`, with the former values of the changed columns in `old`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from zipper_spark.sources.changes.tool import Envelope, Sample, Tool, by_code, member

_ACTIONS = {
    "insert": ["insert", "bootstrap-insert"],
    "update": ["update"],
    "delete": ["delete"],
    "truncate": ["truncate", "table-truncate"],
}
_IS_NO_ROW = "header.type RLIKE '^(bootstrap-(start|complete)|(table|database)-(create|alter|drop)|heartbeat|ddl)$'"


class Maxwell(Tool):
    name = "maxwell"
    header = (
        "database string, table string, type string, ts string, position string, xid string, xoffset string, "
        "commit string, sql string"
    )
    envelope = Envelope(
        action=f"CASE {by_code('header.type', _ACTIONS)} WHEN {_IS_NO_ROW} THEN 'skip' END",
        table_path=["header.database", "header.table"],
        time="header.ts",
        position=[
            "substring_index(header.position, ':', 1)",
            "substring_index(header.position, ':', -1)",
            "header.xid",
            "if(header.commit = 'true', 1, NULL)",  # a transaction's last row has this in place of an xoffset
            "header.xoffset",
        ],
        images=f"array(named_struct('row', {member('data')}, 'old', {member('old')}))",
        has_position="coalesce(header.position, header.xid) IS NOT NULL",
        statement="header.sql",
    )
    rows_schema, rows = "data {row}, old {row}", "array(parsed.data, parsed.old)"

    def sample(self, record: Mapping[str, Any]) -> Sample | None:
        if not ({"database", "table", "type", "ts"} <= record.keys() and isinstance(record.get("data"), dict)):
            return None
        table, keys = f"{record['database']}.{record['table']}", record.get("primary_key_columns") or ()
        has_position = "position" in record or record["type"] == "bootstrap-insert"
        return Sample(table, record["data"], keys=keys, has_position=has_position) if record["data"] else None
