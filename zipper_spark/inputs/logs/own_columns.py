"""Beside the user's columns, a flat event has *marks*. history/events/marks.py says what each one means."""

from __future__ import annotations

from collections.abc import Iterable

from pyspark.sql import DataFrame

from zipper_spark.errors import SchemaError
from zipper_spark.history.events import marks

_PREFIX = "__zipper_"


def mark(name: str) -> str:
    return _PREFIX + name


def all_marks(**values: str) -> list[str]:
    return marks.marks(_PREFIX, **values)


def order_marks(count: int) -> list[str]:
    """Names the columns that hold the values of `order_by`."""
    return [mark(f"order{position}") for position in range(count)]


def data_columns(rows: DataFrame) -> list[str]:
    return [name for name in rows.columns if not name.startswith(_PREFIX)]


def require_no_marks(names: Iterable[str]) -> None:
    """Refuses a user's column that has the name of a mark."""
    for name in names:
        if name.lower().startswith(_PREFIX):
            raise SchemaError(
                f"The input has a column {name!r}, and names that begin with {_PREFIX} are the job's own. "
                "Rename it with source.rename, or leave it out in source.query."
            )
