"""A large snapshot is read twice: for all its fingerprints, and then for the rows that changed. Both must agree."""

from __future__ import annotations

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.errors import SourceError
from zipper_spark.history import comparison
from zipper_spark.history.layout import Layout


class OtherValuesError(Exception):
    """The second read has the same keys and other values, as with current_timestamp() in a query."""


def require_agreement(fingerprints: DataFrame, rows: DataFrame, layout: Layout) -> None:
    """Compares the first read's key, `day` and `fingerprint` with the second read's rows."""
    *first_keys, first_values = _digest(fingerprints, layout)
    *second_keys, second_values = _digest(comparison.fingerprints(rows, layout, "day"), layout)
    if first_keys != second_keys:
        raise SourceError(
            "The source gave different rows on two reads. Nothing was changed. Wait until it is complete, and "
            "keep random values and unordered limits out of its query."
        )
    if first_values != second_values:
        raise OtherValuesError


def _digest(fingerprints: DataFrame, layout: Layout) -> tuple[int, ...]:
    keys, values = F.xxhash64(*layout.key, "day"), F.xxhash64(*layout.key, "day", "fingerprint")
    return fingerprints.select(F.count("*"), F.bit_xor(keys), F.bit_xor(values)).collect()[0]
