"""Where a history table lives: reading partitions, and committing partitions with a ledger entry."""

from __future__ import annotations

from pyspark.sql import SparkSession

from zipper_spark.config import TableConfig
from zipper_spark.stores.base import Store
from zipper_spark.stores.delta import DeltaStore
from zipper_spark.stores.hive import HiveStore


def store_for(spark: SparkSession, config: TableConfig) -> Store:
    return DeltaStore(spark, config) if config.format == "delta" else HiveStore(spark, config)
