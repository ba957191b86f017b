"""A log with event times: which days a run must build again, and which landing dates it must read for them.

The ledger knows on which days each accepted batch has events. A run starts at the earliest day that its own batches
touch or touched, and reads every batch that has an event from that day on. The events themselves are not stored.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from zipper_spark import sources
from zipper_spark.errors import SourceError
from zipper_spark.formats.interface import Transaction
from zipper_spark.ledger.state import State
from zipper_spark.model.batch import Batch
from zipper_spark.model.dates import ONE_DAY, as_ranges, days_between, describe
from zipper_spark.model.replay import Reach, Replay
from zipper_spark.model.table_config import TableConfig
from zipper_spark.operations import replay_checks as checks
from zipper_spark.sources.changes.reading import Log, read_log
from zipper_spark.sources.changes.skimming import skim
from zipper_spark.sources.delivery import Delivery
from zipper_spark.spark import jvm


@dataclass(frozen=True)
class Request:
    """What the user has asked for."""

    log: Log
    is_handed_in: bool = False
    force: bool = False
    reaches_back_to: dt.date = dt.date.max  # a backfill takes in events from its first date on, however late
    skipped: Collection[dt.date] = ()
    dropped_from: dt.date = dt.date.max
    last_day: dt.date = dt.date.max  # `verify` needs none of the days after those that it compares

    @property
    def is_rollback(self) -> bool:
        return self.dropped_from < dt.date.max


class Gathering:
    """Reads batches until none that it needs is left. A batch that has changed may send it further back."""

    def __init__(self, transaction: Transaction, config: TableConfig, request: Request) -> None:
        assert config.changes
        self.transaction, self.config, self.changes, self.request = transaction, config, config.changes, request
        self.state: State = transaction.state
        self.deliveries: list[Delivery] = list(request.log.deliveries)
        self.input_bytes: float = 0  # of the batches that it reads itself
        own = {date: replace(b, is_handed_in=request.is_handed_in) for date, b in request.log.batches.items()}
        self.accepted: dict[dt.date, Batch] = own  # new or changed, for the ledger
        self._read: set[dt.date] = {*own}
        self._lacking: set[dt.date] = set()

    def replay(self) -> Replay:
        while True:
            if not self._is_head_enough():
                self.state = self.transaction.whole_state
            reach = self._reach()
            first = self._first_day(reach)
            self._require_not_too_late(reach)
            needed, optional = self._unread(first, reach)
            if not optional and (not needed or self._skim(needed)):
                break
            self._read_needed(needed, first)
            self._read_optional(optional)
        loaded, own = {date: self.state.days[date] for date in self._staying}, self.request.log
        checks.require_same_zone(
            {day.zone for date, day in loaded.items() if date not in own.batches}, self.transaction
        )
        self.accepted = checks.about_one_table(self.accepted, self.state.batches, self.changes)
        self.transaction.notes += checks.notes_on_snapshots(own.counts, reach)
        dates = [date for date in own.batches if date not in reach.snapshots]
        inherited = [date for date in self._inherited() if date >= first and date not in reach.snapshots]
        return Replay(loaded, dates, first, reach, inherited, self.accepted if self._is_narrow() else None)

    def _is_narrow(self, also_read: Collection[dt.date] = ()) -> bool:
        """Can the keys without a new event keep their history? Then a replay leaves them out."""
        own, before = self.request.log.batches, self.state.batches
        if not own or min(own) <= max(self._staying, default=dt.date.max) or self.accepted.keys() & before.keys():
            return False
        return not any({**before, **self.accepted}[date].spans_keys for date in {*self._read, *also_read})

    def _skim(self, dates: Sequence[dt.date]) -> bool:
        """Reads only what concerns the run's own keys, where that is enough."""
        own, before, tomorrow = self.request.log, self.state.batches, max(self._staying) + ONE_DAY
        if not (self._has_source() and self._read == own.batches.keys() and set(dates) <= before.keys()):
            return False
        if not self._is_narrow(dates) or any(before[date].reaches(tomorrow) for date in dates):
            return False
        digests = {date: before[date].digest for date in dates}
        log = skim(self.transaction.spark, self._look_for(dates), digests, own, self.config)
        if log:
            self._take(log, new=())
        return log is not None

    @property
    def _staying(self) -> list[dt.date]:
        return sorted(date for date in self.state.days if date < self.request.dropped_from)

    def _is_head_enough(self) -> bool:
        """It is for a new day or a rerun, unless an event is late or a recent date was loaded in another way."""
        head = self.transaction.state
        batches = [*self.accepted.values(), *(head.batches[date] for date in self.accepted if date in head.batches)]
        days = [*self.accepted, *(batch.days[0].first for batch in batches if batch.days)]
        is_ordinary = not self.request.is_rollback and all(day.zone for day in head.days.values())
        return is_ordinary and min(days, default=dt.date.max) >= max(head.days, default=dt.date.min)

    def _inherited(self) -> list[dt.date]:
        """The dates that were adopted, or loaded as batches without event times, and that are not asked for now."""
        days, asked = self.state.days, self.request.log.batches
        untimed = (date for date in self._staying if not days[date].zone and date not in asked)
        return [date for date in untimed if days[date].partial or date in self.state.adopted]

    def _reach(self) -> Reach:
        request, staying = self.request, self._staying
        snapshots = {date for date in staying if not self.state.days[date].partial} - self.state.adopted
        if request.force or request.is_handed_in:
            snapshots -= request.log.batches.keys()
        snapshots |= self._lacking & self.state.adopted  # without its events, an adopted state can only stay
        dates = [*staying, *request.log.batches]
        # A history that begins with a whole state gets no stray rows before it.
        begins_whole = dates and (min(dates) in snapshots or min(dates) in self.state.adopted)
        last = min(max(dates, default=dt.date.min), request.last_day)
        return Reach(min(dates) if begins_whole else dt.date.min, last, {date for date in snapshots if date <= last})

    def _first_day(self, reach: Reach) -> dt.date:
        before, inherited = self.state.batches, self._inherited()
        days = [*self.request.log.batches, max(self._staying, default=dt.date.max - ONE_DAY) + ONE_DAY]
        batches = [batch for date, batch in before.items() if date >= self.request.dropped_from]
        if not self._staying:
            days += [self.request.dropped_from, *(batch.days[0].first for batch in batches if batch.days)]
        for date, batch in self.accepted.items():
            if date in inherited and date not in before:  # the table has its changes already
                continue
            both = [batch, *filter(None, [before.get(date)])]
            if date in self.request.log.batches or self._has_new_late_events(date):
                batches += both
            else:
                days += filter(None, (reach.first_day_of(each, date) for each in both))
        return min([*days, *filter(None, map(reach.first_day_of, batches))])

    def _has_new_late_events(self, date: dt.date) -> bool:
        return self.accepted[date].late_digest != self.state.batches.get(date, Batch()).late_digest

    def _unread(self, first: dt.date, reach: Reach) -> tuple[list[dt.date], list[dt.date]]:
        """The batches without which the days from `first` on cannot be built, and those that may add to them."""
        needed, optional, staying = [], [], self._staying
        day_before = max((date for date in staying if date < first), default=first)  # its batch may have early events
        for date in sorted({*staying, *self.state.batches} - self._read - self._lacking):
            if date >= self.request.dropped_from:
                continue
            if date in self.state.batches:
                needed += [date] if reach.first_day_of(self.state.batches[date], first) else []
            elif date > reach.last:
                continue
            elif date >= first and self.state.days[date].partial:
                needed.append(date)
            elif date >= day_before and not self.request.is_rollback:
                optional.append(date)
            elif date >= first:
                self._lacking.add(date)
        return needed, optional

    def _read_needed(self, dates: Sequence[dt.date], first: dt.date) -> None:
        if not dates:
            return
        if not self._has_source():
            raise checks.no_source(dates, first, self.request.is_rollback)
        log = self._from_source(dates)
        before = self.state.batches
        gone = [d for d in dates if d not in log.batches or (d in before and not log.batches[d].events)]
        if gone:
            raise checks.batches_are_gone(gone, first)
        changed = [date for date in dates if date in before and log.batches[date].digest != before[date].digest]
        if any(before[date].is_handed_in for date in changed):
            raise checks.no_source(dates, first, self.request.is_rollback)
        if changed:
            self.transaction.notes.append(
                f"The batch of {describe(as_ranges(changed))} has changed in the source, and was taken in again."
            )
        self._take(log, [date for date in dates if date in changed or date not in before])

    def _read_optional(self, dates: Sequence[dt.date]) -> None:
        """A snapshot may have been loaded just because that date's batch is broken."""
        wanted = [date for date in dates if date not in self.request.skipped]
        if wanted and self._has_source():
            try:
                log = self._from_source(wanted)
                self._take(log, log.batches)
            except SourceError as error:
                cause = str(error).replace(" Nothing was changed.", "")
                self.transaction.notes.append(f"The log of {describe(as_ranges(wanted))} was left out. {cause}")
        self._lacking.update(set(dates) - self._read)

    def _has_source(self) -> bool:
        return bool(self.config.source and self.config.source.is_dated and self.changes.has_times)

    def _from_source(self, dates: Sequence[dt.date]) -> Log:
        deliveries = self._look_for(dates)
        return read_log(self.transaction.spark, deliveries, self.config) if deliveries else Log()

    def _look_for(self, dates: Sequence[dt.date]) -> list[Delivery]:
        deliveries = sources.look_for_days(self.transaction.spark, self.config, dates)
        self.input_bytes += sum(jvm.input_bytes(each.rows) for each in deliveries if each.rows is not None)
        return deliveries

    def _take(self, log: Log, new: Collection[dt.date]) -> None:
        self.deliveries += [replace(delivery, notes=(), absent={}) for delivery in log.deliveries]
        self._read.update(log.batches)
        self.accepted.update({date: log.batches[date] for date in new})

    def _require_not_too_late(self, reach: Reach) -> None:
        """A batch whose late events were accepted before may be read again."""
        request, inherited, landings = self.request, self._inherited(), {}
        for date, batch in self.accepted.items():
            day, is_new = reach.first_day_of(batch), date not in inherited and self._has_new_late_events(date)
            if day and is_new and (date - day).days > self.changes.late_days and day < request.reaches_back_to:
                landings[day] = date
        if not landings or request.force:
            return
        day = min(landings)
        gap = days_between(max(day, max(self._staying, default=min(self.accepted)) + ONE_DAY), reach.last)
        command = checks.backfill_command(day, reach.last, [date for date in gap if date not in self.accepted])
        raise checks.too_late(day, landings[day], self.changes, "force=True" if request.is_handed_in else command)
