"""Versions that start at their row's `updated_at`, or at the time of their snapshot.

No plan knows of this. A start follows from the row, its loaded date and the loaded date before. So the stored starts
and ends are first put back on the midnight of the date that brought them, which gives the *dated* form. The plans and
the guards work on that, and their versions then get their times by the dates as the run leaves them.

For a later snapshot of a date, what the earlier ones have brought is *parked* at the end of the day before.
"""

from __future__ import annotations

import datetime as dt
import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from zipper_spark.errors import OutOfOrderError
from zipper_spark.history import carried, faults, sieve
from zipper_spark.history.change_set import ChangeSet
from zipper_spark.history.layout import Layout
from zipper_spark.history.stored_starts import is_on
from zipper_spark.history.stored_versions import StoredVersions
from zipper_spark.history.tally import Tally
from zipper_spark.history.time_values import fault_of_row_time, time_in
from zipper_spark.model.dates import days_between
from zipper_spark.model.time_column import TimeColumn
from zipper_spark.model.timing import Span
from zipper_spark.results import describe_keys
from zipper_spark.spark import sql

_PARKED = " ~"  # after a date, it sorts behind all of its moments
_EARLIEST = "0001-01-02"  # a row's time before this stands for "unknown"
_SPANS = (
    "array<struct<on_day: string, owner: string, after: bigint, last: bigint, at: bigint, name: string, "
    "is_later: boolean>>"
)


@dataclass(frozen=True)
class StartTimes:
    """The spans of the snapshots that a run may reach. Without any, it changes nothing."""

    before: Sequence[Span] = ()
    after: Sequence[Span] = ()
    zone: str = ""
    former: Sequence[Span] = ()  # of the table from which an undo takes versions

    @property
    def are_used(self) -> bool:
        return bool(self.before or self.after or self.former)

    def first_day(self, first: dt.date) -> dt.date:
        """Gives the first day on which a run that begins with that date may move the end of a version."""
        return min([first, *(span.first_day or first for span in (*self.before, *self.after, *self.former))])

    def dated(self, stored: StoredVersions, first: dt.date) -> StoredVersions:
        """Gives the versions as the plans see them, in a run that begins with the date `first`."""
        if not self.are_used:
            return stored
        rows = stored.scale.fit(in_dated_form(stored.rows, self.before, stored.layout))
        rows = stored.scale.checkpoint(rows) if stored.scale.is_small and self.before else rows
        return replace(stored, layout=stored.layout.without_carried(), rows=rows, first=first)

    def timed(self, change_set: ChangeSet, stored: StoredVersions, former: DataFrame | None = None) -> ChangeSet:
        """Turns a change to the dated form into one to the table. For `former`, see `carried.with_values`."""
        if not self.are_used:
            return change_set
        layout, scale = stored.layout, stored.scale
        change_set = self._with_moved_keys(replace(change_set, layout=layout, scope=stored.scope), stored)
        if change_set.added is None:
            return change_set
        removed = stored.rows
        if change_set.keys is not None:
            sifted = sieve.sift(stored.within(change_set.key_range), change_set.keys, change_set.key_count, stored)
            removed = sifted.caught.join(change_set.keys, layout.key, "left_semi")
        removed = scale.checkpoint(removed.where(layout.is_sound).select(*_columns(layout), *layout.carried))
        added = scale.checkpoint(self._with_times(scale.fit(change_set.added.select(*_columns(layout))), layout))
        added = carried.with_values(added, removed, stored, former)
        counted = Tally.of_replacing(removed, added, layout, scale)
        changed_dates = counted.changed_dates(layout.validity.open_end)
        return replace(
            change_set, removed=removed, added=added, turnover=counted.turnover(), changed_dates=changed_dates
        )

    def require_times(self, input_rows: DataFrame, column: str, layout: Layout) -> None:
        """Refuses an input whose `updated_at` is no time."""
        (slot,) = layout.slots_of([column])
        if not isinstance(layout.slots[slot].dataType, T.TimestampType):
            fault = fault_of_row_time(slot, layout.slots[slot], self.zone)
            faults.refuse_any("The input", input_rows.where("present"), [fault])

    def require_known_times(
        self, added: DataFrame, known: DataFrame, loaded: Collection[dt.date], layout: Layout
    ) -> None:
        """Refuses a start that needs a time which an untracked column has not kept.

        Both frames are dated. The starts on the `loaded` dates come from the run's input.
        """
        untracked = {name.lower() for name in layout.columns.without(layout.names_of(layout.tracked)).names}
        spans = [span for span in self.after if span.column in untracked and span.date not in loaded]
        if not spans:
            return
        time = layout.fingerprint(layout.slots_of(sorted({span.column for span in spans}))).alias("time")
        starts = added.where(is_on("since", [span.date for span in spans]) & (F.length("since") == 10))
        unknown = starts.select(*layout.key, *layout.key_slots, "since", time).join(
            known.select(*layout.key, "since", time), [*layout.key, "since", "time"], "left_anti"
        )
        for (day,) in unknown.select("since").orderBy("since").take(1):
            raise OutOfOrderError(
                f"Keys would get a new version on {day}, for example {describe_keys(layout.sample_keys(unknown))}. "
                f"{spans[0].column!r} is not tracked, so the table has not kept the time that their rows had then. "
                f"Nothing was changed. Load the dates up to {day} again in one `backfill`."
            )

    def changes_within(self, span: Span, versions: DataFrame, layout: Layout) -> bool:
        """Tells whether a stored version starts or ends on the span's date, after the span has begun."""
        moment = _moment(str(span.after), layout)
        tests = (f"(left({end}, 10) = '{span.date}' AND {end} > {moment})" for end in ("since", "until"))
        return not versions.where(" OR ".join(tests)).isEmpty()

    def _with_moved_keys(self, change_set: ChangeSet, stored: StoredVersions) -> ChangeSet:
        """Adds the keys that only move their start, because another date now comes before the one that brought it."""
        layout, scale, bounds = stored.layout, stored.scale, {span.date: span.after for span in self.before}
        has_all_keys = change_set.added is not None and change_set.keys is None
        if has_all_keys or all(bounds.get(span.date, span.after) == span.after for span in self.after):
            return change_set
        sound = stored.rows.where(layout.is_sound).withColumn("stored_since", F.col("since"))
        dated = in_dated_form(sound, self.before, layout)
        keys = self._with_starts(dated, layout).where("start != stored_since").select(*layout.key)
        if change_set.keys is not None:
            keys = keys.join(change_set.keys, layout.key, "left_anti")
        keys = scale.checkpoint(keys)
        if not (count := keys.count()):
            return change_set
        added = dated.join(scale.joinable(keys, count), layout.key, "left_semi").select(*_columns(layout))
        if change_set.added is not None and change_set.keys is not None:
            added = added.unionByName(change_set.added.select(*_columns(layout)))
            keys = scale.checkpoint(keys.unionByName(change_set.keys))
        return replace(change_set, added=added, keys=scale.joinable(keys), key_range=None)

    def _with_starts(self, versions: DataFrame, layout: Layout) -> DataFrame:
        """Adds `start` to dated versions."""
        bounds = _bounds(versions.sparkSession, self.after, layout, has_all_days=False)
        columns = sorted({span.column for span in self.after if span.column})
        times = "".join(
            f"WHEN {sql.text(name)} THEN {time_in(T.StructField(slot, layout.slots[slot].dataType), self.zone)} "
            for name, slot in zip(columns, layout.slots_of(columns))
        )
        rows = versions.join(bounds, F.col("since") == F.col("on_day"), "left")
        rows = rows.withColumn("micros", F.expr(f"unix_micros(CASE name {times}END)" if times else "bigint(NULL)"))
        rows = rows.withColumn("micros", F.expr("if(micros > last_micros, last_micros, micros)"))
        rows = rows.withColumn("moment", F.expr(_moment("micros", layout)))
        start = (
            "CASE WHEN owner IS NULL THEN since WHEN moment IS NULL THEN coalesce(at, since) "
            f"WHEN moment > coalesce(after, '{_EARLIEST}') THEN moment WHEN is_later THEN at ELSE since END"
        )
        # An adopted date keeps its own later starts, which this one must not pass.
        return rows.selectExpr(*versions.columns, f"{start} AS start").withColumn(
            "start", F.expr("if(start < until, start, since)")
        )

    def _with_times(self, versions: DataFrame, layout: Layout) -> DataFrame:
        rows = self._with_starts(versions, layout)
        ends = _bounds(versions.sparkSession, self.after, layout, has_all_days=False).select("on_day", "at")
        following = F.lead(F.struct("since", "start")).over(Window.partitionBy(*layout.key).orderBy("since"))
        rows = rows.join(ends, F.col("until") == F.col("on_day"), "left").withColumn("next", following)
        rows = rows.withColumn("until", F.expr("if(next.since = until, next.start, coalesce(at, until))"))
        return rows.selectExpr(
            *layout.key, *layout.slots, f"{_unparked('start')} AS since", f"{_unparked('until')} AS until"
        )


def in_dated_form(versions: DataFrame, spans: Sequence[Span], layout: Layout) -> DataFrame:
    """Puts the starts and the ends that lie in the spans on the midnight of their dates."""
    if not spans:
        return versions
    lowest = max((str(span.date) for span in spans if span.first_day is None), default="")
    for end in ("since", "until"):
        bounds = _bounds(versions.sparkSession, spans, layout, has_all_days=True)
        parked = f"concat(string(date_sub(date(owner), 1)), '{_PARKED}', {end})"
        value = f"CASE WHEN owner IS NULL OR {end} > last THEN {end} WHEN {end} <= after THEN {parked} ELSE owner END"
        day = F.expr(f"if({end} < '{lowest}', '{lowest}', left({end}, 10))")
        joined = versions.join(bounds, day == F.col("on_day"), "left")
        versions = joined.withColumn(end, F.expr(value)).select(*versions.columns)
    return versions


def _bounds(spark: SparkSession, spans: Sequence[Span], layout: Layout, has_all_days: bool) -> DataFrame:
    """Gives a row for each span's date, or for each of its days, with its instants as moments."""
    listed = [
        {"on_day": str(day), "owner": str(span.date), "name": span.column, **span._asdict()}
        for span in spans
        for day in days_between((has_all_days and span.first_day) or span.date, span.date)
    ]
    rows = spark.range(0, 1, 1, 1).select(F.inline(F.from_json(F.lit(json.dumps(listed, default=str)), _SPANS)))
    moments = (f"{_moment(name, layout)} AS {name}" for name in ("after", "last", "at"))
    return rows.selectExpr("on_day", "owner", "name", "is_later", "last AS last_micros", *moments).hint("broadcast")


def _moment(microseconds: str, layout: Layout) -> str:
    start = layout.validity.start
    assert isinstance(start, TimeColumn)
    return f"if({microseconds} IS NULL, NULL, {start.moment_of(f'timestamp_micros({microseconds})')})"


def _unparked(moment: str) -> str:
    return f"substring_index({moment}, '{_PARKED}', -1)"


def _columns(layout: Layout) -> list[str]:
    return [*layout.key, *layout.slots, "since", "until"]
