"""Delta: one commit for each run, with the ledger entry as its metadata.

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

from pyspark.sql import DataFrame

from zipper_spark.errors import ConcurrentRunError, ZipperError
from zipper_spark.formats import refusals
from zipper_spark.formats.catalog_table import CatalogTable, announce_expiry, retried
from zipper_spark.formats.delta import features, locality, writing
from zipper_spark.formats.delta.features import COLUMN_MAPPING, DELETION_VECTORS, needs_column_mapping
from zipper_spark.formats.delta.history import Commit, History, in_effect, version_of
from zipper_spark.formats.delta.locality import Locality
from zipper_spark.formats.interface import Transaction
from zipper_spark.ledger.entry import Entry, Partition
from zipper_spark.ledger.log import Ledger
from zipper_spark.ledger.state import State
from zipper_spark.planning.write import Write
from zipper_spark.spark import sql
from zipper_spark.spark.locks import lock_file

log = logging.getLogger(__name__)


class DeltaTransaction(Transaction):
    table: CatalogTable

    def __init__(self, table: CatalogTable, state: State) -> None:
        super().__init__(table, state)
        self.history = History(self.spark, self.config)
        self.app_id = state.head.app_id

    def read(self, labels: Sequence[str]) -> DataFrame:
        """No version is pinned: if a rival commits meanwhile, our own commit is refused."""
        return self.table.rows().where(self.config.partitioning.is_in(labels))

    def commit(self, entry: Entry, write: Write | None) -> None:
        entry = self.with_head(entry, app_id=self.app_id)
        if entry.widened_columns:
            entry = replace(entry, clustered_by=features.detail(self.table).get("clusteringColumns") or ())
        with self._local_lock():
            self._turn_on_features(entry)
            try:
                self._write(entry, write)
            except ZipperError:
                raise
            except Exception as error:
                # The commit may stand though a step after it failed; the log decides.
                if not any(commit.is_of(entry) for commit in self.history.after(self.state.last)):
                    if re.search(r"Concurrent\w+Exception|(Metadata|Protocol)ChangedException", str(error)):
                        raise refusals.lost_race(self.config) from error
                    features.require_writable(self.table)
                    raise
            version = self._own_version(entry)
        self.is_committed = True
        finish(self.table, replace(entry, delta_version=version))

    def adopt(self, entry: Entry, rows: Mapping[str, int]) -> None:
        """Writes nothing to the table. A new txnAppId leaves behind the numbers that an earlier ledger used."""
        partitions = {label: Partition(count) for label, count in rows.items()}
        entry = replace(entry, partitions=partitions, delta_version=self.history.latest(1)[0].version)
        if not copy_to_ledger(self.ledger, self.with_head(entry, app_id=f"zipper-spark-{entry.run_id}")):
            raise refusals.lost_race(self.config)
        self.is_committed = True

    def erase(self, entry: Entry, write: Write | None) -> list[str]:
        """VACUUM is left to the user, since it ends time travel."""
        self.commit(entry, write)
        table = self.config.table
        if self._has_vectors:  # live files may hold rows of the keys that a vector hides
            self.spark.sql(f"REORG TABLE {self.table.quoted_name} APPLY (PURGE)")
        return [
            f"Older versions of the table still hold the keys. Run `VACUUM {table}` once "
            "delta.deletedFileRetentionDuration (7 days by default) has passed.",
            "Delta's log keeps each file's lowest and highest values for delta.logRetentionDuration (30 days).",
        ]

    def is_overtaken(self) -> bool:
        """A rival may have committed, and not yet copied its entry to the ledger."""
        if not self.table.exists():
            return False
        newest = max((commit.entry.seq for commit in self.history.latest(10) if commit.entry), default=0)
        return super().is_overtaken() or (newest == self.state.seq + 1 and self.ledger.position() is not None)

    @property
    def _has_vectors(self) -> bool:
        return self.config.format_options.get("deletion_vectors") or self.table.description.is_set(DELETION_VECTORS)

    def _local_lock(self) -> AbstractContextManager[object]:
        """On a local disk, Delta keeps two writers apart only within one JVM."""
        location = self.table.description.location
        root = Path(location.removeprefix("file:"))
        if not (location.startswith("file:") and root.is_dir()):
            return nullcontext()
        busy = f"Another run is writing to {self.config.table}. Nothing was changed: retry."
        return lock_file(root / "_zipper.lock", busy)

    def _turn_on_features(self, entry: Entry) -> None:
        description, alter = self.table.description, f"ALTER TABLE {self.table.quoted_name} SET TBLPROPERTIES"
        if needs_column_mapping(entry.added_columns) and not features.has_column_mapping(description):
            log.warning("Turning on column mapping for a new column's name. Readers need Delta reader version 2")
            self.spark.sql(f"{alter} ({COLUMN_MAPPING})")
        for feature in features.needed_by(entry.added_columns):
            log.warning(
                "Turning on the table feature %s for a new column's type. Readers need reader version 3", feature
            )
            self.spark.sql(f"{alter} ('delta.feature.{feature}' = 'supported')")
        if entry.widened_columns:
            self.notes += writing.keep_refusing_nulls(self.table)
        if self.config.format_options.get("deletion_vectors") and not description.is_set(DELETION_VECTORS):
            self.spark.sql(f"{alter} ('{DELETION_VECTORS}' = 'true')")

    def _write(self, entry: Entry, write: Write | None) -> None:
        if entry.widened_columns:
            self._require_no_foreign_commit()
            writing.retype(self.table, entry, write)
            return
        patch = write.patch() if write and not entry.added_columns else None
        # A rewrite would also copy the closed rows of other partitionings.
        always_merges = self._has_vectors or not self.config.partitioning.is_by_end_date
        found = (
            locality.survey(self.table.rows(), write, patch) if write and patch and not always_merges else Locality()
        )
        self._require_no_foreign_commit()
        if patch and (always_merges or found.is_few_files):
            writing.merge(self.table, entry, patch, self._has_vectors)
        else:
            writing.rewrite(self.table, entry, write, sorts_open_rows=found.needs_sorting)

    def _require_no_foreign_commit(self) -> None:
        """Delta looks for conflicts only from the start of its own write, which comes long after our read."""
        for commit in in_effect(self.history.after(self.state.last), version_of(self.state.last)):
            if commit.is_foreign:
                raise self._lost_to(commit)

    def _own_version(self, entry: Entry) -> int:
        """A write whose txnVersion is taken returns normally and does nothing, so look for ours in the log."""
        commits = in_effect(self.history.after(self.state.last), version_of(self.state.last))
        ours = next((commit for commit in commits if commit.is_of(entry)), None)
        if ours is None:
            if any(commit.entry for commit in commits):
                raise refusals.lost_race(self.config)
            cause = "Delta skipped the write, as the ledger is behind the table's transactions"
            raise refusals.foreign_write(self.config, cause, way_back="")
        foreign = next((commit for commit in commits if commit.version < ours.version and commit.is_foreign), None)
        if foreign is None:
            return ours.version
        if commits[-1] != ours:  # going back would now take someone else's commit along
            raise self.history.foreign(foreign, version_of(self.state.last))
        self.spark.sql(f"RESTORE TABLE {self.table.quoted_name} TO VERSION AS OF {ours.version - 1}")
        raise self._lost_to(foreign)

    def _lost_to(self, commit: Commit) -> ConcurrentRunError:
        return ConcurrentRunError(
            f"Someone else committed to {self.config.table} during the run: version {commit.version} is a "
            f"{commit.operation}. Nothing was changed. Stop that writer, and retry."
        )


def finish(table: CatalogTable, entry: Entry) -> None:
    """What follows a commit. It is safe to repeat, and the ledger's copy shows that it is done."""
    if entry.clustered_by:
        columns = ", ".join(map(sql.name, entry.clustered_by))
        retried(lambda: table.spark.sql(f"ALTER TABLE {table.quoted_name} CLUSTER BY ({columns})"))
    if entry.expired_before:
        retried(lambda: announce_expiry(table.spark, table.quoted_name, entry))
    copy_to_ledger(table.ledger, entry)


def copy_to_ledger(ledger: Ledger, entry: Entry) -> bool:
    # Two runs may copy one entry at once, so each needs a directory of its own.
    return ledger.append(entry, f"{entry.seq}-{uuid.uuid4().hex}")
