"""A table with event times: getting a run's schedule, and reading the accepted batches that it names.

The events are not stored, so the ledger has a digest of each batch, by which a run knows it again in the source.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from pyspark.sql import functions as F

from zipper_spark.errors import SourceError, ZipperError
from zipper_spark.history.events.log_order import Landmarks
from zipper_spark.inputs import sources
from zipper_spark.inputs.delivery import Delivery
from zipper_spark.inputs.logs.batches import Log, read_log
from zipper_spark.inputs.logs.own_columns import mark
from zipper_spark.model.batch import Batch
from zipper_spark.model.calendar import Day
from zipper_spark.model.dates import as_ranges, describe
from zipper_spark.model.schedule import Accepted, Replay, Request, Schedule, schedule
from zipper_spark.model.table_config import TableConfig
from zipper_spark.operations import replay_checks as checks
from zipper_spark.spark import jvm
from zipper_spark.storage.interface import Transaction
from zipper_spark.storage.ledger.state import State


@dataclass(frozen=True)
class Scheduled:
    state: State  # as much of it as the schedule took
    request: Request
    schedule: Schedule


@dataclass(frozen=True)
class Gathered:
    """All events that a run needs."""

    config: TableConfig  # the log's
    calendar: Replay
    deliveries: Sequence[Delivery]
    landmarks: Landmarks
    # Inherited dates whose batches were read, so that a late event does not overwrite a newer one of theirs.
    consulted: Collection[dt.date]
    request: Request
    own: Log  # the request's batches
    input_bytes: float  # of the batches that the request did not bring


def scheduled(transaction: Transaction, request: Request) -> Scheduled:
    """Schedules the replay. A run that stays after the last loaded date needs only the ledger's head."""
    state = transaction.state
    last = max(state.days, default=dt.date.min)
    days = [*request.batches, *request.snapshots, *(day for batch in request.batches.values() for day in batch.dates)]
    if min(days, default=last) > last and (planned := _schedule(state, request)).first > last:
        return Scheduled(state, request, planned)
    return Scheduled(transaction.whole_state, request, _schedule(transaction.whole_state, request))


def gather(transaction: Transaction, config: TableConfig, wanted: Scheduled, own: Log) -> Gathered:
    """Reads the batches that the replay needs. `config` is the log's."""
    state, request, planned = wanted.state, wanted.request, wanted.schedule
    consulted = look_for(transaction, config, [date for date in planned.inherited if date not in state.batches])
    found = {date for delivery in consulted for date in delivery.dates}
    if lacking := set(planned.inherited) - found - state.batches.keys():
        if untimed := sorted(lacking - state.adopted):
            raise _unavailable(untimed, planned, request, config)
        planned = _schedule(state, replace(request, without_batch=lacking))
    inputs = [*consulted, *look_for(transaction, config, planned.to_read)]
    log = read_log(transaction.spark, inputs, config) if inputs else Log()
    _require_as_accepted(log.batches, state.batches, planned, request, config)

    loaded = {date: day for date, day in state.days.items() if date < request.dropped_from}
    checks.require_same_zone({day.zone for date, day in loaded.items() if date not in own.batches}, transaction)
    sharded = [date for date, batch in {**state.batches, **request.batches}.items() if batch.is_sharded]
    deliveries = [*own.deliveries, *(replace(delivery, notes=(), absent={}) for delivery in log.deliveries)]
    return Gathered(
        config,
        Replay(loaded, planned),
        [without_truncates(delivery, sharded) for delivery in deliveries],
        own.records.landmarks | log.records.landmarks,
        found,
        request,
        own,
        sum(jvm.input_bytes(each.rows) for each in inputs if each.rows is not None),
    )


def overtaken_batches(
    transaction: Transaction, config: TableConfig, dates: Sequence[dt.date], loaded: Mapping[dt.date, Day]
) -> tuple[Sequence[Delivery], str]:
    """Reads the events of batches without event times, or gives the highest position of those that were handed in."""
    if dates and not has_dated_log(config):
        return [], loaded[dates[-1]].position
    wanted = [date for date in dates if not loaded[date].receipt.is_absent]
    deliveries = look_for(transaction, config, wanted)
    if gone := set(wanted) - {date for delivery in deliveries for date in delivery.dates}:
        raise SourceError(
            f"The positions fall back behind those of {describe(as_ranges(gone))}, which the source no longer has, so "
            "old events cannot be told from late ones. Nothing was changed. Restore it, or filter them out in "
            "source.query."
        )
    return read_log(transaction.spark, deliveries, config).deliveries, ""


def look_for(transaction: Transaction, config: TableConfig, dates: Sequence[dt.date]) -> list[Delivery]:
    """Reads those of the batches that the configured source has."""
    return sources.look_for_days(transaction.spark, config, dates) if dates and has_dated_log(config) else []


def has_dated_log(config: TableConfig) -> bool:
    return bool(config.changes and config.source and config.source.is_dated)


def without_truncates(delivery: Delivery, dates: Collection[dt.date]) -> Delivery:
    """Drops a shard's truncates.

    The table does not say which rows a shard has, so they were accepted to be passed over.
    """
    if delivery.rows is None or not (own := set(delivery.dates).intersection(dates)):
        return delivery
    is_listed = F.col(mark("landed")).isin(list(map(str, own)))
    return replace(delivery, rows=delivery.rows.where(~(F.col(mark("is_truncate")) & is_listed)))


def _schedule(state: State, request: Request) -> Schedule:
    return schedule(Accepted(state.days, state.batches, state.adopted), request)


def _require_as_accepted(
    read: Mapping[dt.date, Batch],
    before: Mapping[dt.date, Batch],
    planned: Schedule,
    request: Request,
    config: TableConfig,
) -> None:
    if gone := [date for date in planned.to_read if date not in read or not read[date].events]:
        raise _unavailable(gone, planned, request, config)
    changed = [date for date in planned.to_read if read[date].digest != before[date].digest]
    if handed_in := [date for date in changed if before[date].is_handed_in]:
        raise checks.no_source(handed_in, planned.first, request)
    if changed:
        raise checks.batches_have_changed(changed, planned.first)


def _unavailable(dates: Sequence[dt.date], planned: Schedule, request: Request, config: TableConfig) -> ZipperError:
    if has_dated_log(config):
        return checks.batches_are_gone(dates, planned.first)
    return checks.no_source(dates, planned.first, request)
