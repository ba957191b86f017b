"""The reasons to refuse a load that show only once its changes are known."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from functools import reduce

from pyspark.sql import DataFrame

from zipper_spark.core import absent_fields, emptied_columns, guards, states
from zipper_spark.core.emptied_columns import SHARE
from zipper_spark.errors import GuardError, SchemaError
from zipper_spark.model.calendar import Calendar
from zipper_spark.model.dates import ONE_DAY
from zipper_spark.model.table_config import TableConfig
from zipper_spark.planning.change_set import ChangeSet
from zipper_spark.planning.loading import Planned
from zipper_spark.planning.stored_versions import StoredVersions
from zipper_spark.results import DayCounts, describe_keys
from zipper_spark.sources.delivery import Delivery

_LARGEST_SAMPLE = 200_000


def require_plausible(
    planned: Planned, stored: StoredVersions, config: TableConfig, force: bool, is_backfill: bool
) -> None:
    """Refuses for the earliest date with conflicting rows, or with an input that looks like a broken export."""
    given, counts = planned.given, planned.changes.counts
    suspects = [day for day in counts if not force and guards.suspicion(day, config)]
    for day, conflict in given.conflicts.items():
        if not suspects or day <= suspects[0].date:
            raise conflict
    if not (suspects or force):
        _require_few_late_changes(planned.changes, stored, config)
        _require_no_emptied_column(planned, stored, config)
    if not suspects:
        return
    samples = ""
    if (
        len(counts) == 1
        and suspects[0].keys_after
        and not given.is_events
        and guards.deletes_too_many(suspects[0], config)
    ):
        deleted = stored.previous_state().join(given.rows, on=given.layout.key, how="left_anti")
        samples = f" For example: {describe_keys(given.layout.sample_keys(deleted))}."
    raise guards.refusal(suspects, config, is_backfill, samples)


def _require_few_late_changes(changes: ChangeSet, stored: StoredVersions, config: TableConfig) -> None:
    """Late events change a day that the run does not load, and so does not count."""
    is_limited = config.max_deleted is not None or config.max_updated is not None
    if not (
        is_limited and changes.counts and changes.removed and changes.added and stored.first < changes.counts[0].date
    ):
        return
    landed, layout = changes.counts[0].date, stored.layout
    old, new, whole = (
        states.at_end_of(v, landed - ONE_DAY, layout) for v in (changes.removed, changes.added, stored.rows)
    )
    inserted, updated, deleted = states.difference(old, new, layout).collect()[0]
    late = DayCounts(landed, inserted, updated, deleted, whole.count() - updated - deleted)
    if guards.suspicion(late, config):
        raise guards.refusal([late], config, is_backfill=False, samples=" It does so by its late events.")


def _require_no_emptied_column(planned: Planned, stored: StoredVersions, config: TableConfig) -> None:
    changes, layout = planned.changes, stored.layout
    fewest = max(1, SHARE * config.max_deleted_min_keys)
    dates = [day.date for day in changes.counts if day.updated >= fewest]
    slots = _may_be_emptied(changes, stored) if dates and layout.tracked else []
    if not (slots and changes.added):
        return
    history = [changes.remaining(stored.rows, are_all_open=False), changes.added]
    for row in sorted(emptied_columns.transitions(changes.added, dates, slots, layout).collect()):
        day = dt.date.fromisoformat(row["date"])
        # A column that the input lacks is NULL by the user's word, `missing_columns: fill`.
        given = [slot for slot in slots if layout.slots[slot].name.lower() in planned.given.days[day].columns]
        suspects = [slot for slot in given if row[slot][0] >= max(fewest, SHARE * sum(row[slot]))]
        if not suspects:
            continue
        lasting = reduce(
            DataFrame.union, (emptied_columns.lasting_over(v, day, layout).select(*suspects) for v in history)
        )
        unchanged, causes = emptied_columns.value_counts(lasting, suspects).collect()[0], []
        for slot in suspects:
            emptied, had = row[slot][0], sum(row[slot]) + unchanged[slot]
            if emptied >= SHARE * had and had >= config.max_deleted_min_keys:
                causes.append(f"{layout.slots[slot].name!r} for {emptied:,} of the {had:,} keys that had a value")
        if causes:
            raise GuardError(
                f"The input for {day} has NULL in {', and in '.join(causes)}. Nothing was changed. Fix the source or, "
                "if it is right, pass --force."
            )


def _may_be_emptied(changes: ChangeSet, stored: StoredVersions) -> list[str]:
    """On an ordinary night, a few open versions have more values than all that close. That spares a full read."""
    slots = stored.layout.tracked
    if not (stored.is_append and len(changes.counts) == 1 and changes.removed):
        return slots
    limit = min(_LARGEST_SAMPLE, 2 * (changes.counts[0].updated + changes.counts[0].deleted))
    closing = emptied_columns.value_counts(changes.removed, slots).selectExpr("0 AS n", "*")
    sample = emptied_columns.value_counts(stored.rows, slots, limit).selectExpr("1 AS n", "*")
    at_most, at_least = sorted(closing.union(sample).collect())
    return [slot for slot in slots if at_most[slot] >= max(1, SHARE * at_least[slot])]


def require_no_lost_values(
    deliveries: Sequence[Delivery], changes: ChangeSet, stored: StoredVersions, calendar: Calendar
) -> None:
    """Refuses if a field that no record has would turn stored values into NULL."""
    layout, absent = stored.layout, {}
    for delivery in deliveries:
        for day, names in delivery.absent.items():
            # A date that was accepted without a column may be run again without it.
            expected = calendar.loaded[day].columns if day in calendar.loaded else names
            if lacking := names & expected & layout.columns.without(layout.names_of(layout.retired)).lower_names:
                absent[day] = lacking
    if not absent or changes.input_rows is None:
        return
    windows = calendar.windows(layout.validity.open_end)
    if lost := absent_fields.first_lost_value(stored.rows, changes.input_rows, absent, windows, layout):
        raise SchemaError(
            f"No record of the input for {lost[0]} has the field {lost[1]!r}, so values that the table has would "
            "become NULL. Nothing was changed. Restore it, follow a new name with source.rename, list it under "
            "`retired`, or set `missing_columns: fill` to load NULLs."
        )
