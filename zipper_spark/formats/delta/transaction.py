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

from zipper_spark.formats import refusals
from zipper_spark.formats.catalog_table import CatalogTable
from zipper_spark.formats.delta import locality, writing
from zipper_spark.formats.delta.features import COLUMN_MAPPING, DELETION_VECTORS, needs_column_mapping
from zipper_spark.formats.delta.history import History
from zipper_spark.formats.delta.locality import Locality
from zipper_spark.formats.interface import Transaction
from zipper_spark.ledger.entry import Entry, Partition
from zipper_spark.ledger.log import Ledger
from zipper_spark.ledger.state import State
from zipper_spark.planning.write import Write
from zipper_spark.spark.locks import lock_file

log = logging.getLogger(__name__)


class DeltaTransaction(Transaction):
    table: CatalogTable

    def __init__(self, table: CatalogTable, state: State) -> None:
        super().__init__(table, state)
        self.history = History(self.spark, self.config)

    def read(self, labels: Sequence[str]) -> DataFrame:
        """No version is pinned: if a rival commits meanwhile, our own commit is refused."""
        return self.table.rows().where(self.config.partitioning.is_in(labels))

    def commit(self, entry: Entry, write: Write | None) -> None:
        entry = self.with_head(entry)
        with self._local_lock():
            self._turn_on_features(entry)
            try:
                self._write(entry, write)
            except Exception as error:
                # The commit may stand though a step after it failed; the log decides.
                if not any(commit.is_of(entry) for commit in self.history.after(self.state.last)):
                    if re.search(r"Concurrent\w+Exception|(Metadata|Protocol)ChangedException", str(error)):
                        raise refusals.lost_race(self.config) from error
                    raise
        self.is_committed = True
        self._confirm(entry)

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
        reorganise = f"`REORG TABLE {table} APPLY (PURGE)` now, and " if self._has_vectors else ""
        return [
            f"Older versions of the table still hold the keys. Run {reorganise}`VACUUM {table}` once "
            "delta.deletedFileRetentionDuration (7 days by default) has passed.",
            "Delta's log keeps each file's lowest and highest values for delta.logRetentionDuration (30 days).",
        ]

    def is_overtaken(self) -> bool:
        """A rival may have committed, and not yet copied its entry to the ledger."""
        if not self.table.exists():
            return False
        newest = max((commit.entry.seq for commit in self.history.latest(10) if commit.entry), default=0)
        return super().is_overtaken() or (newest == self.state.seq + 1 and self.ledger.position() is not None)

    def accept_expired(self, first: int, last: int) -> None:
        """Versions since the last run that the log has forgotten. Most often they were an OPTIMIZE or a VACUUM."""
        expired = f"versions {first} to {last} have expired from its log"
        recorded = {label: self.whole_state.rows(label) for label in self.whole_state.filled_labels}
        if not self.state.last or self.table.partition_rows() != recorded:
            raise refusals.foreign_write(self.config, f"{expired}, and its row counts are not the ledger's")
        self.notes.append(
            f"Someone else committed to the table, and {expired}. Each partition still has as many rows as the "
            "ledger says. To check their values, use `verify --date`."
        )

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
        has_mapping = description.properties.get("delta.columnmapping.mode") in ("name", "id")
        if needs_column_mapping(entry.added_columns) and not has_mapping:
            log.warning("Turning on column mapping for a new column's name. Readers need Delta reader version 2")
            self.spark.sql(f"{alter} ({COLUMN_MAPPING})")
        if entry.widened_columns:
            self.notes += writing.keep_refusing_nulls(self.table)
        if self.config.format_options.get("deletion_vectors") and not description.is_set(DELETION_VECTORS):
            self.spark.sql(f"{alter} ('{DELETION_VECTORS}' = 'true')")

    def _write(self, entry: Entry, write: Write | None) -> None:
        if entry.widened_columns:
            writing.retype(self.table, entry, write)
            return
        patch = write.patch() if write and not entry.added_columns else None
        # A rewrite would also copy the closed rows of other partitionings.
        always_merges = self._has_vectors or not self.config.partitioning.is_by_end_date
        found = (
            locality.survey(self.table.rows(), write, patch) if write and patch and not always_merges else Locality()
        )
        if patch and (always_merges or found.is_few_files):
            writing.merge(self.table, entry, patch, self._has_vectors)
        else:
            writing.rewrite(self.table, entry, write, sorts_open_rows=found.needs_sorting)

    def _confirm(self, entry: Entry) -> None:
        """A write whose txnVersion is taken returns normally and does nothing, so look for ours in the log."""
        commits = self.history.after(self.state.last)
        ours = next((commit for commit in commits if commit.is_of(entry)), None)
        if ours is None:
            if any(commit.entry for commit in commits):
                raise refusals.lost_race(self.config)
            cause = "Delta skipped the write, as the ledger is behind the table's transactions"
            raise refusals.foreign_write(self.config, cause)
        for commit in commits:
            if commit.version < ours.version and not commit.keeps_rows:
                raise self.history.foreign(commit, f", and this run's version {ours.version} may have overwritten it")
        copy_to_ledger(self.ledger, replace(entry, delta_version=ours.version))


def copy_to_ledger(ledger: Ledger, entry: Entry) -> bool:
    # Two runs may copy one entry at once, so each needs a directory of its own.
    return ledger.append(entry, f"{entry.seq}-{uuid.uuid4().hex}")
