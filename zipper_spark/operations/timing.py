"""Which snapshots' times a run must mind, and the order of a date's several snapshots."""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection, Mapping, Sequence

from zipper_spark.errors import ConfigError, OutOfOrderError
from zipper_spark.history.plans import Outcome
from zipper_spark.history.start_times import StartTimes
from zipper_spark.history.stored_versions import StoredVersions
from zipper_spark.model.calendar import Day, require_kept
from zipper_spark.model.dates import ONE_DAY
from zipper_spark.model.instants import microseconds_at, time_of_day
from zipper_spark.model.table_config import TableConfig
from zipper_spark.model.timing import Span, Timing, first_span, later_span
from zipper_spark.operations.run import Run
from zipper_spark.operations.scheduling import Agenda
from zipper_spark.storage.ledger.entry import Kind
from zipper_spark.storage.ledger.state import State


def checked_time(at: dt.time | str | None, config: TableConfig) -> str:
    """Reads the time of a snapshot, if the table can take one."""
    if at is None:
        return ""
    time = time_of_day(at)
    if config.changes:
        raise ConfigError(f"--at is for snapshots, and {config.table} is loaded from a change log.")
    if config.source and config.source.time_travel:
        raise ConfigError(
            "source.time_travel reads a date's end. For --at, read the table as it is, with `live: true`."
        )
    if config.validity.grain != "event":
        raise ConfigError("--at needs `validity.grain: event`, which keeps several versions in a day.")
    if "ss" not in config.validity.start.format and not time.endswith(":00"):
        raise ConfigError(f"--at is {time}, and validity.format has no seconds.")
    return time


def require_forward(run: Run, date: dt.date) -> None:
    """Refuses a time of day that lies behind what is loaded."""
    last, zone = run.last_date, run.config.time_zone
    if not (run.at and last and date <= last):
        return
    latest = (run.transaction.state.days[last].timing.times or ("",))[-1]
    is_ahead = microseconds_at(date, run.at, zone) > microseconds_at(last, latest, zone)
    if not is_ahead and (date, run.at) != (last, latest):
        raise OutOfOrderError(
            f"{date} {run.at} is not after the last snapshot, of {f'{last} {latest}'.strip()}. Nothing was changed. "
            f"Times of day go forward. To replace the whole of {date}, leave --at out."
        )


def with_timings(run: Run, days: Mapping[dt.date, Day]) -> dict[dt.date, Day]:
    """Gives the run's dates as the ledger will record them."""
    column = run.config.updated_at.lower()
    timed = {date: day._replace(timing=Timing(column)) for date, day in days.items()}
    if not run.at:
        return timed
    date = max(days)
    known = run.transaction.state.days.get(date)
    if known is None or known.timing.times == (run.at,):
        return {**timed, date: days[date]._replace(timing=Timing(column, (run.at,)))}
    earlier = [time for time in known.timing.times or ("",) if time != run.at]
    holds = known.timing.first_holds or (known.may_hold_keys and _holds_keys(run, date, known))
    timing = Timing(known.timing.column, (*earlier, run.at), holds)
    return {date: days[date]._replace(partial=known.partial, timing=timing)}


def of_load(run: Run, agenda: Agenda, days: Mapping[dt.date, Day], dropped_from: dt.date | None) -> StartTimes:
    """Gives the spans for a load of these dates, or for a rollback."""
    config, first, own = run.config, agenda.calendar.first, with_timings(run, days)
    if not config.validity.has_times:
        return StartTimes()
    state = run.transaction.state if first > (run.last_date or dt.date.min) else run.transaction.whole_state
    if not dropped_from:
        _require_no_events(agenda, own, state)
    for date, day in own.items():
        if day.timing.has_several:
            span = later_span(date, day.timing, config.updated_at.lower(), config.time_zone)
            return StartTimes([span], [span], config.time_zone)
    staying = {date: day for date, day in state.days.items() if date < (dropped_from or dt.date.max)}
    after = State(days={**staying, **own}, taken_over=state.taken_over)
    reached = reached_dates({*own, *(state.days.keys() - staying.keys())}, [state, after])
    return StartTimes(spans(state, reached, config, are_stored=True), spans(after, reached, config), config.time_zone)


def first_kept_day(times: StartTimes, first: dt.date, state: State, config: TableConfig) -> dt.date:
    """Gives the first day that a run from the date `first` on may change, unless the state before it has expired."""
    if (day := times.first_day(first)) < first:
        require_kept(day, state.head.expired_before, config.table, needs_day_before=True)
    return day


def require_acceptable(run: Run, times: StartTimes, stored: StoredVersions, outcome: Outcome) -> None:
    """Refuses a load whose versions cannot be given their times."""
    work, change_set = outcome.work, outcome.change_set
    _require_room(run, times, stored)
    if run.config.updated_at and work.given.days and change_set.input_rows is not None:
        times.require_times(change_set.input_rows, run.config.updated_at, work.layout)
    if change_set.added is not None:
        times.require_known_times(change_set.added, work.stored.rows, work.given.days, work.layout)


def _require_room(run: Run, times: StartTimes, stored: StoredVersions) -> None:
    """Refuses a snapshot within a date that was loaded whole, if that has changes at its time or later."""
    for span in (span for span in times.after if span.is_later):
        is_first_with_time = not run.transaction.state.days[span.date].timing.times
        if is_first_with_time and times.changes_within(span, stored.rows, stored.layout):
            raise OutOfOrderError(
                f"{span.date} was loaded whole, and has changes at {run.at} or later. Nothing was changed. Give a "
                f"later time or, to replace the whole of {span.date}, leave --at out."
            )


def reached_dates(changed: Collection[dt.date], states: Sequence[State]) -> set[dt.date]:
    """Adds to the changed dates those that follow them, as far as held keys may hand a change on.

    The last of the `states` is the one after the run.
    """
    reached = set(changed)
    for state in states:
        follows = False
        for date in sorted({*changed, *state.days}):
            day = state.days.get(date)
            if follows and day:
                reached.add(date)
                if state is states[-1] and day.timing.first_holds:
                    raise OutOfOrderError(
                        f"The first snapshot of {date} holds keys at their earlier state, and its later snapshots "
                        f"build on that. Nothing was changed. First load {date} again as a whole, without --at."
                    )
            follows = date in changed or bool(follows and day and day.may_hold_keys)
    return reached


def spans(state: State, dates: Collection[dt.date], config: TableConfig, are_stored: bool = False) -> list[Span]:
    """Gives the spans of those dates that have one.

    The stored starts of an adopted date are not ours to move, and its new ones stay within it.
    """
    loaded, found = sorted(state.days), []
    for previous, date in zip([None, *loaded], loaded):
        is_adopted = date in state.taken_over
        if date in dates and not (is_adopted and are_stored):
            before = date - ONE_DAY if is_adopted else previous
            found.append(first_span(date, state.days[date].timing, before, config.time_zone))
    return [span for span in found if span]


def _holds_keys(run: Run, date: dt.date, day: Day) -> bool:
    held = run.transaction.whole_state.side_rows.get((Kind.HELD, day.bad_rows))
    return held is not None and date in held.dates


def _require_no_events(agenda: Agenda, own: Mapping[dt.date, Day], state: State) -> None:
    """Refuses to mix two kinds of time in one stretch of history. Neither says how it is ordered among the other."""
    if any(not day.timing.is_plain for day in own.values()) and (agenda.replay or state.batches):
        raise ConfigError(
            "`updated_at` and --at are for tables that are loaded from snapshots, and this one has batches with "
            "event times. Nothing was changed. Load the snapshot without them."
        )
    first = agenda.calendar.first
    timed = [date for date, day in state.days.items() if not day.timing.is_plain and (date > first or date in own)]
    if agenda.replay and timed:
        raise OutOfOrderError(
            f"The events reach back to {first}, and {min(timed)} was loaded with `updated_at` or --at. Nothing was "
            f"changed. Filter them out in source.query, or run `zipper-spark rollback CONFIG --date {min(timed)}`."
        )
