"""What a replay refuses, and what it says of events that have no effect."""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from zipper_spark.errors import ConfigError, GuardError, OutOfOrderError, SourceError
from zipper_spark.inputs.logs.record_checks import require_one_table
from zipper_spark.model.batch import Batch
from zipper_spark.model.dates import ONE_DAY, as_ranges, days_between, describe
from zipper_spark.model.schedule import Reach, Request
from zipper_spark.model.table_config import ChangesConfig
from zipper_spark.records.table_names import TableNames
from zipper_spark.storage.interface import Transaction
from zipper_spark.storage.ledger.state import State


def require_not_too_late(
    own: Mapping[dt.date, Batch], state: State, reach: Reach, first_asked: dt.date, changes: ChangesConfig
) -> None:
    """Refuses events beyond `late_days`, unless they were accepted before. A backfill reaches back to `first_asked`."""
    landings = {
        day: landed
        for landed, batch in own.items()
        if batch.late_digest != state.batches.get(landed, Batch()).late_digest
        for day in batch.dates
        if day in reach and day < first_asked and (landed - day).days > changes.late_days
    }
    if not landings:
        return
    day, landed = min(landings.items())
    gap = days_between(max(day, max(state.days, default=min(own)) + ONE_DAY), reach.last)
    way_in = backfill_command(day, reach.last, [date for date in gap if date not in own])
    raise GuardError(
        f"The batch of {landed} has an event of {day}, which is {(landed - day).days:,} days late, and "
        f"changes.late_days is {changes.late_days}. Nothing was changed. Take it in with "
        f"{'force=True' if own[landed].is_handed_in else way_in}, or filter it out in source.query."
    )


def backfill_command(first: dt.date, last: dt.date, skipped: Sequence[dt.date] = ()) -> str:
    return f"`zipper-spark backfill CONFIG --from {first} --to {last}{''.join(f' --skip {day}' for day in skipped)}`"


def batches_are_gone(dates: Sequence[dt.date], first: dt.date) -> SourceError:
    return SourceError(
        f"The days from {first} on must be built again, and the source no longer has the batch of "
        f"{describe(as_ranges(dates))}, which has events for them. Nothing was changed. Restore it or, if it is "
        "rightly empty now, name it in a `backfill`. Otherwise filter the late events out in source.query, or load "
        "those days from snapshots."
    )


def batches_have_changed(dates: Sequence[dt.date], first: dt.date) -> SourceError:
    command = f"`zipper-spark run CONFIG --date {dates[0]}`"
    if dates[1:]:
        command = backfill_command(dates[0], dates[-1], sorted(set(days_between(dates[0], dates[-1])) - set(dates)))
    return SourceError(
        f"The days from {first} on must be built again, and the batch of {describe(as_ranges(dates))} has changed in "
        f"the source since it was accepted. Nothing was changed. Restore it, or accept it as it is now with {command}."
    )


def no_source(dates: Sequence[dt.date], first: dt.date, request: Request) -> OutOfOrderError:
    fix = f"Configure that source, or pass every batch from {dates[0]} on to `backfill`."
    if request.snapshots:
        fix = "Load the snapshot through the log's configuration: give that `snapshots`, and use `run --snapshot`."
    elif request.dropped_from < dt.date.max:
        fix = f"Use the configuration of the log, or roll back from {dates[0]}."
    return OutOfOrderError(
        f"The days from {first} on must be built again, which takes the batch of {describe(as_ranges(dates))} as it "
        f"was loaded. The configuration has no dated change log that holds it. Nothing was changed. {fix}"
    )


def require_no_accepted_events(state: State, dates: Sequence[dt.date]) -> None:
    """Refuses a batch without event times while events wait for its days, since it cannot apply them."""
    after = max((date for date in state.days if date < min(dates)), default=dt.date.min)
    waiting = (day for landed, batch in state.batches.items() if landed not in dates for day in batch.dates)
    if days := [day for day in waiting if after < day <= max(dates)]:
        raise OutOfOrderError(
            f"An accepted batch has events of {describe(as_ranges(days))}, which an input without event times would "
            "lose. Nothing was changed. Load those dates through the log's configuration first."
        )


def require_same_zone(zones: Collection[str], transaction: Transaction) -> None:
    """Refuses another time zone. `zones` are those of the loaded dates that stay."""
    config = transaction.config
    if config.time_zone and (others := set(zones) - {"", config.time_zone}):
        days = transaction.whole_state.days
        raise ConfigError(
            f"{config.table} was loaded with `time_zone` {min(others)}, and the configuration now gives "
            f"{config.time_zone}. Change it back, or run {backfill_command(min(days), max(days))}."
        )


def with_tables(
    own: Mapping[dt.date, Batch], before: Mapping[dt.date, Batch], changes: ChangesConfig
) -> dict[dt.date, Batch]:
    """Hands on from batch to batch which tables and fields the log has shown so far, across quiet days too."""
    names, accepted, so_far, fields = TableNames(changes.tables), {}, set[str](), set[str]()
    for date in sorted({*before, *own}):
        batch = own.get(date) or before[date]
        so_far |= {table for table in batch.tables if names.look_up(tuple(table.split(".")))[1]}
        fields.update(batch.fields)
        if date in own:
            is_sharded = len(so_far) > 1 or changes.names_shards
            if date in before and before[date].digest == batch.digest:
                is_sharded = before[date].is_sharded
            accepted[date] = replace(
                batch, tables=tuple(sorted(so_far)), fields=tuple(sorted(fields)), is_sharded=is_sharded
            )
    require_one_table(so_far, changes)
    return accepted


def notes_on_snapshots(counts: Mapping[dt.date, Mapping[dt.date, int]], reach: Reach) -> list[str]:
    """Notes events that snapshots cover. `counts` has the number of events for each landing date and day."""
    notes = []
    if kept := counts.keys() & set(reach.snapshots):
        notes.append(f"The snapshot of {describe(as_ranges(kept))} stays. --force replaces it with that date's events.")
    unreached = [
        (day, events)
        for landed, by_day in counts.items()
        for day, events in by_day.items()
        if day != landed and (day in reach.snapshots or day < reach.first)
    ]
    if unreached:
        days = describe(as_ranges(day for day, _ in unreached))
        notes.append(
            f"{sum(events for _, events in unreached):,} event(s) of {days} have no effect, because the table has a "
            "snapshot or an adopted state for that time."
        )
    return notes
