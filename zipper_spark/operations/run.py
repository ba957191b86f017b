"""One load or rollback: what the user has asked for, and the transaction that it runs in."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pyspark.sql import DataFrame, SparkSession

from zipper_spark.inputs.delivery import Delivery
from zipper_spark.model.calendar import Day, Receipt
from zipper_spark.model.dates import DateRange
from zipper_spark.model.table_config import TableConfig
from zipper_spark.storage.interface import Transaction
from zipper_spark.storage.ledger.state import State


@dataclass(frozen=True)
class Run:
    transaction: Transaction
    operation: str
    config: TableConfig  # that of its input: it has `changes` only if that is a log
    force: bool = False
    dry_run: bool = False
    at: str = ""  # the time of day at which its last date's snapshot was taken

    @property
    def spark(self) -> SparkSession:
        return self.transaction.spark

    @property
    def notes(self) -> list[str]:
        return self.transaction.notes

    @property
    def last_date(self) -> dt.date | None:
        return max(self.transaction.state.days, default=None)

    def state_from(self, first: dt.date) -> State:
        """Gives a state with the dates from `first` on, and the one before. A new day needs only the ledger's head."""
        is_behind = self.last_date is not None and first < self.last_date
        return self.transaction.whole_state if is_behind else self.transaction.state

    def loaded_days(self, first: dt.date) -> Mapping[dt.date, Day]:
        return self.state_from(first).days


@dataclass(frozen=True)
class Arrival:
    """The input of a run. A rollback has none."""

    deliveries: Sequence[Delivery] = ()
    receipts: Mapping[dt.date, Receipt] = field(default_factory=dict)
    is_handed_in: bool = False  # as a DataFrame, which no later run can read again
    first_asked: dt.date = dt.date.max  # of a backfill
    missing_dates: Sequence[DateRange] = ()  # of a backfill's range
    dropped_from: dt.date | None = None  # by a rollback

    @property
    def dates(self) -> list[dt.date]:
        return sorted(day for delivery in self.deliveries for day in delivery.dates)

    @property
    def frames(self) -> list[DataFrame]:
        return [delivery.rows for delivery in self.deliveries if delivery.rows is not None]
