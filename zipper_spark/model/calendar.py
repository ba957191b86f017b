"""The loaded dates, and what they allow."""

from __future__ import annotations

import datetime as dt
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from zipper_spark.errors import ExpiredError, OutOfOrderError
from zipper_spark.model.dates import ONE_DAY, as_ranges, describe, to_date
from zipper_spark.model.instants import today
from zipper_spark.model.timing import Timing


class Receipt(NamedTuple):
    """What the configured source had for a date. A DataFrame has none of this."""

    source: str = ""  # a digest of its path, query or table
    parts: frozenset[str] = frozenset()  # see inputs/parts.py
    is_absent: bool = False  # it had nothing, and the date was loaded as an empty batch
    files: str = ""  # with source.recheck_days: a digest of its files
    is_unfinished: bool = False  # the date was not over when a Delta table's commits were read


class Day(NamedTuple):
    columns: frozenset[str]  # that its input had, in lower case
    partial: bool  # built on the day before: a change batch, or `missing_keys: keep`
    zone: str = ""  # if it was built from event times: the zone in which its day ended
    position: str = ""  # of a batch without event times: see history/events/positions.py
    receipt: Receipt = Receipt()
    bad_rows: int = 0  # the run whose side rows have its rejects and its held keys, if it has any
    timing: Timing = Timing()

    @property
    def may_hold_keys(self) -> bool:
        """Tells whether a key may have no state of its own on this date. Later snapshots hold on to the first."""
        return bool(self.bad_rows) and not self.partial and not self.timing.has_several


class Window(NamedTuple):
    """Dates whose states are replaced: from `first` up to the next loaded date that stays."""

    first: dt.date
    resume: dt.date


class Calendar:
    """The loaded dates as a run on `dates` sees them: those that it replaces, and those that stay."""

    def __init__(self, loaded: Mapping[dt.date, Day], dates: Iterable[dt.date], keeps_snapshots: bool = False) -> None:
        """With `keeps_snapshots`, batches may be replayed up to a snapshot, which does not build on them."""
        self.loaded, self.keeps_snapshots = loaded, keeps_snapshots
        self.dates = sorted(dates)
        self.staying = sorted(loaded.keys() - set(self.dates))

    @property
    def first(self) -> dt.date:
        """Gives the first date whose state may change."""
        return self.dates[0]

    def next_staying(self, day: dt.date) -> dt.date | None:
        position = bisect_right(self.staying, day)
        return self.staying[position] if position < len(self.staying) else None

    def previous(self, day: dt.date) -> dt.date:
        """Gives the loaded date before `day` or, if that is later, the last day that cannot change."""
        return max(self._loaded_before(day) or dt.date.min, self.first - ONE_DAY)

    def _loaded_before(self, day: dt.date) -> dt.date | None:
        earlier = (dates[i - 1] for dates in (self.staying, self.dates) if (i := bisect_left(dates, day)))
        return max(earlier, default=None)

    def windows(self, open_end: dt.date) -> list[Window]:
        firsts: dict[dt.date, dt.date] = {}
        for day in self.dates:
            firsts.setdefault(self.next_staying(day) or open_end, day)
        return [Window(first, resume) for resume, first in firsts.items()]

    def expected_columns(self, day: dt.date, incoming: Mapping[dt.date, Day]) -> frozenset[str]:
        """Gives the previous loaded date's columns, less those that this date was already accepted without."""
        previous = self._loaded_before(day)
        if previous is None:
            return frozenset()
        expected = (incoming.get(previous) or self.loaded[previous]).columns
        return expected & self.loaded[day].columns if day in self.loaded else expected

    def require_in_order(self, day: dt.date, partial: bool) -> None:
        following = self.next_staying(day)
        if following is None:
            return
        if not self.loaded[following].partial and (self.keeps_snapshots or not partial):
            return
        later = [date for date in self.staying if date > day]
        if partial:
            cause = f"A batch builds on the day before, so {day} cannot be loaded behind {following}."
        else:
            cause = f"{day} cannot be loaded: the next loaded date, {following}, is a batch that builds on it."
        if advice := mistyped_date_advice(day, later):
            fix = advice
        elif partial and (self.keeps_snapshots or all(self.loaded[date].partial for date in later)):
            last = max(later[-1], self.dates[-1])
            fix = f"Replay the batches: `zipper-spark backfill CONFIG --from {self.dates[0]} --to {last}`."
        else:
            reload = describe(as_ranges([*later, *(date for date in self.dates if date >= day)]))
            fix = f"Run `zipper-spark rollback CONFIG --date {day}`, then load these dates in order: {reload}."
        raise OutOfOrderError(f"{cause} Nothing was changed. {fix}")


def mistyped_date_advice(day: dt.date, loaded: Iterable[dt.date], zone: str = "") -> str:
    """Gives advice for a run on `day`, if a later loaded date lies after tomorrow."""
    future = min((date for date in loaded if date > max(day, today(zone) + ONE_DAY)), default=None)
    if future is None:
        return ""
    return (
        f"{future} is loaded, and lies in the future. If it was mistyped, run "
        f"`zipper-spark rollback CONFIG --date {future}`, and then load {day} again."
    )


def require_kept(day: dt.date, horizon: dt.date | None, table: str, needs_day_before: bool = False) -> None:
    if horizon is None or to_date(day) > horizon or (to_date(day) == horizon and not needs_day_before):
        return
    lacking = f"the day before {horizon}, on which that date builds" if to_date(day) == horizon else to_date(day)
    raise ExpiredError(
        f"The history of {table} before {horizon} has expired, and this needs {lacking}. Nothing was changed. "
        "Choose a later date or, for a late event, filter it out in source.query."
    )
