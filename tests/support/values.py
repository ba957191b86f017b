"""Decoding the values of cases.json."""

from __future__ import annotations

import re
from datetime import date, datetime, timezone
from decimal import Decimal
from typing import Any

from tests.support.model import Schema


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=timezone.utc)


FROM_TEXT = {"decimal": Decimal, "date": date.fromisoformat, "timestamp": utc, "binary": bytes.fromhex}
NATIVE = {"string": str, "boolean": bool, "tinyint": int, "smallint": int, "int": int, "bigint": int}


def split(text: str) -> list[str]:
    """Split at the commas outside brackets and backquotes."""
    parts, depth = [""], 0
    for token in re.findall(r"`[^`]*`|.", text):
        depth += (token in "<(") - (token in ">)")
        if token == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts]


def parse(ddl: str) -> Schema:
    fields = [re.findall(r"^(`[^`]*`|\w+)[:\s]\s*(.+)$", part)[0] for part in split(ddl)]
    return [(name.strip("`"), type_.lower().replace(" ", "")) for name, type_ in fields]


def decode(value: Any, type_: str) -> Any:
    """Turn a JSON value into the Python value of a Spark type; raise if it is not one."""
    if value is None:
        return None
    head, inner = re.findall(r"^(\w+)[<(]?(.*?)[>)]?$", type_)[0]
    if head == "array":
        return [decode(v, inner) for v in value]
    if head == "map":
        return {k: decode(v, split(inner)[1]) for k, v in value.items()}
    if head == "struct":
        return {name: decode(value[name], t) for name, t in parse(inner)}
    if head in ("float", "double"):
        return float(value)
    if head in FROM_TEXT and isinstance(value, str):
        return FROM_TEXT[head](value)
    if type(value) is not NATIVE.get(head):
        raise ValueError(f"{value!r} is not a {type_}")
    return value


def decode_rows(rows: list[list[Any]], schema: Schema, extra: int = 0) -> list[list[Any]]:
    types = [t for _, t in schema]
    if any(len(row) != len(types) + extra for row in rows):
        raise ValueError(f"wrong row length in {rows}")
    return [[*map(decode, row, types), *row[len(types) :]] for row in rows]
