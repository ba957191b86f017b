"""What earlier runs have held, as far as a run must mind it."""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection, Mapping

from pyspark.sql import DataFrame

from zipper_spark.history.holds import Holds
from zipper_spark.history.layout import Layout
from zipper_spark.model.batch import Batch
from zipper_spark.model.calendar import Day
from zipper_spark.storage.interface import Transaction
from zipper_spark.storage.ledger.state import State
from zipper_spark.storage.side_rows import SideRowStore


def holds_from(
    transaction: Transaction,
    first: dt.date,
    days: Mapping[dt.date, Day],
    batches: Mapping[dt.date, Batch],
    layout: Layout,
) -> Holds:
    """Gives the keys that snapshots hold from `first` on. `days` and `batches` are those after the run."""
    keys = held_keys(transaction, {date: day for date, day in days.items() if date >= first}, layout)
    if keys is None:
        return Holds()
    event_days = [span.last or span.first for batch in batches.values() for span in batch.days]
    last = max([*event_days, *(date for date, day in days.items() if day.partial)], default=dt.date.min)
    return Holds(keys.select(*layout.key, "day").distinct(), last if last >= first else dt.date.min)


def held_keys(
    transaction: Transaction, days: Mapping[dt.date, Day], layout: Layout, into: Layout | None = None
) -> DataFrame | None:
    runs = {date: day.bad_rows for date, day in days.items() if day.may_hold_keys}
    return _held(transaction, runs, "event IS NULL", layout, into)


def held_events(
    transaction: Transaction, state: State, dates: Collection[dt.date], layout: Layout, into: Layout | None = None
) -> DataFrame | None:
    """Gives the events that were held when the batches of these dates were accepted."""
    runs = {date: day.bad_rows for date, day in state.days.items() if day.partial}
    runs |= {date: batch.bad_rows for date, batch in state.batches.items()}
    wanted = {date: runs[date] for date in dates if runs.get(date)}
    return _held(transaction, wanted, "event IS NOT NULL", layout, into)


def _held(
    transaction: Transaction, runs: Mapping[dt.date, int], condition: str, layout: Layout, into: Layout | None
) -> DataFrame | None:
    rows = SideRowStore(transaction.ledger, layout).held(transaction.whole_state, runs, into) if runs else None
    return None if rows is None else rows.where(condition)
