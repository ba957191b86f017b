"""Delta's own log of commits. Ours carry their ledger entry as user metadata."""

from __future__ import annotations

import re
from dataclasses import dataclass

from pyspark.sql import SparkSession

from zipper_spark.errors import TableStateError
from zipper_spark.formats import refusals
from zipper_spark.ledger import codec
from zipper_spark.ledger.entry import Entry
from zipper_spark.model.table_config import TableConfig
from zipper_spark.spark import sql

_KEEPS_ROWS = re.compile(
    "OPTIMIZE|REORG|VACUUM.*|(UN)?SET TBLPROPERTIES|ADD COLUMNS|CHANGE COLUMNS?|(ADD|DROP) (CONSTRAINT|FEATURE)"
    "|UPGRADE PROTOCOL|COMPUTE STATS|ROW TRACKING.*|CREATE TABLE|Deletion Vector Tombstones"
)


@dataclass(frozen=True)
class Commit:
    version: int
    operation: str
    entry: Entry | None

    @property
    def keeps_rows(self) -> bool:
        return bool(_KEEPS_ROWS.fullmatch(self.operation))

    def is_of(self, entry: Entry) -> bool:
        return self.entry is not None and self.entry.run_id == entry.run_id


def version_of(entry: Entry | None) -> int:
    return entry.delta_version if entry and entry.delta_version is not None else -1


@dataclass(frozen=True)
class History:
    spark: SparkSession
    config: TableConfig

    def latest(self, limit: int) -> list[Commit]:
        """The oldest first."""
        rows = self.spark.sql(f"DESCRIBE HISTORY {sql.table_name(self.config.table)} LIMIT {limit}").collect()
        commits = []
        for row in sorted(rows, key=lambda row: row["version"]):
            metadata = row["userMetadata"] or ""
            entry = codec.decode(metadata) if codec.is_entry(metadata) else None
            commits.append(Commit(row["version"], row["operation"] or "", entry))
        return commits

    def after(self, last: Entry | None, strict: bool = True) -> list[Commit]:
        """As far as the log still has them."""
        known = version_of(last)
        commits = self.latest(3)
        if commits[0].version > known + 1:
            commits = self.latest(commits[-1].version - known + 10)
        is_replaced = last and last.operation != "adopt" and any(c.version == known and not c.entry for c in commits)
        if strict and (commits[-1].version < known or is_replaced):
            raise refusals.foreign_write(self.config, "it was dropped and created again")
        return [commit for commit in commits if commit.version > known]

    def foreign(self, commit: Commit, consequence: str = "") -> TableStateError:
        cause = f"version {commit.version} is a {commit.operation} by someone else{consequence}"
        return refusals.foreign_write(self.config, cause)
