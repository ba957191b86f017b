"""Where a history table lives: reading partitions, and committing partitions with a ledger entry."""

from __future__ import annotations

from pyspark.sql import SparkSession

from zipper_spark.config import TableConfig
from zipper_spark.formats.delta.transaction import DeltaStore
from zipper_spark.formats.hive.transaction import HiveStore
from zipper_spark.formats.interface import Store


def store_for(spark: SparkSession, config: TableConfig) -> Store:
    return DeltaStore(spark, config) if config.format == "delta" else HiveStore(spark, config)
