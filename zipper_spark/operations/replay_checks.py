"""What a replay refuses, and what it says of events that have no effect."""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from zipper_spark.errors import ConfigError, GuardError, OutOfOrderError, SourceError
from zipper_spark.formats.interface import Transaction
from zipper_spark.model.batch import Batch
from zipper_spark.model.dates import as_ranges, describe
from zipper_spark.model.replay import Reach
from zipper_spark.model.table_config import ChangesConfig
from zipper_spark.sources.changes.record_checks import require_one_table


def too_late(day: dt.date, landed: dt.date, changes: ChangesConfig, way_in: str) -> GuardError:
    return GuardError(
        f"The batch of {landed} has an event of {day}, which is {(landed - day).days:,} days late, and "
        f"changes.late_days is {changes.late_days}. Nothing was changed. Take it in with {way_in}, or filter it out "
        "in source.query."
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


def no_source(dates: Sequence[dt.date], first: dt.date, is_rollback: bool) -> OutOfOrderError:
    fix = f"Configure that source, or pass every batch from {dates[0]} on to `backfill`."
    if is_rollback:
        fix = f"Use the configuration of the log, or roll back from {dates[0]}."
    return OutOfOrderError(
        f"The days from {first} on must be built again, which takes the batch of {describe(as_ranges(dates))} as it "
        f"was loaded. The configuration has no dated change log that holds it. Nothing was changed. {fix}"
    )


def require_same_zone(zones: Collection[str], transaction: Transaction) -> None:
    """`zones` are those of the loaded dates that stay."""
    config = transaction.config
    if config.time_zone and (others := set(zones) - {"", config.time_zone}):
        days = transaction.whole_state.days
        raise ConfigError(
            f"{config.table} was loaded with `time_zone` {min(others)}, and the configuration now gives "
            f"{config.time_zone}. Change it back, or run {backfill_command(min(days), max(days))}."
        )


def about_one_table(
    accepted: Mapping[dt.date, Batch], before: Mapping[dt.date, Batch], changes: ChangesConfig
) -> dict[dt.date, Batch]:
    """Without `changes.table`, each batch hands on which table the log is about, across quiet days too."""
    if changes.table:
        return dict(accepted)
    tables = {batch.table for batch in {**before, **accepted}.values()} - {""}
    require_one_table(tables, changes)
    return {date: replace(batch, table=min(tables, default="")) for date, batch in accepted.items()}


def notes_on_snapshots(counts: Mapping[dt.date, Mapping[dt.date, int]], reach: Reach) -> list[str]:
    """`counts` has the number of events for each landing date and day."""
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
