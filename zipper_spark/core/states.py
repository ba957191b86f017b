"""Counting how one state differs from another. Both are versions in the working form."""

from __future__ import annotations

import datetime as dt

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.core.layout import Layout


def at_end_of(versions: DataFrame, day: dt.date, layout: Layout) -> DataFrame:
    since, until = map(layout.validity.date_of, ("since", "until"))
    return versions.where(f"{since} <= '{day}' AND '{day}' < {until}")


def difference(before: DataFrame, after: DataFrame, layout: Layout) -> DataFrame:
    """One row: the keys that are inserted, updated and deleted."""
    state = F.expr(layout.fingerprint(layout.tracked))
    old, new = F.col("old"), F.col("new")
    pairs = before.select(*layout.key, state.alias("old")).join(
        after.select(*layout.key, state.alias("new")).hint("merge"), layout.key, "full"
    )
    return pairs.select(F.count_if(old.isNull()), F.count_if(old != new), F.count_if(new.isNull()))
