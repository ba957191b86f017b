"""What a plan works on, and how it says what it did."""

from __future__ import annotations

import datetime as dt
from dataclasses import dataclass, field, replace
from functools import cached_property

from pyspark.sql import DataFrame

from zipper_spark.history import tally
from zipper_spark.history.change_set import ChangeSet
from zipper_spark.history.holds import Holds
from zipper_spark.history.incoming import Input
from zipper_spark.history.layout import Layout
from zipper_spark.history.scale import Scale
from zipper_spark.history.stored_versions import StoredVersions
from zipper_spark.history.tally import Tally
from zipper_spark.model.calendar import Calendar, Window
from zipper_spark.model.table_config import TableConfig
from zipper_spark.results import DayCounts


class RepeatedKeysError(Exception):
    """A plan has found that its snapshot has a key twice."""


@dataclass(frozen=True)
class Work:
    """An input, and the stored versions that it may change."""

    given: Input
    stored: StoredVersions
    calendar: Calendar
    config: TableConfig  # the log's, if the input has its events
    holds: Holds = field(default_factory=Holds)  # of the loaded dates that stay

    @property
    def layout(self) -> Layout:
        return self.stored.layout

    @property
    def scale(self) -> Scale:
        return self.stored.scale

    @property
    def open_end(self) -> dt.date:
        return self.layout.validity.open_end

    @cached_property
    def windows(self) -> list[Window]:
        return self.calendar.windows(self.open_end)

    def unchanged(self) -> ChangeSet:
        return self.counted(ChangeSet(self.layout), Tally())

    def counted(self, versions: ChangeSet, counted: Tally) -> ChangeSet:
        """Adds the counts to the versions that a plan removes and adds."""
        return replace(
            versions,
            scope=self.stored.scope,
            turnover=counted.turnover(),
            counts=[self._against_loaded(day, counted, versions.added) for day in self._day_counts(counted)],
            changed_dates=counted.changed_dates(self.open_end),
        )

    def _day_counts(self, counted: Tally) -> list[DayCounts]:
        stored, duplicates = self.stored, self.given.duplicates_by_date
        if not duplicates:
            return []
        first = min(duplicates)
        if first > stored.first and self.windows[-1].resume == self.open_end:
            # Late events change days that the run does not load, and its keys need not be all that change on those.
            return counted.day_counts(duplicates, counted.keys_before(first, stored.open_count, self.open_end))
        return counted.day_counts(duplicates, stored.count_previous_keys() + counted.growth(stored.first, first))

    def _against_loaded(self, day: DayCounts, counted: Tally, added: DataFrame | None) -> DayCounts:
        """Counts a date again, against the loaded date before it, if events fall between the two."""
        previous = self.calendar.previous(day.date)
        if added is None or not (self.given.is_events and counted.has_changes_between(previous, day.date)):
            return day
        before, after = (added.where(self.layout.holds_at_end_of(str(date))) for date in (previous, day.date))
        inserted, updated, deleted = tally.difference(before, after, self.layout).collect()[0]
        return DayCounts(day.date, inserted, updated, deleted, day.keys_after - inserted - updated, day.duplicates)
