"""What differs between two dates, or between two tables. Only tracked columns count, and by their values."""

from __future__ import annotations

import datetime as dt

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.core.display import as_text
from zipper_spark.core.layout import Layout
from zipper_spark.spark import sql


def between_dates(stored: DataFrame, first: dt.date, second: dt.date, layout: Layout) -> DataFrame:
    """The key columns, `change`, `column`, `old` and `new`: a row for each added or removed key and changed value."""

    def side(day: dt.date, other: dt.date, name: str) -> DataFrame:
        only_then = stored.where(f"{layout.partitioning.holds_on(day)} AND NOT ({layout.partitioning.holds_on(other)})")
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
    """The versions that one table has more often than the other, in the working form, with `surplus` > 0 for ours."""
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
