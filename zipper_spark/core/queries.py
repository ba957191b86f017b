"""Questions to a history table, in the user's column names."""

from __future__ import annotations

import datetime as dt

from pyspark.sql import DataFrame

from zipper_spark.core.layout import Layout
from zipper_spark.model.validity import Validity
from zipper_spark.spark import sql


def data_columns(stored: DataFrame, validity: Validity) -> list[str]:
    return [sql.name(name) for name in stored.columns if not validity.is_validity_column(name)]


def history(stored: DataFrame, validity: Validity) -> DataFrame:
    return stored.selectExpr(*data_columns(stored, validity), validity.start.quoted, validity.end.quoted)


def current(stored: DataFrame, validity: Validity) -> DataFrame:
    return stored.where(validity.in_partitions([validity.open_label])).selectExpr(*data_columns(stored, validity))


def as_of(stored: DataFrame, day: dt.date, validity: Validity) -> DataFrame:
    return stored.where(validity.holds_on(day)).selectExpr(*data_columns(stored, validity))


def changes(stored: DataFrame, day: dt.date, layout: Layout) -> DataFrame:
    """The day's increment. A deleted key shows its last values."""
    validity, start = layout.validity, layout.validity.start
    starts_today = f"{start.quoted} = {start.literal(start.write(day))}"
    started = layout.pack(stored.where(f"{validity.holds_on(day)} AND {starts_today}"))
    ended = layout.pack(
        stored.where(f"{validity.in_partitions([validity.label(day)])} AND {validity.since_sql()} < '{day}'")
    )
    change = sql.unused_name("change", layout.names_of(layout.slots))
    replaced = ended.selectExpr(*layout.key, "true AS is_update")
    arrivals = layout.unpack(
        started.join(replaced, layout.key, "left"), f"if(is_update, 'update', 'insert') AS {change}"
    )
    return arrivals.union(layout.unpack(ended.join(started, layout.key, "left_anti"), "'delete'"))
