"""Finding a column that an input suddenly leaves NULL.

JSON leaves NULLs out, so a field that no record has is all NULL, or was renamed or dropped at the source.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping, Sequence

from pyspark.sql import DataFrame
from pyspark.sql import Window as Over
from pyspark.sql import functions as F

from zipper_spark.history import timeline
from zipper_spark.history.layout import Layout
from zipper_spark.model.calendar import Window

SHARE = 0.9  # of the keys that had a value


def value_counts(versions: DataFrame, slots: Sequence[str], limit: int | None = None) -> DataFrame:
    """Counts the values in each slot, in one row. With `limit`, it looks at that many versions."""
    flags = versions.select(*(F.col(slot).isNotNull().alias(slot) for slot in slots))
    if limit is not None:
        flags = flags.coalesce(1).limit(limit)
    return flags.select(*(F.count_if(slot).alias(slot) for slot in slots))


def transitions(versions: DataFrame, dates: Sequence[dt.date], slots: Sequence[str], layout: Layout) -> DataFrame:
    """Counts [emptied, kept] for each `date` and slot: what became of the values of the keys that it updates."""
    days = versions.where(layout.spans_a_midnight).select(
        *layout.key,
        layout.validity.date_of("since").alias("date"),
        layout.validity.date_of("until").alias("end"),
        F.array(*(F.col(slot).isNotNull() for slot in slots)).alias("has"),
    )
    paired = days.withColumn(
        "before", F.lag(F.struct("end", "has")).over(Over.partitionBy(*layout.key).orderBy("date"))
    )
    updates = paired.where((F.col("before.end") == F.col("date")) & F.col("date").isin(list(map(str, dates))))
    had, has = F.col("before.has"), F.col("has")
    counts = (F.array(F.count_if(had[n] & ~has[n]), F.count_if(had[n] & has[n])).alias(s) for n, s in enumerate(slots))
    return updates.groupBy("date").agg(*counts)


def lasting_over(versions: DataFrame, day: dt.date, layout: Layout) -> DataFrame:
    """Keeps the versions that hold on the day before, and on that day too."""
    return versions.where((F.col("since") < str(day)) & (layout.validity.date_of("until") > str(day)))


def first_lost_value(
    versions: DataFrame,
    input_rows: DataFrame,
    absent: Mapping[dt.date, frozenset[str]],
    windows: Sequence[Window],
    layout: Layout,
) -> tuple[dt.date, str] | None:
    """Finds the first date on which an absent field would turn a key's value into NULL, and the field.

    `input_rows` are those that are about to be stored, with `day`, `until` and `present`.
    """
    names = sorted(set().union(*absent.values()))
    has_values = F.array(*(F.col(slot).isNotNull() for slot in layout.slots_of(names))).alias("has_values")
    staying = versions.where(layout.is_sound & ~timeline.is_inside("since", windows))
    old = staying.select(*layout.key, F.col("since").alias("day"), "until", F.lit(True).alias("present"), has_values)
    both = old.unionByName(input_rows.select(*layout.key, "day", "until", "present", has_values))

    row_before = F.lag(F.struct("until", "present", "has_values")).over(Over.partitionBy(*layout.key).orderBy("day"))
    day, before = layout.validity.date_of("day"), F.col("before")
    is_update = F.col("present") & before["present"] & (before["until"] >= F.col("day"))
    first_losses = []
    for position, name in enumerate(names):
        is_absent = day.isin([date.isoformat() for date, fields in absent.items() if name in fields])
        first_losses.append(F.min(F.when(is_absent & before["has_values"][position], day)))
    dates = both.withColumn("before", row_before).where(is_update).select(*first_losses).collect()[0]
    return min(((dt.date.fromisoformat(date), name) for date, name in zip(dates, names) if date), default=None)
