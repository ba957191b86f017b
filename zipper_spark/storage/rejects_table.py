"""`<table>__rejects`: an external table whose partitions point to the rejects that the ledger names.

It follows the commit. A property says which run it shows, so that the next run catches up for one that was stopped.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping

from zipper_spark.errors import ConfigError
from zipper_spark.spark import catalog, sql
from zipper_spark.storage.catalog_table import retried
from zipper_spark.storage.interface import Transaction
from zipper_spark.storage.ledger.entry import Entry, SideRows
from zipper_spark.storage.side_rows import SideRowStore

_SHOWS = "zipper.rejects_run"
_UNKNOWN = "-1"


class RejectsTable:
    def __init__(self, transaction: Transaction, store: SideRowStore) -> None:
        self.transaction, self.store, self.spark = transaction, store, transaction.spark
        self.name = transaction.config.rejects_table
        self.table, self.date = sql.table_name(self.name), store.public_name("date")
        self.shows = _UNKNOWN

    def prepare(self) -> None:
        """Creates the table, before the commit, so that a run does not commit what it cannot show."""
        rule, row = map(self.store.public_name, ("rule", "row"))
        columns = f"`{rule}` string, {self.store.key_columns}, `{row}` string, `{self.date}` date"
        if description := catalog.describe(self.spark, self.table):
            if _SHOWS not in description.properties:
                raise ConfigError(f"{self.name} is someone else's table, and the rejects need its name. Rename it.")
            if sql.column_list(self.spark.table(self.table).schema).lower() == columns.lower():
                self.shows = description.properties[_SHOWS]
                return
            self.spark.sql(f"DROP TABLE IF EXISTS {self.table}")  # it is external, so its files stay
        statement = (
            f"CREATE TABLE IF NOT EXISTS {self.table} ({columns}) USING parquet PARTITIONED BY (`{self.date}`) "
            f"LOCATION {sql.text(self.store.ledger.directory('rejects'))} "
            "COMMENT 'The rows that a zipper table has held, or warned of. Do not edit.' "
            f"TBLPROPERTIES ('discover.partitions' = 'false', '{_SHOWS}' = '{_UNKNOWN}')"
        )
        retried(lambda: self.spark.sql(statement))

    def show(self, entry: Entry) -> None:
        """Points the partitions to the rejects as they are after the entry, which has committed."""
        state = self.transaction.state_before(entry)
        before, after, run = state.rejects, state.after([entry]).rejects, state.head.rejects_run
        is_up_to_date = self.shows == str(run)
        if is_up_to_date and before == after:
            return
        run = run if before == after else entry.seq
        if is_up_to_date:
            stale = [str(date) for date, rows in before.items() if after.get(date) != rows]
            self._point(stale, {date: rows for date, rows in after.items() if before.get(date) != rows})
        else:
            listed = [date for (date,) in catalog.partition_values(self.spark, self.table)]
            self._point(listed, self.transaction.whole_state.after([entry]).rejects)
        self.spark.sql(f"ALTER TABLE {self.table} SET TBLPROPERTIES ('{_SHOWS}' = '{run}')")

    def _point(self, stale: list[str], new: Mapping[dt.date, SideRows]) -> None:
        if stale:
            partitions = ", ".join(sql.partition([self.date], [date]) for date in stale)
            retried(lambda: self.spark.sql(f"ALTER TABLE {self.table} DROP IF EXISTS {partitions}"))
        if new:
            places = {
                date: self.store.ledger.directory(self.store.name_of_day(rows, date)) for date, rows in new.items()
            }
            added = " ".join(
                f"{sql.partition([self.date], [str(d)])} LOCATION {sql.text(p)}" for d, p in places.items()
            )
            retried(lambda: self.spark.sql(f"ALTER TABLE {self.table} ADD IF NOT EXISTS {added}"))
