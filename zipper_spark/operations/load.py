"""Loading snapshots and change batches, for one date or many: take the input in, plan, check, commit."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from pyspark.sql import functions as F

from zipper_spark.core.guards import require_no_long_gap
from zipper_spark.core.limits import require_within
from zipper_spark.formats.interface import StoredTable, Transaction
from zipper_spark.ledger.entry import Entry
from zipper_spark.ledger.state import State
from zipper_spark.model.calendar import Calendar, mistyped_date_advice
from zipper_spark.model.dates import as_ranges, describe
from zipper_spark.model.table_config import ChangesConfig
from zipper_spark.operations.commit import commit
from zipper_spark.operations.input_checks import require_no_lost_values, require_plausible
from zipper_spark.planning import stored_versions
from zipper_spark.planning.intake import DateRefusedError, take_in
from zipper_spark.planning.loading import Planned, plan
from zipper_spark.planning.stored_versions import StoredVersions
from zipper_spark.results import RunResult
from zipper_spark.sources.delivery import Delivery
from zipper_spark.spark import jvm


@contextmanager
def loading(
    table: StoredTable, operation: str, changes: ChangesConfig | None, force: bool, dry_run: bool
) -> Iterator[Load]:
    with table.begin(heal=not dry_run) as transaction:
        if not transaction.state.columns:
            table.require_vacant()
        yield Load(transaction, operation, changes, force, dry_run)


class Load:
    def __init__(
        self, transaction: Transaction, operation: str, changes: ChangesConfig | None, force: bool, dry_run: bool
    ) -> None:
        self.transaction, self.table, self.notes = transaction, transaction.table, transaction.notes
        self.spark, self.config = transaction.spark, transaction.config
        self.operation, self.changes, self.force, self.dry_run = operation, changes, force, dry_run

    @property
    def is_partial(self) -> bool:
        """Each input builds on the day before."""
        return self.changes is not None or self.config.missing_keys == "keep"

    @property
    def last_date(self) -> dt.date | None:
        return max(self.transaction.state.days, default=None)

    def run(self, deliveries: Sequence[Delivery], keeps_snapshots: bool = False) -> RunResult:
        dates = [self.config.validity.business_date(day) for delivery in deliveries for day in delivery.dates]
        if not self.force:
            require_no_long_gap(self.last_date, dates, self.config)
        is_behind = self.last_date is not None and min(dates) < self.last_date
        state = self.transaction.whole_state if is_behind else self.transaction.state
        calendar = Calendar(state.days, dates, keeps_snapshots)
        try:
            planned, stored = self._plan(deliveries, state, calendar)
        except DateRefusedError as refused:
            self._refuse_earlier_dates(deliveries, state, calendar, refused.day)
            raise refused.refusal from None
        self.notes += planned.notes
        self._note_suspicions(deliveries, calendar)
        changes, columns = planned.changes, stored.layout.columns
        if state.columns:
            changes = replace(changes, added_columns=list(columns.without(state.columns.names)))
        elif not self.dry_run:
            self.table.create(columns)
        entry = Entry(state.seq + 1, self.operation, loaded=planned.given.days, forced=self.force)
        return commit(self.transaction, entry, changes, stored, self.dry_run)

    def _plan(self, deliveries: Sequence[Delivery], state: State, calendar: Calendar) -> tuple[Planned, StoredVersions]:
        given = take_in(self.spark, deliveries, state.columns, calendar, self.config, self.changes)
        layout = given.layout
        self.table.require_storable(layout.columns.without(state.columns.names))
        input_bytes = sum(jvm.input_bytes(delivery.rows) for delivery in deliveries if delivery.rows is not None)
        stored = stored_versions.from_date(self.transaction, state, layout, calendar.dates[0], input_bytes)
        planned = plan(given, stored, calendar, self.config)
        require_plausible(planned, stored, self.config, self.force, is_backfill=self.operation == "backfill")
        if planned.changes.input_rows is not None and (limits := self.table.value_limits(layout)):
            require_within(planned.changes.input_rows.where("present"), limits, layout)
        if self.config.missing_columns == "error":
            require_no_lost_values(deliveries, planned.changes, stored, calendar)
        return planned, stored

    def _note_suspicions(self, deliveries: Sequence[Delivery], calendar: Calendar) -> None:
        for delivery in deliveries:
            self.notes += delivery.notes
            for name in sorted(set().union(*delivery.absent.values())):
                days = describe(as_ranges(day for day, names in delivery.absent.items() if name in names))
                self.notes.append(f"No record for {days} has the field {name!r}, so it is NULL.")
        if advice := mistyped_date_advice(calendar.dates[-1], calendar.loaded):
            self.notes.append(advice)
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
