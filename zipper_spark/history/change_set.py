"""What an operation does to a history."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from zipper_spark.history import sieve
from zipper_spark.history.incoming import Rejects
from zipper_spark.history.layout import Layout
from zipper_spark.history.stored_versions import KeyRange, StoredVersions
from zipper_spark.history.tally import Turnover
from zipper_spark.model.dates import DateRange
from zipper_spark.results import DayCounts


@dataclass(frozen=True)
class ChangeSet:
    """The versions that a run removes and adds, in the working form. It knows no partitions and no formats.

    A version that closes is removed as an open one, and added as a closed one. `write.plan` derives from this what
    to write, and the ledger entry and the result take their counts from it.
    """

    layout: Layout
    removed: DataFrame | None = None
    added: DataFrame | None = None
    # The keys whose versions are removed, or None for all keys; and which of their versions, or None for all.
    keys: DataFrame | None = None
    scope: Column | None = None
    key_range: KeyRange | None = None  # of `keys`, if it is known
    key_count: int | None = None  # an estimate, which only shapes the joins with `keys`
    # The sizes of `removed` and `added`, by the date of `until`. None if they may hold versions whose end is no date.
    turnover: Mapping[dt.date, Turnover] | None = field(default_factory=dict)
    # What the new versions were built from, with `day`, `until` and `present`.
    input_rows: DataFrame | None = None
    added_columns: Sequence[T.StructField] = ()
    widened_columns: Sequence[T.StructField] = ()
    counts: Sequence[DayCounts] = ()
    changed_dates: Sequence[DateRange] = ()  # on which the table now reads differently
    restates: bool = False  # it changes what was said about a loaded date, so cutting the history cannot take it back
    rejects: Rejects | None = None
    erased_keys: int = 0
    erased_versions: int = 0

    def remaining(self, versions: DataFrame, stored: StoredVersions, are_all_open: bool) -> DataFrame:
        """Gives those of the `versions`, from the partitions of `stored`, that are not `removed`.

        Going by key is cheaper than matching versions.
        """
        scope = F.lit(True) if self.scope is None else self.scope
        if self.keys is None:
            return versions.where(~F.coalesce(scope, F.lit(False)))
        is_removed = self.layout.same_key("stored", "affected")
        if not are_all_open:  # a change by key reaches every open version, so the daily path need not look
            is_removed &= scope
        caught, others = sieve.sift(versions, self.keys, self.key_count, stored)
        kept = caught.alias("stored").join(self.keys.alias("affected"), on=is_removed, how="left_anti")
        return kept if others is None else others.unionByName(kept)
