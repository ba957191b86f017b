"""The open partition of a run that writes it first, and decides afterwards. See `planning/one_pass.py`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from zipper_spark.formats.hive import staging
from zipper_spark.formats.hive.delete import discard_own_run
from zipper_spark.model.schema import Schema
from zipper_spark.planning.one_pass import FINGERPRINT
from zipper_spark.spark import jvm

if TYPE_CHECKING:
    from zipper_spark.formats.hive.transaction import HiveTransaction


def is_possible(transaction: HiveTransaction) -> bool:
    """Nobody may see the fingerprints. Readers by path would, and so would those that read ORC by position."""
    last = transaction.state.last
    if last is None or transaction.table.options.overwrites or not jvm.is_available(transaction.spark):
        return False
    inserted, updated, deleted, _, duplicates = last.totals
    was_wasteful = duplicates or (last.counts and not inserted + updated + deleted)  # nights tend to be alike
    return not was_wasteful and bool(transaction.hive.columns) and transaction.hive.file_format == "parquet"


class HiveDraft:
    def __init__(self, transaction: HiveTransaction, run: str) -> None:
        self.transaction, self.hive, self.run = transaction, transaction.hive, run
        self.label = self.hive.partitioning.open_label
        self.recipe = ""  # set while the draft has files that no commit has been tried with

    def open_rows(self, recipe: str) -> DataFrame | None:
        if self.transaction.state.partitions[self.label].fingerprints != recipe:
            return None
        return self.transaction.read([self.label], T.StructField(FINGERPRINT, T.LongType()))

    def write(self, rows: DataFrame, recipe: str) -> DataFrame:
        self.recipe = recipe
        place = staging.stage_open_rows(
            self.hive, f"{self.hive.visible_root}/{self.run}", rows, self.transaction.table_columns
        )
        return self.hive.read({place: self.label}, Schema(rows.schema))

    def discard(self) -> None:
        if self.recipe:
            discard_own_run(self.hive, self.run)
        self.recipe = ""
