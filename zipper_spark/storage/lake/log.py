"""A table's own log, in which our runs and other writers' commits are found."""

from __future__ import annotations

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyspark.sql import SparkSession

from zipper_spark.errors import ConcurrentRunError, TableStateError
from zipper_spark.model.table_config import TableConfig
from zipper_spark.storage import refusals
from zipper_spark.storage.ledger.entry import Entry


@dataclass(frozen=True)
class Commit:
    version: int
    operation: str
    entry: Entry | None  # if it is one of our runs
    is_foreign: bool  # someone else changed what the rows say; compaction does not
    restores: int | None = None  # the version to which it took the table back

    def is_of(self, entry: Entry) -> bool:
        return self.entry is not None and self.entry.run_id == entry.run_id


class CommitLog(ABC):
    """A format says how to read its log and how to go back in it, and the protocol follows."""

    def __init__(self, spark: SparkSession, config: TableConfig) -> None:
        self.spark, self.config = spark, config

    @abstractmethod
    def latest(self, limit: int) -> list[Commit]:
        """Lists the last commits, the oldest first."""

    @abstractmethod
    def after(self, last: Entry | None, strict: bool = True) -> list[Commit]:
        """Lists the commits after that of `last`, as far as the log still has them.

        `strict` refuses a log that does not go on from that commit.
        """

    @abstractmethod
    def restoring(self, version: int) -> str:
        """Gives the statement that takes the table back to a version."""

    def unrecorded_runs(self, recorded: Entry | None, commits: Sequence[Commit], strict: bool) -> list[Entry]:
        """Finds the runs that committed after the ledger's last entry. `strict` refuses anyone else's commits."""
        sound_version = version_of(recorded)
        runs: list[Entry] = []
        for commit in in_effect(commits, sound_version):
            if commit.entry and commit.entry.seq == next_seq(recorded) + len(runs):
                runs.append(replace(commit.entry, table_version=commit.version))
            elif strict and (commit.is_foreign or commit.entry):
                raise self.foreign(commit, sound_version) if recorded or runs else refusals.not_adopted(self.config)
            sound_version = commit.version
        return runs

    def has_run_after(self, last: Entry | None) -> bool:
        """Tells whether a run has committed since `last`, whether or not the ledger has it."""
        commits = self.after(last, strict=False)
        return bool(self.unrecorded_runs(last, commits, strict=False))

    def last_expiry(self) -> dt.date | None:
        """Gives the horizon of the last run, which may have been stopped before it could announce that."""
        for commit in reversed(self.latest(3)):
            if commit.entry or commit.restores is not None:
                return commit.entry.head.expired_before if commit.entry else None
        return None

    def foreign(self, commit: Commit, sound_version: int) -> TableStateError:
        return self.changed(f"version {commit.version} is someone else's {commit.operation}", sound_version)

    def changed(self, cause: str, sound_version: int) -> TableStateError:
        return refusals.foreign_write(self.config, cause, f"take that back with `{self.restoring(sound_version)}`")

    def lost_to(self, commit: Commit) -> ConcurrentRunError:
        return ConcurrentRunError(
            f"Someone else committed to {self.config.table} during the run: version {commit.version} is their "
            f"{commit.operation}. Nothing was changed. Stop that writer, and retry."
        )


def version_of(entry: Entry | None) -> int:
    return entry.table_version if entry and entry.table_version is not None else -1


def next_seq(last: Entry | None) -> int:
    return last.seq + 1 if last else 1


def in_effect(commits: Sequence[Commit], known: int) -> list[Commit]:
    """Keeps those of the commits after version `known` that no RESTORE has taken back."""
    at: dict[int, list[Commit]] = {known: []}
    standing: list[Commit] = []
    for commit in commits:
        standing = at[commit.version] = (
            at[commit.restores] if commit.restores is not None and commit.restores in at else [*standing, commit]
        )
    return standing
