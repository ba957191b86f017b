"""A table whose log has its runs: finding the last one, and finishing one that was stopped."""

from __future__ import annotations

import datetime as dt
import logging
import uuid
from abc import abstractmethod
from collections.abc import Sequence

from pyspark.sql import DataFrame

from zipper_spark.spark import sql
from zipper_spark.storage.catalog_table import CatalogTable, announce_expiry, retried
from zipper_spark.storage.interface import Transaction
from zipper_spark.storage.lake.ledger import LakeLedger
from zipper_spark.storage.lake.log import Commit, CommitLog
from zipper_spark.storage.ledger.entry import Entry
from zipper_spark.storage.ledger.interface import Position
from zipper_spark.storage.ledger.state import State
from zipper_spark.storage.reading import state_at

log = logging.getLogger(__name__)


class LakeTable(CatalogTable):
    @property
    @abstractmethod
    def history(self) -> CommitLog: ...

    @abstractmethod
    def transaction_at(self, state: State, recorded: Entry | None, commits: Sequence[Commit]) -> LakeTransaction:
        """Begins a transaction. `commits` are those after `recorded`, the last entry that the ledger had."""

    def transaction(self, position: Position | None, heal: bool, strict: bool) -> LakeTransaction:
        if position is None:
            return self.transaction_at(State(), None, ())
        recorded = self.ledger.entry(position.seq) if position.seq else None
        commits = self.history.after(recorded, strict)
        stopped = self.history.unrecorded_runs(recorded, commits, strict)
        for entry in stopped if heal else ():
            log.info("Recording run %d, which committed and was then stopped", entry.seq)
            self.finish(entry)
        state = state_at(self, stopped[-1] if stopped else recorded, is_finished=heal or not stopped)
        return self.transaction_at(state, recorded, commits)

    def finish(self, entry: Entry) -> None:
        """Does what follows a commit. It is safe to repeat, and the ledger's copy shows that it is done."""
        if entry.expired_before:
            retried(lambda: announce_expiry(self.spark, self.quoted_name, entry))
        self.record(entry)

    def record(self, entry: Entry) -> bool:
        """Copies an entry to the ledger. Two runs may do so at once, so each uses a name of its own."""
        return self.ledger.append(entry, f"{entry.seq}-{uuid.uuid4().hex}")

    def tables_with_keys(self) -> list[str]:
        """Lists the tables whose older versions hold a key that is erased, this one first."""
        own = (self.config.side_table, self.config.rejects_table) if isinstance(self.ledger, LakeLedger) else ()
        return [self.config.table, *(name for name in own if self.spark.catalog.tableExists(sql.table_name(name)))]

    def announced_expiry(self) -> dt.date | None:
        return super().announced_expiry() or self.history.last_expiry()


class LakeTransaction(Transaction):
    table: LakeTable

    def read(self, labels: Sequence[str]) -> DataFrame:
        """Reads the partitions. No version is pinned: if a rival commits meanwhile, our own commit is refused."""
        return self.table.rows().where(self.config.partitioning.is_in(labels))

    def is_overtaken(self) -> bool:
        """Looks for a later commit. A rival may have committed, and not yet copied its entry to the ledger."""
        if not self.table.exists():
            return False
        has_rival = self.table.history.has_run_after(self.state.last)
        return super().is_overtaken() or (has_rival and self.ledger.position() is not None)
