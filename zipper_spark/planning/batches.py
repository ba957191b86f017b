"""From change batches to one row for each key and day: the key's state at the end of that day."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import DataFrame

from zipper_spark.core import duplicates, events, implied_events, positions, splice
from zipper_spark.core.events import Survey
from zipper_spark.core.ordering import Ordering
from zipper_spark.core.partial_updates import Timelines
from zipper_spark.model.calendar import Calendar, Window
from zipper_spark.model.replay import Replay
from zipper_spark.model.table_config import TableConfig
from zipper_spark.model.time_column import TimeColumn
from zipper_spark.planning.intake import Input, unsortable_days, with_winners
from zipper_spark.planning.stored_versions import StoredVersions
from zipper_spark.results import describe_keys


def states_of(given: Input, stored: StoredVersions, calendar: Calendar, config: TableConfig) -> Input:
    """Where a day's events cannot be applied, it notes a conflict for that day."""
    assert config.changes
    layout, scale = given.layout, stored.scale
    given = given.checkpointed(scale)  # the steps below must all see the same rows
    ordering = Ordering.of(given.rows, given.order_by)
    rows = given.rows.selectExpr("*", f"{_rank(given.rows, ordering)} AS rank")
    surveys = events.survey(rows, layout, config.changes)
    conflicts = unsortable_days(ordering, rows, layout)
    conflicts.update({s.landed: events.refusal(s.landed, s.fault) for s in surveys if s.fault})
    given = replace(given, events=sum(s.events for s in surveys))

    windows = calendar.windows(layout.validity.open_end)
    if "identity" in rows.columns:
        rows = events.without_copies(rows, layout)
    moment = _moment(rows, given)
    if isinstance(calendar, Replay):
        rows = rows.selectExpr("*", f"{moment or 'day'} AS moment")
        surveys = [survey for survey in surveys if _is_due(dt.date.fromisoformat(survey.day), windows, calendar)]
        rows = rows.where(splice.is_inside("day", windows)).where(f"day <= '{calendar.reach.last}'")
        if calendar.inherited:
            inherited = implied_events.inherited_changes(stored.rows, calendar.inherited, layout)
            rows = rows.unionByName(inherited, allowMissingColumns=True)
        if calendar.new_batches is not None and not stored.is_append:
            given, rows = _narrowed(given, rows, stored, calendar)
        # At `grain: event`, each moment is a day of its own to the steps below.
        rows = rows.drop("day").withColumnRenamed("moment", "day") if moment else rows.drop("moment")
    elif given.order_by:
        given = _with_positions(given, surveys, ordering, calendar)

    earlier = implied_events.on_the_day_before(stored.rows, [window.first for window in windows])
    if days := sorted({survey.day for survey in surveys if survey.has_truncates}):
        if moment:
            days = sorted(row[0] for row in rows.where("is_truncate").select("day").distinct().collect())
        rows = implied_events.with_truncates_as_deletes(rows, earlier, days, layout)
        rows = scale.fit(rows.where(splice.is_inside("day", windows)))
    if not any(survey.has_partial_rows for survey in surveys):
        return with_winners(given, scale.checkpoint(duplicates.winners(rows, layout)), conflicts, config)

    winners = _completed(rows, earlier, stored, windows, any(survey.has_partial_moves for survey in surveys))
    if config.changes.format and (keys := layout.sample_keys(winners.where("lacks_values"))):
        note = (
            "Some updates leave values out, and their keys had no row before. These values are NULL until an earlier "
            f"event or a snapshot brings them. For example: {describe_keys(keys)}."
        )
        given = replace(given, notes=[*given.notes, note])
    return with_winners(given, winners.drop("lacks_values"), conflicts, config)


def _moment(rows: DataFrame, given: Input) -> str:
    """SQL for when an event opens its version, unless that is its day's midnight."""
    validity = given.layout.validity
    if validity.grain == "event" and "time" in rows.columns and isinstance(validity.start, TimeColumn):
        return validity.start.moment_of("time")
    return ""


def _rank(rows: DataFrame, ordering: Ordering) -> str:
    if "time" not in rows.columns:
        return ordering.rank()
    return f"named_struct('time', time, 'order', {'position' if 'position' in rows.columns else ordering.rank()})"


def _is_due(day: dt.date, windows: Sequence[Window], replay: Replay) -> bool:
    return day <= replay.reach.last and any(window.first <= day < window.resume for window in windows)


def _narrowed(given: Input, rows: DataFrame, stored: StoredVersions, replay: Replay) -> tuple[Input, DataFrame]:
    """Only the keys with a new event, or with one that has waited. Others cost time, and may have been erased."""
    landed = ", ".join(f"'{date}'" for date in replay.new_batches or ())
    keys = rows.where(f"landed IN ({landed}) OR day > '{max(replay.loaded)}'").select(*given.layout.key)
    narrowed = rows.join(stored.scale.joinable(keys, given.events), on=given.layout.key, how="left_semi")
    return replace(given, has_all_keys=False), narrowed


def _completed(
    rows: DataFrame, earlier: DataFrame, stored: StoredVersions, windows: Sequence[Window], has_moves: bool
) -> DataFrame:
    layout, scale, timelines = stored.layout, stored.scale, Timelines(stored.layout)
    until = f"{splice.end_of_window('day', windows)} AS until"
    rows = scale.checkpoint(rows.selectExpr("*", until))
    keys = scale.joinable(rows.select(*layout.key), None if scale.is_small else rows.count())
    earlier = earlier.drop("until").selectExpr("*", until).join(keys, on=layout.key, how="left_semi")
    rows, moving_before = scale.checkpoint(timelines.with_cells(rows, earlier)), None
    while has_moves and (moving := timelines.count_moving(rows)) not in (0, moving_before):
        rows, moving_before = scale.checkpoint(timelines.after_one_move(rows)), moving
    return scale.checkpoint(timelines.last_of_each_day(rows))


def _with_positions(given: Input, surveys: Sequence[Survey], ordering: Ordering, calendar: Calendar) -> Input:
    """Notes the batches whose positions fall back. The next night, and a rerun, need the last two dates' highest."""
    by_date = {dt.date.fromisoformat(survey.day): survey for survey in surveys}
    highest, fallen, days = "", [], dict(given.days)
    for date in sorted({*calendar.loaded, *days}):
        if date not in days:
            highest = calendar.loaded[date].position
            continue
        if survey := by_date.get(date):
            kinds = ordering.kinds_on(survey.day)
            if positions.falls_back(positions.position(survey.lowest, kinds), highest):
                fallen.append(str(date))
            highest = positions.position(survey.highest, kinds)
        if date in calendar.dates[-2:]:
            days[date] = days[date]._replace(position=highest)
    if not fallen:
        return replace(given, days=days)
    note = (
        f"In the batch of {', '.join(fallen[:5])}{' and more' * (len(fallen) > 5)}, "
        f"{', '.join(dict.fromkeys(column.name for column in given.order_by))} falls back behind the batch before. If "
        "these are old events, they have overwritten newer ones: set changes.time_column to put them on their own day."
    )
    return replace(given, days=days, notes=[*given.notes, note])
