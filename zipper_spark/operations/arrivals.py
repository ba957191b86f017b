"""Which dates `run` and `backfill` take from the configured source, beside those that were asked for."""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection, Sequence

from zipper_spark.errors import NotArrivedError, SourceError
from zipper_spark.inputs import sources
from zipper_spark.inputs.delivery import Delivery
from zipper_spark.model.calendar import mistyped_date_advice
from zipper_spark.model.dates import ONE_DAY, as_ranges, days_between, describe, require_backfill_range
from zipper_spark.model.table_config import ChangesConfig
from zipper_spark.operations.input_checks import require_likely_dates
from zipper_spark.operations.receiving import Receiver
from zipper_spark.operations.run import Arrival, Run
from zipper_spark.operations.timing import require_forward


def of_date(run: Run, day: dt.date, catch_up: bool, skipped: Collection[dt.date]) -> Arrival:
    require_likely_dates(run, [day])
    _require_source_of_that_day(run, day)
    require_forward(run, day)
    # A skipped batch is recorded as an empty one, so that the next night does not wait for it.
    is_next_batch = run.config.is_partial and day > (run.last_date or day)
    if (day in skipped and not is_next_batch) or not _without_kept_snapshots(run, [day]):
        return Arrival()
    receiver = Receiver(run)
    if day in skipped:
        receiver.take_as_empty([day])
    elif receiver.read([day]) and _unless_quiet(receiver, [day]):
        raise sources.not_arrived(run.config, day)
    if catch_up or run.config.is_partial:
        _take_missed_nights(receiver, day, skipped)
    # Of a date's several snapshots, only the first looks back.
    looks_back = run.last_date is not None and (day > run.last_date or (day == run.last_date and not run.at))
    if receiver.source.has_quiet_days and looks_back:
        _look_again(receiver, day, skipped)
    if receiver.source.recheck_days and looks_back:
        _recheck(receiver, day, skipped)
    _finish(receiver, skipped)
    return Arrival(receiver.deliveries, receiver.receipts())


def of_range(run: Run, first: dt.date, last: dt.date, skipped: Collection[dt.date]) -> Arrival:
    sources.require_dated(run.config)
    _require_source_of_that_day(run, first)
    asked = [day for day in days_between(first, last) if day not in skipped]
    wanted = _without_kept_snapshots(run, asked)
    if asked and not wanted:
        return Arrival()
    receiver = Receiver(run)
    missing = receiver.read(wanted, skips_unfinished=not run.config.is_partial) if wanted else []
    if run.config.is_partial and (receiver.dates or run.last_date):
        receiver.take_as_empty([day for day in _absent_dates(run, first) if day in skipped and first <= day <= last])
        _require_batches(receiver, _required(run, missing, receiver.dates))
        _take_missed_nights(receiver, first, skipped)
    _finish(receiver, skipped)
    if not receiver.dates.intersection(wanted):
        raise NotArrivedError(f"The source has no date from {first} to {last}. Check it, and source.date_format.")
    lacking = as_ranges(set(missing) - receiver.dates)
    return Arrival(receiver.deliveries, receiver.receipts(), first_asked=first, missing_dates=lacking)


def handed_in(run: Run, delivery: Delivery) -> Arrival:
    """Takes in a DataFrame. The caller has read the input, and has chosen its dates."""
    is_backfill = run.operation == "backfill"
    require_forward(run, delivery.dates[-1])
    if run.config.is_partial and (gap := _gap_before(run, delivery.dates[0])):
        run.notes.append(f"No batch was loaded for {describe(as_ranges(gap))}.")
    return Arrival([delivery], is_handed_in=True, first_asked=delivery.dates[0] if is_backfill else dt.date.max)


def _require_source_of_that_day(run: Run, day: dt.date) -> None:
    source, last = sources.source_of(run.config), run.last_date or day
    may_have_that_day = not source.live and (source.is_dated or run.force)
    if day >= last or may_have_that_day:
        return
    kind, fix = "is `live`", f"To correct {day}, load it from a source that has that day."
    if not source.live:
        kind, fix = "has no dates", f"If you have put the data of {day} back into it, pass --force."
    raise SourceError(
        f"The source {kind}, so it shows the present and not {day}, which is before the last loaded date, {last}. "
        f"Nothing was changed. {mistyped_date_advice(day, run.loaded_days(day), run.config.time_zone) or fix}"
    )


def _without_kept_snapshots(run: Run, dates: Sequence[dt.date]) -> list[dt.date]:
    """Leaves out the snapshots among the batches. They mend what the log missed, so a replay of the log keeps them."""
    if run.config.changes is None or run.force or not dates or (run.last_date or dt.date.min) < dates[0]:
        return list(dates)
    if run.config.has_event_times:  # a snapshot's batch may have events of other days
        return list(dates)
    whole = run.transaction.whole_state
    snapshots = {date for date, day in whole.days.items() if not day.partial} - whole.adopted
    if kept := snapshots.intersection(dates):
        run.notes.append(
            f"The snapshot of {describe(as_ranges(kept))} stays, and the log is not read for it. "
            "--force replaces it with that date's batch."
        )
    return [day for day in dates if day not in kept]


def _required(run: Run, missing: Sequence[dt.date], found: Collection[dt.date]) -> list[dt.date]:
    """Lists the dates that need a batch. A backfill may reach back to a late event's day, over dates that had none."""
    if not (run.config.has_event_times and missing):
        return list(missing)
    passed, loaded = run.last_date or min(found), run.loaded_days(missing[0])
    return [day for day in missing if day > passed or (day in loaded and loaded[day].partial)]


def _take_missed_nights(receiver: Receiver, day: dt.date, skipped: Collection[dt.date]) -> None:
    """Takes in what the source has between the last loaded date and `day`."""
    run, source = receiver.run, receiver.source
    gap = [date for date in _gap_before(run, day) if date not in skipped]
    lacking = receiver.look_for(gap)
    if found := describe(as_ranges(set(gap) - set(lacking))):
        taken_in = f"The batch of {found} was not loaded yet, and is taken in first."
        run.notes.append(taken_in if run.config.is_partial else f"Caught up on {found}.")
    has_all_rows = source.live and not run.config.changes and not (source.jdbc and "{date}" in source.jdbc.query)
    if run.config.is_partial and not has_all_rows:
        _require_batches(receiver, lacking)
    elif lacking:
        cause = "has no snapshot for them" if source.is_dated else "has no dates"
        run.notes.append(f"These dates stay unloaded, because the source {cause}: {describe(as_ranges(lacking))}.")


def _look_again(receiver: Receiver, day: dt.date, skipped: Collection[dt.date]) -> None:
    """Looks for absent batches again. A day that was taken for a quiet one may only have been late."""
    run = receiver.run
    first = _days_before(day, (run.config.changes or ChangesConfig()).late_days)
    awaited = [date for date in _absent_dates(run, first) if date < day and date not in skipped]
    if arrived := _take_again(receiver, awaited):
        run.notes.append(f"The batch of {describe(as_ranges(arrived))} has arrived, and is taken in.")


def _recheck(receiver: Receiver, day: dt.date, skipped: Collection[dt.date]) -> None:
    """Takes in the recent dates whose files have changed."""
    run, horizon = receiver.run, receiver.run.transaction.state.head.expired_before or dt.date.min
    first = max(_days_before(day, receiver.source.recheck_days), horizon + ONE_DAY)
    settled = {*skipped, *receiver.dates}
    recent = {
        date: known for date, known in run.loaded_days(first).items() if first <= date < day and date not in settled
    }
    if changed := _take_again(receiver, receiver.with_other_files(recent)):
        run.notes.append(f"The files of {describe(as_ranges(changed))} have changed, and are loaded again.")


def _finish(receiver: Receiver, skipped: Collection[dt.date]) -> None:
    """Takes in again the last dates that were loaded before they were over, unless a snapshot has followed the log."""
    if not receiver.source.reads_commits:
        return
    run, unfinished = receiver.run, []
    for date, known in sorted(run.transaction.state.days.items(), reverse=True):
        if known.partial != run.config.is_partial:
            break
        if known.receipt.is_unfinished and date not in receiver.dates and date not in skipped:
            unfinished.append(date)
    if again := _take_again(receiver, sorted(unfinished)):
        run.notes.append(f"{describe(as_ranges(again))} was loaded before it was over, and is loaded again.")


def _take_again(receiver: Receiver, dates: Sequence[dt.date]) -> list[dt.date]:
    """Takes in those of these loaded dates that the source has, with the batches that build on them."""
    run, found = receiver.run, sorted(set(dates) - set(receiver.look_for(dates)))
    if found and run.config.is_partial and not run.config.has_event_times:
        later = {date for date, known in run.loaded_days(found[0]).items() if date > found[0] and known.partial}
        _require_batches(receiver, receiver.look_for(sorted(later - receiver.dates)))
    return found


def _days_before(day: dt.date, days: int) -> dt.date:
    return dt.date.fromordinal(max(1, day.toordinal() - days))


def _require_batches(receiver: Receiver, lacking: Sequence[dt.date]) -> None:
    if not (lacking := _unless_quiet(receiver, lacking)):
        return
    fix = "Restore it."
    if not receiver.run.loaded_days(lacking[0]).keys() & set(lacking):
        fix = f"Wait for it. {sources.if_quiet(lacking)}"
    raise NotArrivedError(
        f"The source lacks the batch of {describe(as_ranges(lacking))}, and later batches build on each day. "
        f"Nothing was changed. {fix}"
    )


def _unless_quiet(receiver: Receiver, lacking: Sequence[dt.date]) -> list[dt.date]:
    """Takes those as empty batches that the user has called quiet, and returns the rest."""
    run = receiver.run
    if not (lacking and run.config.is_partial and (receiver.dates or run.last_date)):
        return list(lacking)
    loaded = run.loaded_days(lacking[0])
    quiet = [
        day for day in lacking if (loaded[day].receipt.is_absent if day in loaded else receiver.source.has_quiet_days)
    ]
    if quiet:
        receiver.take_as_empty(quiet)
        run.notes.append(f"The source has nothing for {describe(as_ranges(quiet))}, which is loaded as an empty batch.")
    return sorted(set(lacking) - set(quiet))


def _absent_dates(run: Run, first: dt.date) -> list[dt.date]:
    """Lists the dates from `first` on that were loaded as empty batches, and can be loaded again."""
    horizon = run.transaction.state.head.expired_before or dt.date.min
    days = run.loaded_days(first)
    return sorted(date for date, day in days.items() if day.receipt.is_absent and date >= first and date > horizon)


def _gap_before(run: Run, day: dt.date) -> list[dt.date]:
    last = run.last_date or day
    if day <= last:
        return []
    require_backfill_range(last, day)
    return list(days_between(last + ONE_DAY, day - ONE_DAY))
