"""Questions to a history table, in the user's column names."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.core.layout import Layout
from zipper_spark.model.table_config import TableConfig
from zipper_spark.spark import sql


def history(stored: DataFrame, config: TableConfig) -> DataFrame:
    managed = [config.validity.start, config.validity.end, *config.derived.columns]
    return stored.selectExpr(*_data_columns(stored, config), *(column.quoted for column in managed))


def current(stored: DataFrame, config: TableConfig) -> DataFrame:
    return stored.where(config.partitioning.is_open()).selectExpr(*_data_columns(stored, config))


def as_of(stored: DataFrame, day: dt.date, config: TableConfig) -> DataFrame:
    return stored.where(config.partitioning.holds_on(day)).selectExpr(*_data_columns(stored, config))


def versions_on(stored: DataFrame, days: Sequence[dt.date], layout: Layout) -> DataFrame:
    """In the working form: the state of each `day`."""
    if len(days) == 1:
        return layout.pack(stored.where(layout.partitioning.holds_on(days[0])), f"'{days[0]}' AS day")
    listed = F.explode(F.array(*(F.lit(day.isoformat()) for day in days)))
    since, until = map(layout.validity.date_of, ("since", "until"))
    return layout.pack_versions(stored).withColumn("day", listed).where(f"{since} <= day AND day < {until}")


def versions_at(stored: DataFrame, events: DataFrame, layout: Layout) -> DataFrame:
    """In the working form: the version that holds at each event's moment, which is its `day`."""
    moments = layout.pack_versions(stored).join(events.select(*layout.key, "day"), on=layout.key)
    return moments.where("since <= day AND day < until")


def changes(stored: DataFrame, day: dt.date, layout: Layout) -> DataFrame:
    """The day's increment. A deleted key shows its last values."""
    started_earlier = F.expr(layout.validity.since_sql()) < day.isoformat()
    starts_today = F.expr(layout.partitioning.holds_on(day)) & ~started_earlier
    ends_today = F.expr(layout.partitioning.is_replaced_on(day)) & started_earlier
    started, ended = layout.pack(stored.where(starts_today)), layout.pack(stored.where(ends_today))

    arrivals = started.join(ended.select(*layout.key, F.lit(True).alias("is_update")), on=layout.key, how="left")
    departures = ended.join(started, on=layout.key, how="left_anti")
    change = sql.unused_name("change", layout.columns.names)
    inserts_and_updates = layout.unpack(arrivals, f"if(is_update, 'update', 'insert') AS {change}")
    return inserts_and_updates.unionByName(layout.unpack(departures, f"'delete' AS {change}"))


def _data_columns(stored: DataFrame, config: TableConfig) -> list[str]:
    return [sql.name(name) for name in stored.columns if not config.is_managed(name)]
