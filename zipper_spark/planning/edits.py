"""The ways to a ChangeSet: a new day, a splice, erasing keys, expiring and widening. Each counts its versions."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping, Sequence

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from zipper_spark.core import new_day, splice, states, tally
from zipper_spark.core.layout import Layout
from zipper_spark.core.stored_starts import Standing, with_stored_starts
from zipper_spark.core.tally import Tally, Turnover
from zipper_spark.model.calendar import Window
from zipper_spark.model.dates import DateRange
from zipper_spark.planning import deriving
from zipper_spark.planning.change_set import ChangeSet
from zipper_spark.planning.stored_versions import StoredVersions
from zipper_spark.results import DayCounts

Duplicates = Mapping[dt.date, int]  # the dates that are loaded, each with its number of surplus input rows


def no_change(stored: StoredVersions, duplicates: Duplicates) -> ChangeSet:
    keys = stored.count_previous_keys()
    counts = [DayCounts(day, unchanged=keys, duplicates=surplus) for day, surplus in duplicates.items()]
    return ChangeSet(stored.layout, counts=counts)


def is_new_day(stored: StoredVersions) -> bool:
    """A change to an `overwrite` column alone opens no version, which takes the splice. So do carried values."""
    return stored.is_append and not (stored.layout.overwritten or stored.layout.carried)


def by_new_day(
    stored: StoredVersions, changed_rows: DataFrame, keys: DataFrame, deleted: int, duplicates: Duplicates
) -> ChangeSet:
    """`keys` are those of the changed set and of the deleted set, whose size is `deleted`."""
    layout, day = stored.layout, stored.first
    opening, closing = (
        new_day.opened(changed_rows, day, layout),
        new_day.closed(stored.in_key_range(), keys, day, layout),
    )
    added = stored.scale.checkpoint(opening.unionByName(closing))
    opened, closed = added.selectExpr(f"count_if({layout.is_open})", f"count_if(NOT {layout.is_open})").collect()[0]
    return of_new_day(stored, added, keys, opened, closed, deleted, duplicates)


def of_new_day(
    stored: StoredVersions,
    added: DataFrame,
    keys: DataFrame,
    opened: int,
    closed: int,
    deleted: int,
    duplicates: Duplicates,
) -> ChangeSet:
    """`added` are the versions that the day opens and closes, counted already."""
    layout, day = stored.layout, stored.first
    columns, updated = [*layout.key, *layout.slots], closed - deleted
    as_they_were = "since", f"{layout.validity.open_until} AS until"
    return ChangeSet(
        layout,
        removed=added.where(f"NOT {layout.is_open}").selectExpr(*columns, *as_they_were),
        added=added,
        keys=keys,
        scope=stored.scope,
        key_range=stored.key_range,
        turnover={layout.validity.open_end: Turnover(closed, opened), day: Turnover(0, closed, is_change=closed > 0)},
        input_rows=added.where(layout.is_open).selectExpr(*columns, "since AS day", "until", "true AS present"),
        counts=[DayCounts(day, opened - updated, updated, deleted, stored.open_count - closed, duplicates[day])],
        changed_dates=[DateRange(day, None)],
    )


def by_splice(
    stored: StoredVersions,
    incoming: DataFrame | None,
    windows: Sequence[Window],
    keys: DataFrame | None,
    duplicates: Duplicates,
    standing: Standing,
    gaps: Mapping[dt.date, dt.date] | None = None,
) -> ChangeSet:
    """New versions for these keys. Without `keys`, for all: `incoming` is then all that holds in the windows.

    `gaps` has the loaded date before each date that is loaded, where events may fall between the two.
    """
    layout, scale = stored.layout, stored.scale
    old = stored.rows if keys is None else stored.in_key_range().join(keys, on=layout.key, how="left_semi")
    gathered = scale.checkpoint(splice.gather(old, incoming, layout))
    spliced = scale.checkpoint(splice.splice(gathered, windows, layout, keys is None, standing.with_times))
    if (layout.retired or standing.taken_over) and not stored.is_append:
        spliced = scale.checkpoint(
            with_stored_starts(spliced, scale.joinable(gathered.where("is_old")), standing, layout)
        )
    spliced = deriving.with_carried_values(spliced, gathered.where("is_old"), stored)
    counted = Tally.of(tally.by_date(scale.fit(tally.edges(gathered, spliced, layout))).collect())
    counts = []
    if duplicates and min(duplicates) > stored.first and windows[-1].resume == layout.validity.open_end:
        # Late events change days that the run does not load, and `keys` need not be all that change on those.
        keys_before = counted.keys_before(min(duplicates), stored.open_count, layout.validity.open_end)
        counts = counted.day_counts(duplicates, keys_before)
    elif duplicates:
        counts = counted.day_counts(
            duplicates, stored.count_previous_keys() + counted.growth(stored.first, min(duplicates))
        )
    for position, day in enumerate(counts):
        if gaps and counted.has_changes_between(gaps[day.date], day.date):
            counts[position] = _counted_from(gaps[day.date], day, spliced, layout)
    return ChangeSet(
        layout,
        removed=gathered.where("is_old"),
        added=spliced,
        keys=keys,
        scope=stored.scope,
        key_range=stored.key_range,
        turnover=counted.turnover(),
        input_rows=gathered.where("NOT is_old").withColumnRenamed("since", "day"),
        counts=counts,
        changed_dates=counted.changed_dates(layout.validity.open_end),
    )


def _counted_from(previous: dt.date, day: DayCounts, versions: DataFrame, layout: Layout) -> DayCounts:
    before, after = (states.at_end_of(versions, date, layout) for date in (previous, day.date))
    inserted, updated, deleted = states.difference(before, after, layout).collect()[0]
    return DayCounts(day.date, inserted, updated, deleted, day.keys_after - inserted - updated, day.duplicates)


def by_dropping_dates(stored: StoredVersions) -> ChangeSet:
    """From `stored.first` on: a splice with no input."""
    windows = [Window(stored.first, stored.layout.validity.open_end)]
    keys = stored.scale.checkpoint(splice.keys_changing_in(stored.rows, windows, stored.layout))
    return by_splice(stored, None, windows, stored.scale.joinable(keys, keys.count()), {}, Standing(stored.first))


def by_erasing(stored: StoredVersions, keys: DataFrame) -> ChangeSet:
    """Every version of the keys goes, sound or not."""
    layout = stored.layout
    found = stored.rows.join(keys, on=layout.key, how="left_semi")
    removed = stored.scale.checkpoint(found.select(*layout.key, *layout.managed_slots, "since", "until"))
    return ChangeSet(
        layout,
        removed=removed,
        keys=keys,
        turnover=None,
        changed_dates=tally.dates_held(removed, layout),
        erased_keys=removed.select(*layout.key).distinct().count(),
        erased_versions=removed.count(),
    )


def by_expiring(stored: StoredVersions, day: dt.date) -> ChangeSet:
    scope = f"until <= '{day}' AND NOT {stored.layout.has_no_end}"
    return ChangeSet(stored.layout, removed=stored.rows.where(scope), scope=scope, turnover=None)


def by_widening(stored: StoredVersions, columns: Sequence[T.StructField]) -> ChangeSet:
    """`stored` has the new types already. No version changes, and all are written again."""
    return ChangeSet(stored.layout, scope="false", widened_columns=columns)


def by_copying(stored: StoredVersions, versions: DataFrame) -> ChangeSet:
    """Into an empty table."""
    ends = versions.selectExpr(f"{stored.layout.validity.date_of('until')} AS date").groupBy("date").count().collect()
    turnover = {dt.date.fromisoformat(date): Turnover(0, count) for date, count in ends}
    return ChangeSet(stored.layout, added=versions, turnover=turnover)
