"""Taking a run's input in, together with the accepted batches that bear on it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from zipper_spark.formats.interface import Transaction
from zipper_spark.model.calendar import Calendar
from zipper_spark.model.schema import Schema
from zipper_spark.model.table_config import TableConfig
from zipper_spark.operations import replay
from zipper_spark.planning import untimed
from zipper_spark.planning.intake import Input, take_in
from zipper_spark.sources.delivery import Delivery


def input_of(
    transaction: Transaction,
    config: TableConfig,
    deliveries: Sequence[Delivery],
    columns: Schema,
    calendar: Calendar,
    gathered: replay.Gathered | None,
) -> Input:
    """`config` is that of the `deliveries`, which are snapshots or else all the events."""

    def taken(inputs: Sequence[Delivery], columns: Schema, dates: Calendar, config: TableConfig) -> Input:
        erased = transaction.erased_keys(min([calendar.first, *(each.dates[0] for each in inputs)]))
        return take_in(transaction.spark, inputs, columns, dates, config, erased)

    if gathered and not config.changes:
        no_dates = Calendar({}, [])
        columns = taken(gathered.deliveries, columns, no_dates, gathered.config).layout.columns
        snapshots = taken(deliveries, columns, calendar, config)
        events = taken(gathered.deliveries, snapshots.layout.columns, no_dates, gathered.config)
        given = replace(events, days=snapshots.days, snapshots=snapshots, erased_rows=None)
    else:
        given = taken(deliveries, columns, calendar, config)
    if gathered:
        return replace(given, landmarks=gathered.landmarks, consulted=gathered.consulted, events=gathered.own_events)
    if not (config.changes and config.changes.positions == "global" and given.order_by):
        return given
    overtaken = untimed.overtaken_dates(given, calendar, config.changes)
    earlier, floor = replay.overtaken_batches(transaction, config, overtaken, calendar.loaded)
    return replace(taken([*earlier, *deliveries], columns, calendar, config), floor=floor)
