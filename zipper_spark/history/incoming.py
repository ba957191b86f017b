"""A run's input, once it is screened and in the working form."""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.errors import ZipperError
from zipper_spark.history.events.log_order import Landmarks
from zipper_spark.history.layout import Layout
from zipper_spark.history.ordering import OrderColumn
from zipper_spark.history.scale import Scale
from zipper_spark.model.calendar import Day


@dataclass(frozen=True)
class Rejects:
    """The rows of an input that break a rule, or that `bad_rows: hold` has set aside."""

    rows: DataFrame  # the key and its slots, `day`, `event`, `rule`, `row` and `is_held`: one for each row and rule
    counts: Mapping[tuple[dt.date, str], int]  # for each date and rule
    held: Mapping[dt.date, int]  # rows, on the dates that have any
    input_rows: Mapping[dt.date, int]
    held_keys: DataFrame | None  # the key and its slots, `day` and `event`, each once

    @property
    def dates(self) -> frozenset[dt.date]:
        return frozenset(date for date, _ in self.counts)


@dataclass(frozen=True)
class Input:
    """Input rows in the working form, with `day` and `present`."""

    rows: DataFrame
    layout: Layout
    days: dict[dt.date, Day]
    is_events: bool
    order_by: Sequence[OrderColumn] = ()
    is_checkpointed: bool = False  # the source is read only once
    is_unique: bool = False
    duplicates: dict[dt.date, int] = field(default_factory=dict)
    conflicts: dict[dt.date, ZipperError] = field(default_factory=dict)
    events: int = 0
    has_all_keys: bool = True  # False if a replay has only the keys whose history may change
    erased_rows: DataFrame | None = None  # those that were left out
    faulty: DataFrame | None = None  # the rows that `bad_rows: hold` sets aside, each with its `fault`
    rejects: Rejects | None = None  # once history/bad_rows.py has judged it, if there are any
    # What comes with events: see operations/replay.py, and for `floor`, history/events/positions.py.
    landmarks: Landmarks = field(default_factory=Landmarks)
    consulted: Collection[dt.date] = ()
    new_batches: Collection[dt.date] | None = None  # the landing dates that the run accepts, if not those of `days`
    snapshots: Input | None = None
    floor: str = ""
    # What became of them: the events that were applied, and the states that keep a value which they never had.
    applied: DataFrame | None = None
    incomplete: DataFrame | None = None

    @property
    def own_dates(self) -> Collection[dt.date]:
        """Lists the dates whose input is new. That of the others was judged when it was accepted."""
        return self.days.keys() if self.new_batches is None else self.new_batches

    @property
    def duplicates_by_date(self) -> dict[dt.date, int]:
        """Counts the duplicates of each of its dates, in order."""
        return {day: self.duplicates.get(day, 0) for day in self.days}

    def count_erased_rows(self) -> int:
        """Counts the erased keys' rows in the input of its own dates. A replay reads others too."""
        if self.erased_rows is None:
            return 0
        is_own = F.col("landed" if self.is_events else "day").isin(list(map(str, self.days)))
        return self.erased_rows.where(is_own).count()

    def with_faulty(self, rows: DataFrame) -> Input:
        faulty = rows if self.faulty is None else self.faulty.unionByName(rows, allowMissingColumns=True)
        return replace(self, faulty=faulty)

    def checkpointed(self, scale: Scale) -> Input:
        return self if self.is_checkpointed else replace(self, rows=scale.checkpoint(self.rows), is_checkpointed=True)
