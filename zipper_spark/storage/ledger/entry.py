"""What the ledger records about one run. `codec` has its stored form."""

from __future__ import annotations

import datetime as dt
import time
import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum

from pyspark.sql import types as T

from zipper_spark.model.batch import Batch
from zipper_spark.model.calendar import Day
from zipper_spark.model.dates import DateRange
from zipper_spark.results import DayCounts


@dataclass(frozen=True)
class Partition:
    rows: int
    # The rest is for formats that keep track of their own files.
    location: str = ""
    files: str = ""  # a digest of the files' names and sizes
    staged: str = ""  # with `publish: overwrite`: the directory whose files move to `location`
    replaced: str = ""  # where the metastore pointed before
    fingerprints: str = ""  # the recipe of those that its files have, beside the table's columns


@dataclass(frozen=True)
class Settings:
    """The configuration that a run had. Column names are sorted, and in lower case."""

    keys: Sequence[str] = ()
    conventions: str = ""  # see `codec.conventions_of`
    track: Sequence[str] | None = None
    ignore: Sequence[str] = ()
    overwrite: Sequence[str] = ()
    publish: str = ""
    derived: str = ""  # see `codec.derived_of`
    grain: str = ""  # ledger format 1 lacks it


class Kind(Enum):
    """Of side rows. storage/side_rows.py has their columns."""

    REPLACED = "replaced"  # the versions that a run removed and added, where a cut could not take that back
    HELD = "held"  # the keys and events that it held. Later runs build on them, so they do not expire.
    REJECTS = "rejects"


@dataclass(frozen=True)
class SideRows:
    """One run's rows of one kind. A later entry may give them another directory, or none."""

    kind: Kind
    run: int
    directory: str  # in the ledger's location. It is empty once they are gone.
    made_at: float
    dates: frozenset[dt.date] = frozenset()  # that held keys and rejects are for

    def has_expired(self, keep_days: float) -> bool:
        return self.kind is not Kind.HELD and time.time() - self.made_at >= keep_days * 86_400


@dataclass(frozen=True)
class Account:
    """What the ledger keeps for people. No run depends on it."""

    notes: Sequence[str] = ()
    source: str = ""
    plan: str = ""
    seconds: float | None = None
    held: int = 0


@dataclass(frozen=True)
class Head:
    """Enough of the table's state for the next day and for a rerun of the last. It does not grow."""

    days: Mapping[dt.date, Day] = field(default_factory=dict)  # the last two
    partitions: Mapping[str, Partition] = field(default_factory=dict)  # those that such a run reads
    settings: Settings = Settings()
    labels: str = ""  # Hive: a digest of all partition names
    app_id: str = "zipper-spark"  # tells our commits from those of an earlier ledger; Delta's txnAppId
    batches: Mapping[dt.date, Batch] = field(default_factory=dict)  # of `days`, and those with events for the last on
    expired_before: dt.date | None = None
    erasure: Erasure | None = None  # the one that reaches furthest
    oldest_side_rows: SideRows | None = None  # of those that can expire
    rejects_run: int = 0  # the last run that changed the rejects


@dataclass(frozen=True)
class Erasure:
    name: str  # of the side rows that have the keys' hashes
    salt: str  # one for each table
    until: dt.date  # the last date whose input is screened

    @classmethod
    def new(cls, salt: str, until: dt.date) -> Erasure:
        return cls(f"erased-{uuid.uuid4().hex}", salt, until)


@dataclass(frozen=True)
class Entry:
    seq: int
    operation: str
    loaded: Mapping[dt.date, Day] = field(default_factory=dict)
    dropped_from: dt.date | None = None
    counts: Sequence[DayCounts] = ()
    partitions: Mapping[str, Partition] = field(default_factory=dict)  # those written; for `adopt`, all
    added_columns: Sequence[T.StructField] = ()
    forced: bool = False
    erased_keys: int = 0
    erased_versions: int = 0
    erasure: Erasure | None = None
    undone_run: str = ""  # Hive: the name of the run before this entry, which could not be finished
    batches: Mapping[dt.date, Batch] = field(default_factory=dict)  # the landing dates that it accepted
    widened_columns: Sequence[T.StructField] = ()
    expired_before: dt.date | None = None
    dropped_partitions: Sequence[str] = ()  # Hive: those of `partitions` that are then dropped from the metastore
    clustered_by: Sequence[str] = ()  # Delta: the clustering that the commit drops, and that is then set again
    adopted: frozenset[dt.date] = frozenset()  # for `convert`: those of `loaded` that someone else loaded
    taken_over: frozenset[dt.date] = frozenset()  # and those that we have loaded again since
    side_rows: Sequence[SideRows] = ()  # its own, and those of earlier runs that it has rewritten or let expire
    # None if the table before it cannot be told: someone else has changed it, or a release that kept no record.
    changed_dates: Sequence[DateRange] | None = None
    # Of an `undo`: that run. It drops all dates from the first of `undone_dates`, and restates the rest.
    undid: int = 0
    undone_dates: frozenset[dt.date] = frozenset()
    account: Account = Account()
    head: Head = field(default_factory=Head)
    table_version: int | None = None
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    committed_at: float = field(default_factory=time.time)
    format_version: int = field(default=0, compare=False)  # in which it was read

    @property
    def name(self) -> str:
        return f"{self.seq}-{self.run_id}"

    @property
    def dates(self) -> Collection[dt.date]:
        """Lists the dates that the run is about."""
        return self.undone_dates if self.undid else self.loaded.keys()

    @property
    def totals(self) -> tuple[int, int, int, int, int]:
        """Sums inserted, updated, deleted, unchanged and duplicates, over all its dates."""
        return (
            sum(day.inserted for day in self.counts),
            sum(day.updated for day in self.counts),
            sum(day.deleted for day in self.counts),
            sum(day.unchanged for day in self.counts),
            sum(day.duplicates for day in self.counts),
        )
