"""The counts of a run, for every plan: from one small aggregate by date."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from operator import xor
from typing import NamedTuple

from pyspark.sql import DataFrame, Row, Window
from pyspark.sql import functions as F

from zipper_spark.history.layout import Layout
from zipper_spark.history.scale import Scale
from zipper_spark.model.dates import ISO, ONE_DAY, DateRange
from zipper_spark.results import DayCounts


def edges(gathered: DataFrame, spliced: DataFrame, layout: Layout) -> DataFrame:
    """Gives two rows for each version, at the `date` of its start and of its end.

    `sign` is -1 for old ones, 1 for new.
    """
    validity, since, until = layout.validity, F.col("since"), F.col("until")
    first, last = validity.date_of("since"), validity.date_of("until")
    if validity.has_times:  # the counts compare the ends of two days, whatever happened between them
        earlier = Window.partitionBy(*layout.key).orderBy(since).rowsBetween(Window.unboundedPreceding, -1)
        last_end = F.max(F.when(layout.spans_a_midnight, last)).over(earlier)
        spliced = spliced.withColumn("is_update", first.eqNullSafe(last_end))
    values = F.xxhash64(layout.fingerprint(layout.slots), *layout.carried).alias("values")
    details = (F.xxhash64(since, until) if validity.has_times else F.xxhash64(since)).alias("details")
    # Input rows count for nothing, but their dates appear.
    old_sign = F.when(F.col("is_old"), -1).otherwise(0).alias("sign")
    old = gathered.select(values, since, until, details, old_sign, F.lit(False).alias("is_update"))
    new = spliced.select(values, since, until, details, F.lit(1).alias("sign"), "is_update")
    both_ends = F.stack(F.lit(2), first, since, F.lit(True), last, until, F.lit(False)).alias(
        "date", "moment", "is_start"
    )
    is_counted = layout.spans_a_midnight.alias("is_counted")
    return old.unionByName(new).select("values", "details", "sign", "is_update", is_counted, both_ends)


def by_date(edges: DataFrame) -> DataFrame:
    """Gives one row for each date on which a version starts or ends.

    A version that is both old and new cancels out of the XOR sums, so they are non-zero only where something
    really changed.
    """
    sign, is_start, is_end = F.col("sign"), F.col("is_start"), ~F.col("is_start")
    is_counted, is_within_day = F.col("is_counted"), F.col("moment") != F.col("date")
    is_new, is_old, is_version = sign == 1, sign == -1, sign != 0
    return edges.groupBy("date").agg(
        F.count_if(is_new & is_start & is_counted).alias("starts"),
        F.count_if(is_new & is_end & is_counted).alias("ends"),
        F.count_if(is_new & is_end).alias("new_ends"),
        F.count_if(is_old & is_end).alias("old_ends"),
        F.count_if(F.col("is_update") & is_start & is_counted).alias("updates"),
        F.bit_xor(F.when(is_version & is_end, F.xxhash64("values", "details")).otherwise(0)).alias("ends_difference"),
        F.bit_xor(F.when(is_version, F.col("values")).otherwise(0)).alias("state_difference"),
        F.bit_xor(F.when(is_version & is_within_day, F.xxhash64("values", "moment")).otherwise(0)).alias(
            "time_difference"
        ),
    )


@dataclass(frozen=True)
class Turnover:
    """Of the versions that share the date of their `until`: how many a run removes, and how many it adds."""

    removed: int
    added: int
    is_change: bool = True  # False if it adds just what it removes


class Movement(NamedTuple):
    """What starts and ends on one date. `by_date` says how each number is made."""

    starts: int = 0
    ends: int = 0
    new_ends: int = 0
    old_ends: int = 0
    updates: int = 0
    ends_difference: int = 0
    state_difference: int = 0
    time_difference: int = 0


@dataclass(frozen=True)
class Tally:
    """The movements of a run's keys. The counts, the turnover and the changed dates all follow from it."""

    movements: Mapping[dt.date, Movement] = field(default_factory=dict)  # in date order

    @classmethod
    def of_splice(cls, rows: Sequence[Row]) -> Tally:
        """Takes the rows of `by_date`."""
        return cls({dt.date.fromisoformat(date): Movement(*numbers) for date, *numbers in sorted(rows)})

    @classmethod
    def of_replacing(cls, removed: DataFrame, added: DataFrame, layout: Layout, scale: Scale) -> Tally:
        """Gives the tally of versions that take the place of others."""
        both = edges(removed.withColumn("is_old", F.lit(True)), added, layout)
        return cls.of_splice(by_date(scale.fit(both)).collect())

    @classmethod
    def of_append(cls, day: dt.date, open_end: dt.date, opened: int, closed: int, deleted: int) -> Tally:
        """Gives the tally of a new last day, on which `deleted` of the `closed` versions get no successor."""
        that_day = Movement(starts=opened, ends=closed, new_ends=closed, updates=closed - deleted, state_difference=1)
        return cls({day: that_day, open_end: Movement(new_ends=opened, old_ends=closed, ends_difference=1)})

    def turnover(self) -> dict[dt.date, Turnover]:
        return {
            until: Turnover(
                moved.old_ends, moved.new_ends, moved.old_ends != moved.new_ends or moved.ends_difference != 0
            )
            for until, moved in self.movements.items()
            if moved.old_ends or moved.new_ends
        }

    def keys_before(self, day: dt.date, open_before: int, open_end: dt.date) -> int:
        """Counts the keys just before `day` back from the open versions. It needs all keys that change from then on."""
        keys = open_before
        for date, moved in self.movements.items():
            if date == open_end:
                keys += moved.ends - moved.old_ends
            elif date >= day:
                keys -= moved.starts - moved.ends
        return keys

    def growth(self, first: dt.date, day: dt.date) -> int:
        """Counts the keys that are gained from `first` on, and before `day`."""
        return sum(moved.starts - moved.ends for date, moved in self.movements.items() if first <= date < day)

    def day_counts(self, duplicates: Mapping[dt.date, int], keys_before: int) -> list[DayCounts]:
        """Gives the counts for the dates in `duplicates`, from the number of keys just before the first."""
        counts, keys, first = [], keys_before, min(duplicates)
        for date in sorted(date for date in {*duplicates, *self.movements} if date >= first):
            moved = self.movements.get(date, Movement())
            if date in duplicates:
                inserted, deleted = moved.starts - moved.updates, moved.ends - moved.updates
                counts.append(DayCounts(date, inserted, moved.updates, deleted, keys - moved.ends, duplicates[date]))
            keys += moved.starts - moved.ends
        return counts

    def has_changes_between(self, first: dt.date, last: dt.date) -> bool:
        """Tells whether a new version starts or ends after `first`, and before `last`."""
        return any(first < date < last and (moved.starts or moved.ends) for date, moved in self.movements.items())

    def changed_dates(self, open_end: dt.date) -> list[DateRange]:
        """Lists the dates on which some key, at some time of day, has other values, another number or surrogate key."""
        differences = accumulate((moved.state_difference for moved in self.movements.values()), xor)
        steps = zip(self.movements, differences, (moved.time_difference for moved in self.movements.values()))
        return _ranges(steps, open_end)


def dates_held(versions: DataFrame, layout: Layout) -> list[DateRange]:
    """Lists the dates on which any of them holds, at some time of day."""
    ends = versions.where(layout.is_sound).selectExpr("stack(2, since, 1, until, -1) AS (moment, sign)")
    per_date = ends.groupBy(F.expr("left(moment, 10)")).agg(F.sum("sign"), F.expr("count_if(length(moment) > 10)"))
    open_end = layout.validity.open_end
    rows = sorted((ISO.read(date) or dt.date.max, change, within) for date, change, within in per_date.collect())
    holding = accumulate(change for _, change, _ in rows)
    return _ranges(((min(date, open_end), n, within) for (date, _, within), n in zip(rows, holding)), open_end)


def _ranges(steps: Iterable[tuple[dt.date, int, int]], open_end: dt.date) -> list[DateRange]:
    """Joins steps into ranges.

    Each has a date, whether the days count from its end on, and whether it counts itself.
    """
    ranges: list[DateRange] = []
    for date, goes_on, counts_itself in steps:
        if date == open_end:
            break
        first = ranges.pop().first if ranges and ranges[-1].last in (None, date - ONE_DAY) else date
        if goes_on or counts_itself or first < date:
            ranges.append(DateRange(first, None if goes_on else date if counts_itself else date - ONE_DAY))
    return ranges


def difference(before: DataFrame, after: DataFrame, layout: Layout) -> DataFrame:
    """Counts, in one row, the keys that are inserted, updated and deleted."""
    state = layout.fingerprint(layout.tracked)
    old, new = F.col("old"), F.col("new")
    pairs = before.select(*layout.key, state.alias("old")).join(
        after.select(*layout.key, state.alias("new")).hint("merge"), layout.key, "full"
    )
    return pairs.select(F.count_if(old.isNull()), F.count_if(old != new), F.count_if(new.isNull()))
