"""Finding out from its data which columns of a zipper table follow from its history."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from zipper_spark.adoption import stale_columns
from zipper_spark.history.layout import Layout

SURROGATE_NAME = re.compile(r"(^|_)s(k|key|id)$|^sk_|surrogate|scd_id|代理键", re.IGNORECASE)
_KEY_NAME = re.compile(r"^(row_?|dim_?)?(uu)?id$|_?key$", re.IGNORECASE)
_FLAG_HINT = re.compile(r"curr|latest|active|valid|flag|flg|expire|^dp$", re.IGNORECASE)
_VERSION_HINT = re.compile(r"ver|rev|seq|版本", re.IGNORECASE)
_OPPOSITES = {"true": "false", "True": "False", "1": "0", "Y": "N", "y": "n", "ACTIVE": "EXPIRED", "active": "expired"}


def roles(versions: DataFrame, layout: Layout, partitioned_by: Sequence[str], doubts: list[str]) -> dict[str, Any]:
    """Drafts the value of `derived`. It adds to `doubts`."""
    versions, partitions = versions.where(layout.is_sound), set(map(str.lower, partitioned_by))
    is_long = versions.where(~layout.is_open).limit(stale_columns.PROOF).count() == stale_columns.PROOF

    def likeliest(names: Sequence[str], hint: re.Pattern[str]) -> str:
        ranked = sorted(names, key=lambda name: (name.lower() not in partitions, not hint.search(name)))
        proven = [name for name in ranked if is_long or name.lower() in partitions or hint.search(name)]
        doubts.extend(f"{name!r} may follow from the history too. See `derived`." for name in proven[1:])
        return proven[0] if proven else ""

    found: dict[str, Any] = {}
    flags = stale_columns.current_flags(versions, layout)
    flags += [n for n in layout.columns.names if n.lower() in partitions and _FLAG_HINT.search(n) and n not in flags]
    if name := likeliest([name for name in flags if name.lower() != "dbt_is_deleted"], _FLAG_HINT):
        found["current"] = _flag(versions, layout, name, doubts)
    if layout.key:
        numbers = [name for name in stale_columns.version_numbers(versions, layout) if name not in flags]
        if name := likeliest(numbers, _VERSION_HINT):
            lowest = versions.selectExpr(f"min({layout.slots_of([name])[0]})").collect()[0][0]
            found["version"] = {"column": name, **({"first": 0} if lowest == 0 else {})}
        if name := _surrogate_key(versions, layout):
            found["surrogate_key"] = {"column": name}
    if layout.columns.has("dbt_updated_at"):
        found["start_copy"] = layout.columns["dbt_updated_at"].name
    if layout.columns.has("dbt_is_deleted"):
        doubts.append(
            "dbt keeps a deleted key as an open row with dbt_is_deleted, and here it has no open row. Make a view "
            "without those rows and that column, and copy it with `zipper-spark convert`."
        )
    if found:
        doubts.append("The columns under `derived` seem to follow from the history. Remove any that the source has.")
    return found


def _flag(versions: DataFrame, layout: Layout, name: str, doubts: list[str]) -> dict[str, Any]:
    value = F.col(layout.slots_of([name])[0]).cast("string")
    usual = (F.mode(F.when(side, value)) for side in (layout.is_open, ~layout.is_open))
    opened, closed = versions.select(*usual).collect()[0]
    if closed in (None, opened):
        closed = _OPPOSITES.get(opened)
    if not (opened and closed):
        doubts.append(f"The data do not tell both values of {name!r}: set `open` and `closed` under derived.current.")
    is_plain = (opened, closed) == ("true", "false") and layout.columns[name].dataType == T.BooleanType()
    return {"column": name} if is_plain else {"column": name, "open": opened or "", "closed": closed or ""}


def _surrogate_key(versions: DataFrame, layout: Layout) -> str:
    """Finds a column with a key's name and another value in every version. A plain name counts once a key repeats."""
    slots = [
        slot
        for slot, column in layout.slots.items()
        if slot not in layout.key_slots
        and isinstance(column.dataType, (T.IntegralType, T.DecimalType, T.StringType))
        and (SURROGATE_NAME.search(column.name) or _KEY_NAME.search(column.name))
    ]
    has_repeats, *is_unique = versions.selectExpr(
        f"count(DISTINCT {', '.join(layout.key)}) < count(*)", *(f"count(DISTINCT {slot}) = count(*)" for slot in slots)
    ).collect()[0]
    unique = layout.names_of(slot for slot, passed in zip(slots, is_unique) if passed)
    return next(filter(SURROGATE_NAME.search, unique), unique[0] if unique and has_repeats else "")
