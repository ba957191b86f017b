"""ZipperTable: the Python interface."""

from __future__ import annotations

import datetime as dt
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from pyspark.sql import DataFrame, SparkSession

from zipper_spark.adoption import stale_columns
from zipper_spark.adoption.adopt import adopt
from zipper_spark.adoption.advice import with_last_date
from zipper_spark.adoption.convert import convert
from zipper_spark.config.reading import ConfigLike, load_config
from zipper_spark.errors import SourceError, TableStateError
from zipper_spark.history import reads
from zipper_spark.history.chosen_keys import ChosenKeys
from zipper_spark.history.layout import Layout, layout_of
from zipper_spark.history.point_in_time import JoinColumns, join_as_of
from zipper_spark.inputs import sources
from zipper_spark.inputs.delivery import Delivery, dated, dates_in, find_column, without_column
from zipper_spark.model.calendar import require_kept
from zipper_spark.model.dates import COMPACT, DateLike, require_backfill_range, to_date, whole_date
from zipper_spark.model.instants import date_or_instant, run_or_instant
from zipper_spark.model.table_config import ChangesConfig, TableConfig
from zipper_spark.operations import arrivals, past, verify
from zipper_spark.operations.alter import alter
from zipper_spark.operations.expire import expire
from zipper_spark.operations.explain import explain
from zipper_spark.operations.failures import Result, recognising_refusals, with_patience, with_restarts
from zipper_spark.operations.forget import forget
from zipper_spark.operations.load import load
from zipper_spark.operations.rollback import rollback
from zipper_spark.operations.run import Arrival, Run
from zipper_spark.operations.status import status
from zipper_spark.operations.timing import checked_time
from zipper_spark.operations.undo import undo
from zipper_spark.operations.views import create_views
from zipper_spark.report.pages import render
from zipper_spark.results import Finding, RunResult, Status
from zipper_spark.spark import dialects, sql
from zipper_spark.spark.outages import recognising_outages
from zipper_spark.spark.settings import run_settings
from zipper_spark.storage import registry
from zipper_spark.storage.interface import StoredTable, Use
from zipper_spark.storage.opening import begin, expired_before, take_stored_types
from zipper_spark.storage.reading import data_columns, fresh_rows


class ZipperTable:
    """A history table. Dates are `datetime.date`, ISO text or yyyyMMdd. A refused call changes nothing."""

    def __init__(self, spark: SparkSession, config: TableConfig) -> None:
        self.spark, self.config = spark, config

    @classmethod
    def from_config(
        cls, spark: SparkSession, config: ConfigLike, variables: Mapping[str, str] | None = None
    ) -> ZipperTable:
        """Opens a table by a mapping, or by the path of a YAML file. `variables` replace the values in its `vars`."""
        return cls(spark, load_config(config, variables))

    def load(
        self,
        df: DataFrame,
        date: DateLike,
        force: bool = False,
        *,
        at: dt.time | str | None = None,
        dry_run: bool = False,
    ) -> RunResult:
        """Sets the state of one date, new or old, from its snapshot. With `at`, it is one of several within the day."""
        delivery, time = self._delivery(df, date), checked_time(at, self.config.without_log)
        return self._load("load", None, force, dry_run, lambda run: arrivals.handed_in(run, delivery), at=time)

    def load_changes(self, df: DataFrame, date: DateLike, force: bool = False, *, dry_run: bool = False) -> RunResult:
        """Applies a day's events to the previous loaded date's state."""
        delivery = self._delivery(df, date)
        changes = self.config.changes or ChangesConfig()
        return self._load("load_changes", changes, force, dry_run, lambda run: arrivals.handed_in(run, delivery))

    def backfill(
        self,
        df: DataFrame,
        date_column: str = "dt",
        dates: Iterable[DateLike] | None = None,
        force: bool = False,
        *,
        dry_run: bool = False,
    ) -> RunResult:
        """Loads many dates in one pass and one commit: those in `df`, or those listed, with or without rows."""
        listed = None if dates is None else sorted(set(map(self._date, dates)))
        with self._operation():
            field = find_column(df, date_column)
            spellings = dates_in(df, field, self.config.source.date_format if self.config.source else COMPACT)
            wanted = sorted(set(spellings.values())) if listed is None else listed
            if not wanted:
                raise SourceError("The backfill has no dates: the input has no rows, or `dates` is empty.")
            require_backfill_range(wanted[0], wanted[-1])
            delivery = dated(df, field, spellings, wanted)
        return self._load(
            "backfill", self.config.changes, force, dry_run, lambda run: arrivals.handed_in(run, delivery)
        )

    def run(
        self,
        date: DateLike,
        force: bool = False,
        catch_up: bool = False,
        skip: Iterable[DateLike] = (),
        *,
        snapshot: bool = False,
        at: dt.time | str | None = None,
        dry_run: bool = False,
    ) -> RunResult:
        """Loads one date from the configured source or, with `snapshot`, from the second one.

        `catch_up` adds the missed dates since the last loaded one.
        """
        day, skipped = self._date(date), set(map(whole_date, skip))
        config = self.config.for_snapshots if snapshot else self.config
        changes, time = config.changes, checked_time(at, config)
        operation = "load_changes" if changes else "load"
        arrive = partial(arrivals.of_date, day=day, catch_up=catch_up, skipped=skipped)
        return self._patiently(
            partial(self._load, operation, changes, force, dry_run, arrive, snapshot, time), snapshot
        )

    def run_backfill(
        self,
        first: DateLike,
        last: DateLike,
        skip: Iterable[DateLike] = (),
        force: bool = False,
        *,
        dry_run: bool = False,
    ) -> RunResult:
        """Backfills a range from the configured source. Snapshots that it lacks are left unloaded."""
        start, end, skipped = self._date(first), self._date(last), set(map(whole_date, skip))
        require_backfill_range(start, end)
        arrive = partial(arrivals.of_range, first=start, last=end, skipped=skipped)
        return self._patiently(partial(self._load, "backfill", self.config.changes, force, dry_run, arrive))

    def rollback(self, date: DateLike, *, dry_run: bool = False) -> RunResult:
        """Drops the loaded dates from `date` on."""
        day = self._date(date)
        return self._restartable(lambda table: rollback(table, day, dry_run))

    def undo(self, run: int, *, dry_run: bool = False) -> RunResult:
        """Gives the dates that a run loaded or dropped the state that they had before it. Later dates stay."""
        return self._restartable(lambda table: undo(table, run, dry_run))

    def adopt(
        self,
        last_date: DateLike,
        dates: Iterable[DateLike] | None = None,
        *,
        force: bool = False,
        dry_run: bool = False,
    ) -> RunResult:
        """Takes over an existing table in place. All days up to `last_date` count as loaded, or those listed."""
        last, listed = self._date(last_date), None if dates is None else sorted(map(self._date, dates))
        return self._restartable(lambda table: adopt(table, last, listed, force, dry_run))

    def forget(
        self, keys: ChosenKeys | str | os.PathLike[str], *, for_good: bool = False, dry_run: bool = False
    ) -> RunResult:
        """Erases keys from all history: a list such as [{"id": 7}], a DataFrame, or the path of a CSV file.

        They stay out of the input of every date up to today or, `for_good`, of all dates.
        """
        if isinstance(keys, (str, os.PathLike)):
            path = os.fspath(keys)
            return self._restartable(
                lambda t: forget(t, sources.read_keys(self.spark, self.config, path), for_good, dry_run)
            )
        chosen = keys if isinstance(keys, DataFrame) else list(keys)  # a second attempt reads them again
        return self._restartable(lambda table: forget(table, chosen, for_good, dry_run))

    def alter(self, widen: Mapping[str, str], *, dry_run: bool = False) -> RunResult:
        """Gives columns wider types, such as {"amount": "bigint"}. It opens no version."""
        return self._restartable(lambda table: alter(table, widen, dry_run))

    def expire(self, before: DateLike, *, dry_run: bool = False) -> RunResult:
        """Drops the versions that do not hold on that date or later. It cannot be undone."""
        day = self._date(before)
        return self._restartable(lambda table: expire(table, day, dry_run))

    def convert(
        self,
        new: ZipperTable | ConfigLike,
        last_date: DateLike | None = None,
        types: Mapping[str, str] | None = None,
        force: bool = False,
        *,
        dry_run: bool = False,
    ) -> RunResult:
        """Copies the history into a new table, and checks the copy. Without a ledger, it needs `last_date`."""
        target = new if isinstance(new, ZipperTable) else ZipperTable.from_config(self.spark, new)
        last = None if last_date is None else self._date(last_date)

        def copy(old: StoredTable) -> RunResult:
            with target._operation(is_advising=False) as table:
                return convert(old, table, last, types or {}, force, dry_run)

        return self._restartable(copy)

    def history(self, *, known_at: DateLike | None = None) -> DataFrame:
        """Gives every version, as stored: the data columns, then start and end, then the derived ones.

        `known_at`, here and in the other reads, asks for the table as it was after a run (its `seq`), or at an instant.
        """
        with self._operation() as table:
            return reads.history(_rows(table, known_at), table.config)

    def current(self, *, known_at: DateLike | None = None) -> DataFrame:
        """Gives the open rows' data columns."""
        with self._operation() as table:
            return reads.current(_rows(table, known_at, dt.date.max), table.config)

    def as_of(self, date: DateLike, *, known_at: DateLike | None = None) -> DataFrame:
        """Gives that day's snapshot. A table with times of day also tells the rows at an instant."""
        with self._operation() as table:
            rows = _rows(table, known_at, to_date(date_or_instant(date, table.config.time_zone)))
            return reads.as_of(rows, _kept(date, table), table.config)

    def changes_since(self, run: DateLike, known_keys: DataFrame | None = None) -> DataFrame:
        """Gives the keys that read differently than after a run, with the `first` and `last` date on which they do.

        An erased key can only be found among `known_keys`, the downstream job's own.
        """
        with self._operation() as table:
            return past.changes_since(table, run_or_instant(run, table.config.time_zone), known_keys)

    def rejects(self) -> DataFrame:
        """Gives each held or warned row: `date`, `rule`, the key columns and `row`."""
        with self._operation() as table:
            return past.rejects(table)

    def explain(self, date: DateLike, df: DataFrame | None = None) -> DataFrame:
        """Compares a date's input, from the source or in `df`, with the previous state. It writes nothing.

        It gives one row for each changed column: `column`, `changed`, `became_null` and `example`.
        """
        day = self._date(date)

        def compare(table: StoredTable) -> DataFrame:
            delivery = verify.source_day(table, day) if df is None else self._delivery(df, day)
            return explain(table, delivery, day)

        return self._restartable(compare)

    def changes(self, date: DateLike) -> DataFrame:
        """Gives that day's increment: the data columns, then `change` (insert, update or delete)."""
        with self._operation() as table:
            stored = fresh_rows(table)
            require_kept(self._date(date), expired_before(table), self.config.table, needs_day_before=True)
            return reads.changes(stored, self._date(date), _layout(table))

    def diff(self, first: DateLike, second: DateLike) -> DataFrame:
        """Gives the key columns, `change` (added, removed or changed) and, if changed, `column`, `old` and `new`."""
        with self._operation() as table:
            stored = fresh_rows(table)
            return reads.between_dates(stored, _kept(first, table), _kept(second, table), _layout(table))

    def join_as_of(
        self, facts: DataFrame, on: JoinColumns = None, date_column: str = "dt", *, known_at: DateLike | None = None
    ) -> DataFrame:
        """Gives each fact once, with the values that its key had on its date, or with NULLs."""
        with self._operation() as table:
            return join_as_of(facts, _rows(table, known_at), on, date_column, table.config, expired_before(table))

    def compare(self, other: str, since: DateLike | None = None) -> DataFrame:
        """Gives the versions that only this table or only the other has, as `history` gives them, then `only_in`."""
        with self._operation() as table:
            layout = layout_of(data_columns(table, refresh=True), table.config)
            differing = verify.differing_versions(table, layout, other, None if since is None else whole_date(since))
            side = f"if(surplus > 0, {sql.text(self.config.table)}, {sql.text(other)})"
            dates = [f"{slot} AS {column.quoted}" for slot, column in layout.managed_slots.items()][:2]  # start and end
            only_in = sql.unused_name("only_in", layout.columns.names)
            return layout.unpack(differing, *dates, f"{side} AS {only_in}")

    def views(
        self,
        current: str | None = None,
        daily: str | None = None,
        date_column: str | None = None,
        dialect: str = "spark",
        *,
        every_day: bool = False,
        dry_run: bool = False,
    ) -> dict[str, str]:
        """Creates SQL views of the current rows and of each day's snapshot. It gives their names and statements.

        With the dialect `hive` or `trino` it creates nothing: run the statements in that engine. With `every_day`, the
        daily view also shows the dates between the loaded ones.
        """
        with self._operation() as table:
            return create_views(table, current, daily, date_column, dry_run, dialects.named(dialect), every_day)

    def report(self, keys: ChosenKeys | None = None) -> str:
        """Gives one self-contained HTML page about the history, with the timelines of `keys`."""
        with self._operation() as table:
            layout = layout_of(data_columns(table, refresh=True), table.config)
            with begin(table, heal=False, strict=False) as transaction:
                return render(transaction, layout, keys)

    def runs(self) -> DataFrame:
        """Gives the ledger: one row for each committed run."""
        with self._operation() as table:
            return table.ledger.frame()

    def status(self) -> Status:
        with self._operation() as table, begin(table, heal=False, strict=False) as transaction:
            return status(transaction)

    def verify(
        self,
        date: DateLike | None = None,
        warnings: bool = False,
        against: str | None = None,
        since: DateLike | None = None,
    ) -> list[Finding]:
        """Finds the table's faults, if any. It also compares `date` with the source, and the history with `against`."""

        def check(table: StoredTable) -> list[Finding]:
            stored = fresh_rows(table)
            layout = _layout(table)
            findings = verify.check_versions(stored, layout, has_expired=expired_before(table) is not None)
            findings += verify.check_ledger(table, layout)
            findings += stale_columns.named_flags(stored, layout) if warnings else []
            if date is not None:
                delivery = verify.source_day(table, self._date(date))
                findings += verify.check_source(table, delivery, self._date(date))
            if against is not None:
                findings += verify.check_other_table(
                    table, layout, against, None if since is None else whole_date(since)
                )
            return [replace(finding, message=with_last_date(finding.message, table)) for finding in findings]

        return [finding for finding in self._restartable(check) if finding.is_fault or warnings]

    def _date(self, date: DateLike) -> dt.date:
        return self.config.validity.business_date(date)

    def _delivery(self, df: DataFrame, date: DateLike) -> Delivery:
        with run_settings(self.spark):
            rows = without_column(df, self.config.source.date_column if self.config.source else "")
        return Delivery(rows, [self._date(date)])

    def _load(
        self,
        name: str,
        changes: ChangesConfig | None,
        force: bool,
        dry_run: bool,
        arrive: Callable[[Run], Arrival],
        of_snapshots: bool = False,
        at: str = "",
    ) -> RunResult:
        def operation(table: StoredTable) -> RunResult:
            config = table.config.for_snapshots if of_snapshots else replace(table.config, changes=changes)
            with begin(table, heal=not dry_run) as transaction:
                if not transaction.state.columns:
                    config.validity.require_plain_open_end()
                    table.check(Use.CREATE)
                run = Run(transaction, name, config, force, dry_run, at)
                if (arrival := arrive(run)).deliveries:
                    return load(run, arrival)
                return RunResult(config.table, name, notes=run.notes, dry_run=dry_run)

        return self._restartable(operation)

    def _patiently(self, operation: Callable[[], RunResult], of_snapshots: bool = False) -> RunResult:
        source = self.config.snapshots if of_snapshots else self.config.source
        return with_patience(operation, source.wait_seconds if source else 0)

    def _restartable(self, operation: Callable[[StoredTable], Result]) -> Result:
        def attempt() -> Result:
            with self._operation() as table:
                return operation(table)

        return with_restarts(attempt, self.config.table)

    @contextmanager
    def _operation(self, is_advising: bool = True) -> Iterator[StoredTable]:
        table_format = registry.named(self.config.format)
        table = table_format.open_table(self.spark, self.config)
        with run_settings(self.spark, table_format.session_settings), recognising_outages():
            try:
                with recognising_refusals(table):
                    take_stored_types(table)
                    yield table
            except TableStateError as error:
                if is_advising:
                    error.args = (with_last_date(str(error), table),)
                raise


def _rows(table: StoredTable, known_at: DateLike | None, first: dt.date = dt.date.min) -> DataFrame:
    if known_at is None:
        return fresh_rows(table)
    return past.known_rows(table, run_or_instant(known_at, table.config.time_zone), first)


def _layout(table: StoredTable) -> Layout:
    return layout_of(data_columns(table), table.config)


def _kept(when: DateLike, table: StoredTable) -> dt.date:
    """Gives the date or the instant, unless it has expired."""
    moment = date_or_instant(when, table.config.time_zone)
    require_kept(moment, expired_before(table), table.config.table)
    return moment
