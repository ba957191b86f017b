"""Shaping plans by sizes that are already known."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from zipper_spark.history.layout import Layout
from zipper_spark.spark import jvm, sql

SMALL_INPUT_BYTES = 4_000_000
_MAX_BROADCAST_ROWS = 500_000
_MAX_BROADCAST_BYTES = 512 * 2**20  # one core builds it, so beyond this a cluster is faster with a shuffle
_UNKNOWN_HEAP_BYTES = 64 * 2**20  # as for a heap of 1 GB
_SHORT_TEXTS = ("day", "since", "until", "kind")  # of the working form
_LARGEST_ESTIMATE = 2**50  # beyond this, Spark is saying that it does not know
_INPUT_BYTES_PER_TASK = 128 * 2**20
_VALUES_PER_TASK = 4_000_000  # about 20 MB of Parquet


def tasks_for(rows: int, layout: Layout) -> int:
    return max(1, math.ceil(rows * (len(layout.columns) + 1) / _VALUES_PER_TASK))


def broadcast_bytes(spark: SparkSession) -> float:
    """Gives the room for a broadcast. A run holds two, each twice while it is sent, and runs may share the driver."""
    return min(_MAX_BROADCAST_BYTES, jvm.smallest_heap(spark) / 12)


def spread(frame: DataFrame, rows: int, layout: Layout) -> DataFrame:
    """Puts a frame in as many partitions as its rows should have files, each with a range of keys."""
    tasks = tasks_for(rows, layout)
    return frame.repartitionByRange(tasks, *layout.key_slots) if tasks > 1 else frame.coalesce(1)


def is_small(rows: int, layout: Layout) -> bool:
    """Tells whether the rows are so few that starting tasks and shuffles would take longer than the work."""
    return tasks_for(rows * 10, layout) == 1


@dataclass(frozen=True)
class Scale:
    """A small run keeps every frame in one partition, where Spark needs no shuffle and no broadcast."""

    is_small: bool = False
    input_bytes: float = math.inf  # if it is not known

    def in_few_tasks(self, rows: DataFrame) -> DataFrame:
        """Coalesces the input. A union of daily frames has tasks for each day, where no rows of two days meet."""
        if self.input_bytes > _LARGEST_ESTIMATE:
            return rows
        tasks = math.ceil(self.input_bytes / _INPUT_BYTES_PER_TASK)
        return rows.coalesce(max(tasks, rows.sparkSession.sparkContext.defaultParallelism))

    def fit(self, frame: DataFrame) -> DataFrame:
        return frame.coalesce(1) if self.is_small else frame

    def checkpoint(self, frame: DataFrame) -> DataFrame:
        """Computes the frame once, on first use. Later plans start from the result."""
        return self.fit(self.fit(frame).localCheckpoint(eager=False))

    def joinable(self, frame: DataFrame, rows: int | None = None) -> DataFrame:
        """Holds in a hash table only what is known to be small. A sort-merge join spills, so it suits any size."""
        if self.is_small:
            return frame.hint("merge" if unbounded_sizes(frame) else "shuffle_hash")
        return frame.hint("broadcast" if self.broadcasts(rows) and _fits_in_a_broadcast(frame, rows or 0) else "merge")

    def broadcasts(self, rows: int | None) -> bool:
        """Tells whether the rows are few enough to broadcast, if they are narrow."""
        return not self.is_small and rows is not None and rows <= _MAX_BROADCAST_ROWS


def most_broadcast_rows(spark: SparkSession, columns: int) -> int:
    """Gives how many rows of numbers fit in one of a run's broadcasts."""
    return min(_MAX_BROADCAST_ROWS, int(_bytes_of_one_broadcast(spark) / _bytes_of_broadcast_row(columns)))


def _bytes_of_one_broadcast(spark: SparkSession) -> float:
    return (broadcast_bytes(spark) or _UNKNOWN_HEAP_BYTES) / 2


def _bytes_of_broadcast_row(columns: int) -> int:
    return 64 + 8 * columns


def _fits_in_a_broadcast(frame: DataFrame, rows: int) -> bool:
    """Tells whether the rows fit in one of a run's broadcasts. It runs a job if they have values of any length."""
    room = _bytes_of_one_broadcast(frame.sparkSession) - rows * _bytes_of_broadcast_row(len(frame.columns))
    sizes = unbounded_sizes(frame)
    if room < 0 or not (sizes and rows):
        return room >= 0
    return sum(filter(None, frame.selectExpr(*(f"sum({size})" for size in sizes)).collect()[0])) <= room


def unbounded_sizes(frame: DataFrame) -> list[str]:
    """Gives SQL for the bytes of each value whose type sets no limit."""
    sizes = []
    for field in frame.schema:
        value = sql.name(field.name)
        if isinstance(field.dataType, (T.StringType, T.BinaryType)):
            sizes += [f"octet_length({value})"] * (field.name not in _SHORT_TEXTS)
        elif field.dataType.typeName() in ("array", "map", "struct", "variant"):
            sizes.append(f"octet_length(to_json({value}))")
    return sizes


def rebalanced(rows: DataFrame, slots: Iterable[str]) -> DataFrame:
    """Puts rows that agree on the slots together, in tasks of even size."""
    # In Spark 3.5, DataFrame.hint cannot name a column.
    return rows.sparkSession.sql(f"SELECT /*+ REBALANCE({', '.join(slots)}) */ * FROM {{rows}}", rows=rows)
