"""Iceberg: a run writes to a branch of its own, and then moves `main` to it. storage/lake/ has the protocol."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from pyspark.sql import DataFrame

from zipper_spark.errors import ConcurrentRunError, TableStateError, ZipperError
from zipper_spark.model.schema import Schema
from zipper_spark.spark import sql
from zipper_spark.spark.outages import full_text
from zipper_spark.storage import refusals
from zipper_spark.storage.iceberg.branch import Branch
from zipper_spark.storage.iceberg.history import ENTRY, NONE, History, Lineage, branch_of, conformed
from zipper_spark.storage.iceberg.metadata import MAIN
from zipper_spark.storage.lake.log import version_of
from zipper_spark.storage.lake.merging import merge_statement
from zipper_spark.storage.lake.table import LakeTable, LakeTransaction
from zipper_spark.storage.ledger import codec
from zipper_spark.storage.ledger.entry import Entry, Partition
from zipper_spark.storage.ledger.state import State
from zipper_spark.storage.write import Patch, Write

Step = Callable[[str], None]  # makes one snapshot in a branch


class IcebergTransaction(LakeTransaction):
    def __init__(self, table: LakeTable, state: State, history: History, began: Lineage) -> None:
        super().__init__(table, state)
        self.history, self.metadata, self.began = history, history.metadata, began

    def read_for_later(self, labels: Sequence[str]) -> DataFrame:
        known = version_of(self.state.last)
        rows = self.history.rows_as_now(known if known in self.began.snapshots else self.began.head)
        return rows.where(self.config.partitioning.is_in(labels))

    def commit(self, entry: Entry, write: Write | None) -> None:
        self._commit(self.with_head(entry), write, may_merge=not entry.added_columns)

    def adopt(self, entry: Entry, rows: Mapping[str, int]) -> None:
        """Commits a snapshot with no new files, so that a branch keeps the state that was adopted."""
        entry = replace(entry, partitions={label: Partition(count) for label, count in rows.items()})
        self._commit(self.with_head(entry, app_id=f"zipper-spark-{entry.run_id}"), None, may_merge=False)

    def erase(self, entry: Entry, write: Write | None) -> list[str]:
        """Commits the erasure. Expiring the snapshots is left to the user, since it ends time travel."""
        if not self.metadata.table("delete_files").isEmpty():  # live files may hold rows of the keys that those hide
            options = "map('delete-file-threshold', '1', 'remove-dangling-deletes', 'true')"
            self.spark.sql(self.metadata.call("rewrite_data_files", f"options => {options}")).collect()
        self._commit(self.with_head(entry), write, may_merge=False)
        others = sorted(self.began.refs.keys() - self.began.branches.keys() - {MAIN})
        return [
            f"Older snapshots of {', '.join(self.table.tables_with_keys())} still hold the keys. Call Iceberg's "
            "expire_snapshots on each with `older_than` after this run, and remove_orphan_files.",
            *(f"The branch or tag {name} keeps its snapshot until you drop it." for name in others),
        ]

    def _commit(self, entry: Entry, write: Write | None, may_merge: bool) -> None:
        steps = self._steps(entry, write, may_merge)
        base, branch = self._undisturbed(self.history.look()), Branch(self.metadata, branch_of(entry))
        try:
            self._add_columns(entry)
            branch.create(None if base == NONE else base)
            for step in steps:
                step(branch.table)
            version = self._checked(branch, base, entry, len(steps))
            branch.publish()
        except Exception as error:
            version = self._despite(error, branch, base, entry)
        self.is_committed = True
        self.table.finish(self.stamped(replace(entry, table_version=version)))

    def _undisturbed(self, now: Lineage) -> int:
        """Gives the snapshot to build on. Only compaction may have come since the transaction began."""
        versions, is_whole = now.line(self.began.head, now.head)
        commits = list(map(now.commit, versions)) if is_whole else []
        if any(commit.entry for commit in commits):
            raise refusals.lost_race(self.config)
        for commit in commits:
            if commit.is_foreign:
                raise self.history.lost_to(commit)
        if not is_whole:
            raise self._moved()
        return now.head

    def _checked(self, branch: Branch, base: int, entry: Entry, steps: int) -> int:
        """Gives the run's snapshot. A rival that wins drops our branch, and a write may then make it anew on theirs."""
        now = self.history.look()
        versions, is_whole = now.line(base, now.refs.get(branch.name, NONE))
        # The first branch of a table begins with an empty snapshot.
        if now.head != base or not is_whole or len(versions) != steps + (base == NONE):
            raise self._moved()
        if not now.commit(versions[-1]).is_of(entry):
            raise self._moved()
        return versions[-1]

    def _despite(self, error: Exception, branch: Branch, base: int, entry: Entry) -> int:
        """Gives the run's snapshot if its commit stands though a step failed. Otherwise it cleans up, and refuses."""
        now = self.history.look()
        for commit in map(now.commit, now.line(base, now.head)[0]):
            if commit.is_of(entry):
                return commit.version
        with suppress(Exception):  # the next run drops it otherwise
            branch.drop()
        if self._undisturbed(now) != base:
            raise self._moved() from error
        if not isinstance(error, ZipperError) and "where some, but not all, rows match" in full_text(error):
            compaction = self.metadata.call("rewrite_data_files", "options => map('rewrite-all', 'true')")
            raise TableStateError(
                f"{self.config.table} has files from an earlier partitioning. Nothing was changed. Run `{compaction}`."
            ) from error
        raise error

    def _moved(self) -> ConcurrentRunError:
        return ConcurrentRunError(
            f"The snapshots of {self.config.table} were changed during the commit, as compaction does. Nothing was "
            "changed: retry."
        )

    def _steps(self, entry: Entry, write: Write | None, may_merge: bool) -> list[Step]:
        """Chooses between a MERGE and a rewrite. Only a write can carry the entry in every Spark."""
        # A rewrite would also copy the closed rows of other partitionings.
        merges_on_read = self.table.description.properties.get("write.merge.mode") == "merge-on-read"
        prefers_merge = merges_on_read or not self.config.partitioning.is_by_end_date
        if write is None or entry.widened_columns:  # Iceberg widens a type with no change to the files
            return [partial(self._append_nothing, entry)]
        if patch := write.patch() if may_merge and prefers_merge else None:
            return [partial(self._merge, patch), partial(self._append_nothing, entry)]
        # Spark refuses to write rows that come from a table whose columns have changed since.
        rows = write.rows().localCheckpoint() if entry.added_columns else write.rows()
        return [partial(self._rewrite, entry, rows, list(write.partitions))]

    def _append_nothing(self, entry: Entry, target: str) -> None:
        nothing = conformed(self.spark.range(0).drop("id"), Schema(self.table.rows().schema))
        nothing.writeTo(target).options(**self._options(entry)).append()

    def _merge(self, patch: Patch, target: str) -> None:
        with merge_statement(target, patch, pins_source=True) as statement:
            self.spark.sql(statement)

    def _rewrite(self, entry: Entry, rows: DataFrame, labels: Sequence[str], target: str) -> None:
        writer = conformed(rows, Schema(self.table.rows().schema)).writeTo(target).options(**self._options(entry))
        writer.overwrite(self.config.partitioning.is_in(labels))

    def _options(self, entry: Entry) -> dict[str, str]:
        """Spares a shuffle, unless the table asks for a layout: the rows come in the tasks that should write them."""
        has_layout = self.table.description.properties.keys() & {"sort-order", "write.distribution-mode"}
        return {
            f"snapshot-property.{ENTRY}": codec.encode(entry),
            "check-nullability": "false",
            **({} if has_layout else {"distribution-mode": "none", "fanout-enabled": "true"}),
        }

    def _add_columns(self, entry: Entry) -> None:
        """Adds columns for good, since a branch has none of its own. If the run then fails, they stay empty."""
        if not entry.added_columns:
            return
        try:
            self.spark.sql(
                f"ALTER TABLE {self.table.quoted_name} ADD COLUMNS ({sql.column_definitions(entry.added_columns)})"
            )
        except Exception as error:
            if any(Schema(self.table.rows(refresh=True).schema).has(c.name) for c in entry.added_columns):
                raise refusals.lost_race(self.config) from error
            raise
