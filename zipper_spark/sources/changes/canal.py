"""Canal's flat messages: several rows each, with every value as text."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from pyspark.sql import types as T

from zipper_spark.core.strict import let
from zipper_spark.sources import json_values
from zipper_spark.sources.changes.tool import Envelope, Field, Sample, Tool, by_code, member
from zipper_spark.spark import sql

_ACTIONS = {
    "insert": ["INSERT", "INIT"],  # INIT is a row of the first full load, from services that imitate Canal
    "update": ["UPDATE"],
    "delete": ["DELETE"],
    "truncate": ["TRUNCATE"],
    "skip": [
        *("CREATE", "ALTER", "ERASE", "RENAME", "CINDEX", "DINDEX", "QUERY"),
        *("GTID", "XACOMMIT", "XAROLLBACK", "MHEARTBEAT", "HEARTBEAT", "TIDB_WATERMARK"),
    ],
}
_MYSQL_TYPES = {
    r"bigint.*unsigned.*": "decimal(20,0)",
    r"bigint.*|bit.*|int(eger)?\b.*unsigned.*": "bigint",
    r"(tiny|small|medium)?int(eger)?\b.*|year.*": "int",
    r"(float|double).*": "double",
    r"date": "date",
    r"(datetime|timestamp).*": "timestamp",
    r".*blob|(var)?binary.*": "binary",
}


def _rows(field: str) -> str:
    return json_values.inner_parts(member(field))


# Some writers put a deleted row in `old`.
_ROWS = f"coalesce({_rows('data')}, if(header.type = 'DELETE', olds, NULL))"
_IMAGES = f"transform({_ROWS}, (image, n) -> named_struct('row', image, 'old', get(olds, n)))"


class Canal(Tool):
    name = "canal"
    header = "database string, table string, type string, isDdl string, es string, id string, ts string, sql string"
    envelope = Envelope(
        action=f"CASE {by_code('header.type', _ACTIONS)} WHEN header.isDdl = 'true' THEN 'skip' END",
        table_path=["header.database", "header.table"],
        time="header.es",
        position=["header.id", "header.ts"],  # of the batch in which Canal fetched it, and when it was sent
        images=let("olds", _rows("old"), _IMAGES),
        statement="header.sql",
    )
    rows_schema, rows = "data array<{row}>, old array<{row}>", "flatten(array_compact(array(parsed.data, parsed.old)))"
    writes_local_times = True

    def value(self, field: Field) -> str:
        if isinstance(field.column.dataType, T.BinaryType):  # one character for each byte
            is_bytes = f"NOT {field.text} RLIKE " + sql.text(r"[^\x00-\xFF]")
            return f"if({is_bytes}, encode({field.text}, 'ISO-8859-1'), NULL)"
        return super().value(field)

    def sample(self, record: Mapping[str, Any]) -> Sample | None:
        rows = record.get("data")
        if not ({"database", "table", "es"} <= record.keys() and rows and isinstance(rows, list)):
            return None
        types = {name: _spark_type(mysql.lower()) for name, mysql in (record.get("mysqlType") or {}).items()}
        table = f"{record['database']}.{record['table']}"
        return Sample(table, rows[0], types, record.get("pkNames") or (), has_position=False)


def _spark_type(mysql: str) -> str:
    if decimal := re.match(r"decimal\((\d+), ?(\d+)\)", mysql):
        return f"decimal({decimal[1]},{decimal[2]})" if int(decimal[1]) <= 38 else "string"
    return next((spark for pattern, spark in _MYSQL_TYPES.items() if re.fullmatch(pattern, mysql)), "string")
