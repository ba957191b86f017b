"""The reasons to refuse a load: for its dates, and for what its changes show."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from functools import reduce

from pyspark.sql import DataFrame

from zipper_spark.errors import GuardError, SchemaError
from zipper_spark.history import emptied_columns, guards, tally
from zipper_spark.history.change_set import ChangeSet
from zipper_spark.history.column_changes import column_changes, naming
from zipper_spark.history.emptied_columns import SHARE
from zipper_spark.history.layout import Layout
from zipper_spark.history.limits import require_within
from zipper_spark.history.plans import Outcome
from zipper_spark.history.stored_versions import StoredVersions
from zipper_spark.inputs.delivery import Delivery
from zipper_spark.model.calendar import Calendar, mistyped_date_advice, require_kept
from zipper_spark.model.dates import ONE_DAY
from zipper_spark.model.instants import today
from zipper_spark.model.table_config import TableConfig
from zipper_spark.operations import rule_checks
from zipper_spark.operations.run import Run
from zipper_spark.operations.scheduling import Agenda
from zipper_spark.operations.unlogged_changes import require_known_values
from zipper_spark.results import DayCounts, describe_keys

_LARGEST_SAMPLE = 200_000


def require_loadable_dates(run: Run, dates: Sequence[dt.date]) -> None:
    if not dates:
        return
    config = run.config
    for day in dates:
        config.validity.business_date(day)
    require_kept(dates[0], run.transaction.state.head.expired_before, config.table, config.is_partial)
    if not run.force:
        guards.require_no_long_gap(run.last_date, dates, config)
    require_likely_dates(run, dates)


def require_likely_dates(run: Run, dates: Sequence[dt.date]) -> None:
    """Refuses a date in the future, which would keep its rows current, whatever the nights after it bring."""
    if run.force:
        return
    last, tomorrow = run.last_date, today(run.config.time_zone) + ONE_DAY
    guards.require_no_future(dates, tomorrow)
    if last and last > tomorrow and not any(e.forced and last in e.loaded for e in run.transaction.entries):
        advice = mistyped_date_advice(max(dates), run.loaded_days(max(dates)), run.config.time_zone)
        raise GuardError(f"{advice} Nothing was changed. If it is right, load it again with --force.")


def require_kept_history(run: Run, agenda: Agenda) -> None:
    needs_day_before = run.config.is_partial or bool(agenda.replay)
    require_kept(agenda.calendar.first, agenda.state.head.expired_before, run.config.table, needs_day_before)


def require_acceptable(run: Run, agenda: Agenda, outcome: Outcome) -> None:
    """Runs every check that needs a plan's outcome."""
    work, input_rows = outcome.work, outcome.change_set.input_rows
    rule_checks.require_acceptable(work.given, run.config, run.force)
    if agenda.unlogged:
        agenda.unlogged.require_complete(work.given, work.stored, work.calendar)
    elif not run.force:
        require_known_values(work.given, work.calendar.dates, run.config)
    _require_plausible(outcome, run.config, run.force, is_backfill=run.operation == "backfill")
    if input_rows is not None and (limits := run.transaction.table.value_limits(work.layout)):
        require_within(input_rows.where("present"), limits, work.layout)
    if run.config.missing_columns == "error":
        _require_no_lost_values(agenda.deliveries, outcome.change_set, work.stored, work.calendar)


def _require_plausible(outcome: Outcome, config: TableConfig, force: bool, is_backfill: bool) -> None:
    """Refuses for the earliest date with conflicting rows, or with an input that looks like a broken export."""
    given, stored, counts = outcome.work.given, outcome.work.stored, outcome.change_set.counts
    suspects = [day for day in counts if not force and guards.suspicion(day, config)]
    for day, conflict in given.conflicts.items():
        if not suspects or day <= suspects[0].date:
            raise conflict
    if not (suspects or force):
        _require_few_late_changes(outcome.change_set, stored, config)
        _require_no_emptied_column(outcome, stored, config)
    if not suspects:
        return
    raise guards.refusal(suspects, config, is_backfill, _details(suspects[0], outcome, config))


def _details(day: DayCounts, outcome: Outcome, config: TableConfig) -> str:
    given, stored, counts = outcome.work.given, outcome.work.stored, outcome.change_set.counts
    layout, added, details = given.layout, outcome.change_set.added, ""
    if len(counts) == 1 and day.keys_after and not given.is_events and guards.deletes_too_many(day, config):
        deleted = stored.previous_state().join(given.rows, on=layout.key, how="left_anti")
        details = f" For example: {describe_keys(layout.sample_keys(deleted))}."
    if not day.keys_after and given.rejects and (held := given.rejects.held.get(day.date)):
        details = f" That is without its {held:,} row(s) that would be held."
    if added is not None:
        before, after = (added.where(layout.holds_at_end_of(str(date))) for date in (day.date - ONE_DAY, day.date))
        details += _columns_at_fault(day, before, after, config, layout)
    return details


def _columns_at_fault(day: DayCounts, before: DataFrame, after: DataFrame, config: TableConfig, layout: Layout) -> str:
    """Names the columns behind a guard's refusal. A key that is spelled anew shows as deletes and inserts."""
    if not (day.keys_after or config.is_partial):
        return ""
    if guards.deletes_too_many(day, config):
        return f" That is by {', '.join(map(repr, config.keys))}, in which {day.inserted:,} key(s) are new."
    return naming(column_changes(before, after, layout))


def _require_few_late_changes(change_set: ChangeSet, stored: StoredVersions, config: TableConfig) -> None:
    """Applies the guards to late events, which change a day that the run does not load, and so does not count."""
    is_limited = config.max_deleted is not None or config.max_updated is not None
    if not (
        is_limited
        and change_set.counts
        and change_set.removed
        and change_set.added
        and stored.first < change_set.counts[0].date
    ):
        return
    landed, layout = change_set.counts[0].date, stored.layout
    old, new, whole = (
        v.where(layout.holds_at_end_of(str(landed - ONE_DAY)))
        for v in (change_set.removed, change_set.added, stored.rows)
    )
    inserted, updated, deleted = tally.difference(old, new, layout).collect()[0]
    late = DayCounts(landed, inserted, updated, deleted, whole.count() - updated - deleted)
    if guards.suspicion(late, config):
        details = f" It does so by its late events.{_columns_at_fault(late, old, new, config, layout)}"
        raise guards.refusal([late], config, is_backfill=False, details=details)


def _require_no_emptied_column(outcome: Outcome, stored: StoredVersions, config: TableConfig) -> None:
    change_set, layout = outcome.change_set, stored.layout
    fewest = max(1, SHARE * config.max_deleted_min_keys)
    dates = [day.date for day in change_set.counts if day.updated >= fewest]
    slots = _may_be_emptied(change_set, stored) if dates and layout.tracked else []
    if not (slots and change_set.added):
        return
    history = [change_set.remaining(stored.rows, stored, are_all_open=False), change_set.added]
    for row in sorted(emptied_columns.transitions(change_set.added, dates, slots, layout).collect()):
        day = dt.date.fromisoformat(row["date"])
        # A column that the input lacks is NULL by the user's word, `missing_columns: fill`.
        given = [slot for slot in slots if layout.slots[slot].name.lower() in outcome.work.given.days[day].columns]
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


def _may_be_emptied(change_set: ChangeSet, stored: StoredVersions) -> list[str]:
    """Lists the columns to look at. Usually a few open versions have more values than all that close, so none is."""
    slots = stored.layout.tracked
    if not (stored.is_append and len(change_set.counts) == 1 and change_set.removed):
        return slots
    limit = min(_LARGEST_SAMPLE, 2 * (change_set.counts[0].updated + change_set.counts[0].deleted))
    closing = emptied_columns.value_counts(change_set.removed, slots).selectExpr("0 AS n", "*")
    sample = emptied_columns.value_counts(stored.rows, slots, limit).selectExpr("1 AS n", "*")
    at_most, at_least = sorted(closing.union(sample).collect())
    return [slot for slot in slots if at_most[slot] >= max(1, SHARE * at_least[slot])]


def _require_no_lost_values(
    deliveries: Sequence[Delivery], change_set: ChangeSet, stored: StoredVersions, calendar: Calendar
) -> None:
    """Refuses if a field that no record has would turn stored values into NULL."""
    layout, absent = stored.layout, {}
    for delivery in deliveries:
        for day, names in delivery.absent.items():
            # A date that was accepted without a column may be run again without it.
            expected = calendar.loaded[day].columns if day in calendar.loaded else names
            if lacking := names & expected & layout.columns.without(layout.names_of(layout.retired)).lower_names:
                absent[day] = lacking
    if not absent or change_set.input_rows is None:
        return
    windows = calendar.windows(layout.validity.open_end)
    if lost := emptied_columns.first_lost_value(stored.rows, change_set.input_rows, absent, windows, layout):
        raise SchemaError(
            f"No record of the input for {lost[0]} has the field {lost[1]!r}, so values that the table has would "
            "become NULL. Nothing was changed. Restore it, follow a new name with source.rename, list it under "
            "`retired`, or set `missing_columns: fill` to load NULLs."
        )
