"""What operations return."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from zipper_spark.model.dates import DateRange

COUNTS = ("inserted", "updated", "deleted", "unchanged", "duplicates")
NAMES_SHOWN = 20


@dataclass(frozen=True)
class DayCounts:
    """Keys on one date, against the previous loaded date."""

    date: dt.date
    inserted: int = 0
    updated: int = 0
    deleted: int = 0
    unchanged: int = 0
    duplicates: int = 0  # input rows beyond one for each key

    @property
    def keys_before(self) -> int:
        return self.updated + self.deleted + self.unchanged

    @property
    def keys_after(self) -> int:
        return self.inserted + self.updated + self.unchanged


@dataclass(frozen=True)
class RunResult:
    """One run. The five counts are sums over `days`."""

    table: str
    operation: str
    dates: list[DateRange] = field(default_factory=list)  # loaded, or dropped by a rollback
    inserted: int = 0
    updated: int = 0
    deleted: int = 0
    unchanged: int = 0
    duplicates: int = 0
    days: list[DayCounts] = field(default_factory=list)
    changed_dates: list[DateRange] = field(default_factory=list)  # on which the table now reads differently
    missing_dates: list[DateRange] = field(default_factory=list)  # in a backfill's range, but not in its source
    partitions: dict[str, int] = field(default_factory=dict)  # the rewritten ones, with their rows
    added_columns: list[str] = field(default_factory=list)
    erased_keys: int = 0  # by `forget`
    erased_versions: int = 0
    notes: list[str] = field(default_factory=list)
    forced: bool = False
    dry_run: bool = False
    seq: int | None = None  # the ledger entry, if one was written
    events: int = 0  # in the change batches of `dates`
    late_events: int = 0  # that happened before their landing date
    waiting_events: int = 0  # that happened after the last loaded date
    skipped_records: int = 0  # tombstones, heartbeats, DDL, and the events of other tables
    erased_rows: int = 0  # of the input, left out because `forget` has erased their keys
    expired_versions: int = 0
    widened_columns: dict[str, str] = field(default_factory=dict)  # each with its new type
    plan: str = ""  # of a load or a rollback: one_pass, append or splice
    held: int = 0  # input rows that a rule or `bad_rows` has kept out


@dataclass(frozen=True)
class Finding:
    """A fault or a warning from `verify`."""

    kind: str
    count: int
    message: str
    sample_keys: list[dict[str, Any]] = field(default_factory=list)
    is_fault: bool = True

    def __str__(self) -> str:
        samples = f" For example: {describe_keys(self.sample_keys)}." if self.sample_keys else ""
        return f"{self.message}: {self.count:,}.{samples}"


@dataclass(frozen=True)
class Status:
    table: str
    format: str
    exists: bool
    loaded_days: int = 0
    first_date: dt.date | None = None
    last_date: dt.date | None = None
    missing_dates: list[DateRange] = field(default_factory=list)
    versions: int = 0
    open_rows: int = 0
    partitions: int = 0
    unfinished_run: int | None = None  # the seq of a run that committed and was stopped before its end
    recent_runs: list[dict[str, Any]] = field(default_factory=list)
    expired_before: dt.date | None = None
    undoable_runs: list[int] = field(default_factory=list)  # among `recent_runs`

    def has_loaded(self, date: dt.date) -> bool:
        if self.first_date is None or self.last_date is None or not self.first_date <= date <= self.last_date:
            return False
        return not any(gap.first <= date <= (gap.last or date) for gap in self.missing_dates)


def describe_keys(keys: list[dict[str, Any]]) -> str:
    def show(value: Any) -> str:
        return "NULL" if value is None else repr(value) if isinstance(value, str) else str(value)

    return "; ".join(", ".join(f"{name}={show(value)}" for name, value in key.items()) for key in keys)


def listed(names: Sequence[str], most: int = NAMES_SHOWN) -> str:
    """Names the first few, for a message."""
    return ", ".join(names[:most]) + (" and more" if names[most:] else "")
