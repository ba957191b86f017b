"""Checking a table: its versions, its ledger, and one day against the source."""

from __future__ import annotations

import datetime as dt

from pyspark.sql import DataFrame

from zipper_spark.errors import ConfigError, SchemaError, TableStateError
from zipper_spark.history import bad_rows, checks, reads
from zipper_spark.history.incoming import Input
from zipper_spark.history.layout import SAMPLE_SIZE, Layout
from zipper_spark.history.plans import with_one_row_each
from zipper_spark.history.scale import Scale
from zipper_spark.history.stored_versions import StoredVersions
from zipper_spark.history.work import Work
from zipper_spark.inputs import sources
from zipper_spark.inputs.delivery import Delivery
from zipper_spark.inputs.logs.batches import Log, read_log
from zipper_spark.model.calendar import Calendar, require_kept
from zipper_spark.model.data_types import fits
from zipper_spark.model.names import require_table_name
from zipper_spark.model.schedule import Request
from zipper_spark.model.schema import Schema
from zipper_spark.operations import replay, replay_checks
from zipper_spark.operations.input_checks import require_kept_history
from zipper_spark.operations.run import Run
from zipper_spark.operations.scheduling import Agenda, replaying, screened
from zipper_spark.operations.status import hides_unfinished_runs
from zipper_spark.results import Finding
from zipper_spark.spark import catalog, sql
from zipper_spark.storage.interface import StoredTable
from zipper_spark.storage.ledger.state import State
from zipper_spark.storage.opening import begin, expired_before
from zipper_spark.storage.reading import data_columns, fresh_rows, partition_rows


def check_versions(stored: DataFrame, layout: Layout, has_expired: bool = False) -> list[Finding]:
    return _findings(checks.faulty_versions(layout.pack_versions(stored), layout, has_expired), layout)


def check_ledger(table: StoredTable, layout: Layout) -> list[Finding]:
    if table.ledger.position() is None:
        message = "Tables with no ledger to check row counts against (`adopt` starts one)"
        return [Finding("no_ledger", 1, message, is_fault=False)]
    with begin(table, heal=False, strict=False) as transaction:
        state = transaction.whole_state
        if not state.is_finished and hides_unfinished_runs(table.config.format):
            message = "Runs that committed and were then stopped (the next run finishes them)"
            return [Finding("unfinished_run", 1, message)]
        return _check_row_counts(table, state, layout) or _check_files(table)


def _check_row_counts(table: StoredTable, state: State, layout: Layout) -> list[Finding]:
    rows = partition_rows(table)
    wrong = sorted(label for label in {*rows, *state.partitions} if rows.get(label, 0) != state.rows(label))
    if not wrong:
        return []
    shown = wrong[:SAMPLE_SIZE]
    details = ", ".join(f"{label} has {rows.get(label, 0):,}, not {state.rows(label):,}" for label in shown)
    there = table.rows().where(layout.partitioning.is_in(shown))
    message = f"Partitions whose rows disagree with the ledger ({details})"
    return [Finding("row_count", len(wrong), message, layout.sample_keys(layout.pack(there)))]


def _check_files(table: StoredTable) -> list[Finding]:
    """Finds what a run that read every partition would notice."""
    try:
        with begin(table, heal=False) as transaction:
            if labels := sorted(transaction.whole_state.partitions):
                transaction.read(labels)
    except TableStateError as error:
        return [Finding("foreign_write", 1, f"{error} Writes noticed")]
    return []


def source_day(table: StoredTable, day: dt.date) -> Delivery:
    """Reads a date from the configured source, as a run would."""
    config = table.config
    if config.source and config.source.is_feed:
        with begin(table, heal=False, strict=False, needs_ledger=False) as transaction:
            config = sources.opening(config, day, transaction.whole_state.days)
    return sources.read_day(table.spark, config, day)


def check_source(table: StoredTable, delivery: Delivery, day: dt.date) -> list[Finding]:
    """Takes a load's steps as far as the day's states, and compares those with the table.

    For a log, it compares only the keys with an event: on that day, and on each other day that its batch touches.
    """
    config, (given, days) = table.config, states_of_input(table, delivery, day)
    layout = given.layout
    for conflict in given.conflicts.values():
        raise conflict
    source = given.rows.where(layout.validity.is_on("day", days))
    if config.changes and layout.validity.grain == "event":
        state = reads.versions_at(table.rows(), source, layout)
    else:
        state = reads.versions_on(table.rows(), days, layout)
    if not given.is_events and given.rejects and given.rejects.held_keys is not None:
        state = state.join(given.rejects.held_keys, [*layout.key, "day"], "left_anti")
    return _findings(checks.source_differences(state, source, layout, given.is_events), layout)


def states_of_input(table: StoredTable, delivery: Delivery, day: dt.date) -> tuple[Input, list[dt.date]]:
    """Gives a date's input as one row for each key and day, without what is held, and the days that it touches."""
    config = table.config
    require_kept(day, expired_before(table), config.table, needs_day_before=config.changes is not None)
    with begin(table, heal=False, strict=False, needs_ledger=False) as transaction:
        run = Run(transaction, "verify", config, dry_run=True)
        agenda, days = _agenda(run, delivery, day)
        given = screened(run, agenda, data_columns(table))
        layout, first = given.layout, agenda.calendar.first
        versions = layout.pack_versions(table.rows())  # as readers see them, with or without a ledger
        stored = StoredVersions(transaction.read, table.rows, layout, Scale(), {}, versions, first, is_append=False)
        given = with_one_row_each(Work(given, stored, agenda.calendar, config)).given
    return given if given.is_events else bad_rows.judged(given, config, stored.scale), days


def _agenda(run: Run, delivery: Delivery, day: dt.date) -> tuple[Agenda, list[dt.date]]:
    """Gives the agenda of loading the date again, whatever was loaded after it, and the days to compare."""
    transaction, changes = run.transaction, run.config.changes
    log = read_log(run.spark, [delivery], run.config) if changes else Log([delivery])
    if changes and log.batches:
        own = replay_checks.with_tables(log.batches, transaction.whole_state.batches, changes)
        request = Request(own, replaces_snapshots=True, last_day=max([day, *log.counts[day]]))
        wanted = replay.scheduled(transaction, request)
        agenda = replaying(run, wanted, log)
        require_kept_history(run, agenda)
        assert agenda.replay
        return agenda, sorted({day, *filter(agenda.replay.calendar.schedule.applies, log.counts[day])})
    loaded = transaction.whole_state.days if changes and changes.positions == "global" else {}
    calendar = Calendar({date: each for date, each in loaded.items() if date <= day}, [day])
    return Agenda(transaction.whole_state if loaded else transaction.state, calendar, log.deliveries), [day]


def differing_versions(table: StoredTable, layout: Layout, other: str, since: dt.date | None) -> DataFrame:
    """Gives the versions in which two tables differ, in the working form, with the `kind` of each."""
    if not table.spark.catalog.tableExists(sql.table_name(require_table_name(other, "The other table"))):
        raise ConfigError(f"There is no table {other} to compare with.")
    catalog.refresh(table.spark, sql.table_name(other))
    theirs = table.spark.table(sql.table_name(other))
    their_columns = Schema(theirs.schema)
    compared = [layout.slots[slot] for slot in layout.key_slots + layout.tracked]
    compared += [layout.validity.start.field, layout.validity.end.field]
    for column in compared:
        if not their_columns.has(column.name) or not fits(their_columns[column.name].dataType, column.dataType):
            raise SchemaError(
                f"{other} has no column {column.name!r} of type {column.dataType.simpleString()}. "
                "Compare with a view of it that has this table's names and types."
            )
    kept = (sql.name(column.name) for column in compared)
    copy = [f"{column.null()} AS {column.quoted}" for column in (*layout.derived.columns, *layout.validity.copies)]
    since = max(filter(None, [since, expired_before(table)]), default=None)
    differing = reads.between_tables(fresh_rows(table), theirs.selectExpr(*kept, *copy), since, layout)
    return differing.selectExpr("*", "if(surplus > 0, 'only_in_ours', 'only_in_theirs') AS kind")


def check_other_table(table: StoredTable, layout: Layout, other: str, since: dt.date | None) -> list[Finding]:
    return _findings(differing_versions(table, layout, other, since).selectExpr(*layout.key_slots, "kind"), layout)


def _findings(faults: DataFrame, layout: Layout) -> list[Finding]:
    faults = faults.localCheckpoint(eager=False)
    counts = {row["kind"]: row["count"] for row in faults.groupBy("kind").count().collect()}
    return [
        Finding(
            kind,
            counts[kind],
            message,
            layout.sample_keys(faults.where(f"kind = '{kind}'")),
            kind not in checks.WARNINGS,
        )
        for kind, message in checks.MESSAGES.items()
        if kind in counts
    ]
