"""The lowest and the highest of some keys. Files and row groups that lie outside need not be read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import types as T

from zipper_spark.history.layout import Layout
from zipper_spark.spark import sql

_KEPT_BY_TEXT = (T.IntegralType, T.DecimalType, T.DateType, T.StringType)


@dataclass(frozen=True)
class KeyRange:
    """Of the first key column."""

    column: str
    lowest: str  # SQL
    highest: str

    def holds(self, value: str) -> str:
        return f"{value} BETWEEN {self.lowest} AND {self.highest}"


def aggregates(layout: Layout) -> list[str]:
    """SQL over keys in the working form, whose results `of` takes."""
    if not isinstance(layout.slots[layout.key_slots[0]].dataType, _KEPT_BY_TEXT):
        return []
    return ["string(min(k0))", "string(max(k0))", "any(n0)"]


def of(aggregated: Sequence[str], layout: Layout) -> KeyRange | None:
    """Text must be ASCII: other bytes may not come back from the driver, or from a file's statistics, as they were."""
    lowest, highest, has_null = aggregated or (None, None, None)
    if lowest is None or highest is None or has_null or not (lowest + highest).isascii():
        return None
    column = layout.slots[layout.key_slots[0]]
    bounds = (f"CAST({sql.text(bound)} AS {sql.type_name(column.dataType)})" for bound in (lowest, highest))
    return KeyRange(column.name, *bounds)
