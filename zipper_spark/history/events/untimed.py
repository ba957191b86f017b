"""Batches without event times, and what `changes.positions` says of their order."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import DataFrame

from zipper_spark.errors import SourceError, ZipperError
from zipper_spark.history.events import marks, positions
from zipper_spark.history.events.marks import Survey
from zipper_spark.history.incoming import Input
from zipper_spark.history.ordering import Ordering
from zipper_spark.model.calendar import Calendar
from zipper_spark.model.table_config import ChangesConfig
from zipper_spark.spark import sql


def overtaken_dates(given: Input, calendar: Calendar, changes: ChangesConfig) -> list[dt.date]:
    """Lists the loaded batches that may have a later event than one of the input's."""
    ordering = Ordering.of(given.rows, given.order_by, across_days=True)
    surveys = marks.survey(given.rows.selectExpr("*", f"{ordering.rank()} AS rank"), given.layout, changes)
    lowest = [positions.position(survey.lowest, ordering.kinds_on(survey.day)) for survey in surveys]
    overtaken: list[dt.date] = []
    for date in reversed(
        [date for date in calendar.staying if date < calendar.first and calendar.loaded[date].partial]
    ):
        highest = calendar.loaded[date].position
        if highest and not any(positions.falls_back(each, highest) for each in lowest):
            break
        overtaken += [date] * bool(highest or overtaken)
    return overtaken[::-1]


def with_positions(
    given: Input, surveys: Sequence[Survey], ordering: Ordering, calendar: Calendar, changes: ChangesConfig
) -> tuple[Input, dict[str, ZipperError]]:
    """Records the highest position of its dates, and gives a refusal for each on which they fall back unannounced."""
    by_date = {dt.date.fromisoformat(survey.day): survey for survey in surveys}
    highest, days, is_global = "", dict(given.days), changes.positions == "global"
    refusals: dict[str, ZipperError] = {}
    for date in sorted({*calendar.loaded, *days}):
        if date not in days:
            highest = calendar.loaded[date].position or highest * is_global
            continue
        if survey := by_date.get(date):
            kinds = ordering.kinds_on(survey.day)
            if not changes.positions and positions.falls_back(positions.position(survey.lowest, kinds), highest):
                refusals[survey.day] = _falls_back(date, given)
            own = positions.position(survey.highest, kinds)
            highest = highest if is_global and positions.falls_back(own, highest) else own
        if is_global or date in calendar.dates[-2:]:  # the next night, and a rerun, need the last two
            days[date] = days[date]._replace(position=highest)
    return replace(given, days=days), refusals


def without_older_events(given: Input, rows: DataFrame, ordering: Ordering) -> DataFrame:
    """Drops the events that `positions: global` shows to be older, and the batches that were read for comparison."""
    for day in next(iter(ordering.kinds.values()), {}):
        if given.floor and not positions.is_of_kinds(given.floor, ordering.kinds_on(day)):
            raise SourceError(
                f"In the batch of {min(given.days)}, the positions fall back, and as text they cannot be compared with "
                "those of the DataFrames before. Nothing was changed. Give them a type, or configure a dated source."
            )
    marked = positions.with_staleness(rows, given.floor, given.layout)
    return marked.where("NOT is_stale").where(sql.one_of("day", (f"'{day}'" for day in given.days))).drop("is_stale")


def _falls_back(date: dt.date, given: Input) -> SourceError:
    names = ", ".join(dict.fromkeys(column.name for column in given.order_by))
    return SourceError(
        f"In the batch of {date}, {names} falls back behind the batch before. Nothing was changed. If it counts "
        "through the whole log, these are old events: set `changes.positions: global`, and they overwrite no newer "
        "ones. If it starts again in each batch or on a new server, set `changes.positions: per_batch`."
    )
