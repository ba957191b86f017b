"""What a format implements: a TableFormat, a StoredTable and a Transaction. CONTRIBUTING.md has a guide."""

from __future__ import annotations

import datetime as dt
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from zipper_spark.history import erased_keys
from zipper_spark.history.erased_keys import ErasedKeys
from zipper_spark.history.layout import Layout
from zipper_spark.history.limits import Limit, length_limits
from zipper_spark.history.plans import Plan
from zipper_spark.model.schema import Schema
from zipper_spark.model.table_config import TableConfig
from zipper_spark.spark.extensions import Extension
from zipper_spark.storage.ledger.entry import Entry
from zipper_spark.storage.ledger.interface import Ledger, Position
from zipper_spark.storage.ledger.state import State
from zipper_spark.storage.write import Write


@dataclass(frozen=True)
class TableFormat:
    """What is known of a format before there is a table or a session."""

    name: str  # the value of `format`
    open_table: Callable[[SparkSession, TableConfig], StoredTable]
    extension: Extension | None = None  # that a session needs for it
    # Its configuration keys, each with `bool`, `float`, or its choices with the default first.
    options: Mapping[str, type | Sequence[str]] = field(default_factory=dict)
    session_settings: Mapping[str, str] = field(default_factory=dict)  # held during its operations
    catalog: str = ""  # of its tables in local mode, if that is not the session's own
    commit_is_visible: bool = False  # readers see a run as soon as it commits, with no step to publish it
    adoption_comments: Sequence[str] = ()  # for the configuration that `init` writes

    @property
    def provider(self) -> str:
        """Gives what Spark's catalog calls its tables."""
        return self.extension.name if self.extension else ""

    def name_for(self, table: str) -> str:
        """Completes the name that `init` or the demo gives to a new table."""
        left_out = [self.catalog, "default"][: max(0, 2 - table.count("."))] if self.catalog else []
        return ".".join([*left_out, table])


class Use(Enum):
    """What an operation is about to do with a table. A format refuses now what it could not finish."""

    READ = auto()  # its rows, even if it is not ours to write
    OPEN = auto()  # as a zipper table of this configuration
    WRITE = auto()
    CREATE = auto()
    ADOPT = auto()  # for the first time
    ERASE = auto()


class StoredTable(ABC):
    """One table, for one operation. It may remember what it has looked up, so each operation opens its own."""

    def __init__(self, spark: SparkSession, config: TableConfig) -> None:
        self.spark, self.config = spark, config

    @property
    @abstractmethod
    def ledger(self) -> Ledger: ...

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def rows(self, refresh: bool = False) -> DataFrame:
        """Gives the table as every reader sees it. `refresh` first drops the file listings that Spark has cached."""

    @abstractmethod
    def create(self, columns: Schema) -> None:
        """Creates the ledger, and an empty table with these data columns and the managed ones."""

    @abstractmethod
    def transaction(self, position: Position | None, heal: bool, strict: bool) -> Transaction:
        """Begins a transaction at the last committed run. `position` is None if the table or its ledger is missing.

        `heal` finishes a stopped run, and `strict` refuses other writers' changes.
        """

    @abstractmethod
    def announced_expiry(self) -> dt.date | None:
        """Gives the date of the last `expire`, as the table itself tells it. That spares readers the ledger."""

    def check(self, use: Use) -> None:
        """Refuses a use for which the table is not fit."""

    def check_columns(self, added: Schema, widened: Schema) -> None:
        """Refuses new columns and wider types that the table could not take after the commit."""

    def value_limits(self, layout: Layout) -> list[Limit]:
        """Lists the values that the table cannot hold."""
        return length_limits(layout)

    def holds_file(self, path: str) -> bool:
        """Tells a damaged file of the table from one of the source."""
        return False

    def inherit_storage(self, old: StoredTable) -> None:
        """Takes from `old`, of which it is about to become a copy, the options that the configuration leaves open."""


class Transaction(ABC):
    """Reads a table as one run left it, and commits at most one run after that one."""

    def __init__(self, table: StoredTable, state: State) -> None:
        self.table, self.spark, self.config, self.ledger = table, table.spark, table.config, table.ledger
        self.state = state  # from the last entry's head
        self.notes: list[str] = []  # for the operation's result
        self.undeleted: dict[str, DataFrame] = {}  # after `erase`: the table's former directories that had to stay
        self.is_committed = False  # once it is, no failure is a lost race
        self._began = time.monotonic()

    @abstractmethod
    def read(self, labels: Sequence[str]) -> DataFrame:
        """Reads the rows of some partitions, at least one, as the ledger has them."""

    @abstractmethod
    def commit(self, entry: Entry, write: Write | None) -> None:
        """Applies the write and records the entry, all or nothing. It loses to a rival that took the entry's `seq`."""

    @abstractmethod
    def adopt(self, entry: Entry, rows: Mapping[str, int]) -> None:
        """Records the table as it stands, given the rows in each partition."""

    def read_for_later(self, labels: Sequence[str]) -> DataFrame:
        """Reads as `read` does, for a frame that must stay the same when later runs commit."""
        return self.read(labels)

    def plans(self) -> Sequence[Plan]:
        """Offers plans of the format's own, which are faster than the common ones. They may write files."""
        return ()

    def abandon(self) -> None:
        """Removes what a plan has written for a run that is then refused, or fails."""

    def erase(self, entry: Entry, write: Write | None) -> list[str]:
        """Commits as `commit` does.

        It also removes old files that hold the erased rows, and says what is left for the user.
        """
        self.commit(entry, write)
        return []

    def is_overtaken(self) -> bool:
        """Tells whether another run has committed since this one began."""
        return self.ledger.last_seq() > self.state.seq

    # The rest is what the ledger says, for all formats alike.

    @cached_property
    def entries(self) -> list[Entry]:
        """Reads the whole ledger. An ordinary night does not read it."""
        return [*self.ledger.entries(1, self.state.seq - 1), self.state.last] if self.state.last else []

    @cached_property
    def whole_state(self) -> State:
        """Gives `state` with all loaded dates and all partitions."""
        return replace(self.state, days={}, partitions={}, batches={}).after(self.entries)

    def erased_keys(self, first: dt.date = dt.date.min, after_run: int = 0) -> ErasedKeys | None:
        """Gives the keys that are screened on `first` or later. None if there are none."""
        furthest = self.state.head.erasure
        if furthest is None or furthest.until < first:
            return None
        names = [e.erasure.name for e in self.entries[after_run:] if e.erasure and e.erasure.until >= first]
        return ErasedKeys(self.ledger.side_rows(names, erased_keys.COLUMNS), furthest.salt) if names else None

    def with_head(self, entry: Entry, **changes: Any) -> Entry:
        """Gives the entry as it is recorded."""
        return self.stamped(self.state_before(entry).with_head(entry, self.config, **changes))

    def stamped(self, entry: Entry) -> Entry:
        """Gives the entry with the time of this moment, and the run's duration so far."""
        seconds = round(time.monotonic() - self._began, 1)
        return replace(entry, committed_at=time.time(), account=replace(entry.account, seconds=seconds))

    def state_before(self, entry: Entry) -> State:
        """Gives as much of the state as the entry may change. The head knows only the last dates."""
        last = max(self.state.days, default=dt.date.min)
        may_replace_rejects = self.state.head.rejects_run and min([*entry.loaded, *entry.batches, dt.date.max]) <= last
        changes_side_rows = any(rows.run != entry.seq for rows in entry.side_rows)
        return self.whole_state if entry.dropped_from or may_replace_rejects or changes_side_rows else self.state
