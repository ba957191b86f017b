"""Columns of an existing table that its old job worked out from the history, and that a load would not keep right."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from zipper_spark.errors import ConfigError
from zipper_spark.history.layout import Layout
from zipper_spark.model.table_config import TableConfig
from zipper_spark.results import Finding

PROOF = 20  # with fewer closed versions, an ordinary column may follow the history by chance
# For a table whose history is too short to tell.
_FLAG_NAME = re.compile(
    r"(\w+_)?(is_?(current|latest)|(curr(ent)?|latest)_?(row_|rec(ord)?_)?(flag|flg|ind\w*))|current"
)
_VERSION_NAME = re.compile(r"((scd|row|record|dw)_)?(version|ver)(_?(no|nr|num|number))?")


def require_none(stored: DataFrame, layout: Layout, config: TableConfig) -> list[str]:
    """Refuses such columns if the configuration names them nowhere.

    It gives notes on those that may follow by chance.
    """
    versions = layout.pack_versions(stored)
    closed = versions.where(layout.is_sound & ~layout.is_open).limit(PROOF).count()
    named = {name.lower() for name in (*(config.track or ()), *config.ignore, *config.overwrite, *config.retired)}
    # Sources have columns named `version` too, so only a flag goes by its name alone.
    looks: dict[str, tuple[Callable[[DataFrame, Layout], list[str]], re.Pattern[str], str]] = {
        "current": (current_flags, re.compile(f"{_FLAG_NAME.pattern}|dp"), "a current flag"),
        "version": (partial(version_numbers, or_by_name=False), _VERSION_NAME, "a version number"),
    }
    causes, notes = [], []
    for role, (find, usual_name, kind) in looks.items():
        for name in [] if role in layout.derived.by_role else find(versions, layout):
            if name.lower() not in named and (closed == PROOF or usual_name.fullmatch(name.lower())):
                causes.append(f"{name!r} looks like {kind}: name it in `derived.{role}`.")
            elif name.lower() not in named:
                notes.append(f"{name!r} is taken for data of the source, and not for {kind} (`derived.{role}`).")
    if causes:
        raise ConfigError(
            f"{config.table} has columns that would go stale as versions close and open. {' '.join(causes)} Nothing "
            "was changed. If the source has such a column as data of its own, pass --force."
        )
    return notes


def current_flags(versions: DataFrame, layout: Layout) -> list[str]:
    """Finds the columns that have one value in all open rows, and another in all closed ones."""
    slots = _candidates(layout, (T.BooleanType, T.IntegralType, T.StringType))
    if not slots:
        return []

    def tells_apart(slot: str) -> Column:
        value = F.coalesce(F.col(slot).cast("string"), F.lit(""))
        opened, closed = F.when(layout.is_open, value), F.when(~layout.is_open, value)
        return (F.min(opened) == F.max(opened)) & (F.min(closed) == F.max(closed)) & (F.min(opened) != F.min(closed))

    found = versions.where(layout.is_sound).select(*map(tells_apart, slots)).collect()[0]
    return [
        name for name, is_flag in zip(layout.names_of(slots), found) if is_flag or _FLAG_NAME.fullmatch(name.lower())
    ]


def version_numbers(versions: DataFrame, layout: Layout, or_by_name: bool = True) -> list[str]:
    """Finds the columns that count each key's versions, from 0 or from 1."""
    slots = _candidates(layout, (T.IntegralType, T.DecimalType))
    if not slots:
        return []
    numbered = versions.where(layout.is_sound).selectExpr(
        *slots, f"row_number() OVER (PARTITION BY {', '.join(layout.key)} ORDER BY since) AS number"
    )
    tests = (f"max(number) > 1 AND (every({slot} <=> number) OR every({slot} <=> number - 1))" for slot in slots)
    found = numbered.selectExpr(*tests).collect()[0]
    return [
        name
        for name, counts in zip(layout.names_of(slots), found)
        if counts or (or_by_name and _VERSION_NAME.fullmatch(name.lower()))
    ]


def _candidates(layout: Layout, types: tuple[type[T.DataType], ...]) -> list[str]:
    return [
        slot
        for slot, column in layout.slots.items()
        if slot not in layout.key_slots and isinstance(column.dataType, types)
    ]


def named_flags(stored: DataFrame, layout: Layout) -> list[Finding]:
    """Warns of columns that go by a flag's name and disagree with the ends, as a stale flag does."""
    versions, found = layout.pack_versions(stored).where(layout.is_sound), []
    for slot in _candidates(layout, (T.BooleanType, T.IntegralType, T.StringType)):
        name = layout.slots[slot].name
        if _FLAG_NAME.fullmatch(name.lower()):
            stale = versions.where(F.lower(F.col(slot).cast("string")).isin("true", "1", "y", "yes") & ~layout.is_open)
            if count := stale.count():
                message = f"Closed versions that {name!r} calls current (if it is the table's flag, see `derived`)"
                found.append(Finding("stale_column", count, message, layout.sample_keys(stale), is_fault=False))
    return found
