"""What a format implements: a TableFormat, a StoredTable and a Transaction. CONTRIBUTING.md has a guide."""

from __future__ import annotations

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from zipper_spark.core import erased_keys
from zipper_spark.core.erased_keys import ErasedKeys
from zipper_spark.core.layout import Layout
from zipper_spark.core.limits import Limit, length_limits
from zipper_spark.core.stored_starts import is_on
from zipper_spark.errors import ConfigError, TableStateError, ZipperError
from zipper_spark.formats import refusals
from zipper_spark.ledger.entry import Entry
from zipper_spark.ledger.log import Ledger, Position
from zipper_spark.ledger.state import State
from zipper_spark.model.schema import Schema
from zipper_spark.model.table_config import TableConfig
from zipper_spark.planning.one_pass import Draft
from zipper_spark.planning.write import Write
from zipper_spark.spark import sql


@dataclass(frozen=True)
class TableFormat:
    """What is known of a format before there is a table or a session."""

    name: str  # the value of `format`
    open_table: Callable[[SparkSession, TableConfig], StoredTable]
    provider: str = ""  # what Spark's catalog calls it
    # Its configuration keys, each with `bool`, `float`, or its choices with the default first.
    options: Mapping[str, type | Sequence[str]] = field(default_factory=dict)
    session_settings: Mapping[str, str] = field(default_factory=dict)  # held during its operations
    needs_delta_jars: bool = False  # in the session that local mode starts
    commit_is_visible: bool = False  # readers see a run as soon as it commits, with no step to publish it
    adoption_comments: Sequence[str] = ()  # for the configuration that `init` writes


class StoredTable(ABC):
    """One table, for one operation. It may remember what it has looked up, so each operation opens its own."""

    def __init__(self, spark: SparkSession, config: TableConfig, ledger: Ledger) -> None:
        self.spark, self.config, self.ledger = spark, config, ledger

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def rows(self) -> DataFrame:
        """The table as every reader sees it."""

    @abstractmethod
    def create(self, columns: Schema) -> None:
        """The ledger, and an empty table with these data columns and the managed ones."""

    @abstractmethod
    def recover(self, position: Position, heal: bool, strict: bool) -> Transaction:
        """A transaction at the last committed run. `begin` has checked that the table and its ledger exist."""

    @abstractmethod
    def transaction(self, state: State) -> Transaction:
        """A transaction at `state`."""

    # A format overrides those of the next methods that it needs.

    def refresh(self) -> None:
        """Drop the file listings that Spark has cached."""

    def holds_file(self, path: str) -> bool:
        return False

    def require_supported(self) -> None:
        """Refuse a table that is missing, or that the format cannot write safely."""

    def require_readable(self) -> None:
        """Refuse a table that is missing, or whose rows Spark would read wrongly."""

    def take_after(self, old: StoredTable) -> None:
        """Before it is created as a copy of `old`: keep of its storage what the configuration leaves open."""

    def require_writable(self) -> None:
        """Refuse to change the table, or to create it, where it is now."""

    def require_vacant(self) -> None:
        """Refuse to create the table over someone's files."""

    def require_storable(self, added: Schema) -> None:
        """Refuse new columns now that the table could not take after the commit."""

    def require_adoptable(self) -> None:
        """Refuse a first adoption if later runs could not write the table, or the configuration says too little."""

    def require_erasable(self) -> None:
        """Refuse now if `Transaction.erase` could not finish."""

    def require_widenable(self, widened: Sequence[T.StructField]) -> None:
        """Refuse now if a commit with these `widened_columns` could not finish."""

    def announced_expiry(self) -> dt.date | None:
        """What the table itself says of `expire`. It stands in for a ledger that is lost."""
        return None

    def may_have_expired(self) -> bool:
        return True

    def value_limits(self, layout: Layout) -> list[Limit]:
        return length_limits(layout)

    # The rest is the same for all formats.

    @contextmanager
    def begin(self, heal: bool, strict: bool = True, needs_ledger: bool = True) -> Iterator[Transaction]:
        """A transaction at the last committed run. `heal` finishes a stopped run; `strict` refuses foreign writes."""
        if heal:
            self.require_writable()
        exists, position = self.exists(), self.ledger.position()
        with self._blaming_rivals(lambda: self.ledger.last_seq() > (position.seq if position else 0)):
            transaction = self._open(exists, position, heal, strict, needs_ledger)
        with self._blaming_rivals(lambda: not transaction.is_committed and transaction.is_overtaken()):
            yield transaction

    def take_stored_types(self) -> None:
        """The derived columns of a table that exists keep the types that they have."""
        if self.config.derived.columns and self.exists():
            self.refresh()
            self.config = replace(self.config, derived=self.config.derived.typed_as(Schema(self.rows().schema)))

    def horizon(self) -> dt.date | None:
        """The date before which the history has expired."""
        if not self.may_have_expired():
            return None
        with self.begin(heal=False, strict=False, needs_ledger=False) as transaction:
            return transaction.state.head.expired_before if transaction.state.seq else self.announced_expiry()

    def fresh_rows(self) -> DataFrame:
        """As `rows`, for a reader: checked against the configuration, and from a new listing of the files."""
        self.refresh()
        self.data_columns()
        return self.rows()

    def data_columns(self) -> Schema:
        stored = Schema(self.rows().schema)
        for column in self.config.managed_columns:
            if not stored.has(column.name) or sql.type_name(stored[column.name].dataType) != column.type:
                listed = ", ".join(f"{field.name.lower()} {sql.type_name(field.dataType)}" for field in stored)
                fix = "Correct `validity`"
                if self.config.is_derived(column.name):
                    fix = "Correct `derived`, or add the column by copying the table with `zipper-spark convert`"
                raise ConfigError(
                    f"{self.config.table} has no column {column.name!r} of type {column.type}. "
                    f"{fix}: the table has {listed}."
                )
        return stored.without(column.name for column in self.config.managed_columns)

    def partition_rows(self) -> dict[str, int]:
        """Counted in the table itself."""
        labels = self.rows().selectExpr(f"{self.config.partitioning.label_sql()} AS label")
        return {row["label"]: row["count"] for row in labels.groupBy("label").count().collect()}

    def state_at(self, last: Entry | None, is_finished: bool = True) -> State:
        """A run that is not finished may have columns and types that the table lacks so far."""
        columns = self.data_columns()
        if last and not is_finished:
            columns = columns.extended(last.added_columns).updated(last.widened_columns)
        return replace(State.at(last, is_finished), columns=columns)

    def _open(
        self, exists: bool, position: Position | None, heal: bool, strict: bool, needs_ledger: bool
    ) -> Transaction:
        if not exists:
            if position and position.seq:
                raise refusals.table_is_gone(self.config)
            return self.transaction(State())
        self.require_supported()
        if position is None:
            if needs_ledger:
                raise refusals.not_adopted(self.config)
            return self.transaction(State())
        transaction = self.recover(position, heal, strict)
        transaction.state.require_same_identity(self.config)
        if strict:
            transaction.state.require_same_derived(self.config)
        if strict or heal:
            self._require_same_grain(transaction)
        return transaction

    def _require_same_grain(self, transaction: Transaction) -> None:
        """It matters once events have been loaded by their times. Ledger format 1 lacks it, so there the rows tell."""
        validity, recorded = self.config.validity, transaction.state.head.settings.grain
        if not validity.has_times or validity.grain == (recorded or "event"):
            return
        state = transaction.whole_state
        timed = [date for date, day in state.days.items() if day.zone and date not in state.taken_over]
        if timed and not recorded:
            versions = Layout(state.columns, self.config).pack_versions(self.fresh_rows())
            starts = versions.selectExpr("explode(array(since, until)) AS moment").where("length(moment) > 10")
            recorded = "" if starts.where(is_on("moment", timed)).isEmpty() else "event"
        if timed and recorded:
            raise ConfigError(
                f"{self.config.table} was loaded with `validity.grain` {recorded}, and the configuration now gives "
                f"{validity.grain}. Change it back, or load the log into a new table."
            )

    @contextmanager
    def _blaming_rivals(self, is_overtaken: Callable[[], bool]) -> Iterator[None]:
        """A rival's commit can look like a foreign write, or take files away from under us."""
        try:
            yield
        except Exception as error:
            is_own_fault = isinstance(error, ZipperError) and not isinstance(error, TableStateError)
            if not is_own_fault and _surely(is_overtaken):
                raise refusals.lost_race(self.config) from error
            raise


class Transaction(ABC):
    """Reads a table as one run left it, and commits at most one run after that one."""

    def __init__(self, table: StoredTable, state: State) -> None:
        self.table, self.spark, self.config, self.ledger = table, table.spark, table.config, table.ledger
        self.state = state  # from the last entry's head
        self.notes: list[str] = []  # for the operation's result
        self.undeleted: dict[str, DataFrame] = {}  # after `erase`: the table's former directories that had to stay
        self.is_committed = False  # once it is, no failure is a lost race

    @abstractmethod
    def read(self, labels: Sequence[str]) -> DataFrame:
        """The rows of some partitions, at least one, as the ledger has them."""

    @abstractmethod
    def commit(self, entry: Entry, write: Write | None) -> None:
        """Apply the write and record the entry, all or nothing. It loses to a rival that took the entry's `seq`."""

    @abstractmethod
    def adopt(self, entry: Entry, rows: Mapping[str, int]) -> None:
        """Record the table as it stands, given the rows in each partition."""

    def drafting(self, entry: Entry) -> AbstractContextManager[Draft | None]:
        """A format may let a run write its open partition early. What the block does not commit is then removed."""
        return nullcontext()

    def read_all(self) -> DataFrame:
        """Every row, without a check of each partition. If a rival commits meanwhile, our own commit is refused."""
        return self.table.fresh_rows()

    def erase(self, entry: Entry, write: Write | None) -> list[str]:
        """As `commit`. It also removes old files that hold the erased rows, and says what is left for the user."""
        self.commit(entry, write)
        return []

    def is_overtaken(self) -> bool:
        """Has another run committed since this one began?"""
        return self.ledger.last_seq() > self.state.seq

    @cached_property
    def entries(self) -> list[Entry]:
        """The whole ledger. An ordinary night does not read it."""
        return [*self.ledger.entries(1, self.state.seq - 1), self.state.last] if self.state.last else []

    @cached_property
    def whole_state(self) -> State:
        """As `state`, with all loaded dates and all partitions."""
        return replace(self.state, days={}, partitions={}, batches={}).after(self.entries)

    def erased_keys(self, first: dt.date = dt.date.min) -> ErasedKeys | None:
        """Those that are screened on `first` or later. None if there are none."""
        furthest = self.state.head.erasure
        if furthest is None or furthest.until < first:
            return None
        names = [entry.erasure.name for entry in self.entries if entry.erasure and entry.erasure.until >= first]
        return ErasedKeys(self.ledger.side_rows(names, erased_keys.COLUMNS), furthest.salt)

    def with_head(self, entry: Entry, **changes: Any) -> Entry:
        """The entry as it is recorded. After dates are dropped, the last ones may be older than the head knows."""
        return (self.whole_state if entry.dropped_from else self.state).with_head(entry, self.config, **changes)


def _surely(test: Callable[[], bool]) -> bool:
    try:
        return test()
    except Exception:  # the first failure is the one to report
        return False
