"""Iceberg's snapshots as a log. Ours carry their ledger entry in their summary.

Snapshots expire, and the line of parents then breaks off. Our last run's branch keeps its snapshot, so the rows can
tell what the line no longer does.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from zipper_spark.model.managed_column import NULL
from zipper_spark.model.schema import Schema
from zipper_spark.model.table_config import TableConfig
from zipper_spark.spark import sql
from zipper_spark.storage import refusals
from zipper_spark.storage.iceberg.metadata import MAIN, Metadata
from zipper_spark.storage.lake.log import Commit, CommitLog, next_seq, version_of
from zipper_spark.storage.ledger import codec
from zipper_spark.storage.ledger.entry import Entry

ENTRY = "zipper.entry"
NONE = -1  # the version before a table's first snapshot
_BRANCH = re.compile(r"zipper_([0-9]+)_[0-9a-f]{32}")
_CHANGES_FILES = "exists(map_keys(summary), name -> name RLIKE '^(added|deleted|removed)-(data|delete)-files$')"


class Snapshot(NamedTuple):
    parent: int
    operation: str
    entry: str | None
    changes_files: bool


class Lineage(NamedTuple):
    """The table's snapshots at one moment."""

    refs: dict[str, int]
    snapshots: dict[int, Snapshot]

    @property
    def head(self) -> int:
        return self.refs.get(MAIN, NONE)

    @property
    def branches(self) -> dict[str, int]:
        """Gives the branches of our runs, each with its run's `seq`."""
        return {name: int(found[1]) for name in self.refs if (found := _BRANCH.fullmatch(name))}

    def line(self, start: int, end: int) -> tuple[list[int], bool]:
        """Lists the snapshots after `start` that lead to `end`, and tells whether they do begin at `start`."""
        versions = []
        while end != start and end in self.snapshots:
            versions.append(end)
            end = self.snapshots[end].parent
        return versions[::-1], end == start

    def commit(self, version: int) -> Commit:
        _, operation, written, changes_files = self.snapshots[version]
        entry = codec.decode(written) if written else None
        return Commit(version, operation, entry, is_foreign=not entry and changes_files and operation != "replace")


class History(CommitLog):
    def __init__(self, spark: SparkSession, config: TableConfig, metadata: Metadata) -> None:
        super().__init__(spark, config)
        self.metadata = metadata
        self.seen: Lineage | None = None  # by the last look

    def look(self) -> Lineage:
        refs = self.metadata.refs()  # first, so that the snapshots include theirs
        fields = (f"coalesce(parent_id, {NONE})", "operation", f"summary['{ENTRY}']", _CHANGES_FILES)
        rows = self.metadata.table("snapshots").selectExpr("snapshot_id", *fields).collect()
        self.seen = Lineage(refs, {version: Snapshot(*rest) for version, *rest in rows})
        return self.seen

    def latest(self, limit: int) -> list[Commit]:
        lineage = self.look()
        return list(map(lineage.commit, lineage.line(NONE, lineage.head)[0][-limit:]))

    def after(self, last: Entry | None, strict: bool = True) -> list[Commit]:
        lineage, known = self.look(), version_of(last)
        versions, is_whole = lineage.line(known, lineage.head)
        commits = list(map(lineage.commit, versions))
        runs = [n for n, commit in enumerate(commits) if commit.entry and _follows(commit.entry, last, is_whole)]
        if runs:  # each run has checked all that came before it
            return [commits[n] for n in runs] + commits[runs[-1] + 1 :]
        if is_whole or not strict:
            return commits
        if last is None:
            raise refusals.not_adopted(self.config)
        return self._by_rows(lineage, last)

    def restoring(self, version: int) -> str:
        return self.metadata.call("set_current_snapshot", f"snapshot_id => {version}")

    def rows_at(self, version: int) -> DataFrame:
        return self.spark.sql(f"SELECT * FROM {self.metadata.quoted_name} VERSION AS OF {version}")

    def rows_as_now(self, version: int) -> DataFrame:
        """Reads a snapshot with today's columns and types, which a run may change after its commit."""
        return conformed(self.rows_at(version), Schema(self.spark.table(self.metadata.quoted_name).schema))

    def _by_rows(self, lineage: Lineage, last: Entry) -> list[Commit]:
        """Finds whose rows the table has: the recorded run's, or those of one that was stopped after its commit."""
        known = version_of(last)
        if known not in lineage.snapshots:
            cause = "that run's snapshot is gone, so the table was replaced, or the run's branch was dropped"
            raise refusals.foreign_write(self.config, cause, way_back="")
        if self._have_same_rows(known, lineage.head):
            return []
        following = (lineage.refs[name] for name, seq in lineage.branches.items() if seq == next_seq(last))
        for commit in map(lineage.commit, following):
            if commit.entry and commit.version != known and self._have_same_rows(commit.version, lineage.head):
                return [commit]
        raise self.changed(f"its rows differ from those of that run's snapshot, {known}", known)

    def _have_same_rows(self, *versions: int) -> bool:
        if NONE in versions:
            return False
        labels, digests = self._differing_partitions(*versions), set()
        for rows in map(self.rows_as_now, versions):
            rows = rows if labels is None else rows.where(self.config.partitioning.is_in(labels))
            row = sql.stable_json("struct(*)", sql.NTZ_MICROSECONDS)
            digests.add(rows.selectExpr("count(*)", f"sum(CAST(xxhash64({row}) AS decimal(20)))").collect()[0][:])
        return len(digests) == 1

    def _differing_partitions(self, *versions: int) -> Collection[str] | None:
        """Lists the partitions whose files differ. It gives None if only the whole table can tell."""
        if not self.config.partitioning.columns:
            return None
        label = self.config.partitioning.label_sql(lambda column: f"partition.{column.quoted}")
        first, second = (
            self.metadata.table("files", each).selectExpr("file_path", f"{label} AS label") for each in versions
        )
        files = first.union(second).groupBy("file_path", "label").count().where("count = 1")
        labels = {label for (label,) in files.select("label").distinct().collect()}
        return None if any(NULL in label for label in labels) else labels  # as in files of an earlier partitioning


def _follows(entry: Entry, last: Entry | None, is_in_line: bool) -> bool:
    """Tells a later run from one of an earlier ledger, to which the table may have been rolled back."""
    return entry.seq >= next_seq(last) and (is_in_line or last is None or entry.head.app_id == last.head.app_id)


def branch_of(entry: Entry) -> str:
    return f"zipper_{entry.seq}_{entry.run_id}"


def conformed(rows: DataFrame, columns: Schema) -> DataFrame:
    """Gives rows these columns, in their order and with their types. One that they lack is NULL."""
    given = Schema(rows.schema)

    def value(name: str, type_: str) -> Column:
        if not given.has(name):
            return F.lit(None).cast(type_)
        column = F.col(sql.name(name))
        return column if sql.type_name(given[name].dataType) == type_ else column.cast(type_)

    return rows.select(*(value(field.name, sql.type_name(field.dataType)).alias(field.name) for field in columns))
