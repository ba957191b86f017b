"""Loading snapshots and change batches, for one date or many: take the input in, plan, check, commit."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from itertools import filterfalse

from pyspark.sql import functions as F

from zipper_spark.core.guards import require_no_future, require_no_long_gap
from zipper_spark.core.limits import require_within
from zipper_spark.errors import GuardError, SourceError
from zipper_spark.formats.interface import StoredTable, Transaction
from zipper_spark.ledger.entry import Entry
from zipper_spark.ledger.state import State
from zipper_spark.model.calendar import Calendar, Day, Receipt, mistyped_date_advice
from zipper_spark.model.dates import ONE_DAY, as_ranges, describe
from zipper_spark.model.horizon import require_kept
from zipper_spark.model.instants import today
from zipper_spark.model.schedule import Request
from zipper_spark.model.table_config import ChangesConfig, TableConfig
from zipper_spark.operations import replay, replay_checks
from zipper_spark.operations.commit import commit
from zipper_spark.operations.input_checks import require_no_lost_values, require_plausible
from zipper_spark.operations.taking_in import input_of
from zipper_spark.operations.unlogged_changes import UnloggedChanges, require_known_values
from zipper_spark.planning import stored_versions
from zipper_spark.planning.intake import DateRefusedError
from zipper_spark.planning.loading import Planned, plan
from zipper_spark.planning.one_pass import Draft
from zipper_spark.planning.stored_versions import StoredVersions
from zipper_spark.results import RunResult
from zipper_spark.sources.changes.reading import Log, read_log
from zipper_spark.sources.changes.record_checks import listed
from zipper_spark.sources.delivery import Delivery
from zipper_spark.spark import constraints, jvm


@contextmanager
def loading(
    table: StoredTable, operation: str, changes: ChangesConfig | None, force: bool, dry_run: bool, of_snapshots: bool
) -> Iterator[Load]:
    with table.begin(heal=not dry_run) as transaction:
        if not transaction.state.columns:
            table.config.validity.require_plain_open_end()
            table.require_vacant()
        yield Load(transaction, operation, changes, force, dry_run, of_snapshots)


class Load:
    def __init__(
        self,
        transaction: Transaction,
        operation: str,
        changes: ChangesConfig | None,
        force: bool,
        dry_run: bool,
        of_snapshots: bool = False,
    ) -> None:
        """`of_snapshots` says that the input comes from the configuration's second source."""
        self.transaction, self.table, self.notes = transaction, transaction.table, transaction.notes
        self.spark, self.config = transaction.spark, replace(transaction.config, changes=changes)
        if of_snapshots:
            self.config = transaction.config.for_snapshots
        self.operation, self.changes, self.force, self.dry_run = operation, changes, force, dry_run
        self._input_bytes: float = 0
        self._receipts: Mapping[dt.date, Receipt] = {}
        self._gathered: replay.Gathered | None = None
        self._unlogged: UnloggedChanges | None = None

    @property
    def is_partial(self) -> bool:
        return self.config.is_partial

    @property
    def has_times(self) -> bool:
        return self.changes is not None and self.changes.has_times

    @property
    def last_date(self) -> dt.date | None:
        return max(self.transaction.state.days, default=None)

    def loaded_days(self, first: dt.date) -> Mapping[dt.date, Day]:
        """At least those from `first` on, and the one before."""
        return self._state_from(first).days

    def _state_from(self, first: dt.date) -> State:
        """A new day does not read the whole ledger."""
        is_behind = self.last_date is not None and first < self.last_date
        return self.transaction.whole_state if is_behind else self.transaction.state

    def require_likely_dates(self, dates: Sequence[dt.date]) -> None:
        """A date in the future would keep its rows current, whatever the nights after it bring."""
        tomorrow = today(self.config.time_zone) + ONE_DAY
        if self.force:
            return
        require_no_future(dates, tomorrow)
        if self.last_date and self.last_date > tomorrow:
            is_meant = any(entry.forced and self.last_date in entry.loaded for entry in self.transaction.entries)
            if not is_meant:
                advice = mistyped_date_advice(max(dates), self.loaded_days(max(dates)), self.config.time_zone)
                raise GuardError(f"{advice} Nothing was changed. If it is right, load it again with --force.")

    def run(
        self,
        deliveries: Sequence[Delivery],
        receipts: Mapping[dt.date, Receipt] | None = None,
        is_handed_in: bool = False,
        first_asked: dt.date = dt.date.max,
    ) -> RunResult:
        """`first_asked` is a backfill's."""
        dates = [self.config.validity.business_date(day) for delivery in deliveries for day in delivery.dates]
        require_kept(min(dates), self.transaction.state.head.expired_before, self.config.table, self.is_partial)
        if not self.force:
            require_no_long_gap(self.last_date, dates, self.config)
        self.require_likely_dates(dates)
        self._receipts = receipts or {}
        deliveries = sorted(deliveries, key=lambda delivery: delivery.dates[0])
        inputs = [each.rows for each in deliveries if each.rows is not None]
        self._input_bytes = sum(map(jvm.input_bytes, inputs))
        with constraints.off_unless_needed(self.spark, inputs):
            if self.changes is None:
                return self._load_snapshots(deliveries, dates)
            log = read_log(self.spark, deliveries, self.config)
            if self.has_times:
                return self._load_batches(log, is_handed_in, first_asked)
            return self._load_in_order(log.deliveries, dates, keeps_snapshots=not is_handed_in)

    def replay(self, wanted: replay.Scheduled, log: Log, snapshots: Sequence[Delivery] = ()) -> RunResult:
        """Builds the schedule's spans again, from the request's `log` or `snapshots` and from the accepted batches."""
        self._gathered = gathered = replay.gather(self.transaction, self._log_config, wanted, log)
        self._input_bytes += gathered.input_bytes
        request, reach = wanted.request, gathered.calendar.schedule.reach
        self.notes += replay_checks.notes_on_snapshots(log.counts, reach)
        dropped_from = request.dropped_from if request.dropped_from < dt.date.max else None
        entry = Entry(wanted.state.seq + 1, self.operation, dropped_from=dropped_from, batches=request.batches)
        result = self._load(entry, snapshots or gathered.deliveries, wanted.state, gathered.calendar)
        counts = [(landed, *item) for landed, by_day in log.counts.items() for item in by_day.items()]
        return replace(
            result,
            events=sum(events for _, _, events in counts),
            late_events=sum(events for landed, day, events in counts if day < landed),
            waiting_events=sum(events for _, day, events in counts if day > reach.last),
            skipped_records=log.records.skipped,
        )

    @property
    def _log_config(self) -> TableConfig:
        """Through which accepted batches are read again. It has no source if the configuration is not theirs."""
        config = self.config if self.changes else self.transaction.config
        is_theirs = config.changes and config.changes.has_times
        return config if is_theirs else replace(config, changes=ChangesConfig(), source=None)

    def _load_batches(self, log: Log, is_handed_in: bool, first_asked: dt.date) -> RunResult:
        assert self.changes
        if self.last_date is None and log.records.other_tables and not (log.records.tables or self.force):
            raise SourceError(
                f"The first batch has no event of {', '.join(self.changes.tables)}, and has some of "
                f"{listed(log.records.other_tables)}. Nothing was changed. Correct changes.table, or pass --force."
            )
        own = {date: replace(batch, is_handed_in=is_handed_in) for date, batch in log.batches.items()}
        own = replay_checks.with_tables(own, self._state_from(min(own)).batches, self.changes)
        wanted = replay.scheduled(self.transaction, Request(own, replaces_snapshots=self.force or is_handed_in))
        if not self.force:
            replay_checks.require_not_too_late(own, wanted.state, wanted.schedule.reach, first_asked, self.changes)
            self._unlogged = UnloggedChanges(self.transaction, self.config, wanted, log.records)
            self._unlogged.require_no_statement()
            self._unlogged.require_no_renamed_field()
        return self.replay(wanted, log)

    def _load_snapshots(self, deliveries: Sequence[Delivery], dates: list[dt.date]) -> RunResult:
        """Accepted events count after a snapshot, and before it, as they would have if it had come first."""
        state = self._state_from(min(dates))
        if state.batches and not self.is_partial:
            wanted = replay.scheduled(self.transaction, Request(snapshots=dates))
            if wanted.schedule.builds_on_events and not wanted.schedule.inherited:
                return self.replay(wanted, Log(), deliveries)
        return self._load_in_order(deliveries, dates, keeps_snapshots=False)

    def _load_in_order(self, deliveries: Sequence[Delivery], dates: list[dt.date], keeps_snapshots: bool) -> RunResult:
        state = self._state_from(dt.date.min if self.changes and self.changes.positions == "global" else min(dates))
        if self.is_partial:
            replay_checks.require_no_accepted_events(state, dates)
        calendar = Calendar(state.days, dates, keeps_snapshots)
        return self._load(Entry(state.seq + 1, self.operation), deliveries, state, calendar)

    def _load(self, entry: Entry, deliveries: Sequence[Delivery], state: State, calendar: Calendar) -> RunResult:
        with nullcontext() if self.dry_run else self.transaction.drafting(entry) as draft:
            return self._plan_and_commit(entry, deliveries, state, calendar, draft)

    def _plan_and_commit(
        self, entry: Entry, deliveries: Sequence[Delivery], state: State, calendar: Calendar, draft: Draft | None
    ) -> RunResult:
        try:
            planned, stored = self._plan(deliveries, state, calendar, draft)
        except DateRefusedError as refused:
            if self._gathered is None:
                self._refuse_earlier_dates(deliveries, state, calendar, refused.day)
            raise refused.refusal from None
        self.notes += planned.notes
        self._note_suspicions(deliveries, calendar)
        changes, columns = planned.changes, stored.layout.columns
        if state.columns:
            changes = replace(changes, added_columns=list(columns.without(state.columns.names)))
        elif not self.dry_run:
            self.table.create(columns)
        loaded = {
            date: day._replace(receipt=self._receipts.get(date, Receipt())) for date, day in planned.given.days.items()
        }
        entry = replace(entry, loaded=loaded, forced=self.force)
        erased_rows = (planned.given.snapshots or planned.given).count_erased_rows()
        result = commit(self.transaction, entry, changes, stored, self.dry_run)
        return replace(result, events=planned.given.events if self.changes else 0, erased_rows=erased_rows)

    def _plan(
        self, deliveries: Sequence[Delivery], state: State, calendar: Calendar, draft: Draft | None = None
    ) -> tuple[Planned, StoredVersions]:
        require_kept(
            calendar.first,
            state.head.expired_before,
            self.config.table,
            needs_day_before=self.is_partial or bool(self._gathered),
        )
        given = input_of(self.transaction, self.config, deliveries, state.columns, calendar, self._gathered)
        layout = given.layout
        self.table.require_storable(layout.columns.without(state.columns.names))
        if self.last_date and calendar.first <= self.last_date:
            state = replace(state, taken_over=self.transaction.whole_state.taken_over)
        stored = stored_versions.from_date(self.transaction, state, layout, calendar.first, self._input_bytes)
        planned = plan(given, stored, calendar, self._gathered.config if self._gathered else self.config, draft)
        if self._unlogged:
            self._unlogged.require_complete(planned.given, stored, calendar)
        elif not self.force:
            require_known_values(planned.given, calendar.dates, self.config)
        require_plausible(planned, stored, self.config, self.force, is_backfill=self.operation == "backfill")
        if planned.changes.input_rows is not None and (limits := self.table.value_limits(layout)):
            require_within(planned.changes.input_rows.where("present"), limits, layout)
        if self.config.missing_columns == "error":
            require_no_lost_values(deliveries, planned.changes, stored, calendar)
        return planned, stored

    def _note_suspicions(self, deliveries: Sequence[Delivery], calendar: Calendar) -> None:
        for delivery in deliveries:
            self.notes += delivery.notes
            for name in filterfalse(self.config.is_retired, sorted(set().union(*delivery.absent.values()))):
                days = describe(as_ranges(day for day, names in delivery.absent.items() if name in names))
                self.notes.append(f"No record for {days} has the field {name!r}, so it is NULL.")
        if calendar.dates and mistyped_date_advice(calendar.dates[-1], calendar.loaded, self.config.time_zone):
            self.notes.append(f"{max(calendar.loaded)} is loaded, so the current rows stay those of that date.")
        replaced = [day for day in calendar.dates if day in calendar.loaded and not calendar.loaded[day].partial]
        if self.is_partial and replaced:
            self.notes.append(f"The whole state of {describe(as_ranges(replaced))} is replaced by that date's batch.")

    def _refuse_earlier_dates(
        self, deliveries: Sequence[Delivery], state: State, calendar: Calendar, refused: dt.date
    ) -> None:
        """A backfill among loaded dates fails as loading its dates in turn would: for its earliest fault."""
        windows = [window for window in calendar.windows(self.config.validity.open_end) if window.resume < refused]
        if not windows:
            return
        earlier = [day for day in calendar.dates if day < windows[-1].resume]
        cut = [_only(delivery, set(earlier)) for delivery in deliveries if delivery.dates[0] <= earlier[-1]]
        self._plan(cut, state, Calendar(state.days, earlier, calendar.keeps_snapshots))


def _only(delivery: Delivery, dates: set[dt.date]) -> Delivery:
    kept = [day for day in delivery.dates if day in dates]
    if delivery.rows is None or len(kept) == len(delivery.dates):
        return delivery
    return replace(delivery, rows=delivery.rows.where(F.col(delivery.date_column) <= str(kept[-1])), dates=kept)
