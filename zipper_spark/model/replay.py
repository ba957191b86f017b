"""The calendar of a log with event times, in which a batch may change any day up to the last loaded one."""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from zipper_spark.model.batch import Batch
from zipper_spark.model.calendar import Calendar, Day, Window
from zipper_spark.model.dates import ONE_DAY


@dataclass(frozen=True)
class Reach:
    """The days on which an event can take effect."""

    first: dt.date
    last: dt.date  # later events wait
    snapshots: Collection[dt.date]  # whose states stay

    def spans(self, first: dt.date = dt.date.min) -> list[Window]:
        """Those from `first` on."""
        spans, first = [], max(first, self.first)
        for resume in [*sorted(day for day in self.snapshots if day >= first), self.last + ONE_DAY]:
            if first < resume:
                spans.append(Window(first, resume))
            first = resume + ONE_DAY
        return spans

    def first_day_of(self, batch: Batch, first: dt.date = dt.date.min) -> dt.date | None:
        """The earliest day, from `first` on, that the batch can change."""
        return next(filter(None, (batch.first_day_in(*span) for span in self.spans(first))), None)


class Replay(Calendar):
    """Every state from `first` on is built again from the events. Only the snapshots stay."""

    def __init__(
        self,
        loaded: Mapping[dt.date, Day],
        dates: Iterable[dt.date],
        first: dt.date,
        reach: Reach,
        inherited: Iterable[dt.date] = (),
        new_batches: Iterable[dt.date] | None = None,
    ) -> None:
        """The `inherited` dates were loaded without event times. They keep their changes, and the events come on top.

        If the run only adds `new_batches` after the last loaded date, keys without a new event keep their history.
        """
        super().__init__(loaded, dates, keeps_snapshots=True)
        self._first, self.reach, self.inherited = first, reach, sorted(inherited)
        self.new_batches = None if new_batches is None else sorted(new_batches)

    @property
    def first(self) -> dt.date:
        return self._first

    def windows(self, open_end: dt.date) -> list[Window]:
        spans = self.reach.spans(self.first)
        if spans and spans[-1].resume > self.reach.last:
            return [*spans[:-1], Window(spans[-1].first, open_end)]
        return [*spans, Window(max(self.first, self.reach.last + ONE_DAY), open_end)]

    def require_in_order(self, day: dt.date, partial: bool) -> None:
        """Any order will do."""
