"""Beside the user's columns, a flat event has *marks*. core/events.py says what each one means."""

from __future__ import annotations

from collections.abc import Iterable

from pyspark.sql import DataFrame

from zipper_spark.errors import SchemaError

_PREFIX = "__zipper_"
NO_TEXT = "CAST(NULL AS string)"


def mark(name: str) -> str:
    return _PREFIX + name


def as_marks(**values: str) -> list[str]:
    return [f"{value} AS {mark(name)}" for name, value in values.items()]


def marks_in(events: DataFrame) -> list[str]:
    return [name[len(_PREFIX) :] for name in events.columns if name.startswith(_PREFIX)]


def data_columns(events: DataFrame) -> list[str]:
    return [name for name in events.columns if not name.startswith(_PREFIX)]


def require_no_marks(names: Iterable[str]) -> None:
    """Of the user's columns."""
    for name in names:
        if name.lower().startswith(_PREFIX):
            raise SchemaError(
                f"The input has a column {name!r}, and names that begin with {_PREFIX} are the job's own. "
                "Rename it with source.rename, or leave it out in source.query."
            )
