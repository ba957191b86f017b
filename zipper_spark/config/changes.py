"""The keys under `changes`, and `time_zone`."""

from __future__ import annotations

import re
import zoneinfo
from dataclasses import replace
from itertools import combinations
from typing import Any

from zipper_spark.config.section import Section
from zipper_spark.errors import ConfigError
from zipper_spark.model.names import suggestion
from zipper_spark.model.table_config import ChangesConfig
from zipper_spark.sources.changes import tools

_CODE_KEYS = ["delete_values", "upsert_values", "truncate_values"]
_FLAT_KEYS = ["op_column", *_CODE_KEYS, "time_column"]
_RECORD_KEYS = ["record_column", "table", "columns", "decimals"]
_KEYS = [
    "format",
    *_FLAT_KEYS,
    *_RECORD_KEYS,
    "order_by",
    "late_days",
    "timestamp_zone",
    "keep_when_null",
    "null_values",
    "select",
]


def read_changes(values: Any, has_quiet_days: bool) -> ChangesConfig:
    section = Section(values, "changes", _KEYS)
    changes = _records(section) if section.has("format") else _flat(section)
    if section.has("late_days") and not (changes.has_times or has_quiet_days):
        raise ConfigError("changes.late_days needs event times. Set changes.time_column or changes.format.")
    kept = section.names("keep_when_null")
    keeps_all = isinstance(section.values.get("keep_when_null"), str) and kept[0].lower() == "all"
    return replace(
        changes,
        late_days=int(section.number("late_days", ChangesConfig.late_days, most=100_000, whole=True)),
        timestamp_zone=read_zone(section, "timestamp_zone"),
        keep_when_null=() if keeps_all else kept,
        keeps_all_when_null=keeps_all,
        null_values=section.texts("null_values"),
        select=_select(section.values.get("select")),
    )


def read_zone(section: Section, key: str) -> str:
    zone = section.text(key).strip()
    if not zone or re.fullmatch(r"UTC|[+-](0\d|1[0-4]):[0-5]\d", zone):
        return zone
    try:
        zoneinfo.ZoneInfo(zone)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        near = suggestion(zone, zoneinfo.available_timezones())
        hint = f" {near}" if near.startswith("Did you mean") else ""
        raise ConfigError(
            f'{section.prefix}{key} is {zone!r}, but must be a zone such as Asia/Shanghai, UTC or "+08:00".{hint}'
        ) from None
    return zone


def _records(section: Section) -> ChangesConfig:
    tool = section.choice("format", list(tools.BY_NAME))
    for key in filter(section.has, _FLAT_KEYS):
        raise ConfigError(f"changes.{key} is for a flat log. With `format: {tool}`, the records say that themselves.")
    if not section.text("columns"):
        raise ConfigError("changes.format needs changes.columns, such as `id bigint, name string`. `init` drafts them.")
    if section.has("decimals") and tool != "debezium":
        raise ConfigError("changes.decimals goes with `format: debezium` only.")
    return ChangesConfig(
        order_by=section.names("order_by"),
        optional=frozenset(),
        format=tool,
        record_column=section.text("record_column", ChangesConfig.record_column),
        table=section.text("table").strip(),
        columns=section.text("columns"),
        decimals=section.choice("decimals", ["base64", "text"], default=""),
    )


def _flat(section: Section) -> ChangesConfig:
    for key in filter(section.has, _RECORD_KEYS):
        raise ConfigError(f"changes.{key} goes with changes.format: {' | '.join(tools.BY_NAME)}.")
    op_column = section.text("op_column") if "op_column" in section.values else "op"
    names_codes = any(map(section.has, _CODE_KEYS))
    if not op_column and (section.has("upsert_values") or section.has("truncate_values")):
        raise ConfigError("changes.upsert_values and changes.truncate_values need changes.op_column.")
    for key in _CODE_KEYS:
        if isinstance(written := section.values.get(key), str) and "," in written:
            raise ConfigError(f"changes.{key} is the one code {written!r}. Write several as a list: [{written}].")
    codes = {key: section.names(key, ("D",) if key == "delete_values" else ()) for key in _CODE_KEYS}
    for one, other in combinations(codes, 2):
        if both := {code.strip().lower() for code in codes[one]} & {code.strip().lower() for code in codes[other]}:
            raise ConfigError(f"The code {min(both)!r} is in both changes.{one} and changes.{other}.")
    optional = set()
    if "op_column" not in section.values and not names_codes:
        optional.add("op")
    if "order_by" not in section.values:
        optional.add("seq")
    return ChangesConfig(
        op_column=op_column,
        delete_values=codes["delete_values"],
        order_by=section.names("order_by") if "order_by" in section.values else ("seq",),
        optional=frozenset(optional),
        upsert_values=codes["upsert_values"],
        truncate_values=codes["truncate_values"],
        time_column=section.text("time_column"),
    )


def _select(values: Any) -> dict[str, str]:
    section = Section(values, "changes.select", None)
    expressions = {str(name): section.text(name) for name in section.values if section.has(name)}
    if "" in expressions.values() or len({name.lower() for name in expressions}) < len(expressions):
        raise ConfigError("changes.select has an empty or repeated entry.")
    if lacking := [str(name) for name in section.values if not section.has(name)]:
        raise ConfigError(f"changes.select.{lacking[0]} has no SQL. To store NULL, write CAST(NULL AS string).")
    return expressions
