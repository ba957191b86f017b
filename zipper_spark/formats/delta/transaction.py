"""Delta: one commit for each run, guarded by txnAppId and txnVersion, with the ledger entry as its metadata.

The commit is the truth. The ledger gets a copy afterwards, because Delta's log forgets.
"""

from __future__ import annotations

import logging
import re
import uuid
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from zipper_spark.errors import ConfigError, TableStateError
from zipper_spark.formats.interface import Patch, Rewrite, Store
from zipper_spark.ledger import codec
from zipper_spark.ledger.entry import Entry, Partition
from zipper_spark.ledger.log import Position
from zipper_spark.ledger.state import State
from zipper_spark.model.schema import Columns, nested_names
from zipper_spark.model.table_config import TableConfig
from zipper_spark.planning.scale import Scale
from zipper_spark.spark import delta_jars, jvm, sql
from zipper_spark.spark.locks import lock_file
from zipper_spark.spark.settings import temporarily

log = logging.getLogger(__name__)

_KEEPS_ROWS = re.compile(
    "OPTIMIZE|REORG|VACUUM.*|(UN)?SET TBLPROPERTIES|ADD COLUMNS|CHANGE COLUMN|(ADD|DROP) (CONSTRAINT|FEATURE)"
    "|UPGRADE PROTOCOL|COMPUTE STATS|ROW TRACKING.*|CREATE TABLE"
)
_VECTORS = "delta.enableDeletionVectors"
_COLUMN_MAPPING = "'delta.columnMapping.mode' = 'name', 'delta.minReaderVersion' = '2', 'delta.minWriterVersion' = '5'"


class Commit(NamedTuple):
    version: int
    operation: str
    entry: Entry | None


class DeltaStore(Store):
    def __init__(self, spark: SparkSession, config: TableConfig) -> None:
        super().__init__(spark, config)
        if "delta" not in str(spark.conf.get("spark.sql.extensions", "")).lower():
            options = " ".join(f"--conf {key}={value}" for key, value in delta_jars.SETTINGS.items())
            raise ConfigError(
                "This Spark session has no Delta Lake. Use local_session(..., delta=True), or give spark-submit: "
                f"--packages {delta_jars.package()} {options}"
            )
        self._is_recovered = False

    def require_storable(self, added: Columns) -> None:
        """With column mapping, Delta stores any name."""

    def read(self, state: State, labels: Sequence[str]) -> DataFrame:
        """No version is pinned: if a rival commits meanwhile, our own commit is refused."""
        return self.stored().where(self.validity.in_partitions(list(labels)))

    def commit(self, state: State, entry: Entry, rewrite: Rewrite | None) -> None:
        entry = state.with_head(entry, self.config)
        with self._local_lock():
            self._prepare(entry)
            try:
                self._write(entry, rewrite)
            except Exception as error:
                # The commit may stand though a step after it failed; the log decides.
                if not any(c.entry and c.entry.run_id == entry.run_id for c in self._commits_after(state.last)):
                    if re.search(r"Concurrent\w+Exception|(Metadata|Protocol)ChangedException", str(error)):
                        raise self.lost_race() from error
                    raise
        self.opened_at = None
        self._confirm(state, entry)

    def adopt(self, state: State, entry: Entry, rows: Mapping[str, int]) -> None:
        """Writes nothing to the table. A new txnAppId leaves behind the numbers that an earlier ledger used."""
        partitions = {label: Partition(count) for label, count in rows.items()}
        entry = replace(entry, partitions=partitions, delta_version=self._history(1)[0].version)
        if not self._copy_to_ledger(state.with_head(entry, self.config, app_id=f"zipper-spark-{entry.run_id}")):
            raise self.lost_race()

    def require_purgeable(self) -> None:
        """VACUUM is left to the user, since it ends time travel."""

    def purge(self, seq: int) -> list[str]:
        table = self.config.table
        reorganise = f"`REORG TABLE {table} APPLY (PURGE)` now, and " if self._has_vectors else ""
        return [
            f"Older versions of the table still hold the keys. Run {reorganise}`VACUUM {table}` once "
            "delta.deletedFileRetentionDuration (7 days by default) has passed.",
            "Delta's log keeps each file's lowest and highest values for delta.logRetentionDuration (30 days).",
        ]

    def has_moved(self) -> bool:
        if self.opened_at is None or not self.exists():
            return False
        newest = max((commit.entry.seq for commit in self._history(10) if commit.entry), default=0)
        return super().has_moved() or (self._is_recovered and newest == self.opened_at + 1)

    @property
    def _has_vectors(self) -> bool:
        return self.config.deletion_vectors or self.description.is_set(_VECTORS)

    @property
    def _compression(self) -> str:
        """Delta itself takes it from the session alone."""
        properties = self.description.properties
        named = (
            properties.get(name) for name in ("compression", "parquet.compression", "delta.parquet.compression.codec")
        )
        return str(next(filter(None, named), self.spark.conf.get("spark.sql.parquet.compression.codec"))).lower()

    def _definition(self, fields: Columns) -> str:
        properties = [_COLUMN_MAPPING] if _needs_column_mapping(fields) else []
        properties += [f"'{_VECTORS}' = 'true'"] if self.config.deletion_vectors else []
        clause = f" TBLPROPERTIES ({', '.join(properties)})" if properties else ""
        return f"({sql.column_definitions(fields)}) USING delta PARTITIONED BY ({sql.name(fields[-1].name)}){clause}"

    def _recover(self, position: Position, heal: bool, strict: bool) -> State:
        last = self.ledger.entry(position.seq) if position.seq else None
        recorded = last
        for commit in self._commits_after(last, strict):
            if commit.entry and commit.entry.seq == (last.seq if last else 0) + 1:
                last = replace(commit.entry, delta_version=commit.version)
                if heal:
                    log.info("Recording run %d, which committed and was then stopped", last.seq)
                    self._copy_to_ledger(last)
            elif strict and not _KEEPS_ROWS.fullmatch(commit.operation):
                raise self._foreign(commit) if last else self.not_adopted()
        self._is_recovered, self.opened_at = True, last.seq if last else 0
        return self._state_at(last, is_finished=heal or last is recorded)

    def _confirm(self, state: State, entry: Entry) -> None:
        """A write whose txnVersion is taken returns normally and does nothing, so look for ours in the log."""
        commits = self._commits_after(state.last)
        ours = next((c for c in commits if c.entry and c.entry.run_id == entry.run_id), None)
        if ours is None:
            if any(commit.entry for commit in commits):
                raise self.lost_race()
            raise self.foreign_write("Delta skipped the write, as the ledger is behind the table's transactions")
        for commit in commits:
            if commit.version < ours.version and not _KEEPS_ROWS.fullmatch(commit.operation):
                raise self._foreign(commit, f", and this run's version {ours.version} may have overwritten it")
        self._copy_to_ledger(replace(entry, delta_version=ours.version))

    def _copy_to_ledger(self, entry: Entry) -> bool:
        # Two runs may copy one entry at once, so each needs a directory of its own.
        return self.ledger.append(entry, f"{entry.seq}-{uuid.uuid4().hex}")

    def _foreign(self, commit: Commit, consequence: str = "") -> TableStateError:
        return self.foreign_write(f"version {commit.version} is a {commit.operation} by someone else{consequence}")

    def _history(self, limit: int) -> list[Commit]:
        rows = self.spark.sql(f"DESCRIBE HISTORY {self.table} LIMIT {limit}").collect()
        commits = []
        for row in sorted(rows, key=lambda row: row["version"]):
            metadata = row["userMetadata"] or ""
            entry = codec.decode(metadata) if codec.is_entry(metadata) else None
            commits.append(Commit(row["version"], row["operation"] or "", entry))
        return commits

    def _commits_after(self, last: Entry | None, strict: bool = True) -> list[Commit]:
        known = last.delta_version if last and last.delta_version is not None else -1
        commits = self._history(3)
        if commits[0].version > known + 1:
            commits = self._history(commits[-1].version - known + 10)
        is_replaced = last and last.operation != "adopt" and any(c.version == known and not c.entry for c in commits)
        if strict and (commits[-1].version < known or is_replaced):
            raise self.foreign_write("it was dropped and created again")
        if strict and commits[0].version > known + 1:
            raise self.foreign_write(f"versions {known + 1} to {commits[0].version - 1} have expired from its log")
        return [commit for commit in commits if commit.version > known]

    def _local_lock(self) -> AbstractContextManager[object]:
        """On a local disk, Delta keeps two writers apart only within one JVM."""
        root = Path(self.description.location.removeprefix("file:"))
        if not (self.description.location.startswith("file:") and root.is_dir()):
            return nullcontext()
        return lock_file(
            root / "_zipper.lock", f"Another run is writing to {self.config.table}. Nothing was changed: retry."
        )

    def _prepare(self, entry: Entry) -> None:
        has_mapping = self.description.properties.get("delta.columnmapping.mode") in ("name", "id")
        if _needs_column_mapping(entry.added_columns) and not has_mapping:
            log.warning("Turning on column mapping for a new column's name. Readers need Delta reader version 2")
            self.spark.sql(f"ALTER TABLE {self.table} SET TBLPROPERTIES ({_COLUMN_MAPPING})")
        if self.config.deletion_vectors and not self.description.is_set(_VECTORS):
            self.spark.sql(f"ALTER TABLE {self.table} SET TBLPROPERTIES ('{_VECTORS}' = 'true')")

    def _write(self, entry: Entry, rewrite: Rewrite | None) -> None:
        if rewrite and rewrite.patch and self._has_vectors and not entry.added_columns:
            self._merge(entry, rewrite.patch())
            return
        if rewrite:
            rows = rewrite.rows()
        else:
            nulls = (f"CAST(NULL AS {sql.type_name(c.dataType)}) AS {sql.name(c.name)}" for c in entry.added_columns)
            rows = self.stored().limit(0).selectExpr("*", *nulls)
        if comments := {column.name: column.metadata for column in entry.added_columns if column.metadata}:
            rows = rows.select(*(F.col(sql.name(n)).alias(n, metadata=comments.get(n, {})) for n in rows.columns))
        writer = rows.writeTo(self.table).options(
            compression=self._compression,
            txnAppId=entry.head.app_id,
            txnVersion=str(entry.seq),
            userMetadata=codec.encode(entry),
            mergeSchema=str(bool(entry.added_columns)),
            partitionOverwriteMode="static",
        )
        if rewrite:
            writer.overwrite(F.expr(self.validity.in_partitions(list(entry.partitions))))
        else:
            writer.append()

    def _merge(self, entry: Entry, patch: Patch) -> None:
        """Marks the removed rows in deletion vectors and appends the rest, so no file is rewritten."""
        removed_keys, added = patch.removed_keys, patch.added
        view, is_removal = f"zipper_{entry.run_id}", sql.unused_name("is_removal", added.columns)
        removals = removed_keys.selectExpr("*", f"true AS {is_removal}")
        source = added.selectExpr("*", f"false AS {is_removal}").unionByName(removals, allowMissingColumns=True)
        is_open = self.validity.in_partitions([self.validity.open_label], f"t.{self.validity.partition.quoted}")
        same_key = " AND ".join(f"t.{key} <=> s.{key}" for key in map(sql.name, removed_keys.columns))
        columns = [sql.name(name) for name in added.columns]
        statement = (
            f"MERGE INTO {self.table} t USING {view} s ON {is_open} AND s.{is_removal} AND {same_key} "
            f"WHEN MATCHED THEN DELETE WHEN NOT MATCHED AND NOT s.{is_removal} "
            f"THEN INSERT ({', '.join(columns)}) VALUES ({', '.join(f's.{column}' for column in columns)})"
        )
        settings = {
            "spark.databricks.delta.write.txnAppId": entry.head.app_id,
            "spark.databricks.delta.write.txnVersion": str(entry.seq),
            "spark.databricks.delta.commitInfo.userMetadata": codec.encode(entry).replace("$", "\\u0024"),
            "spark.sql.parquet.compression.codec": self._compression,
            "spark.databricks.delta.merge.materializeSource": "none",  # it is checkpointed already
        }
        Scale().joinable(source, patch.most_rows).createTempView(view)
        try:
            if jvm.is_available(self.spark):
                jvm.run_in_cloned_session(self.spark, statement, settings)
            else:
                with temporarily(self.spark, settings):
                    self.spark.sql(statement)
        finally:
            self.spark.catalog.dropTempView(view)


def _needs_column_mapping(columns: Columns) -> bool:
    names = [name for column in columns for name in (column.name, *nested_names(column.dataType))]
    return any(re.search(r"[ ,;{}()\n\t=]", name) for name in names)
