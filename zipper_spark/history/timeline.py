"""Replacing the states of some dates: a rerun, a correction, a backfill, a change batch or a rollback.

Each version and each input row becomes *points* on its key's timeline: "from this date the key has these values",
or "from this date it is absent". Old points inside a window are dropped, the old state is set again where the
window ends, and versions are read off what is left.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection, Mapping, Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import Window as Over
from pyspark.sql import functions as F

from zipper_spark.history import holds, stored_starts
from zipper_spark.history.layout import Layout
from zipper_spark.model.calendar import Day, Window


def is_inside(date: str, windows: Sequence[Window], or_at_end: bool = False) -> Column:
    """Tests whether the column `date` lies in a window."""
    before = "<=" if or_at_end else "<"
    if len(windows) == 1:  # without a lambda, Spark can compile it
        return F.expr(f"{date} >= '{windows[0].first}' AND {date} {before} '{windows[0].resume}'")
    return F.expr(f"exists({_as_array(windows)}, w -> {date} >= w.first AND {date} {before} w.resume)")


def end_of_window(date: str, windows: Sequence[Window]) -> str:
    """Gives SQL for the end of the window in which the column `date` lies."""
    return "CASE " + " ".join(f"WHEN {date} < '{window.resume}' THEN '{window.resume}'" for window in windows) + " END"


def keys_changing_in(versions: DataFrame, windows: Sequence[Window], layout: Layout) -> DataFrame:
    """Finds the keys with a version that starts or ends in a window."""
    starts_inside, ends_inside = is_inside("since", windows), is_inside("until", windows)
    return versions.where(starts_inside | ends_inside).select(*layout.key)


def gather(versions: DataFrame, incoming: DataFrame, layout: Layout) -> DataFrame:
    """Puts stored versions and input rows in one frame, told apart by `is_old`.

    An input row holds from its `day` to its `until`, or says that the key is not `present` from that day.
    """
    columns, yes, no = [*layout.key, *layout.slots], F.lit(True), F.lit(False)
    old = versions.where(layout.is_sound).select(
        *columns, *layout.carried, "since", "until", yes.alias("present"), yes.alias("is_old")
    )
    new = incoming.select(*columns, F.col("day").alias("since"), "until", "present", no.alias("is_old"))
    return old.unionByName(new, allowMissingColumns=True)


def spliced(
    gathered: DataFrame,
    windows: Sequence[Window],
    layout: Layout,
    whole_states: bool,
    keeps_times: Collection[dt.date] = (),
    held: DataFrame | None = None,
    staying: Mapping[dt.date, Day] | None = None,
) -> DataFrame:
    """Gives the keys' new versions. `is_update` says that a version directly follows another.

    With `whole_states` the input is all that holds in the windows. Otherwise it amends the state before them.
    For the dates in `keeps_times`, see `stored_starts`, and for `held`, see `holds`.
    """
    points = _points(gathered, windows, layout, whole_states, keeps_times)
    if keeps_times:
        points = stored_starts.with_stored_times(points, F.col("is_stored") & is_inside("at", windows), layout)
    # Neighbours outside the windows are not ours to merge: they may differ in a column that was tracked then.
    return versions_of(points, is_inside("left(at, 10)", windows, or_at_end=True), held, staying or {}, layout)


def versions_of(
    points: DataFrame, may_merge: Column, held: DataFrame | None, loaded: Mapping[dt.date, Day], layout: Layout
) -> DataFrame:
    """Reads versions off the points. One that repeats the state before it starts none, where it `may_merge`."""
    in_order = Over.partitionBy(*layout.key).orderBy("at", "present")
    at, next_at, date = F.col("at"), F.lead("at").over(in_order), layout.validity.date_of("at")
    points = holds.deferred(points, held, layout)
    if layout.validity.has_times:
        # A key that changes during the day after a window keeps its new state until then, and not just to midnight.
        changes_that_day = F.max("is_stored").over(Over.partitionBy(*layout.key, date))
        if several := [date for date, day in loaded.items() if day.timing.has_several]:
            changes_that_day &= ~stored_starts.is_on("at", several)  # their first snapshot has told the state
        points = points.withColumn("is_needed", F.col("is_stored") | ~changes_that_day).where("is_needed")

    # Of several points on one date, the last stands: a version's start outranks its forerunner's end.
    standing = points.withColumn("is_outranked", at.eqNullSafe(next_at)).where(~F.col("is_outranked"))

    state, previous_state = F.col("state"), F.col("previous_state")
    repeats_previous = state.eqNullSafe(previous_state) & (may_merge | F.col("ends_hold"))
    compared = standing.withColumn("previous_state", F.lag(state).over(in_order))
    compared = _with_newest_overwrites(compared.withColumn("is_boundary", ~repeats_previous), layout)

    until = F.coalesce(next_at, F.lit(layout.validity.open_end.isoformat()))
    spans = compared.where("is_boundary").withColumn("until", until).where("present")
    return spans.select(
        *layout.key, *layout.slots, at.alias("since"), "until", previous_state.isNotNull().alias("is_update")
    )


def _points(
    gathered: DataFrame, windows: Sequence[Window], layout: Layout, whole_states: bool, keeps_times: Collection[dt.date]
) -> DataFrame:
    """Gives the key, the slots, `at`, `present`, and `state`: the tracked values' fingerprint, or NULL if absent.

    `is_stored` says that the point is the start or the end of an old version.
    """
    since, until, is_old, absent = F.col("since"), F.col("until"), F.col("is_old"), F.lit(False)

    def point(at: Column, present: Column, applies: Column, is_stored: Column = absent) -> Column:
        return F.struct(F.when(applies, at).alias("at"), present.alias("present"), is_stored.alias("is_stored"))

    def points_at_edges(first: Column, resume: Column) -> Column:
        touches_window = is_old & (since < resume) & (until >= first)
        resumed = point(resume, until > resume, touches_window)
        return F.array(resumed, point(first, absent, touches_window)) if whole_states else F.array(resumed)

    def stays(end: str) -> Column:
        return ~(is_old & is_inside(end, windows)) | stored_starts.is_on(end, keeps_times)

    own = F.array(point(since, F.col("present"), stays("since"), is_old), point(until, absent, stays("until"), is_old))
    if len(windows) == 1:  # without a lambda, Spark can compile it
        edges = points_at_edges(F.lit(windows[0].first.isoformat()), F.lit(windows[0].resume.isoformat()))
    else:
        edges = F.flatten(F.transform(F.expr(_as_array(windows)), lambda w: points_at_edges(w["first"], w["resume"])))
    return with_states(gathered.select(*layout.key, *layout.slots, F.inline(F.concat(own, edges))), layout)


def with_states(points: DataFrame, layout: Layout) -> DataFrame:
    is_dated = F.col("at") < layout.validity.open_end.isoformat()  # a point that does not apply has no date
    state = F.when(F.col("present"), layout.fingerprint(layout.tracked))
    return points.where(is_dated).withColumn("state", state)


def _with_newest_overwrites(points: DataFrame, layout: Layout) -> DataFrame:
    """Gives each point the last values of its version in the `overwrite` columns."""
    if not layout.overwritten:
        return points
    in_order = Over.partitionBy(*layout.key).orderBy("at", "present")
    numbered = points.withColumn("version", F.sum(F.col("is_boundary").cast("int")).over(in_order))
    version = Over.partitionBy(*layout.key, "version").orderBy("at")
    whole_version = version.rowsBetween(Over.unboundedPreceding, Over.unboundedFollowing)
    return numbered.withColumns({slot: F.last(slot).over(whole_version) for slot in layout.overwritten})


def _as_array(windows: Sequence[Window]) -> str:
    return "array(" + ", ".join(f"named_struct('first', '{w.first}', 'resume', '{w.resume}')" for w in windows) + ")"
