"""Delta's own log of commits. Ours carry their ledger entry as user metadata."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyspark.sql import SparkSession

from zipper_spark.errors import TableStateError
from zipper_spark.formats import refusals
from zipper_spark.ledger import codec
from zipper_spark.ledger.entry import Entry
from zipper_spark.model.table_config import TableConfig
from zipper_spark.spark import sql

# As DeltaOperations.scala names them. Dropping, renaming or replacing columns changes what the rows say.
_KEEPS_ROWS = re.compile(
    "OPTIMIZE( CHECKPOINT)?|REORG.*|VACUUM.*|(UN)?SET TBLPROPERTIES|ADD COLUMNS|CHANGE COLUMNS?|CLUSTER BY"
    "|(ADD|DROP) (CONSTRAINT|FEATURE)|UPGRADE PROTOCOL|COMPUTE STATS|ROW TRACKING.*|CREATE TABLE|Empty Commit"
    "|Deletion Vector Tombstones|REMOVE COLUMN MAPPING|DOMAIN METADATA CLEANUP"
)


@dataclass(frozen=True)
class Commit:
    version: int
    operation: str
    entry: Entry | None
    restores: int | None = None  # the version that a RESTORE went back to

    @property
    def is_foreign(self) -> bool:
        return self.entry is None and not _KEEPS_ROWS.fullmatch(self.operation)

    def is_of(self, entry: Entry) -> bool:
        return self.entry is not None and self.entry.run_id == entry.run_id


def version_of(entry: Entry | None) -> int:
    return entry.delta_version if entry and entry.delta_version is not None else -1


def in_effect(commits: Sequence[Commit], known: int) -> list[Commit]:
    """Of the commits after version `known`, those that no RESTORE has taken back."""
    at: dict[int, list[Commit]] = {known: []}
    standing: list[Commit] = []
    for commit in commits:
        standing = at[commit.version] = (
            at[commit.restores] if commit.restores is not None and commit.restores in at else [*standing, commit]
        )
    return standing


@dataclass(frozen=True)
class History:
    spark: SparkSession
    config: TableConfig

    def latest(self, limit: int) -> list[Commit]:
        """The oldest first."""
        described = self.spark.sql(f"DESCRIBE HISTORY {sql.table_name(self.config.table)} LIMIT {limit}")
        commits = []
        for row in sorted(described.collect(), key=lambda row: row["version"]):
            metadata = row["userMetadata"] or ""
            commit = Commit(
                row["version"], row["operation"] or "", codec.decode(metadata) if codec.is_entry(metadata) else None
            )
            if commit.operation == "RESTORE" and (version := row["operationParameters"].get("version")):
                commit = replace(commit, restores=int(version))
            commits.append(commit)
        return commits

    def after(self, last: Entry | None, strict: bool = True) -> list[Commit]:
        """As far as the log still has them."""
        known = version_of(last)
        commits = self.latest(3)
        if commits[0].version > known + 1:
            commits = self.latest(commits[-1].version - known + 10)
        is_replaced = last and last.operation != "adopt" and any(c.version == known and not c.entry for c in commits)
        if strict and (commits[-1].version < known or is_replaced):
            raise refusals.foreign_write(self.config, "it was dropped and created again", way_back="")
        return [commit for commit in commits if commit.version > known]

    def foreign(self, commit: Commit, sound_version: int) -> TableStateError:
        cause = f"version {commit.version} is a {commit.operation} by someone else"
        restore = f"take that back with `RESTORE TABLE {self.config.table} TO VERSION AS OF {sound_version}`"
        return refusals.foreign_write(self.config, cause, restore)
