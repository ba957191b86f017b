"""The keys that give a table its shape: `validity`, `derived` and `partition_by`."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from zipper_spark.config.section import Section
from zipper_spark.errors import ConfigError
from zipper_spark.model.date_column import DATE_TYPES, DateColumn, date_column
from zipper_spark.model.dates import COMPACT, ISO, DatePattern, MonthPattern, to_date
from zipper_spark.model.derived import Derived, Flag, SurrogateKey, VersionNumber
from zipper_spark.model.instants import read_instant
from zipper_spark.model.managed_column import NULL, ManagedColumn
from zipper_spark.model.table_config import TableConfig
from zipper_spark.model.time_column import TIME_TYPES, InstantColumn, TextClockColumn, TimeColumn, time_column
from zipper_spark.model.validity import Validity, ValidityColumn

_VALIDITY_KEYS = [
    *("start", "end", "type", "format", "open_end", "interval", "grain"),
    *("partition", "partition_type", "partition_format", "partition_open_end"),
]
_INTEGERS = ["int", "bigint", "smallint", "tinyint"]


def read_validity(values: Any, zone: str, partition_by: tuple[str, ...] | None) -> Validity:
    section = Section(values, "validity", _VALIDITY_KEYS)
    start = _column(section, section.text("start", "sdate"), zone)
    end = replace(start, name=section.text("end", "edate"))
    has_times = isinstance(start, TimeColumn)
    interval = section.choice("interval", ["closed", "half_open"], "half_open" if has_times else "closed")
    grain = section.choice("grain", ["day", "event"])
    if has_times and interval == "closed":
        raise ConfigError("With times of day, validity.interval is half_open: a version ends when the next one starts.")
    if grain == "event" and not has_times:
        raise ConfigError("`grain: event` needs times of day. Set validity.type to timestamp.")
    open_end, open_as = _open_end(section, "open_end", end)
    end = replace(end, open_as=open_as)
    partition = _copy_of(end, section, partition_by) or end
    return Validity(start, end, partition, open_end, interval, grain, section.has("grain"))


def read_derived(values: Any, validity: Validity) -> Derived:
    section = Section(values, "derived", ["current", "version", "surrogate_key", "start_copy"])
    derived = Derived()
    if flag := _role(section, "current", "open", "closed"):
        derived = replace(derived, current=_flag(flag))
    if version := _role(section, "version", "first"):
        first = int(version.number("first", 1, most=1, whole=True))
        derived = replace(
            derived, version=VersionNumber(version.text("column"), version.choice("type", _INTEGERS), first)
        )
    if key := _role(section, "surrogate_key"):
        type_ = key.choice("type", ["string", "bigint"])
        derived = replace(derived, surrogate_key=SurrogateKey(key.text("column"), type_, key.has("type")))
    if section.has("start_copy"):
        derived = replace(derived, start_copy=replace(validity.start, name=section.text("start_copy")))
    return derived


def require_consistent_shape(config: TableConfig) -> None:
    validity, names = config.validity, [column.name.lower() for column in config.managed_columns]
    if validity.start.name.lower() in (validity.end.name.lower(), validity.partition.name.lower()):
        raise ConfigError("validity.start must differ from validity.end and validity.partition.")
    for name in names:
        if names.count(name) > 1:
            raise ConfigError(f"{name!r} is named twice under `validity` and `derived`.")
    candidates = (validity.end, *validity.copies, config.derived.current)
    allowed = [column for column in candidates if isinstance(column, (DateColumn, Flag))]
    for name in config.partition_by or ():
        if validity.has_times and validity.end.is_named(name):
            raise ConfigError(f"{name} has times of day. Partition by its date: name a column in validity.partition.")
        if not any(column.is_named(name) for column in allowed):
            raise ConfigError(
                f"`partition_by` names {name!r}. It takes the end column, validity.partition and derived.current "
                f"(here: {', '.join(column.name for column in allowed) or 'none of them'}), or [] for no partitions."
            )
    if validity.grain == "event" and config.changes and not config.changes.has_times:
        raise ConfigError("`grain: event` needs each event's time. Set changes.time_column or changes.format.")
    if config.updated_at:
        _require_usable_row_times(config)


def _require_usable_row_times(config: TableConfig) -> None:
    if not config.validity.has_times:
        raise ConfigError("`updated_at` needs times of day. Set validity.type to timestamp.")
    if config.has_event_times:
        raise ConfigError(
            "`updated_at` is for snapshots. To start versions at their events' times, set validity.grain to event."
        )
    for option in ("overwrite", "retired"):
        if config.updated_at.lower() in map(str.lower, getattr(config, option)):
            raise ConfigError(f"{config.updated_at!r} is `updated_at`, so it cannot be in `{option}`.")


def _column(section: Section, name: str, zone: str) -> ValidityColumn:
    type_, format_ = section.choice("type", [*DATE_TYPES, *TIME_TYPES]), section.text("format", COMPACT.pattern)
    if type_ in TIME_TYPES or (type_ == "string" and "HH" in format_):
        if not zone:
            raise ConfigError("Times of day need `time_zone`, such as Asia/Shanghai: it says where a day ends.")
        return time_column(name, type_, zone, format_)
    return date_column(name, type_, DatePattern(format_))


def _copy_of(end: ValidityColumn, section: Section, partition_by: tuple[str, ...] | None) -> DateColumn | None:
    """Gives the column for the end's date or month. A table that needs one for its partitions gets it unasked."""
    format_ = section.text("partition_format", end.format if isinstance(end, DateColumn) else ISO.pattern)
    is_monthly = "dd" not in format_.lower()
    name = section.text("partition", end.name)
    if end.is_named(name):
        name = f"{end.name}_month" if is_monthly else f"{end.name}_day"
        is_used = partition_by is None or name.lower() in map(str.lower, partition_by)
        if is_monthly and not is_used:
            raise ConfigError("validity.partition_format is a month. Name its column in validity.partition.")
        if not (is_used and (is_monthly or isinstance(end, TimeColumn))):
            return None
    if isinstance(end, TimeColumn):
        usual_type = "string" if section.has("partition_format") else "date"
    else:
        usual_type = "string" if is_monthly and end.type == "date" else end.type
    pattern = MonthPattern(format_) if is_monthly else DatePattern(format_)
    copy = date_column(name, section.choice("partition_type", DATE_TYPES, usual_type), pattern)
    if not section.has("partition_open_end"):
        return copy
    day, open_as = _open_end(section, "partition_open_end", copy)
    return replace(copy, open_as=open_as or copy.write(day))


def _open_end(section: Section, key: str, end: ValidityColumn) -> tuple[dt.date, str]:
    """Reads an open end: the date that stands for it, and what the column holds if that is something else."""
    written = section.text(key, str(Validity.open_end)).strip()
    if written.lower() in ("none", "null"):
        return Validity.open_end, NULL
    if isinstance(end, TextClockColumn) and section.has(key):  # older rows may have it in any spelling
        year = int(written[:4]) if written[:4].isdigit() else 0
        if year > dt.date.today().year + 1:
            return ISO.read(written[:10]) or COMPACT.read(written[:8]) or dt.date(year, 1, 1), written
    elif isinstance(end, TimeColumn):
        if instant := read_instant(written):
            if instant.tzinfo and not isinstance(end, InstantColumn):
                raise ConfigError(f"validity.{key} has an offset, which a {end.type} cannot hold.")
            zone = f" {end.zone}" if isinstance(end, InstantColumn) and not instant.tzinfo else ""
            as_written = f"{instant.isoformat(' ')}{zone}"
            return instant.date(), "" if as_written == end.write(instant.date()) else as_written
        return to_date(written), ""
    elif day := end.pattern.read(written) or ISO.read(written) or COMPACT.read(written):
        return day, ""
    elif _sorts_last(written, end):
        return Validity.open_end, written
    raise ConfigError(
        f"validity.{key} is {written!r}, which is not a date, and does not sort after every date of {end.name}. "
        "Use a date such as 9999-12-31, text such as 99999999, or `none` for NULL."
    )


def _sorts_last(written: str, end: DateColumn) -> bool:
    latest = end.write(dt.date(2999, 12, 31))
    if end.is_number:
        return written.isdigit() and int(latest) < int(written) < 2**31 and written[0] != "0"
    return end.type == "string" and written > latest


def _role(derived: Section, key: str, *options: str) -> Section | None:
    """Reads one derived column. A column's name alone is short for {column: name}."""
    if not derived.has(key):
        return None
    values = derived.values[key] if isinstance(derived.values[key], Mapping) else {"column": derived.text(key)}
    section = Section(values, f"derived.{key}", ["column", "type", *options])
    if not section.text("column"):
        raise ConfigError(f"derived.{key} needs `column`.")
    return section


def _flag(section: Section) -> Flag:
    if section.has("open") != section.has("closed"):
        raise ConfigError("derived.current needs both `open` and `closed`, or neither.")
    values = section.text("open", Flag.open), section.text("closed", Flag.closed)
    if values[0] == values[1] or "" in values:
        raise ConfigError("derived.current needs two different values for `open` and `closed`, and no empty one.")
    usual_type = "string"
    if {value.lower() for value in values} == {"true", "false"} and not section.has("type"):
        usual_type, values = "boolean", (values[0].lower(), values[1].lower())
    elif all(re.fullmatch(r"0|-?[1-9][0-9]{0,8}", value) for value in values):
        usual_type = "int"
    wanted = ManagedColumn("", section.choice("type", ["boolean", "string", *_INTEGERS], usual_type))
    flag = Flag(section.text("column"), "string", *values).typed_as(wanted.field.dataType)
    if flag.type != wanted.type:
        raise ConfigError(f"derived.current is of type {wanted.type}, which cannot hold {values[0]} and {values[1]}.")
    return flag
