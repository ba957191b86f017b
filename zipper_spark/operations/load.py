"""The one way from an input to the commit: for snapshots and batches, for one date or many, and for a rollback."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator
from dataclasses import replace
from itertools import filterfalse
from typing import Any

from zipper_spark.history import plans
from zipper_spark.history.incoming import Input
from zipper_spark.history.plans import Outcome
from zipper_spark.history.start_times import StartTimes
from zipper_spark.history.stored_versions import StoredVersions
from zipper_spark.history.work import Work
from zipper_spark.inputs import sources
from zipper_spark.model.calendar import Receipt, mistyped_date_advice
from zipper_spark.model.dates import as_ranges, describe
from zipper_spark.model.schema import Schema
from zipper_spark.operations import input_checks, replay_checks, rule_checks, timing
from zipper_spark.operations.commit import commit
from zipper_spark.operations.held import holds_from
from zipper_spark.operations.run import Arrival, Run
from zipper_spark.operations.scheduling import Agenda, schedule, screened
from zipper_spark.results import RunResult
from zipper_spark.spark import constraints, jvm
from zipper_spark.storage import reading
from zipper_spark.storage.ledger.entry import Account, Entry


def load(run: Run, arrival: Arrival) -> RunResult:
    """Schedules, screens, plans, checks and commits. Until the commit, any step may refuse."""
    transaction, table = run.transaction, run.transaction.table
    with constraints.off_unless_needed(run.spark, arrival.frames):
        input_checks.require_loadable_dates(run, arrival.dates)
        agenda = schedule(run, arrival)
        input_checks.require_kept_history(run, agenda)

        given = screened(run, agenda, agenda.state.columns)
        new_columns = given.layout.columns.without(agenda.state.columns.names)
        table.check_columns(added=new_columns, widened=Schema())

        times = timing.of_load(run, agenda, given.days, arrival.dropped_from)
        stored = _stored(run, arrival, agenda, given, times)
        work = _work(run, arrival, agenda, given, times.dated(stored, agenda.calendar.first))
        # A format's own plan may write its versions at once, before they have their times.
        outcome = plans.carry_out(work, faster_plans=() if run.dry_run or times.are_used else transaction.plans())
        input_checks.require_acceptable(run, agenda, outcome)
        timing.require_acceptable(run, times, stored, outcome)
        run.notes.extend(_notes(run, agenda, outcome))

        restates = not stored.is_append or bool(work.layout.overwritten)
        change_set = times.timed(outcome.change_set, stored)
        change_set = replace(change_set, restates=restates, rejects=outcome.work.given.rejects)
        if agenda.state.columns:
            change_set = replace(change_set, added_columns=list(new_columns))
        elif not run.dry_run:
            table.create(new_columns)
        input_counts = _input_counts(run, agenda, outcome.work.given)
        result = commit(transaction, _entry(run, arrival, agenda, outcome), change_set, stored, run.dry_run)
    return replace(result, plan=outcome.plan, missing_dates=list(arrival.missing_dates), **input_counts)


def _stored(run: Run, arrival: Arrival, agenda: Agenda, given: Input, times: StartTimes) -> StoredVersions:
    """Reads the versions that the run may change."""
    state, first = agenda.state, timing.first_kept_day(times, agenda.calendar.first, agenda.state, run.config)
    if run.last_date and first <= run.last_date:
        whole = run.transaction.whole_state
        state = replace(state, taken_over=whole.taken_over, partitions=whole.partitions)
    input_bytes = sum(map(jvm.input_bytes, arrival.frames)) + (agenda.replay.input_bytes if agenda.replay else 0)
    return reading.versions_from(run.transaction, state, given.layout, first, input_bytes)


def _work(run: Run, arrival: Arrival, agenda: Agenda, given: Input, stored: StoredVersions) -> Work:
    """Puts the input beside the stored versions, with the keys that other dates hold."""
    state, first = agenda.state, agenda.calendar.first
    days = {**agenda.calendar.loaded, **given.days}
    batches = {date: batch for date, batch in state.batches.items() if date < (arrival.dropped_from or dt.date.max)}
    batches |= agenda.replay.request.batches if agenda.replay else {}
    holds = holds_from(run.transaction, first, days, batches, given.layout)
    return Work(given, stored, agenda.calendar, agenda.replay.config if agenda.replay else run.config, holds)


def _entry(run: Run, arrival: Arrival, agenda: Agenda, outcome: Outcome) -> Entry:
    given, seq = outcome.work.given, agenda.state.seq + 1
    batches = agenda.replay.request.batches if agenda.replay else {}
    bad_rows = dict.fromkeys(given.rejects.dates if given.rejects else (), seq)
    source = "" if arrival.dropped_from else "DataFrame" if arrival.is_handed_in else sources.described(run.config)
    return Entry(
        seq,
        run.operation,
        loaded={
            date: day._replace(receipt=arrival.receipts.get(date, Receipt()), bad_rows=bad_rows.get(date, 0))
            for date, day in timing.with_timings(run, given.days).items()
        },
        dropped_from=arrival.dropped_from,
        batches={date: replace(batch, bad_rows=bad_rows.get(date, 0)) for date, batch in batches.items()},
        forced=run.force,
        account=Account(
            source=source, plan=outcome.plan, held=sum(given.rejects.held.values()) if given.rejects else 0
        ),
    )


def _input_counts(run: Run, agenda: Agenda, given: Input) -> dict[str, Any]:
    """Gives those fields of the result that are about the input, and not about the table."""
    erased_rows = (given.snapshots or given).count_erased_rows()
    if not agenda.replay:
        return {"erased_rows": erased_rows, "events": given.events if run.config.changes else 0}
    log, last = agenda.replay.own, agenda.replay.calendar.schedule.reach.last
    counts = [(landed, *item) for landed, by_day in log.counts.items() for item in by_day.items()]
    return {
        "erased_rows": erased_rows,
        "events": sum(events for _, _, events in counts),
        "late_events": sum(events for landed, day, events in counts if day < landed),
        "waiting_events": sum(events for _, day, events in counts if day > last),
        "skipped_records": log.records.skipped,
    }


def _notes(run: Run, agenda: Agenda, outcome: Outcome) -> Iterator[str]:
    calendar = agenda.calendar
    if agenda.replay:
        yield from replay_checks.notes_on_snapshots(agenda.replay.own.counts, agenda.replay.calendar.schedule.reach)
    yield from outcome.notes
    yield from rule_checks.notes(outcome.work.given.rejects, run.config)
    for delivery in agenda.deliveries:
        yield from delivery.notes
        for name in filterfalse(run.config.is_retired, sorted(set().union(*delivery.absent.values()))):
            days = describe(as_ranges(day for day, names in delivery.absent.items() if name in names))
            yield f"No record for {days} has the field {name!r}, so it is NULL."
    if calendar.dates and mistyped_date_advice(calendar.dates[-1], calendar.loaded, run.config.time_zone):
        yield f"{max(calendar.loaded)} is loaded, so the current rows stay those of that date."
    replaced = [day for day in calendar.dates if day in calendar.loaded and not calendar.loaded[day].partial]
    if run.config.is_partial and replaced and not run.at:
        yield f"The whole state of {describe(as_ranges(replaced))} is replaced by that date's batch."
