"""Questions to a history table, in the user's column names."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.history.display import as_text
from zipper_spark.history.layout import Layout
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
    """Gives the state of each `day`, in the working form."""
    if len(days) == 1:
        return layout.pack(stored.where(layout.partitioning.holds_on(days[0])), f"'{days[0]}' AS day")
    listed = F.explode(F.array(*(F.lit(day.isoformat()) for day in days)))
    return layout.pack_versions(stored).withColumn("day", listed).where(layout.holds_at_end_of(F.col("day")))


def versions_at(stored: DataFrame, events: DataFrame, layout: Layout) -> DataFrame:
    """Gives the version that holds at each event's moment, which is its `day`, in the working form."""
    moments = layout.pack_versions(stored).join(events.select(*layout.key, "day"), on=layout.key)
    return moments.where("since <= day AND day < until")


def changes(stored: DataFrame, day: dt.date, layout: Layout) -> DataFrame:
    """Gives the day's increment. A deleted key shows its last values."""
    started_earlier = F.expr(layout.validity.since_sql()) < day.isoformat()
    starts_today = layout.partitioning.holds_on(day) & ~started_earlier
    ends_today = layout.partitioning.is_replaced_on(day) & started_earlier
    started, ended = layout.pack(stored.where(starts_today)), layout.pack(stored.where(ends_today))

    arrivals = started.join(ended.select(*layout.key, F.lit(True).alias("is_update")), on=layout.key, how="left")
    departures = ended.join(started, on=layout.key, how="left_anti")
    change = sql.unused_name("change", layout.columns.names)
    inserts_and_updates = layout.unpack(arrivals, f"if(is_update, 'update', 'insert') AS {change}")
    return inserts_and_updates.unionByName(layout.unpack(departures, f"'delete' AS {change}"))


def _data_columns(stored: DataFrame, config: TableConfig) -> list[str]:
    return [sql.name(name) for name in stored.columns if not config.is_managed(name)]


def between_dates(stored: DataFrame, first: dt.date, second: dt.date, layout: Layout) -> DataFrame:
    """Gives the key columns, `change`, `column`, `old` and `new` of each added or removed key and changed value."""

    def side(day: dt.date, other: dt.date, name: str) -> DataFrame:
        only_then = stored.where(layout.partitioning.holds_on(day) & ~layout.partitioning.holds_on(other))
        return layout.pack(only_then).selectExpr(*layout.key, f"struct({', '.join(layout.slots)}) AS {name}")

    def line(change: str, when: str, column: str = "NULL", old: str = "NULL", new: str = "NULL") -> str:
        cells = f"'column', string({column}), 'old', string({old}), 'new', string({new})"
        return f"named_struct('change', if({when}, '{change}', NULL), {cells})"

    lines = [line("added", "a IS NULL"), line("removed", "b IS NULL")]
    for slot in layout.tracked:
        column = layout.slots[slot]
        differs = f"a IS NOT NULL AND b IS NOT NULL AND NOT {layout.same_value(slot, f'a.{slot}', f'b.{slot}')}"
        values = (as_text(f"{row}.{slot}", column.dataType) for row in "ab")
        lines.append(line("changed", differs, sql.text(column.name), *values))
    joined = side(first, second, "a").join(side(second, first, "b"), layout.key, "full")
    keys = (f"coalesce(a.{slot}, b.{slot}) AS {slot}" for slot in layout.key_slots)
    listed = joined.selectExpr(*keys, f"inline(array({', '.join(lines)}))").where("change IS NOT NULL")
    names = layout.names_of(layout.key_slots)
    return listed.toDF(*names, *(sql.unused_name(name, names) for name in ("change", "column", "old", "new")))


def between_tables(ours: DataFrame, theirs: DataFrame, since: dt.date | None, layout: Layout) -> DataFrame:
    """Gives the versions that one table has more often, in the working form, with `surplus` > 0 for ours."""
    added, taken_away = F.lit(1), F.lit(-1)
    both = layout.pack_versions(ours).withColumn("sign", added)
    both = both.unionByName(layout.pack_versions(theirs).withColumn("sign", taken_away))
    start = F.col("since")
    if since:
        has_ended = F.coalesce(F.col("until") <= since.isoformat(), F.lit(False))
        both, start = both.where(~has_ended), F.greatest(start, F.lit(since.isoformat()))
    comparable = both.withColumns({"start": start, "state": F.expr(layout.comparable(layout.tracked))})
    counted = comparable.groupBy(*layout.key, "start", "until", "state").agg(
        F.first(F.struct(*layout.slots, *layout.managed_slots)).alias("row"), F.sum("sign").alias("surplus")
    )
    return counted.where(F.col("surplus") != 0).select("row.*", "surplus")
