"""What is remembered of one landing date's events, so that a later run knows whether it must read them again."""

from __future__ import annotations

import datetime as dt
from dataclasses import dataclass

from zipper_spark.model.dates import DateRange


@dataclass(frozen=True)
class Batch:
    events: int = 0
    days: tuple[DateRange, ...] = ()  # on which the events happened
    digest: int = 0  # of all its events
    late_digest: int = 0  # of the times of its late events
    spans_keys: bool = False  # an event changes other keys than its own, or takes values from one
    table: str = ""  # the one that the log is about
    is_handed_in: bool = False  # it came as a DataFrame, so the source may not have it

    def first_day_in(self, first: dt.date, resume: dt.date) -> dt.date | None:
        """The first day with an event from `first` on, and before `resume`."""
        days = (max(span.first, first) for span in self.days if (span.last or first) >= first)
        return min((day for day in days if day < resume), default=None)

    def reaches(self, day: dt.date) -> bool:
        """Does it have an event on that day, or later?"""
        return self.first_day_in(day, dt.date.max) is not None
