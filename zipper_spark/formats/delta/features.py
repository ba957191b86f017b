"""The Delta table features that a run turns on when it needs them."""

from __future__ import annotations

import re
from collections.abc import Iterable

from pyspark.sql import types as T

from zipper_spark.model.data_types import nested_names

DELETION_VECTORS = "delta.enableDeletionVectors"
COLUMN_MAPPING = "'delta.columnMapping.mode' = 'name', 'delta.minReaderVersion' = '2', 'delta.minWriterVersion' = '5'"


def needs_column_mapping(columns: Iterable[T.StructField]) -> bool:
    names = [name for column in columns for name in (column.name, *nested_names(column.dataType))]
    return any(re.search(r"[ ,;{}()\n\t=]", name) for name in names)
