"""Working out which days a run builds again, and gathering all the input for them."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, replace

from zipper_spark.errors import SourceError
from zipper_spark.history.bad_rows import without_events
from zipper_spark.history.events import untimed
from zipper_spark.history.incoming import Input
from zipper_spark.inputs.delivery import Delivery
from zipper_spark.inputs.logs.batches import Log, read_log
from zipper_spark.inputs.screening import screen
from zipper_spark.model.calendar import Calendar
from zipper_spark.model.schedule import Request
from zipper_spark.model.schema import Schema
from zipper_spark.model.table_config import ChangesConfig, TableConfig
from zipper_spark.operations import replay, replay_checks
from zipper_spark.operations.held import held_events
from zipper_spark.operations.replay import Gathered, Scheduled
from zipper_spark.operations.run import Arrival, Run
from zipper_spark.operations.unlogged_changes import UnloggedChanges
from zipper_spark.results import listed
from zipper_spark.storage.ledger.state import State


@dataclass(frozen=True)
class Agenda:
    state: State  # as much of it as the run needs
    calendar: Calendar
    deliveries: Sequence[Delivery]  # snapshots, or else all the events
    replay: Gathered | None = None  # if accepted batches bear on the run
    unlogged: UnloggedChanges | None = None  # the checks of new batches that must wait for their effect


def schedule(run: Run, arrival: Arrival) -> Agenda:
    """Gives the agenda for a rollback, for snapshots, or for batches with or without event times."""
    changes, dates = run.config.changes, arrival.dates
    deliveries = sorted(arrival.deliveries, key=lambda delivery: delivery.dates[0])
    if arrival.dropped_from:  # the late events of the dropped batches go too
        return replaying(run, replay.scheduled(run.transaction, Request(dropped_from=arrival.dropped_from)), Log())
    if changes is None:
        return _of_snapshots(run, deliveries, dates)
    log = read_log(run.spark, deliveries, run.config)
    if changes.has_times:
        return _of_timed_batches(run, log, arrival, changes)
    state = run.state_from(dt.date.min if changes.positions == "global" else dates[0])
    replay_checks.require_no_accepted_events(state, dates)
    return Agenda(state, Calendar(state.days, dates, keeps_snapshots=not arrival.is_handed_in), log.deliveries)


def replaying(run: Run, wanted: Scheduled, log: Log, snapshots: Sequence[Delivery] = ()) -> Agenda:
    """Gives the agenda that builds a schedule's spans again, from `log` or `snapshots` and the accepted batches."""
    config = run.config if run.config.changes else run.transaction.config
    if not config.has_event_times:  # it is not the configuration of the accepted batches, so it cannot read them
        config = replace(config, changes=ChangesConfig(), source=None)
    gathered = replay.gather(run.transaction, config, wanted, log)
    return Agenda(wanted.state, gathered.calendar, snapshots or gathered.deliveries, gathered)


def _of_snapshots(run: Run, deliveries: Sequence[Delivery], dates: Sequence[dt.date]) -> Agenda:
    """Lets accepted events count after a snapshot, and before it, as they would have if it had come first."""
    state = run.state_from(dates[0])
    if run.config.is_partial:
        replay_checks.require_no_accepted_events(state, dates)
    elif state.batches:
        wanted = replay.scheduled(run.transaction, Request(snapshots=dates))
        if wanted.schedule.builds_on_events and not wanted.schedule.inherited:
            return replaying(run, wanted, Log(), deliveries)
    return Agenda(state, Calendar(state.days, dates), deliveries)


def _of_timed_batches(run: Run, log: Log, arrival: Arrival, changes: ChangesConfig) -> Agenda:
    if run.last_date is None and log.records.other_tables and not (log.records.tables or run.force):
        raise SourceError(
            f"The first batch has no event of {', '.join(changes.tables)}, and has some of "
            f"{listed(log.records.other_tables)}. Nothing was changed. Correct changes.table, or pass --force."
        )
    own = {date: replace(batch, is_handed_in=arrival.is_handed_in) for date, batch in log.batches.items()}
    own = replay_checks.with_tables(own, run.state_from(min(own)).batches, changes)
    wanted = replay.scheduled(run.transaction, Request(own, replaces_snapshots=run.force or arrival.is_handed_in))
    if run.force:
        return replaying(run, wanted, log)
    replay_checks.require_not_too_late(own, wanted.state, wanted.schedule.reach, arrival.first_asked, changes)
    unlogged = UnloggedChanges(run.transaction, run.config, wanted, log.records)
    unlogged.require_no_statement()
    unlogged.require_no_renamed_field()
    return replace(replaying(run, wanted, log), unlogged=unlogged)


def screened(run: Run, agenda: Agenda, columns: Schema) -> Input:
    """Screens the agenda's input against the table's `columns`, together with the accepted batches that bear on it."""
    given, delivered = _screened(run, agenda, columns)
    earlier = {date for delivery in delivered for date in delivery.dates} - set(given.own_dates)
    held = held_events(run.transaction, agenda.state, earlier, given.layout)
    return given if held is None else without_events(given, held)


def _screened(run: Run, agenda: Agenda, columns: Schema) -> tuple[Input, Sequence[Delivery]]:
    """Gives the input, and the deliveries of its events."""
    config, calendar, gathered = run.config, agenda.calendar, agenda.replay

    def screening(deliveries: Sequence[Delivery], columns: Schema, dates: Calendar, config: TableConfig) -> Input:
        erased = run.transaction.erased_keys(min([calendar.first, *(each.dates[0] for each in deliveries)]))
        return screen(run.spark, deliveries, columns, dates, config, erased)

    if gathered and not config.changes:  # snapshots among batches: either may have columns that the other lacks
        no_dates = Calendar({}, [])
        columns = screening(gathered.deliveries, columns, no_dates, gathered.config).layout.columns
        snapshots = screening(agenda.deliveries, columns, calendar, config)
        events = screening(gathered.deliveries, snapshots.layout.columns, no_dates, gathered.config)
        given = replace(events, days=snapshots.days, snapshots=snapshots, erased_rows=None)
    else:
        given = screening(agenda.deliveries, columns, calendar, config)
    if gathered:
        own_events = sum(batch.events for batch in gathered.own.batches.values())
        given = replace(given, landmarks=gathered.landmarks, consulted=gathered.consulted, events=own_events)
        return replace(given, new_batches=gathered.own.batches.keys()), gathered.deliveries
    if not (config.changes and config.changes.positions == "global" and given.order_by):
        return given, agenda.deliveries
    overtaken = untimed.overtaken_dates(given, calendar, config.changes)
    earlier, floor = replay.overtaken_batches(run.transaction, config, overtaken, calendar.loaded)
    deliveries = [*earlier, *agenda.deliveries]
    return replace(screening(deliveries, columns, calendar, config), floor=floor) if overtaken else given, deliveries
