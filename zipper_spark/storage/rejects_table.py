"""`<table>__rejects`: the rejects that the ledger names, with one partition for each date.

It follows the commit. A property says which run it shows, so that the next run catches up for one that was stopped.
"""

from __future__ import annotations

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Mapping

from pyspark.sql import functions as F

from zipper_spark.errors import ConfigError
from zipper_spark.model.schema import Schema
from zipper_spark.spark import catalog, sql
from zipper_spark.storage.catalog_table import retried
from zipper_spark.storage.interface import Transaction
from zipper_spark.storage.lake.ledger import LakeLedger
from zipper_spark.storage.ledger.entry import Entry, SideRows
from zipper_spark.storage.ledger.parquet import ParquetLedger
from zipper_spark.storage.side_rows import SideRowStore

_SHOWS = "zipper.rejects_run"
_UNKNOWN = "-1"
_COMMENT = "The rows that a zipper table has held, or warned of. Do not edit."


def rejects_table_of(transaction: Transaction, store: SideRowStore) -> RejectsTable | None:
    if isinstance(store.ledger, ParquetLedger):
        return PointingTable(transaction, store)
    return CopyingTable(transaction, store) if isinstance(store.ledger, LakeLedger) else None


class RejectsTable(ABC):
    def __init__(self, transaction: Transaction, store: SideRowStore) -> None:
        self.transaction, self.store, self.spark, self.ledger = transaction, store, transaction.spark, store.ledger
        self.name = transaction.config.rejects_table
        self.table, self.date = sql.table_name(self.name), store.public_name("date")
        rule, row = map(store.public_name, ("rule", "row"))
        self.values = f"`{rule}` string, {store.key_columns}, `{row}` string"
        self.columns = f"{self.values}, `{self.date}` date"
        self.shows = _UNKNOWN

    @abstractmethod
    def _create(self) -> None: ...

    @abstractmethod
    def _drop(self) -> None: ...

    @abstractmethod
    def _replace(self, stale: list[str] | None, new: Mapping[dt.date, str]) -> None:
        """Removes the stale dates, or all if that is None, and adds these side rows."""

    def exists(self) -> bool:
        description = catalog.describe(self.spark, self.table)
        return description is not None and _SHOWS in description.properties

    def prepare(self) -> None:
        """Creates the table, before the commit, so that a run does not commit what it cannot show."""
        if description := catalog.describe(self.spark, self.table):
            if _SHOWS not in description.properties:
                raise ConfigError(f"{self.name} is someone else's table, and the rejects need its name. Rename it.")
            if sql.column_list(self.spark.table(self.table).schema).lower() == self.columns.lower():
                self.shows = description.properties[_SHOWS]
                return
            self._drop()
        retried(self._create)

    def show(self, entry: Entry) -> None:
        """Shows the rejects as they are after the entry, which has committed."""
        state = self.transaction.state_before(entry)
        before, after, run = state.rejects, state.after([entry]).rejects, state.head.rejects_run
        is_up_to_date = self.shows == str(run)
        if is_up_to_date and before == after:
            return
        run = run if before == after else entry.seq
        if is_up_to_date:
            stale = [str(date) for date, rows in before.items() if after.get(date) != rows]
            self._replace(stale, self._names({date: rows for date, rows in after.items() if before.get(date) != rows}))
        else:
            self._replace(None, self._names(self.transaction.whole_state.after([entry]).rejects))
        retried(lambda: self.spark.sql(f"ALTER TABLE {self.table} SET TBLPROPERTIES ('{_SHOWS}' = '{run}')"))

    def _names(self, rejects: Mapping[dt.date, SideRows]) -> dict[dt.date, str]:
        return {date: self.store.name_of_day(rows, date) for date, rows in rejects.items()}


class PointingTable(RejectsTable):
    """An external table, whose partitions point to the side rows' files."""

    ledger: ParquetLedger

    def _create(self) -> None:
        self.spark.sql(
            f"CREATE TABLE IF NOT EXISTS {self.table} ({self.columns}) USING parquet PARTITIONED BY (`{self.date}`) "
            f"LOCATION {sql.text(self.ledger.directory('rejects'))} COMMENT {sql.text(_COMMENT)} "
            f"TBLPROPERTIES ('discover.partitions' = 'false', '{_SHOWS}' = '{_UNKNOWN}')"
        )

    def _drop(self) -> None:
        self.spark.sql(f"DROP TABLE IF EXISTS {self.table}")  # it is external, so its files stay

    def _replace(self, stale: list[str] | None, new: Mapping[dt.date, str]) -> None:
        if stale is None:
            stale = [date for (date,) in catalog.partition_values(self.spark, self.table)]
        if stale:
            partitions = ", ".join(sql.partition([self.date], [date]) for date in stale)
            retried(lambda: self.spark.sql(f"ALTER TABLE {self.table} DROP IF EXISTS {partitions}"))
        if new:
            added = " ".join(
                f"{sql.partition([self.date], [str(date)])} LOCATION {sql.text(self.ledger.directory(name))}"
                for date, name in new.items()
            )
            retried(lambda: self.spark.sql(f"ALTER TABLE {self.table} ADD IF NOT EXISTS {added}"))


class CopyingTable(RejectsTable):
    """A table of the ledger's format, with a copy of the side rows."""

    ledger: LakeLedger

    def _create(self) -> None:
        columns = Schema(sql.parsed_columns(self.spark, self.columns))
        self.ledger.create_table(self.table, columns, [self.date], _COMMENT, **{_SHOWS: _UNKNOWN})

    def _drop(self) -> None:
        self.ledger.drop_table(self.table)

    def _replace(self, stale: list[str] | None, new: Mapping[dt.date, str]) -> None:
        date, rows = F.col(sql.name(self.date)), self.ledger.read(self.table).limit(0)
        if new:
            rows = self.ledger.side_rows(list(new.values()), self.values, by=self.date)
        dates = [f"DATE'{day}'" for day in [*(stale or ()), *new]]
        replaced = F.lit(True) if stale is None else F.expr(sql.one_of(sql.name(self.date), dates))
        retried(lambda: self.ledger.write(self.table, rows.withColumn(self.date, date.cast("date")), replaced))
