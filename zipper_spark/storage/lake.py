"""The commit of lake formats: the table's own commit carries the run's entry, and the ledger gets a copy afterwards.

The commit is the truth. The copy is needed because a table's log forgets.
"""

from __future__ import annotations

import datetime as dt
import logging
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from zipper_spark.errors import ConcurrentRunError, TableStateError
from zipper_spark.model.table_config import TableConfig
from zipper_spark.storage import refusals
from zipper_spark.storage.ledger.entry import Entry
from zipper_spark.storage.ledger.interface import Ledger

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Commit:
    version: int
    operation: str
    entry: Entry | None  # if it is one of our runs
    is_foreign: bool  # someone else changed what the rows say; compaction does not
    restores: int | None = None  # the version to which it took the table back

    def is_of(self, entry: Entry) -> bool:
        return self.entry is not None and self.entry.run_id == entry.run_id


@dataclass(frozen=True)
class CommitLog(ABC):
    """A table's own log. A format says how to read it and how to go back in it, and the protocol follows."""

    config: TableConfig

    @abstractmethod
    def latest(self, limit: int) -> list[Commit]:
        """Lists the last commits, the oldest first."""

    @abstractmethod
    def restoring(self, version: int) -> str:
        """Gives the statement that takes the table back to a version."""

    def after(self, last: Entry | None, strict: bool = True) -> list[Commit]:
        """Lists the commits after that of `last`, as far as the log still has them."""
        known = version_of(last)
        commits = self.latest(3)
        if commits[0].version > known + 1:
            commits = self.latest(commits[-1].version - known + 10)
        is_replaced = last and last.operation != "adopt" and any(c.version == known and not c.entry for c in commits)
        if strict and (commits[-1].version < known or is_replaced):
            raise refusals.foreign_write(self.config, "it was dropped and created again", way_back="")
        return [commit for commit in commits if commit.version > known]

    def unrecorded_runs(self, recorded: Entry | None, commits: Sequence[Commit], strict: bool) -> list[Entry]:
        """Finds the runs that committed after the ledger's last entry. `strict` refuses anyone else's commits."""
        known = sound_version = version_of(recorded)
        if strict and commits and commits[0].version > known + 1:
            versions = f"versions {known + 1} to {commits[0].version - 1}"
            cause = f"someone else committed to it, and {versions} have expired from its log"
            raise refusals.foreign_write(self.config, cause, way_back="")
        runs: list[Entry] = []
        for commit in in_effect(commits, known):
            if commit.entry and commit.entry.seq == (recorded.seq if recorded else 0) + len(runs) + 1:
                runs.append(replace(commit.entry, table_version=commit.version))
            elif strict and (commit.is_foreign or commit.entry):
                raise self._foreign(commit, sound_version) if recorded or runs else refusals.not_adopted(self.config)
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

    def require_no_foreign_commit(self, last: Entry | None) -> None:
        """Refuses to write. A format looks for conflicts only from the start of its write, long after our read."""
        for commit in in_effect(self.after(last), version_of(last)):
            if commit.is_foreign:
                raise self._lost_to(commit)

    def confirmed(self, entry: Entry, last: Entry | None, run_statement: Callable[[str], object]) -> Entry:
        """Gives the entry with the version of its commit. If a foreign one got in before it, it takes ours back."""
        commits = in_effect(self.after(last), version_of(last))
        ours = next((commit for commit in commits if commit.is_of(entry)), None)
        if ours is None:  # a write whose transaction number is taken returns normally, and does nothing
            if any(commit.entry for commit in commits):
                raise refusals.lost_race(self.config)
            cause = "the write was skipped, as the ledger is behind the table's transactions"
            raise refusals.foreign_write(self.config, cause, way_back="")
        foreign = next((commit for commit in commits if commit.version < ours.version and commit.is_foreign), None)
        if foreign is None:
            return replace(entry, table_version=ours.version)
        if commits[-1] != ours:  # going back would now take someone else's commit along
            raise self._foreign(foreign, version_of(last))
        run_statement(self.restoring(ours.version - 1))
        raise self._lost_to(foreign)

    def _foreign(self, commit: Commit, sound_version: int) -> TableStateError:
        cause = f"version {commit.version} is a {commit.operation} by someone else"
        return refusals.foreign_write(self.config, cause, f"take that back with `{self.restoring(sound_version)}`")

    def _lost_to(self, commit: Commit) -> ConcurrentRunError:
        return ConcurrentRunError(
            f"Someone else committed to {self.config.table} during the run: version {commit.version} is a "
            f"{commit.operation}. Nothing was changed. Stop that writer, and retry."
        )


def version_of(entry: Entry | None) -> int:
    return entry.table_version if entry and entry.table_version is not None else -1


def in_effect(commits: Sequence[Commit], known: int) -> list[Commit]:
    """Keeps those of the commits after version `known` that no RESTORE has taken back."""
    at: dict[int, list[Commit]] = {known: []}
    standing: list[Commit] = []
    for commit in commits:
        standing = at[commit.version] = (
            at[commit.restores] if commit.restores is not None and commit.restores in at else [*standing, commit]
        )
    return standing


def copy_to_ledger(ledger: Ledger, entry: Entry) -> bool:
    """Copies a committed entry. Two runs may do so at once, so each uses a name of its own."""
    return ledger.append(entry, f"{entry.seq}-{uuid.uuid4().hex}")
