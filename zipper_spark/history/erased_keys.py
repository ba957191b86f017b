"""Knowing an erased key again by its salted hash."""

from __future__ import annotations

import datetime as dt
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from zipper_spark.history.layout import Layout
from zipper_spark.model.data_types import is_char
from zipper_spark.spark import sql

COLUMNS = "hash string, erased_until string"


@dataclass(frozen=True)
class ErasedKeys:
    hashes: DataFrame  # with COLUMNS
    salt: str

    def split(self, rows: DataFrame, layout: Layout, is_events: bool) -> tuple[DataFrame, DataFrame]:
        """Splits the input into the rows that stay and those that are left out. A truncate is about no key."""
        is_due = (
            "least(day, landed) <= erased_until AND is_truncate IS NOT TRUE" if is_events else "day <= erased_until"
        )
        is_erased = F.expr(f"{_hash(layout, self.salt)} = hash AND {is_due}")
        return rows.join(self.hashes, is_erased, "left_anti"), rows.join(self.hashes, is_erased, "left_semi")

    def among(self, keys: DataFrame, layout: Layout) -> DataFrame:
        return keys.join(self.hashes, F.expr(f"{_hash(layout, self.salt)} = hash"), "left_semi")


def hashes_of(keys: DataFrame, layout: Layout, salt: str, until: dt.date) -> DataFrame:
    return keys.selectExpr(f"{_hash(layout, salt)} AS hash", f"'{until}' AS erased_until")


def keeps_hash(old: T.DataType, new: T.DataType) -> bool:
    """Tells whether a key has the same hash in both types."""
    families = (T.IntegralType, T.DecimalType, T.StringType), (T.FloatType, T.DoubleType)
    return old == new or any(isinstance(old, family) and isinstance(new, family) for family in families)


def _hash(layout: Layout, salt: str) -> str:
    """Gives SQL for a key's hash.

    The ledger holds these, so the input must never change, even if `alter` widens a key.
    """
    slots = sorted(layout.key_slots, key=lambda slot: layout.slots[slot].name.lower())
    texts = ", ".join(_as_text(slot, layout.slots[slot]) for slot in slots)
    return f"left(sha2(concat({sql.text(salt)}, to_json(array({texts}))), 256), 32)"


def _as_text(value: str, column: T.StructField) -> str:
    kind = column.dataType
    if isinstance(kind, T.DecimalType) and kind.scale:  # a cast gives small ones an exponent, unless ANSI mode is on
        integer_digits = "9" * (kind.precision - kind.scale)
        digits = f"trim(to_char(abs({value}), '{integer_digits}.{'0' * kind.scale}'))"
        plain = f"regexp_replace(regexp_replace({digits}, '^[.]', '0.'), '[.]0*$|(?<=[1-9])0+$', '')"
        return f"concat(if({value} < 0, '-', ''), {plain})"
    if isinstance(kind, (T.FloatType, T.DoubleType)):
        return f"string(double({value}) + 0D)"
    if isinstance(kind, T.BinaryType):
        return f"hex({value})"
    if isinstance(kind, (T.TimestampType, T.StructType, T.ArrayType)):
        return sql.stable_json(f"named_struct('value', {value})", sql.NTZ_MICROSECONDS)
    return f"rtrim({value})" if is_char(column) else f"string({value})"
