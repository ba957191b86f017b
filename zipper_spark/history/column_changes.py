"""Which columns differ between two states, and for how many keys."""

from __future__ import annotations

from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.history.display import as_text
from zipper_spark.history.layout import Layout
from zipper_spark.records.faults import SHOWN
from zipper_spark.results import listed
from zipper_spark.spark import sql

_COLUMNS_NAMED = 5


class ColumnChange(NamedTuple):
    column: str
    changed: int
    became_null: int
    example: str


def column_changes(before: DataFrame, after: DataFrame, layout: Layout) -> list[ColumnChange]:
    """Compares the keys that both states have, in the columns that count. The busiest column comes first."""
    slots = layout.compared
    if not slots:
        return []
    old = before.select(*layout.key, F.struct(*slots).alias("old"))
    new = after.select(*layout.key, *layout.key_slots, F.struct(*slots).alias("new"))

    def shown(value: str, slot: str) -> str:
        return f"coalesce(left({as_text(value, layout.slots[slot].dataType)}, {SHOWN}), 'NULL')"

    def figures(slot: str) -> str:
        differs = f"NOT {layout.same_value(slot, f'old.{slot}', f'new.{slot}')}"
        example = f"concat(key, ': ', {shown(f'old.{slot}', slot)}, ' -> ', {shown(f'new.{slot}', slot)})"
        emptied = f"{differs} AND new.{slot} IS NULL"
        return f"struct(count_if({differs}), count_if({emptied}), min(if({differs}, {example}, NULL)))"

    parts = (f"concat({sql.text(layout.slots[slot].name + '=')}, {shown(slot, slot)})" for slot in layout.key_slots)
    pairs = new.join(old.hint("merge"), layout.key).selectExpr(
        "old", "new", f"concat_ws(', ', {', '.join(parts)}) AS key"
    )
    found = zip(layout.names_of(slots), pairs.selectExpr(*map(figures, slots)).collect()[0])
    return sorted((ColumnChange(name, *row) for name, row in found if row[0]), key=lambda change: -change.changed)


def naming(changes: list[ColumnChange]) -> str:
    """Gives a sentence for a refusal. It shows no values."""
    columns = [f"{change.column!r} for {change.changed:,} key(s)" for change in changes]
    return f" It changes {listed(columns, _COLUMNS_NAMED)}." if columns else ""
