"""Delta's own log of commits. Ours carry their ledger entry as user metadata."""

from __future__ import annotations

import re
from dataclasses import dataclass

from pyspark.sql import Row, SparkSession

from zipper_spark.spark import sql
from zipper_spark.storage.lake import Commit, CommitLog
from zipper_spark.storage.ledger import codec

# As DeltaOperations.scala names them. Dropping, renaming or replacing columns changes what the rows say.
_KEEPS_ROWS = re.compile(
    "OPTIMIZE( CHECKPOINT)?|REORG.*|VACUUM.*|(UN)?SET TBLPROPERTIES|ADD COLUMNS|CHANGE COLUMNS?|CLUSTER BY"
    "|(ADD|DROP) (CONSTRAINT|FEATURE)|UPGRADE PROTOCOL|COMPUTE STATS|ROW TRACKING.*|CREATE TABLE|Empty Commit"
    "|Deletion Vector Tombstones|REMOVE COLUMN MAPPING|DOMAIN METADATA CLEANUP"
)


@dataclass(frozen=True)
class History(CommitLog):
    spark: SparkSession

    def latest(self, limit: int) -> list[Commit]:
        described = self.spark.sql(f"DESCRIBE HISTORY {sql.table_name(self.config.table)} LIMIT {limit}")
        return [_commit(row) for row in sorted(described.collect(), key=lambda row: row["version"])]

    def restoring(self, version: int) -> str:
        return f"RESTORE TABLE {self.config.table} TO VERSION AS OF {version}"


def _commit(row: Row) -> Commit:
    metadata, operation = row["userMetadata"] or "", row["operation"] or ""
    entry = codec.decode(metadata) if codec.is_entry(metadata) else None
    restored = row["operationParameters"].get("version") if operation == "RESTORE" else None
    is_foreign = entry is None and not _KEEPS_ROWS.fullmatch(operation)
    return Commit(row["version"], operation, entry, is_foreign, int(restored) if restored else None)
