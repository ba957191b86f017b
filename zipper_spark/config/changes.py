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
from zipper_spark.model.table_config import BEFORE_IMAGES, ChangesConfig
from zipper_spark.records import tools
from zipper_spark.records.debezium_values import NANOSECONDS
from zipper_spark.spark.extensions import DELTA

_CODE_KEYS = ["delete_values", "upsert_values", "truncate_values", "skip_values"]
_FLAT_KEYS = ["op_column", *_CODE_KEYS, "time_column", "positions"]
_RECORD_KEYS = ["record_column", "table", "columns", "decimals", "time_unit"]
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
    tool = section.choice("format", [*tools.BY_NAME, DELTA.name], default="")
    if tool == DELTA.name:  # a kind of log, whatever the format of the history
        return _feed(section)
    changes = _records(section, tool) if tool else _flat(section)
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


def _feed(section: Section) -> ChangesConfig:
    for key in filter(section.has, (key for key in _KEYS if key not in ("format", "null_values", "select"))):
        raise ConfigError(f"changes.{key} does not go with `format: delta`, whose feed has whole rows in order.")
    return ChangesConfig(
        op_column="_change_type",
        delete_values=("delete", "update_preimage"),  # the row before an update stays only if its key has changed
        truncate_values=("truncate",),
        order_by=("_commit_version",),
        optional=frozenset(),
        time_column="_commit_timestamp",
        null_values=section.texts("null_values"),
        select=_select(section.values.get("select")),
        is_feed=True,
    )


def _records(section: Section, tool: str) -> ChangesConfig:
    for key in filter(section.has, _FLAT_KEYS):
        raise ConfigError(f"changes.{key} is for a flat log. With `format: {tool}`, the records say that themselves.")
    if not section.text("columns"):
        raise ConfigError("changes.format needs changes.columns, such as `id bigint, name string`. `init` drafts them.")
    for key in ("decimals", "time_unit"):
        if section.has(key) and tool != "debezium":
            raise ConfigError(f"changes.{key} goes with `format: debezium` only.")
    if isinstance(written := section.values.get("table"), str) and "," in written:
        raise ConfigError(f"changes.table is the one name {written!r}. Write several as a list: [{written}].")
    units = Section(section.values.get("time_unit"), "changes.time_unit", None)
    return ChangesConfig(
        order_by=section.names("order_by"),
        optional=frozenset(),
        format=tool,
        record_column=section.text("record_column", ChangesConfig.record_column),
        tables=tuple(name.strip() for name in section.names("table")) if section.values.get("table") else (),
        columns=section.text("columns"),
        decimals=section.choice("decimals", ["base64", "text"], default=""),
        time_units={
            str(name).lower(): units.choice(name, list(NANOSECONDS)) for name in units.values if units.has(name)
        },
    )


def _flat(section: Section) -> ChangesConfig:
    for key in filter(section.has, _RECORD_KEYS):
        raise ConfigError(f"changes.{key} goes with changes.format: {' | '.join(tools.BY_NAME)}.")
    op_column = section.text("op_column") if "op_column" in section.values else "op"
    names_codes = any(map(section.has, _CODE_KEYS))
    for key in filter(section.has, () if op_column else _CODE_KEYS[1:]):
        raise ConfigError(f"changes.{key} needs changes.op_column.")
    if section.has("positions") and section.text("time_column"):
        raise ConfigError("changes.positions is for a log without time_column. With it, an event's time comes first.")
    for key in _CODE_KEYS:
        if isinstance(written := section.values.get(key), str) and "," in written:
            raise ConfigError(f"changes.{key} is the one code {written!r}. Write several as a list: [{written}].")
    codes = {key: section.names(key, ("D",) if key == "delete_values" else ()) for key in _CODE_KEYS}
    for one, other in combinations(codes, 2):
        if both := {code.strip().lower() for code in codes[one]} & {code.strip().lower() for code in codes[other]}:
            raise ConfigError(f"The code {min(both)!r} is in both changes.{one} and changes.{other}.")
    for code in codes["upsert_values"]:
        if code.strip().lower() in BEFORE_IMAGES:
            raise ConfigError(f"{code!r} marks a row as it was before an update. Take it out of changes.upsert_values.")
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
        skip_values=codes["skip_values"],
        time_column=section.text("time_column"),
        positions=section.choice("positions", ["global", "per_batch"], default=""),
    )


def _select(values: Any) -> dict[str, str]:
    section = Section(values, "changes.select", None)
    expressions = {str(name): section.text(name) for name in section.values if section.has(name)}
    if "" in expressions.values() or len({name.lower() for name in expressions}) < len(expressions):
        raise ConfigError("changes.select has an empty or repeated entry.")
    if lacking := [str(name) for name in section.values if not section.has(name)]:
        raise ConfigError(f"changes.select.{lacking[0]} has no SQL. To store NULL, write CAST(NULL AS string).")
    return expressions
