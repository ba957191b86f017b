"""Values that a table cannot hold."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pyspark.sql import DataFrame

from zipper_spark.errors import SchemaError
from zipper_spark.history.display import as_text
from zipper_spark.history.layout import Layout
from zipper_spark.model.column_rules import widening_command
from zipper_spark.model.data_types import declared_length
from zipper_spark.results import describe_keys


class Limit(NamedTuple):
    slot: str
    is_broken: str  # SQL
    reason: str


def length_limits(layout: Layout) -> list[Limit]:
    limits = []
    for slot, column in layout.slots.items():
        if declared := declared_length(column):
            reason = "The column is {}({}), and cannot take a longer value".format(*declared)
            if declared[0] == "varchar":
                reason += f". To allow any length, run {widening_command({column.name: 'string'})}"
            limits.append(Limit(slot, f"length({slot}) > {declared[1]}", reason))
    return limits


def require_within(rows: DataFrame, limits: Sequence[Limit], layout: Layout) -> None:
    """Refuses values that the table cannot hold. `rows` are about to be stored, and have their `day`."""
    broken = "CASE " + " ".join(f"WHEN {limit.is_broken} THEN {n}" for n, limit in enumerate(limits)) + " END"
    texts = ", ".join(as_text(limit.slot, layout.slots[limit.slot].dataType) for limit in limits)
    faults = rows.selectExpr("day", f"{broken} AS broken", f"array({texts}) AS texts", *layout.key_slots)
    for day, number, values, *key in faults.where("broken IS NOT NULL").orderBy("day").take(1):
        shown = describe_keys([dict(zip(layout.names_of(layout.key_slots), key))])
        column = layout.slots[limits[number].slot].name
        raise SchemaError(
            f"The input for {day} has {values[number][:200]!r} in the column {column!r}, for the key {shown}. "
            f"{limits[number].reason}. Nothing was changed."
        )
