"""The interface that both formats implement, and the checks that they share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from zipper_spark.core.layout import Layout
from zipper_spark.core.limits import Limit, length_limits
from zipper_spark.errors import ConcurrentRunError, ConfigError, SchemaError, TableStateError
from zipper_spark.formats import placement
from zipper_spark.ledger.entry import Entry
from zipper_spark.ledger.log import Ledger, Position
from zipper_spark.ledger.state import State
from zipper_spark.model.schema import Columns
from zipper_spark.model.table_config import TableConfig
from zipper_spark.spark import catalog, sql


@dataclass(frozen=True)
class Patch:
    removed_keys: DataFrame  # from the open partition
    added: DataFrame  # versions
    most_rows: int  # in both together


@dataclass(frozen=True)
class Rewrite:
    """The new content of the partitions that an entry lists."""

    rows: Callable[[], DataFrame]
    patch: Callable[[], Patch] | None = None  # the same, where few rows change


class Store(ABC):
    """One operation's access to a table. It remembers what it has looked up, so each operation makes its own."""

    def __init__(self, spark: SparkSession, config: TableConfig) -> None:
        self.spark, self.config, self.validity = spark, config, config.validity
        self.table = sql.table_name(config.table)
        self.ledger = Ledger(spark, config.ledger)
        self.opened_at: int | None = None  # the last seq when the table was opened
        self.notes: list[str] = []  # for the operation's result
        self._description: catalog.Description | None = None

    @property
    def description(self) -> catalog.Description:
        if not self.exists():
            raise TableStateError(f"{self.config.table} does not exist yet. Load a first date to create it.")
        assert self._description is not None
        return self._description

    def exists(self) -> bool:
        self._description = self._description or catalog.describe(self.spark, self.table)
        return self._description is not None

    def open(self, heal: bool, strict: bool = True) -> State:
        """The state at the last committed run. `heal` finishes a stopped run; `strict` refuses foreign writes."""
        if heal:
            placement.require_original_warehouse(self.spark, self.config)
        exists, position = self.exists(), self.ledger.position()
        self.opened_at = position.seq if position else 0
        if not exists:
            if self.opened_at:
                raise TableStateError(
                    f"{self.config.table} is gone, but its ledger remains. Restore the table, or start afresh with "
                    f"`DROP TABLE {self.config.ledger}`."
                )
            return State()
        self.require_supported()
        if self.description.provider not in ("hive", "delta"):  # Spark caches the columns of its own tables
            self.spark.catalog.refreshTable(self.table)
        if position is None:
            raise self.not_adopted()
        state = self._recover(position, heal, strict)
        state.require_same_identity(self.config)
        columns = self.data_columns()
        known = {column.name.lower() for column in columns}
        unpublished = state.last.added_columns if state.last and not state.is_finished else []
        return replace(state, columns=columns + [c for c in unpublished if c.name.lower() not in known])

    def open_existing(self, heal: bool = False, strict: bool = True) -> State:
        self.require_supported()
        return self.open(heal, strict)

    def unfold(self, state: State) -> State:
        """The state with all loaded dates and partitions, at the price of reading the whole ledger."""
        if state.is_whole:
            return state
        return replace(state, days={}, partitions={}, is_whole=True).after(self._all_entries(state))

    def stored(self) -> DataFrame:
        """The table as every reader sees it."""
        return self.spark.table(self.table)

    def fresh(self) -> DataFrame:
        """As `stored`, for a reader: checked against the configuration, and without listings that Spark has cached."""
        if self.description.provider != "delta":
            self.spark.catalog.refreshTable(self.table)
        self.data_columns()
        return self.stored()

    def data_columns(self) -> list[T.StructField]:
        fields = self.stored().schema.fields
        types = {field.name.lower(): sql.type_name(field.dataType) for field in fields}
        for column in self.validity.columns:
            if types.get(column.name.lower()) != column.type:
                raise ConfigError(
                    f"{self.config.table} has no column {column.name!r} of type {column.type}. "
                    f"Correct `validity`: the table has {', '.join(f'{name} {kind}' for name, kind in types.items())}."
                )
        return [field for field in fields if not self.validity.is_validity_column(field.name)]

    def require_vacant_location(self) -> None:
        location = placement.planned_location(self.spark, self.config)
        file = placement.first_file_in(self.spark, location)
        if file and self.exists():
            raise self.lost_race()
        if file:
            raise ConfigError(
                f"{self.config.table} is a new table, and its directory {location} holds files already, such as "
                f"{file}. Nothing was changed. Choose an empty `location`. If the files are this table's history, "
                "create the table over them and `adopt` it."
            )

    def value_limits(self, layout: Layout) -> list[Limit]:
        return length_limits(layout)

    def create(self, columns: Columns) -> None:
        """The ledger comes first, since a table without one is taken for someone else's."""
        retried(lambda: catalog.create_database_of(self.spark, self.config.table))
        retried(self.ledger.create)
        fields = [*columns, *(column.field for column in self.validity.columns)]
        location = f" LOCATION {sql.text(self.config.location)}" if self.config.location else ""
        statement = f"CREATE TABLE IF NOT EXISTS {self.table} {self._definition(fields)}{location}"
        try:
            retried(lambda: self.spark.sql(statement))
        except AnalysisException as error:
            if self.exists():
                raise self.lost_race() from error
            raise SchemaError(
                f"The catalog refused to create {self.config.table}: {catalog.cause_of(error)}. Nothing was changed. "
                "If a column is the cause, rename or cast it in source.query."
            ) from error
        if sql.column_list(self.data_columns()) != sql.column_list(columns):
            raise self.lost_race()

    def require_supported(self) -> None:
        actual = "delta" if self.description.provider == "delta" else "hive"
        if actual != self.config.format:
            raise ConfigError(f"{self.config.table} is a {actual} table. Set `format: {actual}`.")
        partitioned_by, wanted = self.description.partition_columns, self.validity.partition.name
        if [name.lower() for name in partitioned_by] != [wanted.lower()]:
            refusal = ConfigError if self.opened_at else TableStateError
            raise refusal(
                f"{self.config.table} is partitioned by ({', '.join(partitioned_by)}), and not by {wanted} alone. "
                f"Correct `validity` (`validity.partition` names a copy of the end date), or {self.migration()}"
            )

    def migration(self) -> str:
        using = "USING delta" if self.config.format == "delta" else "STORED AS PARQUET"
        return (
            f"copy it and `adopt` the copy: CREATE TABLE {self.config.table}_zipper {using} "
            f"PARTITIONED BY ({self.validity.end.quoted}) AS SELECT * FROM {self.config.table}"
        )

    def has_moved(self) -> bool:
        """Has another run committed since the table was opened?"""
        return self.opened_at is not None and self.ledger.last_seq() > self.opened_at

    def lost_race(self) -> ConcurrentRunError:
        return ConcurrentRunError(f"Another run committed to {self.config.table} first. Nothing was changed: retry.")

    def not_adopted(self) -> TableStateError:
        return TableStateError(
            f"{self.config.table} exists, but has no ledger of runs. To take it over in place, run "
            "`zipper-spark adopt CONFIG --last-date D`, where D is the last date that was loaded into it. "
            f"`zipper-spark init {self.config.table}` works out its `validity`."
        )

    def foreign_write(self, cause: str) -> TableStateError:
        return TableStateError(
            f"{self.config.table} is not as the last run left it: {cause}. Stop whatever else writes to it, and "
            "see what changed with `zipper-spark verify CONFIG`. Then restore it, or accept it as it stands with "
            "`zipper-spark adopt CONFIG --last-date D`."
        )

    def _all_entries(self, state: State) -> list[Entry]:
        return [*self.ledger.entries(1, state.seq - 1), state.last] if state.last else []

    @staticmethod
    def _state_at(entry: Entry | None, is_finished: bool = True) -> State:
        if entry is None:
            return State()
        return State([], entry, entry.head.days, entry.head.partitions, is_whole=False, is_finished=is_finished)

    @abstractmethod
    def require_storable(self, added: Columns) -> None:
        """Refuse new columns now that the table could not take after the commit."""

    @abstractmethod
    def read(self, state: State, labels: Sequence[str]) -> DataFrame:
        """The rows of some partitions, at least one, as the ledger has them."""

    @abstractmethod
    def commit(self, state: State, entry: Entry, rewrite: Rewrite | None) -> None:
        """Replace the entry's partitions and record it, all or nothing."""

    @abstractmethod
    def adopt(self, state: State, entry: Entry, rows: Mapping[str, int]) -> None:
        """Record the table as it stands, given the rows in each partition."""

    @abstractmethod
    def require_purgeable(self) -> None:
        """Refuse now if `purge` could not follow a commit."""

    @abstractmethod
    def purge(self, seq: int) -> list[str]:
        """Remove the files that runs up to `seq` have left behind, and say what remains for the user to do."""

    @abstractmethod
    def _definition(self, fields: Columns) -> str:
        """CREATE TABLE after the name. The partition column is the last field."""

    @abstractmethod
    def _recover(self, position: Position, heal: bool, strict: bool) -> State:
        """The state at the last committed run, without its columns."""


def retried(idempotent_step: Callable[[], object]) -> None:
    """IF NOT EXISTS looks and then acts, so it can fail when a rival takes the same step at the same moment."""
    try:
        idempotent_step()
    except Exception:
        idempotent_step()
