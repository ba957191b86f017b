"""What is remembered of one landing date's events, so that a later run knows whether it must read them again."""

from __future__ import annotations

import datetime as dt
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from zipper_spark.model.dates import DateRange, days_between


class Extent(NamedTuple):
    """Where a batch's events of one day lie in one server's log."""

    day: dt.date
    log: str  # empty if the records do not name it
    lowest: str
    highest: str
    reaches_back_to: int  # the earliest time of an event that may still follow one of them
    last_time: int

    def overtakes(self, later: Extent) -> bool:
        """Tells whether one of its events may follow one of a later day in the log, and so take that one's time."""
        is_one_log = self.log == later.log or not (self.log and later.log)
        is_close = self.day < later.day and self.last_time >= later.reaches_back_to
        return is_one_log and is_close and self.highest > later.lowest


@dataclass(frozen=True)
class Batch:
    events: int = 0
    days: tuple[DateRange, ...] = ()  # on which the events happened
    digest: int = 0  # of all its events
    late_digest: int = 0  # of the times of its late events
    spans_keys: bool = False  # an event bears on other keys than its own
    tables: tuple[str, ...] = ()  # that its events are about
    is_handed_in: bool = False  # it came as a DataFrame, so the source may not have it
    extents: tuple[Extent, ...] = ()
    reads_until: int = 0  # the last time that a row of its snapshot may have, if the capture tool took one
    is_sharded: bool = False  # the table had several shards by then, so a truncate of one does not apply
    fields: tuple[str, ...] = ()  # that the log's rows have had so far
    bad_rows: int = 0  # as in a Day

    @cached_property
    def dates(self) -> frozenset[dt.date]:
        return frozenset(day for span in self.days for day in days_between(span.first, span.last or span.first))

    def reaches(self, day: dt.date) -> bool:
        """Tells whether it has an event on that day, or later."""
        return any((span.last or day) >= day for span in self.days)
