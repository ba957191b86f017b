"""The schedule of a run on a table with event times: which days it builds again, and which batches it reads.

It follows from the ledger and the request alone. The rules are in docs/change-logs.md, under "What a run builds again".
"""

from __future__ import annotations

import datetime as dt
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from zipper_spark.model.batch import Batch, Extent
from zipper_spark.model.calendar import Calendar, Day, Window
from zipper_spark.model.dates import ONE_DAY

_FURTHEST_OVERTAKING = 4  # days, which covers records/order/event.py's LONGEST_SNAPSHOT


@dataclass(frozen=True)
class Accepted:
    """What the ledger says."""

    days: Mapping[dt.date, Day] = field(default_factory=dict)
    batches: Mapping[dt.date, Batch] = field(default_factory=dict)
    adopted: Collection[dt.date] = ()


@dataclass(frozen=True)
class Request:
    batches: Mapping[dt.date, Batch] = field(default_factory=dict)
    snapshots: Collection[dt.date] = ()
    dropped_from: dt.date = dt.date.max
    replaces_snapshots: bool = False  # on the dates of its batches
    last_day: dt.date = dt.date.max  # `verify` needs none of the days after those that it compares
    without_batch: Collection[dt.date] = ()  # adopted dates for which the source has none, so that they can only stay


@dataclass(frozen=True)
class Reach:
    """The days on which an event takes effect."""

    first: dt.date
    last: dt.date  # later events wait
    snapshots: Collection[dt.date]  # whose states no event changes

    def __contains__(self, day: dt.date) -> bool:
        return self.first <= day <= self.last and day not in self.snapshots


@dataclass(frozen=True)
class Schedule:
    reach: Reach
    spans: Sequence[Window]  # to build again; the last may resume on date.max
    dates: Sequence[dt.date]  # whose input the run replaces
    to_read: Sequence[dt.date]  # accepted batches, beside those of the request
    inherited: Sequence[dt.date]  # in the spans, and loaded without event times: they keep their changes
    new_batches: Sequence[dt.date] | None  # if only their keys, and those of waiting events, can change
    builds_on_events: bool  # False if the request's snapshots alone say what the spans hold

    @property
    def first(self) -> dt.date:
        return self.spans[0].first

    def applies(self, day: dt.date) -> bool:
        """Tells whether the run applies the events of this day."""
        return day in self.reach and _is_in(self.spans, day)


def schedule(accepted: Accepted, request: Request) -> Schedule:
    staying = {date: day for date, day in accepted.days.items() if date < request.dropped_from}
    batches = {date: batch for date, batch in accepted.batches.items() if date < request.dropped_from}
    batches.update(request.batches)
    was, reach = (
        _reach(accepted.days, accepted.adopted, Request(without_batch=request.without_batch)),
        _reach(staying, accepted.adopted, request),
    )
    dates = sorted({*request.snapshots, *(date for date in request.batches if date not in reach.snapshots)})
    fixed = {*reach.snapshots, *(accepted.adopted if request.snapshots else ())} - set(dates)

    changed = {*request.batches, *(accepted.batches.keys() - batches.keys())}
    touched = {day for each in (accepted.batches, batches) for day in _days_of_events(changed, each)}
    touched = {day for day in touched if day in was or day in reach}
    touched |= {day for day in _days_of(accepted.batches) | _days_of(batches) if (day in was) != (day in reach)}
    touched |= {*dates, *([request.dropped_from] if request.dropped_from < dt.date.max else [])}
    firsts = touched - fixed or {reach.last + ONE_DAY}
    spans = Calendar({date: staying[date] for date in fixed}, firsts).windows(dt.date.max)

    def is_due(day: dt.date) -> bool:
        return day in reach and _is_in(spans, day)

    needed = {date for date, batch in batches.items() if any(map(is_due, batch.dates))}
    needed |= {
        date
        for pair in _overtakings(batches, spans[0].first)
        if any(is_due(day) for _, day in pair)
        for date, _ in pair
    }
    rebuilt = [date for date in sorted(staying) if date not in dates and is_due(date)]
    is_after_all = bool(request.batches) and min(request.batches) > max(accepted.days, default=dt.date.max)
    inherited = [date for date in rebuilt if not staying[date].zone]
    is_narrow = (
        is_after_all and not inherited and not any(batches[date].spans_keys for date in {*needed, *request.batches})
    )
    return Schedule(
        reach,
        spans,
        dates,
        to_read=sorted(needed - request.batches.keys()),
        inherited=inherited,
        new_batches=sorted(request.batches) if is_narrow else None,
        builds_on_events=bool(needed or rebuilt or any(span.first not in dates for span in spans)),
    )


class Replay(Calendar):
    """The calendar of a run that follows a schedule."""

    def __init__(self, loaded: Mapping[dt.date, Day], planned: Schedule) -> None:
        super().__init__(loaded, planned.dates, keeps_snapshots=True)
        self.schedule = planned

    @property
    def first(self) -> dt.date:
        return self.schedule.first

    def windows(self, open_end: dt.date) -> list[Window]:
        return [Window(first, min(resume, open_end)) for first, resume in self.schedule.spans]

    def require_in_order(self, day: dt.date, partial: bool) -> None:
        """Accepts any order."""


def _reach(days: Mapping[dt.date, Day], adopted: Collection[dt.date], request: Request) -> Reach:
    snapshots = {date for date, day in days.items() if not day.partial and date not in adopted}
    if request.replaces_snapshots:
        snapshots -= request.batches.keys()
    snapshots |= {*request.snapshots, *request.without_batch}
    dates = [*days, *request.batches, *request.snapshots]
    if not dates:
        return Reach(dt.date.max, dt.date.min, ())
    # A history that begins with a whole state gets no stray rows before it.
    begins_whole = min(dates) in snapshots or (min(dates) in adopted and min(dates) not in request.batches)
    last = min(max(dates), request.last_day)
    return Reach(min(dates) if begins_whole else dt.date.min, last, {date for date in snapshots if date <= last})


def _days_of(batches: Mapping[dt.date, Batch]) -> set[dt.date]:
    return {day for batch in batches.values() for day in batch.dates}


def _days_of_events(dates: Collection[dt.date], batches: Mapping[dt.date, Batch]) -> set[dt.date]:
    """Gives the days of these dates' batches, with the days into which their order crosses."""
    days = _days_of({date: batches[date] for date in dates if date in batches})
    pairs = _overtakings(batches, min(days, default=dt.date.max))
    return days | {day for pair in pairs if any(date in dates for date, _ in pair) for _, day in pair}


def _overtakings(batches: Mapping[dt.date, Batch], since: dt.date) -> Iterator[Sequence[tuple[dt.date, dt.date]]]:
    """Yields pairs of (landing date, day) whose events must be ordered together, of which one is `since` or later."""
    by_day: dict[int, list[tuple[dt.date, Extent]]] = defaultdict(list)
    for date, batch in batches.items():
        for extent in batch.extents:
            by_day[extent.day.toordinal()].append((date, extent))
    for day, extents in by_day.items():
        if day < since.toordinal():
            continue
        earlier = [each for back in range(1, _FURTHEST_OVERTAKING + 1) for each in by_day.get(day - back, ())]
        for date, extent in extents:
            yield from (((landed, one.day), (date, extent.day)) for landed, one in earlier if one.overtakes(extent))


def _is_in(spans: Sequence[Window], day: dt.date) -> bool:
    return any(first <= day < resume for first, resume in spans)
