"""JSON leaves NULLs out, so a field that no record has is all NULL, or was renamed or dropped at the source."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping, Sequence

from pyspark.sql import DataFrame

from zipper_spark.core import splice
from zipper_spark.core.layout import Layout
from zipper_spark.model.calendar import Window
from zipper_spark.spark import sql


def first_lost_value(
    versions: DataFrame,
    fetched: DataFrame,
    absent: Mapping[dt.date, frozenset[str]],
    windows: Sequence[Window],
    layout: Layout,
) -> tuple[dt.date, str] | None:
    """The first date on which an absent field would turn a key's value into NULL, and the field.

    `fetched` are the input rows that are about to be stored, with `day`, `until` and `present`.
    """
    names = sorted(set().union(*absent.values()))
    has_values = f"array({', '.join(f'{slot} IS NOT NULL' for slot in layout.slots_of(names))}) AS has_values"
    staying = versions.where(f"{splice.IS_SOUND} AND NOT {splice.is_inside('since', windows)}")
    old = staying.selectExpr(*layout.key, "since AS day", "until", "true AS present", has_values)
    timeline = old.unionByName(fetched.selectExpr(*layout.key, "day", "until", "present", has_values))
    before = f"lag(struct(until, present, has_values)) OVER (PARTITION BY {', '.join(layout.key)} ORDER BY day)"
    updates = timeline.selectExpr("day", "present", f"{before} AS before").where(
        "present AND before.present AND before.until >= day"
    )
    losses = []
    for position, name in enumerate(names):
        is_absent = sql.one_of("day", (f"'{day}'" for day, fields in absent.items() if name in fields))
        losses.append(f"min(if({is_absent} AND before.has_values[{position}], day, NULL))")
    days = updates.selectExpr(*losses).collect()[0]
    return min(((dt.date.fromisoformat(day), name) for day, name in zip(days, names) if day), default=None)
