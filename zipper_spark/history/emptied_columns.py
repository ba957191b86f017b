"""Finding a column that an input suddenly leaves NULL."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from zipper_spark.history.layout import Layout

SHARE = 0.9  # of the keys that had a value


def value_counts(versions: DataFrame, slots: Sequence[str], limit: int | None = None) -> DataFrame:
    """One row, with the number of values in each slot. With `limit`, among that many versions."""
    flags = versions.select(*(F.col(slot).isNotNull().alias(slot) for slot in slots))
    if limit is not None:
        flags = flags.coalesce(1).limit(limit)
    return flags.select(*(F.count_if(slot).alias(slot) for slot in slots))


def transitions(versions: DataFrame, dates: Sequence[dt.date], slots: Sequence[str], layout: Layout) -> DataFrame:
    """For each `date` and slot, [emptied, kept]: what became of the values of the keys that it updates."""
    days = versions.where(layout.spans_a_midnight).select(
        *layout.key,
        layout.validity.date_of("since").alias("date"),
        layout.validity.date_of("until").alias("end"),
        F.array(*(F.col(slot).isNotNull() for slot in slots)).alias("has"),
    )
    paired = days.withColumn(
        "before", F.lag(F.struct("end", "has")).over(Window.partitionBy(*layout.key).orderBy("date"))
    )
    updates = paired.where((F.col("before.end") == F.col("date")) & F.col("date").isin(list(map(str, dates))))
    had, has = F.col("before.has"), F.col("has")
    counts = (F.array(F.count_if(had[n] & ~has[n]), F.count_if(had[n] & has[n])).alias(s) for n, s in enumerate(slots))
    return updates.groupBy("date").agg(*counts)


def lasting_over(versions: DataFrame, day: dt.date, layout: Layout) -> DataFrame:
    """The versions that hold on the day before, and on that day too."""
    return versions.where((F.col("since") < str(day)) & (layout.validity.date_of("until") > str(day)))
