"""One table's configuration, as `config` gives it: checked and frozen."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from zipper_spark.errors import ConfigError
from zipper_spark.model.date_column import DateColumn
from zipper_spark.model.dates import COMPACT, DatePattern
from zipper_spark.model.derived import Derived, Flag
from zipper_spark.model.instants import is_utc
from zipper_spark.model.managed_column import ManagedColumn
from zipper_spark.model.names import Renaming
from zipper_spark.model.partitioning import Partitioning
from zipper_spark.model.validity import Validity

FILE_POSITION = "file_position"  # for `changes.order_by`: a text file's name, and a line's place in it
BAD_ROWS = "bad_rows"  # in the rejects, the start of `rule` for a row that broke no rule of the user's
_USUAL_UPSERTS = (
    *("i", "u", "c", "r", "+i", "+u"),
    *("insert", "update", "upsert", "create", "read", "update_postimage", "新增", "插入", "修改", "更新"),
)
BEFORE_IMAGES = ("update_preimage", "-u", "update_before")
_FLAG_VALUES = (("1", "0"), ("true", "false"), ("y", "n"), ("yes", "no"))


@dataclass(frozen=True)
class JdbcConfig:
    url: str
    table: str = ""
    query: str = ""
    user: str = ""
    password_env: str = ""  # the name of an environment variable
    options: Mapping[str, str] = field(default_factory=dict)  # as written, since drivers mind the letter case


@dataclass(frozen=True)
class SourceConfig:
    table: str = ""
    query: str = ""
    path: str = ""
    date_column: str = ""
    date_format: DatePattern = COMPACT
    format: str = ""
    options: Mapping[str, str] = field(default_factory=dict)  # names in lower case
    schema: str = ""
    skip_rows: int = 0
    empty_strings: bool = False
    replacement_characters: bool = False
    success_file: str = ""
    live: bool = False
    jdbc: JdbcConfig | None = None
    has_file_position: bool = False
    rename: Renaming = field(default_factory=Renaming)
    requires: tuple[str, ...] | None = None  # None is what the previous loaded date had
    has_quiet_days: bool = False  # on which it writes nothing
    wait_seconds: float = 0
    recheck_days: int = 0
    time_travel: bool = False
    is_feed: bool = False  # `table` is read through its change data feed
    opens_on: dt.date | None = None  # of a feed: the table's first date, whose batch is all rows. A run sets it.

    @property
    def reads_commits(self) -> bool:
        """Tells whether the dates are those of a table's commits."""
        return self.time_travel or self.is_feed

    @property
    def is_dated(self) -> bool:
        return self.reads_commits or bool(self.date_column) or "{date}" in self.path + self.query


@dataclass(frozen=True)
class ChangesConfig:
    op_column: str = "op"
    delete_values: tuple[str, ...] = ("D",)
    order_by: tuple[str, ...] = ("seq",)
    optional: frozenset[str] = frozenset({"op", "seq"})  # default names, which count only if the input has them
    upsert_values: tuple[str, ...] = ()
    truncate_values: tuple[str, ...] = ()
    skip_values: tuple[str, ...] = ()
    time_column: str = ""
    format: str = ""  # the capture tool; empty for a flat log
    record_column: str = "value"
    tables: tuple[str, ...] = ()  # names or patterns
    columns: str = ""  # DDL
    timestamp_zone: str = ""
    decimals: str = ""
    time_units: Mapping[str, str] = field(default_factory=dict, hash=False)  # by column, in lower case
    positions: str = ""  # without event times: global or per_batch, if the user has said so
    late_days: int = 7
    keep_when_null: tuple[str, ...] = ()
    keeps_all_when_null: bool = False
    null_values: tuple[str, ...] = ()
    select: Mapping[str, str] = field(default_factory=dict, hash=False)
    is_feed: bool = False  # a Delta table's, which is read as a flat log

    @property
    def has_times(self) -> bool:
        return bool(self.format or self.time_column)

    @property
    def names_shards(self) -> bool:
        return len(self.tables) > 1 or any("*" in table for table in self.tables)

    @property
    def skips(self) -> Sequence[str]:
        """Lists the codes that bring nothing. A before image does not, unless it is listed as a delete."""
        deletes = {code.strip().lower() for code in self.delete_values}
        return (*self.skip_values, *(code for code in BEFORE_IMAGES if code not in deletes))

    @property
    def upserts(self) -> Sequence[str]:
        """Lists the codes that give a key's new row. Where a flag's value deletes, its other value does."""
        deletes = {code.strip().lower() for code in self.delete_values}
        flags = [code for pair in _FLAG_VALUES if deletes.intersection(pair) for code in pair]
        return self.upsert_values or (*_USUAL_UPSERTS, *flags)


@dataclass(frozen=True)
class Rule:
    name: str
    check: str  # SQL. A row breaks the rule if this is false.
    otherwise: str = "refuse"  # or hold, or warn


@dataclass(frozen=True)
class TableConfig:
    table: str
    keys: tuple[str, ...]
    format: str = "hive"
    source: SourceConfig | None = None
    validity: Validity = field(default_factory=Validity)
    track: tuple[str, ...] | None = None
    ignore: tuple[str, ...] = ()
    overwrite: tuple[str, ...] = ()
    latest_by: tuple[str, ...] = ()
    missing_keys: str = "close"
    missing_columns: str = "error"
    max_deleted: float | None = None  # None is the default, which is for snapshots only
    max_deleted_min_keys: int = 100
    changes: ChangesConfig | None = None
    location: str = ""
    format_options: Mapping[str, Any] = field(default_factory=dict, hash=False)  # those that are spelled out
    max_updated: float | None = None
    max_gap_days: int | None = None
    time_zone: str = ""
    retired: tuple[str, ...] = ()
    derived: Derived = field(default_factory=Derived)
    partition_by: tuple[str, ...] | None = None  # None is by `validity.partition`
    snapshots: SourceConfig | None = None  # a log's second source
    rules: tuple[Rule, ...] = ()
    holds_bad_rows: bool = False
    max_held: float | None = None  # None is the default, from which small inputs are exempt
    keep_days: float = 90  # infinite for `forever`
    updated_at: str = ""

    @property
    def for_snapshots(self) -> TableConfig:
        """Gives the same table, as `run --snapshot` loads it."""
        if self.snapshots is None:
            raise ConfigError(f"--snapshot needs `snapshots`, a second source, in the configuration of {self.table}.")
        return replace(self.without_log, source=self.snapshots, snapshots=None)

    @property
    def formats(self) -> list[str]:
        """Lists the formats that a session needs for this table and its sources."""
        sources = filter(None, (self.source, self.snapshots))
        return [self.format, *("delta" for source in sources if source.reads_commits)]

    @property
    def without_log(self) -> TableConfig:
        return replace(self, changes=None)

    @property
    def renaming(self) -> Renaming:
        return self.source.rename if self.source else Renaming()

    @property
    def is_partial(self) -> bool:
        """Tells whether each input builds on the day before."""
        return self.changes is not None or self.missing_keys == "keep"

    @property
    def stored_zone(self) -> str:
        """Gives the zone of a stored timestamp whose text has no offset.

        Empty if it could be either UTC or `time_zone`.
        """
        named = self.changes.timestamp_zone if self.changes else ""
        return named or ("" if self.time_zone and not is_utc(self.time_zone) else "UTC")

    @property
    def event_zone(self) -> str:
        """Gives the zone of an event's time whose text has no offset."""
        return (self.changes.timestamp_zone if self.changes else "") or self.time_zone

    @property
    def has_event_times(self) -> bool:
        return self.changes is not None and self.changes.has_times

    @property
    def ledger(self) -> str:
        return f"{self.table}__runs"

    @property
    def side_table(self) -> str:
        return f"{self.table}__side"

    @property
    def rejects_table(self) -> str:
        return f"{self.table}__rejects"

    @property
    def may_have_rejects(self) -> bool:
        return self.holds_bad_rows or any(rule.otherwise != "refuse" for rule in self.rules)

    @property
    def partitioning(self) -> Partitioning:
        names = (self.validity.partition.name,) if self.partition_by is None else self.partition_by
        candidates = [column for column in self.managed_columns if isinstance(column, (DateColumn, Flag))]
        return Partitioning(self.validity, [column for name in names for column in candidates if column.is_named(name)])

    @property
    def managed_columns(self) -> list[ManagedColumn]:
        """Lists the columns that the job fills in, after the data columns."""
        return [self.validity.start, self.validity.end, *self.derived.columns, *self.validity.copies]

    def is_managed(self, name: str) -> bool:
        return any(column.is_named(name) for column in self.managed_columns)

    def is_derived(self, name: str) -> bool:
        return any(column.is_named(name) for column in self.derived.columns)

    def is_retired(self, name: str) -> bool:
        return name.lower() in map(str.lower, self.retired)

    def keeps_when_null(self, name: str) -> bool:
        if self.changes is None or name.lower() in map(str.lower, self.keys):
            return False
        return self.changes.keeps_all_when_null or name.lower() in map(str.lower, self.changes.keep_when_null)
