"""From change batches to one row for each key and day: the key's state at the end of that day."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from zipper_spark.history import duplicates, faults, timeline
from zipper_spark.history.duplicates import unsortable_days, with_winners
from zipper_spark.history.events import implied, log_order, marks, untimed
from zipper_spark.history.events.partial_updates import Timelines
from zipper_spark.history.incoming import Input
from zipper_spark.history.ordering import Ordering
from zipper_spark.history.stored_versions import StoredVersions
from zipper_spark.model.calendar import Calendar, Window
from zipper_spark.model.schedule import Replay
from zipper_spark.model.table_config import ChangesConfig, TableConfig
from zipper_spark.model.time_column import TimeColumn
from zipper_spark.results import describe_keys
from zipper_spark.spark import sql


def states_of(given: Input, stored: StoredVersions, calendar: Calendar, config: TableConfig) -> Input:
    """Reduces events to each day's states. Where a day's events cannot be applied, it notes a conflict for that day."""
    layout, scale, changes = given.layout, stored.scale, config.changes or ChangesConfig()
    if isinstance(calendar, Replay):
        given = _narrowed(given, stored, calendar)
    given = given.checkpointed(scale)  # the steps below must all see the same rows
    is_global = changes.positions == "global" and bool(given.order_by)
    ordering = Ordering.of(given.rows, given.order_by, across_days=is_global or bool(changes.format))
    rank = f"named_struct('time', time, 'order', {ordering.rank()})" if changes.has_times else ordering.rank()
    rows = given.rows.selectExpr("*", f"{rank} AS rank")
    surveys = marks.survey(rows, layout, changes)
    conflicts = unsortable_days(ordering, rows, layout, among_events=config.changes is not None)
    conflicts.update(
        {s.landed: faults.refusal(f"The change batch for {s.landed}", s.fault) for s in surveys if s.fault}
    )
    given = replace(given, events=sum(s.events for s in surveys if dt.date.fromisoformat(s.landed) in given.days))

    windows = calendar.windows(layout.validity.open_end)
    has_truncates = any(survey.has_truncates for survey in surveys)
    if isinstance(calendar, Replay):
        if changes.format:
            rows = _in_log_order(given, stored, calendar, ordering, has_truncates, config.time_zone)
        rows = _due(rows, given, stored, calendar)
    elif config.changes and given.order_by:
        given, refusals = untimed.with_positions(given, surveys, ordering, calendar, changes)
        conflicts = {**refusals, **conflicts}
        rows = scale.checkpoint(untimed.without_older_events(given, rows, ordering)) if is_global else rows

    given = replace(given, applied=rows)
    earlier = implied.on_the_day_before(stored.rows, [window.first for window in windows])
    if has_truncates or given.snapshots:
        days = sorted(row[0] for row in rows.where("is_truncate").select("day").distinct().collect())
        if days:
            held = given.rejects.held_keys if given.snapshots and given.rejects else None
            rows = implied.with_truncates_as_deletes(rows, earlier, days, held, layout)
            rows = scale.fit(rows.where(timeline.is_inside("day", windows)))
    if not any(survey.has_partial_rows for survey in surveys):
        return with_winners(given, scale.checkpoint(duplicates.winners(rows, layout)), conflicts, config)
    winners = _completed(rows, earlier, stored, windows, any(survey.has_partial_moves for survey in surveys))
    given = replace(given, incomplete=winners.where("lacks_values"))
    return with_winners(given, winners.drop("lacks_values"), conflicts, config)


def _narrowed(given: Input, stored: StoredVersions, replay: Replay) -> Input:
    """Keeps only the keys with a new event, or with one that has waited or may have. Others cost time."""
    new_batches = replay.schedule.new_batches
    if new_batches is None or stored.is_append:
        return given
    last, landed = max(replay.loaded), sql.one_of("landed", (f"'{date}'" for date in new_batches))
    keys = given.rows.where(f"{landed} OR day > '{last}'").select(*given.layout.key)
    rows = given.rows.join(stored.scale.joinable(keys, given.events), on=given.layout.key, how="left_semi")
    return replace(given, rows=rows, has_all_keys=False, is_checkpointed=False)


def _in_log_order(
    given: Input, stored: StoredVersions, replay: Replay, ordering: Ordering, has_truncates: bool, zone: str
) -> DataFrame:
    """Gives a capture tool's events with their `rank`, and with the times that their order gives them."""
    layout, scale, rows = given.layout, stored.scale, given.rows
    if has_truncates:
        rows = scale.checkpoint(implied.with_nearby_truncates(rows, layout))
    keys = scale.checkpoint(log_order.doubtful_keys(rows, layout))
    if not (count := keys.count()):
        return log_order.by_position(rows)
    keys = scale.joinable(keys, count)
    doubtful = rows.join(keys, layout.key, "left_semi").withColumn("id", F.monotonically_increasing_id())
    doubtful = scale.fit(scale.fit(doubtful).localCheckpoint())  # at once, so that both sides of the join have its ids
    placed = log_order.placed(doubtful, layout, ordering.rank() * bool(given.order_by), given.landmarks)
    moved = scale.checkpoint(log_order.by_placement(doubtful.join(scale.joinable(placed), "id"), zone))
    faulty = moved.where("disorder IS NOT NULL").where(_is_due(replay, layout.validity.open_end))
    for day, fault in faulty.select("day", "disorder").orderBy("day", "disorder").take(1):
        alike = faulty.where((F.col("day") == day) & (F.col("disorder")[0] == fault[0]))
        subject = f"On {day}, a key (for example {describe_keys(layout.sample_keys(alike))})"
        raise faults.refusal(subject, fault, f"Or load {day} from a snapshot, and run again.")
    return scale.fit(log_order.by_position(rows.join(keys, layout.key, "left_anti")).unionByName(moved))


def _is_due(replay: Replay, open_end: dt.date) -> Column:
    reach = replay.schedule.reach
    is_snapshot = sql.one_of("day", (f"'{date}'" for date in reach.snapshots if date >= replay.first))
    is_in_reach = F.expr(f"day BETWEEN '{reach.first}' AND '{reach.last}' AND NOT {is_snapshot}")
    return timeline.is_inside("day", replay.windows(open_end)) & is_in_reach


def _due(rows: DataFrame, given: Input, stored: StoredVersions, replay: Replay) -> DataFrame:
    """Gives the events that the run applies, with those that snapshots and inherited dates imply."""
    layout, validity = given.layout, given.layout.validity
    # At `grain: event`, each moment is a day of its own to the later steps.
    start = validity.start if validity.grain == "event" else None
    moment = start.moment_of("time") if isinstance(start, TimeColumn) else "day"
    # Whoever loaded the consulted batches has counted each event for its landing date.
    is_off = sql.one_of("landed", (f"'{date}'" for date in given.consulted)) + " AND day != landed"
    rows = rows.withColumns(
        {"moment": F.expr(f"if({is_off}, landed, {moment})"), "day": F.expr(f"if({is_off}, landed, day)")}
    )
    rows = rows.where(_is_due(replay, validity.open_end))
    if replay.schedule.inherited:
        inherited = implied.inherited_changes(stored.rows, replay.schedule.inherited, layout)
        rows = rows.unionByName(inherited, allowMissingColumns=True)
    if given.snapshots:
        whole = implied.of_snapshots(given.snapshots.rows, list(given.snapshots.days), layout)
        rows = rows.unionByName(whole, allowMissingColumns=True)
    return rows.drop("day").withColumnRenamed("moment", "day") if start else rows.drop("moment")


def _completed(
    rows: DataFrame, earlier: DataFrame, stored: StoredVersions, windows: Sequence[Window], has_moves: bool
) -> DataFrame:
    layout, scale, timelines = stored.layout, stored.scale, Timelines(stored.layout)
    until = f"{timeline.end_of_window('day', windows)} AS until"
    rows = scale.checkpoint(rows.selectExpr("*", until))
    keys = scale.joinable(rows.select(*layout.key), None if scale.is_small else rows.count())
    earlier = earlier.drop("until").selectExpr("*", until).join(keys, on=layout.key, how="left_semi")
    rows, moving_before = scale.checkpoint(timelines.with_cells(rows, earlier)), None
    while has_moves and (moving := timelines.count_moving(rows)) not in (0, moving_before):
        rows, moving_before = scale.checkpoint(timelines.after_one_move(rows)), moving
    return scale.checkpoint(timelines.last_of_each_day(rows))
