"""Which dates `run` and `backfill` take from the configured source, and what is said of missed nights."""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection, Sequence
from dataclasses import replace

from zipper_spark import sources
from zipper_spark.errors import SourceError
from zipper_spark.model.calendar import mistyped_date_advice
from zipper_spark.model.dates import ONE_DAY, as_ranges, days_between, describe, require_backfill_range
from zipper_spark.operations.load import Load
from zipper_spark.results import RunResult
from zipper_spark.sources.delivery import Delivery


def run_date(load: Load, day: dt.date, catch_up: bool) -> RunResult:
    _check_older_date(load, day)
    if not _without_kept_snapshots(load, [day]):
        return _nothing_loaded(load)
    delivery = sources.read_day(load.spark, load.config, day)
    missed = _missed_nights(load, day) if catch_up or load.is_partial else []
    result = load.run([*missed, delivery])
    return _with_quiet_day_note(load, result, day)


def run_range(load: Load, first: dt.date, last: dt.date, skipped: Collection[dt.date]) -> RunResult:
    sources.require_dated(load.config)
    _check_older_date(load, first)
    asked = [day for day in days_between(first, last) if day not in skipped]
    wanted = _without_kept_snapshots(load, asked)
    if asked and not wanted:
        return _nothing_loaded(load)
    deliveries = sources.read_days(load.spark, load.config, wanted) if wanted else []
    missing = as_ranges(set(wanted) - _dates_of(deliveries))
    if not deliveries:
        raise SourceError(f"The source has no date from {first} to {last}. Check it, and source.date_format.")
    if load.changes and (lacking := as_ranges(_required(load, wanted, deliveries) - _dates_of(deliveries))):
        raise SourceError(
            f"The change log lacks {describe(lacking)}, and later batches build on each day. Nothing was "
            "changed. Restore it or, if nothing happened on a date, name that date with --skip."
        )
    missed = _missed_nights(load, first, skipped) if load.is_partial else []
    result = load.run([*missed, *deliveries], first_asked=first, skipped=skipped)
    return replace(result, missing_dates=missing)


def run_delivery(load: Load, delivery: Delivery) -> RunResult:
    """The caller has read the input, so missed batches cannot be looked for."""
    is_backfill = load.operation == "backfill"
    if load.is_partial and (gap := _gap_before(load, delivery.dates[0])):
        load.notes.append(_lacking_note(load, gap, was_searched=False))
    return load.run([delivery], is_handed_in=True, first_asked=delivery.dates[0] if is_backfill else dt.date.max)


def _required(load: Load, wanted: Sequence[dt.date], found: Sequence[Delivery]) -> set[dt.date]:
    """With event times, a backfill may reach back to a late event's day, over dates that never had a batch."""
    if not load.has_times:
        return set(wanted)
    passed = load.last_date or min(_dates_of(found))
    loaded = load.transaction.whole_state.days if wanted[0] <= passed else {}
    return {day for day in wanted if day > passed or (day in loaded and loaded[day].partial)}


def _with_quiet_day_note(load: Load, result: RunResult, day: dt.date) -> RunResult:
    is_quiet = load.changes and not (result.events or result.skipped_records)
    if not (is_quiet and "{date}" in sources.source_of(load.config).query):
        return result
    note = f"The query gave no rows, and cannot tell a quiet day from a late one. If {day} is late, run it again."
    return replace(result, notes=[*result.notes, note])


def _check_older_date(load: Load, day: dt.date) -> None:
    source, last = sources.source_of(load.config), load.last_date or day
    if day < last and source.live:
        advice = mistyped_date_advice(day, load.transaction.whole_state.days)
        raise SourceError(
            f"The source is `live`, so it shows the present and not {day}, which is before the last loaded date, "
            f"{last}. Nothing was changed. {advice or f'To correct {day}, load it from a source that has that day.'}"
        )
    if day < last and not sources.is_dated(source):
        load.notes.append(
            f"The source has no dates, so what it holds now was loaded for {day}, which is before the last loaded "
            f"date, {last}. If it shows only the present, set `source.live: true` to have this refused."
        )


def _without_kept_snapshots(load: Load, dates: Sequence[dt.date]) -> list[dt.date]:
    """A snapshot among the batches is there to mend what the log missed, so a replay of the log leaves it."""
    if load.changes is None or load.force or not dates or (load.last_date or dt.date.min) < dates[0]:
        return list(dates)
    if load.has_times:  # a snapshot's batch may have events of other days
        return list(dates)
    whole = load.transaction.whole_state
    snapshots = {date for date, day in whole.days.items() if not day.partial} - whole.adopted
    if kept := snapshots.intersection(dates):
        load.notes.append(
            f"The snapshot of {describe(as_ranges(kept))} stays, and the log is not read for it. "
            "--force replaces it with that date's batch."
        )
    return [day for day in dates if day not in kept]


def _missed_nights(load: Load, day: dt.date, skipped: Collection[dt.date] = ()) -> list[Delivery]:
    """What the source has between the last loaded date and `day`."""
    gap = [date for date in _gap_before(load, day) if date not in skipped]
    is_dated = sources.is_dated(sources.source_of(load.config))
    deliveries = sources.look_for_days(load.spark, load.config, gap) if is_dated else []
    found = _dates_of(deliveries)
    if found and load.is_partial:
        load.notes.append(f"The batch of {describe(as_ranges(found))} was not loaded yet, and is taken in first.")
    elif found:
        load.notes.append(f"Caught up on {describe(as_ranges(found))}.")
    if lacking := [date for date in gap if date not in found]:
        load.notes.append(_lacking_note(load, lacking, was_searched=is_dated))
    return deliveries


def _lacking_note(load: Load, lacking: Sequence[dt.date], was_searched: bool) -> str:
    dates = describe(as_ranges(lacking))
    if not load.is_partial:
        cause = "has no snapshot for them" if was_searched else "has no dates"
        return f"These dates stay unloaded, because the source {cause}: {dates}."
    if was_searched:
        fix = "run that date" if load.has_times else "replay from its date"
        return f"The source has no batch for {dates}. If one comes later, {fix}."
    return f"No batch was loaded for {dates}. If there are any, replay from {lacking[0]}."


def _gap_before(load: Load, day: dt.date) -> list[dt.date]:
    last = load.last_date or day
    if day <= last:
        return []
    require_backfill_range(last, day)
    return list(days_between(last + ONE_DAY, day - ONE_DAY))


def _dates_of(deliveries: Sequence[Delivery]) -> set[dt.date]:
    return {day for delivery in deliveries for day in delivery.dates}


def _nothing_loaded(load: Load) -> RunResult:
    return RunResult(load.config.table, load.operation, notes=list(load.notes), dry_run=load.dry_run)
