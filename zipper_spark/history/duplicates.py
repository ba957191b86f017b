"""One row for each key and day."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from zipper_spark.errors import DuplicateKeyError, SourceError, ZipperError
from zipper_spark.history import faults
from zipper_spark.history.events import marks
from zipper_spark.history.incoming import Input
from zipper_spark.history.layout import Layout
from zipper_spark.history.ordering import Ordering
from zipper_spark.history.scale import Scale
from zipper_spark.model.table_config import FILE_POSITION, TableConfig
from zipper_spark.model.time_column import TimeColumn
from zipper_spark.results import describe_keys


def _repeats(rows: DataFrame, layout: Layout) -> DataFrame:
    """Finds the (key, day) pairs that have several rows."""
    is_repeated = F.col("count") > 1
    return rows.groupBy(*layout.key, "day").count().where(is_repeated).select(*layout.key, "day")


def winners(rows: DataFrame, layout: Layout) -> DataFrame:
    """Keeps each key's row of highest `rank` on each day, with its number of `copies`.

    `is_tied` says that a row with another effect has the same rank. This aggregates rather than ranks in a
    window, so that a hot key is reduced before the shuffle.
    """
    effect = F.when(F.col("present"), layout.fingerprint(layout.slots)).otherwise(0)
    # The events of one record have an order of their own. A row without an origin is its own record.
    order, is_tied = F.struct("rank", "part", "effect"), _varies_at_the_top("effect") & _varies_at_the_top("origin")
    rows = rows.withColumn("effect", effect).withColumn("origin", F.coalesce("origin", "effect"))
    per_key = rows.groupBy(*layout.key, "day")
    best = per_key.agg(
        F.max_by(F.struct(*layout.slots, "present"), order).alias("best"),
        is_tied.alias("is_tied"),
        F.count("*").alias("copies"),
    )
    return best.select(*layout.key, "best.*", "day", "is_tied", "copies")


def _varies_at_the_top(column: str) -> Column:
    """Tests whether a column differs among the rows of the highest rank, by sorting them in both directions."""
    upwards, downwards = F.struct("rank", column), F.struct("rank", F.bitwise_not(column).alias(column))
    return F.max(upwards)[column] != F.bitwise_not(F.max(downwards)[column])


def deduplicated(given: Input, config: TableConfig, scale: Scale) -> Input:
    """Collapses a snapshot's identical rows and picks the latest. Where neither works, it notes a conflict."""
    if given.is_unique:
        return given
    given = given.checkpointed(scale)  # the steps below must all see the same rows
    layout = given.layout
    repeated = scale.checkpoint(_repeats(given.rows, layout))
    count = repeated.count()
    if not count:
        return replace(given, is_unique=True)
    # A snapshot repeats few of its keys, and the others need not be shuffled.
    others = given.rows.join(scale.joinable(repeated, count), [*layout.key, "day"], "left_anti")
    rows = given.rows.join(scale.joinable(repeated, count), [*layout.key, "day"], "left_semi")
    ordering = Ordering.of(given.rows, given.order_by)
    upserts = rows.selectExpr(*layout.key, *layout.slots, *marks.marks(day="day"), f"{ordering.rank()} AS rank")
    best = scale.checkpoint(winners(upserts, layout))
    if config.holds_bad_rows:
        tied = scale.joinable(best.where("is_tied").select(*layout.key, "day"), count)
        conflicting = rows.join(tied, [*layout.key, "day"], "left_semi").withColumn("fault", F.expr(faults.CONFLICT))
        given, best = given.with_faulty(conflicting), best.where("NOT is_tied")
    unique = with_winners(given, best, unsortable_days(ordering, upserts, layout, among_events=False), config)
    return replace(unique, rows=scale.fit(others.unionByName(unique.rows)))


def without_conflicting_events(given: Input, scale: Scale) -> Input:
    """Sets aside a key's events of one batch and one day, if it is in doubt which of them is the last."""
    given, layout = given.checkpointed(scale), given.layout
    start = layout.validity.start if layout.validity.grain == "event" else None
    moment = f"coalesce({start.moment_of('time')}, day)" if isinstance(start, TimeColumn) else "day"
    rank = f"named_struct('time', time, 'order', {Ordering.of(given.rows, given.order_by).rank()})"
    rows = given.rows.selectExpr(
        "*", f"{rank} AS rank", f"if(is_truncate, NULL, concat(landed, {moment})) AS batch_day"
    )
    own = rows.where(F.col("landed").isin(list(map(str, given.own_dates)))).withColumn("day", F.col("batch_day"))
    tied = winners(own, layout).where("is_tied").select(*layout.key, F.col("day").alias("batch_day"))
    tied, on = scale.checkpoint(tied), [*layout.key, "batch_day"]
    if not (count := tied.count()):
        return given
    conflicting, others = (
        rows.join(scale.joinable(tied, count), on, how).select(*given.rows.columns)
        for how in ("left_semi", "left_anti")
    )
    given = given.with_faulty(conflicting.withColumn("fault", F.expr(faults.CONFLICT)))
    return replace(given, rows=scale.checkpoint(others))


def unsortable_days(ordering: Ordering, rows: DataFrame, layout: Layout, among_events: bool) -> dict[str, ZipperError]:
    """Finds the days whose rows have no sure order. Times come first, and a partial update builds on earlier events."""
    group, only_last = [*layout.key, "time"], not among_events
    ambiguous = {day: _ambiguous(day, *found) for day, found in ordering.ambiguous(rows, group, only_last).items()}
    return {
        **ambiguous,
        **{day: _unsortable(day, *found) for day, found in ordering.undecidable(rows, layout.key).items()},
    }


def with_winners(given: Input, winners: DataFrame, refusals: Mapping[str, ZipperError], config: TableConfig) -> Input:
    """Takes what `winners` gives. The conflicts are the `refusals`, and the first day with a tie."""
    date = given.layout.validity.date_of("day")
    per_day = winners.groupBy(date).agg(F.expr("sum(copies - 1)"), F.expr("count_if(is_tied)")).collect()
    tied, conflicts = sorted((day, keys) for day, _, keys in per_day if keys), dict(refusals)
    if tied:
        conflicts.setdefault(tied[0][0], _conflict(winners, tied, given, config))
    return replace(
        given,
        rows=winners.drop("is_tied", "copies"),
        is_unique=True,
        duplicates={dt.date.fromisoformat(day): copies for day, copies, _ in per_day},
        conflicts={dt.date.fromisoformat(day): conflicts[day] for day in sorted(conflicts)},
    )


def _ambiguous(day: str, column: str, values: Sequence[str]) -> SourceError:
    return SourceError(
        f"In the input for {day}, {column!r} orders a key's rows, and is text of which either {values[0]!r} or "
        f"{values[1]!r} could be the later. Nothing was changed. Give it a type in source.schema or source.query, "
        "such as a decimal, or an array of numbers for versions."
    )


def _unsortable(day: str, column: str, values: Sequence[str]) -> SourceError:
    return SourceError(
        f"In the input for {day}, {column!r} orders a key's rows, and is text that does not sort by time: "
        f"{values[0]!r} and {values[1]!r}. Nothing was changed. Make it a date or a timestamp, in source.query, or "
        "in source.schema with the option dateFormat or timestampFormat."
    )


def _conflict(winners: DataFrame, tied: list[tuple[str, int]], given: Input, config: TableConfig) -> DuplicateKeyError:
    day, keys = tied[0]
    samples = describe_keys(given.layout.sample_keys(winners.where(f"is_tied AND startswith(day, '{day}')")))
    also = f" So has the input for {', '.join(other for other, _ in tied[1:])}." if tied[1:] else ""
    if config.changes:
        what, fix = "events with different effects at the highest sequence", "Add a column to `changes.order_by`"
        if config.source and config.source.format == "text":
            fix = f"If the lines stand in the order of their events, set `changes.order_by: [{FILE_POSITION}]`"
    elif config.latest_by:
        what, fix = "differing rows that tie on `latest_by`", "Add a column to `latest_by`"
    else:
        what, fix = "differing rows", "Set `latest_by` (or, before the first load, add a column to `keys`)"
    return DuplicateKeyError(
        f"The input for {day} has {what} for {keys:,} key(s), for example {samples}.{also} Nothing was changed. "
        f"{fix}, or remove the extra rows at the source."
    )
