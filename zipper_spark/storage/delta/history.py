"""Delta's own log of commits. Ours carry their ledger entry as user metadata."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import Row

from zipper_spark.spark import sql
from zipper_spark.storage import refusals
from zipper_spark.storage.lake.log import Commit, CommitLog, in_effect, version_of
from zipper_spark.storage.ledger import codec
from zipper_spark.storage.ledger.entry import Entry

# As DeltaOperations.scala names them. Dropping, renaming or replacing columns changes what the rows say.
_KEEPS_ROWS = re.compile(
    "OPTIMIZE( CHECKPOINT)?|REORG.*|VACUUM.*|(UN)?SET TBLPROPERTIES|ADD COLUMNS|CHANGE COLUMNS?|CLUSTER BY"
    "|(ADD|DROP) (CONSTRAINT|FEATURE)|UPGRADE PROTOCOL|COMPUTE STATS|ROW TRACKING.*|CREATE TABLE|Empty Commit"
    "|Deletion Vector Tombstones|REMOVE COLUMN MAPPING|DOMAIN METADATA CLEANUP"
)


class History(CommitLog):
    def latest(self, limit: int) -> list[Commit]:
        described = self.spark.sql(f"DESCRIBE HISTORY {sql.table_name(self.config.table)} LIMIT {limit}")
        return [_commit(row) for row in sorted(described.collect(), key=lambda row: row["version"])]

    def restoring(self, version: int) -> str:
        return f"RESTORE TABLE {self.config.table} TO VERSION AS OF {version}"

    def after(self, last: Entry | None, strict: bool = True) -> list[Commit]:
        known = version_of(last)
        commits = self.latest(3)
        if commits[0].version > known + 1:
            commits = self.latest(commits[-1].version - known + 10)
        is_replaced = last and last.operation != "adopt" and any(c.version == known and not c.entry for c in commits)
        if strict and (commits[-1].version < known or is_replaced):
            raise refusals.foreign_write(self.config, "it was dropped and created again", way_back="")
        return [commit for commit in commits if commit.version > known]

    def unrecorded_runs(self, recorded: Entry | None, commits: Sequence[Commit], strict: bool) -> list[Entry]:
        if strict and commits and commits[0].version > version_of(recorded) + 1:
            versions = f"versions {version_of(recorded) + 1} to {commits[0].version - 1}"
            cause = f"someone else committed to it, and {versions} have expired from its log"
            raise refusals.foreign_write(self.config, cause, way_back="")
        return super().unrecorded_runs(recorded, commits, strict)

    def require_no_foreign_commit(self, last: Entry | None) -> None:
        """Refuses to write. Delta looks for conflicts only from the start of its write, long after our read."""
        for commit in in_effect(self.after(last), version_of(last)):
            if commit.is_foreign:
                raise self.lost_to(commit)

    def confirmed(self, entry: Entry, last: Entry | None) -> Entry:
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
            raise self.foreign(foreign, version_of(last))
        self.spark.sql(self.restoring(ours.version - 1))
        raise self.lost_to(foreign)


def _commit(row: Row) -> Commit:
    metadata, operation = row["userMetadata"] or "", row["operation"] or ""
    entry = codec.decode(metadata) if codec.is_entry(metadata) else None
    restored = row["operationParameters"].get("version") if operation == "RESTORE" else None
    is_foreign = entry is None and not _KEEPS_ROWS.fullmatch(operation)
    return Commit(row["version"], operation, entry, is_foreign, int(restored) if restored else None)
