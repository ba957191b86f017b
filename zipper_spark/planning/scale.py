"""Shaping plans by sizes that are already known."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

from pyspark.sql import DataFrame, SparkSession

from zipper_spark.core.layout import Layout
from zipper_spark.spark import jvm

SMALL_INPUT_BYTES = 4_000_000
_MAX_BROADCAST_ROWS = 500_000
_MAX_BROADCAST_BYTES = 512 * 2**20  # one core builds it, so beyond this a cluster is faster with a shuffle
_LARGEST_ESTIMATE = 2**50  # beyond this, Spark is saying that it does not know
_INPUT_BYTES_PER_TASK = 128 * 2**20
_VALUES_PER_TASK = 4_000_000  # about 20 MB of Parquet


def tasks_for(rows: int, layout: Layout) -> int:
    return max(1, math.ceil(rows * (len(layout.columns) + 1) / _VALUES_PER_TASK))


def broadcast_bytes(spark: SparkSession) -> float:
    """A run holds two such tables, each of them twice while it is sent, and several runs may share the driver."""
    return min(_MAX_BROADCAST_BYTES, jvm.smallest_heap(spark) / 12)


def spread(frame: DataFrame, rows: int, layout: Layout) -> DataFrame:
    """In as many partitions as its rows should have files, each with a range of keys."""
    tasks = tasks_for(rows, layout)
    return frame.repartitionByRange(tasks, *layout.key_slots) if tasks > 1 else frame.coalesce(1)


def is_small(rows: int, layout: Layout) -> bool:
    """Small enough that starting tasks and shuffles would take longer than the work."""
    return tasks_for(rows * 10, layout) == 1


@dataclass(frozen=True)
class Scale:
    """A small run keeps every frame in one partition, where Spark needs no shuffle and no broadcast."""

    is_small: bool = False
    input_bytes: float = math.inf  # if it is not known

    def in_few_tasks(self, rows: DataFrame) -> DataFrame:
        """For rows of the input. A union of daily frames has tasks for each day, where no rows of two days meet."""
        if self.input_bytes > _LARGEST_ESTIMATE:
            return rows
        tasks = math.ceil(self.input_bytes / _INPUT_BYTES_PER_TASK)
        return rows.coalesce(max(tasks, rows.sparkSession.sparkContext.defaultParallelism))

    def fit(self, frame: DataFrame) -> DataFrame:
        return frame.coalesce(1) if self.is_small else frame

    def checkpoint(self, frame: DataFrame) -> DataFrame:
        """Compute the frame once, on first use. Later plans start from the result."""
        return self.fit(self.fit(frame).localCheckpoint(eager=False))

    def joinable(self, frame: DataFrame, rows: int | None = None) -> DataFrame:
        """Broadcast only what is known to be small. A sort-merge join spills, so it suits any size."""
        if self.is_small:
            return frame.hint("shuffle_hash")
        return frame.hint("broadcast" if self.broadcasts(rows) else "merge")

    def broadcasts(self, rows: int | None) -> bool:
        return not self.is_small and rows is not None and rows <= _MAX_BROADCAST_ROWS


def rebalanced(rows: DataFrame, slots: Iterable[str]) -> DataFrame:
    """Rows that agree on the slots lie together, in tasks of even size."""
    # In Spark 3.5, DataFrame.hint cannot name a column.
    return rows.sparkSession.sql(f"SELECT /*+ REBALANCE({', '.join(slots)}) */ * FROM {{rows}}", rows=rows)
