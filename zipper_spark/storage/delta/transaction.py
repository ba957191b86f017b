"""Delta: one commit for each run, with the ledger entry as its metadata. storage/lake/ has the protocol."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile

from pyspark.sql import DataFrame

from zipper_spark.errors import ZipperError
from zipper_spark.model.schema import Schema
from zipper_spark.storage import refusals
from zipper_spark.storage.delta import features, locality, writing
from zipper_spark.storage.delta.features import DELETION_VECTORS
from zipper_spark.storage.delta.history import History
from zipper_spark.storage.delta.locality import Locality
from zipper_spark.storage.lake.log import version_of
from zipper_spark.storage.lake.table import LakeTable, LakeTransaction
from zipper_spark.storage.ledger.entry import Entry, Partition
from zipper_spark.storage.ledger.state import State
from zipper_spark.storage.write import Write


class DeltaTransaction(LakeTransaction):
    def __init__(self, table: LakeTable, state: State, history: History, app_id: str) -> None:
        super().__init__(table, state)
        self.history, self.app_id = history, app_id

    def read_for_later(self, labels: Sequence[str]) -> DataFrame:
        """Pins the newest version that has these rows. VACUUM may have taken the files of the run's own."""
        later = takewhile(lambda commit: not (commit.entry or commit.is_foreign), self.history.after(self.state.last))
        version = max((commit.version for commit in later), default=version_of(self.state.last))
        rows = self.spark.sql(f"SELECT * FROM {self.table.quoted_name} VERSION AS OF {version}")
        return rows.where(self.config.partitioning.is_in(labels))

    def commit(self, entry: Entry, write: Write | None, rewrites_all: bool = False) -> None:
        entry = self.with_head(entry, app_id=self.app_id)
        if entry.widened_columns:
            entry = replace(entry, clustered_by=features.detail(self.table).get("clusteringColumns") or ())
        way = (
            partial(writing.rewrite_all, self.table, entry, write) if rewrites_all else self._way_to_write(entry, write)
        )
        busy = f"Another run is writing to {self.config.table}. Nothing was changed: retry."
        with writing.local_lock(self.table.description.location, busy):
            self._turn_on_features(entry)
            try:
                self._write(way)
            except ZipperError:
                raise
            except Exception as error:
                # The commit may stand though a step after it failed; the log decides.
                if not any(commit.is_of(entry) for commit in self.history.after(self.state.last)):
                    if re.search(r"Concurrent\w+Exception|(Metadata|Protocol)ChangedException", str(error)):
                        raise refusals.lost_race(self.config) from error
                    features.require_writable(self.table)
                    raise
            entry = self.history.confirmed(entry, self.state.last)
        self.is_committed = True
        self.table.finish(self.stamped(entry))

    def adopt(self, entry: Entry, rows: Mapping[str, int]) -> None:
        """Writes nothing to the table. A new txnAppId leaves behind the numbers that an earlier ledger used."""
        partitions = {label: Partition(count) for label, count in rows.items()}
        entry = replace(entry, partitions=partitions, table_version=self.history.latest(1)[0].version)
        if not self.table.record(self.with_head(entry, app_id=f"zipper-spark-{entry.run_id}")):
            raise refusals.lost_race(self.config)
        self.is_committed = True

    def erase(self, entry: Entry, write: Write | None) -> list[str]:
        """Commits the erasure. VACUUM is left to the user, since it ends time travel."""
        # With deletion vectors, live files may hold rows of the keys that a vector hides.
        rewrites_all = self._has_vectors and features.is_catalog_managed(self.table)
        self.commit(entry, write, rewrites_all)
        table, *others = self.table.tables_with_keys()
        if self._has_vectors and not rewrites_all:
            self.spark.sql(f"REORG TABLE {self.table.quoted_name} APPLY (PURGE)")
        return [
            f"Older versions of the table still hold the keys. Run `VACUUM {table}` once "
            "delta.deletedFileRetentionDuration (7 days by default) has passed.",
            *(f"So do those of {other}. Run `VACUUM {other}` too." for other in others),
            "Delta's log keeps each file's lowest and highest values for delta.logRetentionDuration (30 days).",
        ]

    @property
    def _has_vectors(self) -> bool:
        return self.config.format_options.get("deletion_vectors") or self.table.description.is_set(DELETION_VECTORS)

    def _turn_on_features(self, entry: Entry) -> None:
        features.turn_on_for(self.spark, self.table.quoted_name, Schema(entry.added_columns))
        if entry.widened_columns:
            self.notes += writing.keep_refusing_nulls(self.table)
        if self.config.format_options.get("deletion_vectors") and not self.table.description.is_set(DELETION_VECTORS):
            self.spark.sql(f"ALTER TABLE {self.table.quoted_name} SET TBLPROPERTIES ('{DELETION_VECTORS}' = 'true')")

    def _way_to_write(self, entry: Entry, write: Write | None) -> Callable[[], None]:
        """Chooses among a MERGE and the rewrites, before anything is locked or changed."""
        if entry.widened_columns:
            return partial(writing.retype, self.table, entry, write)
        patch = write.patch() if write and not entry.added_columns else None
        if not (write and patch):
            return partial(writing.rewrite, self.table, entry, write)
        # A rewrite would also copy the closed rows of other partitionings.
        always_merges = self._has_vectors or not self.config.partitioning.is_by_end_date
        found = Locality(is_few_files=True) if always_merges else locality.survey(self.table.rows(), write, patch)
        if found.is_few_files:
            return partial(writing.merge, self.table, entry, patch, self._has_vectors)
        return partial(writing.rewrite, self.table, entry, write, found.needs_sorting)

    def _write(self, way: Callable[[], None]) -> None:
        self.history.require_no_foreign_commit(self.state.last)
        way()
