"""Keeping Spark's planner from running out of memory on wide rows.

Spark remembers each filter and each computed column as a *constraint*. When columns are then renamed, it derives one
more for each subset of the renamed columns that a constraint names. With 20 of them, that is a million.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractContextManager

from pyspark.sql import DataFrame, SparkSession

from zipper_spark.spark import jvm
from zipper_spark.spark.settings import run_settings


def unremembered(condition: str) -> str:
    """Gives the same filter. Spark keeps no constraint for one that it takes for random."""
    return f"({condition}) OR spark_partition_id() < 0"


def off_unless_needed(spark: SparkSession, inputs: Iterable[DataFrame]) -> AbstractContextManager[None]:
    """Turns constraints off, since an input may have wide ones too. A join needs them, to filter its other side."""
    is_needed = any(map(jvm.may_have_join, inputs))
    return run_settings(spark, {} if is_needed else {"spark.sql.constraintPropagation.enabled": "false"})
