"""Shaping plans by row counts that are already known."""

from __future__ import annotations

import math

from pyspark.sql import DataFrame

from zipper_spark.core.layout import Layout

_MAX_BROADCAST_ROWS = 500_000
_VALUES_PER_TASK = 4_000_000  # about 20 MB of Parquet


def joinable(keys: DataFrame, rows: int) -> DataFrame:
    """Broadcast only what is known to be small; a sort-merge join spills, so it suits any size."""
    return keys.hint("broadcast" if rows <= _MAX_BROADCAST_ROWS else "merge")


def tasks_for(rows: int, layout: Layout) -> int:
    return max(1, math.ceil(rows * (len(layout.columns) + 1) / _VALUES_PER_TASK))


def is_small(rows: int, layout: Layout) -> bool:
    """Small enough that starting tasks and shuffles would take longer than the work."""
    return tasks_for(rows * 10, layout) == 1
