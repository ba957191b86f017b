"""A ledger entry, and its stored form (docs/architecture.md describes the format)."""

from __future__ import annotations

import datetime as dt
import json
import time
import uuid
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from pyspark.sql import types as T

from zipper_spark.errors import TableStateError
from zipper_spark.model.calendar import Day
from zipper_spark.model.dates import as_ranges, days_between, to_date
from zipper_spark.results import COUNTS, DayCounts

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Partition:
    rows: int
    # The rest is for Hive.
    location: str = ""
    files: str = ""  # a digest of the files' names and sizes
    staged: str = ""  # with `publish: overwrite`: the directory that is copied to `location`
    replaced: str = ""  # where the metastore pointed before


@dataclass(frozen=True)
class Head:
    """Enough of the table's state for the next day and for a rerun of the last. It does not grow."""

    days: Mapping[dt.date, Day] = field(default_factory=dict)  # the last two
    partitions: Mapping[str, Partition] = field(default_factory=dict)  # the open one, and the last to close
    settings: Mapping[str, Any] = field(default_factory=dict)
    labels: str = ""  # Hive: a digest of all partition names
    app_id: str = "zipper-spark"  # Delta: the txnAppId


@dataclass(frozen=True)
class Entry:
    seq: int
    operation: str
    loaded: Mapping[dt.date, Day] = field(default_factory=dict)
    dropped_from: dt.date | None = None
    counts: list[DayCounts] = field(default_factory=list)
    partitions: Mapping[str, Partition] = field(default_factory=dict)  # those written; for `adopt`, all
    added_columns: list[T.StructField] = field(default_factory=list)
    forced: bool = False
    erased_keys: int = 0
    erased_versions: int = 0
    undone_run: str = ""  # Hive: the name of the run before this entry, which could not be finished
    head: Head = field(default_factory=Head)
    delta_version: int | None = None
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    committed_at: float = field(default_factory=time.time)

    @property
    def name(self) -> str:
        return f"{self.seq}-{self.run_id}"

    def total(self, count: str) -> int:
        return sum(getattr(day, count) for day in self.counts)

    def to_json(self) -> str:
        head = {**vars(self.head), "days": _write_days(self.head.days), "partitions": _write(self.head.partitions)}
        stored = {
            "zipper_format_version": FORMAT_VERSION,
            **vars(self),
            "loaded": _write_days(self.loaded),
            "counts": {str(day.date): [getattr(day, count) for count in COUNTS] for day in self.counts},
            "partitions": _write(self.partitions),
            "added_columns": [column.jsonValue() for column in self.added_columns],
            "head": head,
        }
        return json.dumps(stored, separators=(",", ":"), default=str)

    @classmethod
    def from_json(cls, written: str) -> Entry:
        stored = json.loads(written)
        version = stored.pop("zipper_format_version")
        if version > FORMAT_VERSION:
            raise TableStateError(
                f"The ledger has format version {version}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade zipper-spark."
            )
        head = stored["head"]
        stored.update(
            loaded=_read_days(stored["loaded"]),
            dropped_from=stored["dropped_from"] and to_date(stored["dropped_from"]),
            counts=[DayCounts(to_date(date), *counts) for date, counts in stored["counts"].items()],
            partitions=_read(stored["partitions"]),
            added_columns=[T.StructField.fromJson(column) for column in stored["added_columns"]],
            head=Head(**{**head, "days": _read_days(head["days"]), "partitions": _read(head["partitions"])}),
        )
        # A later release may add fields that this one need not know.
        return cls(**{known.name: stored[known.name] for known in fields(cls) if known.name in stored})


def _write(partitions: Mapping[str, Partition]) -> dict[str, Any]:
    return {label: {k: v for k, v in asdict(partition).items() if v != ""} for label, partition in partitions.items()}


def _read(stored: Mapping[str, Any]) -> dict[str, Partition]:
    return {label: Partition(**values) for label, values in stored.items()}


def _write_days(days: Mapping[dt.date, Day]) -> list[dict[str, Any]]:
    alike = defaultdict(list)
    for date, day in days.items():
        alike[day].append(date)
    return [
        {"dates": as_ranges(dates), "columns": sorted(day.columns), "partial": day.partial}
        for day, dates in alike.items()
    ]


def _read_days(stored: list[dict[str, Any]]) -> dict[dt.date, Day]:
    days: dict[dt.date, Day] = {}
    for group in stored:
        day = Day(frozenset(group["columns"]), group["partial"])
        for first, last in group["dates"]:
            days.update(dict.fromkeys(days_between(to_date(first), to_date(last)), day))
    return days
