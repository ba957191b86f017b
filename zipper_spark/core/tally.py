"""What a splice did, from one small aggregate by date."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F

from zipper_spark.core.layout import Layout
from zipper_spark.model.dates import ONE_DAY, DateRange
from zipper_spark.planning.scale import Scale
from zipper_spark.results import DayCounts


def by_date(gathered: DataFrame, spliced: DataFrame, layout: Layout, scale: Scale) -> DataFrame:
    """One row for each date on which an old or a new version starts or ends.

    A version that is both old and new cancels out of the two XOR sums, so they are non-zero only where
    something really changed.
    """
    row = f"{layout.fingerprint(layout.slots)} AS row"
    before = gathered.selectExpr(row, "since", "until", "if(is_old, -1, 0) AS sign", "false AS is_update")
    both = before.union(spliced.selectExpr(row, "since", "until", "1", "is_update"))
    edges = scale.fit(both).selectExpr("*", "stack(2, since, true, until, false) AS (date, is_start)")
    return edges.groupBy("date").agg(
        F.expr("count_if(sign = 1 AND is_start) AS starts"),
        F.expr("count_if(sign = 1 AND NOT is_start) AS ends"),
        F.expr("count_if(is_update AND is_start) AS updates"),
        F.expr("sum(if(is_start, 0, sign)) AS growth"),
        F.expr("bit_xor(if(sign = 0 OR is_start, 0, xxhash64(row, since))) AS partition_sum"),
        F.expr("bit_xor(if(sign = 0, 0, row)) AS state_sum"),
    )


@dataclass(frozen=True)
class Tally:
    rows: Mapping[dt.date, Row]  # of `by_date`, in date order

    @classmethod
    def of(cls, rows: Sequence[Row]) -> Tally:
        return cls({dt.date.fromisoformat(row["date"]): row for row in sorted(rows, key=lambda row: row["date"])})

    def growth(self) -> dict[dt.date, int]:
        """For each `until` whose versions changed: how many more there are now."""
        return {date: row["growth"] for date, row in self.rows.items() if row["growth"] or row["partition_sum"]}

    def new_versions(self, until: dt.date) -> int:
        return int(self.rows[until]["ends"])

    def day_counts(self, duplicates: Mapping[dt.date, int], keys_before: int) -> list[DayCounts]:
        """The counts for the dates in `duplicates`, given the number of keys just before the first."""
        counts, keys, first = [], keys_before, min(duplicates)
        for date in sorted(date for date in {*duplicates, *self.rows} if date >= first):
            row = self.rows.get(date)
            starts, ends, updates = (row["starts"], row["ends"], row["updates"]) if row else (0, 0, 0)
            if date in duplicates:
                counts.append(DayCounts(date, starts - updates, updates, ends - updates, keys - ends, duplicates[date]))
            keys += starts - ends
        return counts

    def changed_dates(self, open_end: dt.date) -> list[DateRange]:
        """The dates whose as-of answer differs."""
        ranges, difference, first = [], 0, None
        for date, row in self.rows.items():
            difference ^= row["state_sum"]
            if difference and first is None:
                first = date
            elif not difference and first is not None:
                ranges.append(DateRange(first, None if date == open_end else date - ONE_DAY))
                first = None
        return ranges
