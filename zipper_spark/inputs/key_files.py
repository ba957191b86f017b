"""A CSV file that lists keys."""

from __future__ import annotations

import datetime as dt
import logging

from pyspark.sql import DataFrame, SparkSession

from zipper_spark.errors import SourceError
from zipper_spark.history.chosen_keys import with_origin
from zipper_spark.inputs.paths import read_paths
from zipper_spark.inputs.spelling import Zones
from zipper_spark.model.table_config import SourceConfig, TableConfig

log = logging.getLogger(__name__)


def read_keys(spark: SparkSession, config: TableConfig, path: str) -> DataFrame:
    """As text, which `key_frame` brings to the table's types."""
    deliveries = read_paths(spark, SourceConfig(path=path, format="csv"), config.keys, [dt.date.min], Zones())
    if not deliveries or deliveries[0].rows is None:
        raise SourceError(f"{path} is missing or empty. It needs a header of {', '.join(config.keys)}, then the keys.")
    for note in deliveries[0].notes:
        log.warning("%s", note)
    return with_origin(deliveries[0].rows, config.keys, path)
