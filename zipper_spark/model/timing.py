"""When a snapshot's changes take effect, if not at midnight: at their rows' own times, or at the snapshot's."""

from __future__ import annotations

import datetime as dt
from typing import NamedTuple

from zipper_spark.model.dates import ONE_DAY
from zipper_spark.model.instants import microseconds_at


class Timing(NamedTuple):
    """How a date was loaded. Only its first snapshot follows another date, so only that one is described in full."""

    column: str = ""  # `updated_at`, in lower case
    times: tuple[str, ...] = ()  # of its snapshots, if one had a time. The first is empty if it had none.
    first_holds: bool = False  # it has several snapshots, and the first has held keys

    @property
    def is_plain(self) -> bool:
        return not (self.column or self.times)

    @property
    def has_several(self) -> bool:
        return len(self.times) > 1


class Span(NamedTuple):
    """The time within which one snapshot's changes lie. Instants are microseconds since 1970."""

    date: dt.date
    first_day: dt.date | None  # None for the first loaded date, which has no lower bound
    after: int | None
    last: int
    at: int | None  # the snapshot's own time
    column: str
    is_later: bool = False  # it follows another snapshot of its date


def first_span(date: dt.date, timing: Timing, previous: dt.date | None, zone: str) -> Span | None:
    """Gives the span of a date's first snapshot, or None if all its changes are at midnight."""
    at, following = (*timing.times, "", "")[:2]
    if not (timing.column or at):
        return None
    first_day = previous and previous + ONE_DAY
    after = microseconds_at(first_day, "", zone) - 1 if first_day else None
    last = _last_instant(date, at, following, zone)
    return Span(date, first_day, after, last, last if at else None, timing.column)


def later_span(date: dt.date, timing: Timing, column: str, zone: str) -> Span:
    """Gives the span of the last of a date's several snapshots."""
    before, at = timing.times[-2:]
    last = microseconds_at(date, at, zone)
    return Span(date, date, _last_instant(date, before, at, zone), last, last, column, is_later=True)


def _last_instant(date: dt.date, at: str, following: str, zone: str) -> int:
    """Gives a snapshot's time. One without counts as taken just before the next, or before its date ends."""
    if at:
        return microseconds_at(date, at, zone)
    return microseconds_at(date if following else date + ONE_DAY, following, zone) - 1
