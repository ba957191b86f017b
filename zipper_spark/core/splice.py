"""Replacing the states of some dates. A day, a rerun, a correction, a backfill and a rollback all end here.

Each version and each input row becomes *marks* on its key's timeline: "from this date the key has these values",
or "from this date it is absent". Old marks inside a window are dropped, the old state is marked again where the
window ends, and versions are read off what is left.
"""

from __future__ import annotations

from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.core.layout import Layout
from zipper_spark.model.calendar import Window

IS_SOUND = "coalesce(since < until, false)"  # other rows, which only adopted tables have, are left as they are


def is_inside(date: str, windows: Sequence[Window], or_at_end: bool = False) -> str:
    """SQL: does the date lie in a window?"""
    before = "<=" if or_at_end else "<"
    if len(windows) == 1:
        return f"({date} >= '{windows[0].first}' AND {date} {before} '{windows[0].resume}')"
    return f"exists({_literal(windows)}, w -> {date} >= w.first AND {date} {before} w.resume)"


def keys_changing_in(versions: DataFrame, windows: Sequence[Window], layout: Layout) -> DataFrame:
    """The keys with a version that starts or ends in a window."""
    return versions.where(f"{is_inside('since', windows)} OR {is_inside('until', windows)}").selectExpr(*layout.key)


def without_sound_versions_of(versions: DataFrame, keys: DataFrame, layout: Layout) -> DataFrame:
    """The versions that a splice of these keys leaves alone."""
    is_spliced = F.expr(f"{layout.same_key('a', 'b')} AND {IS_SOUND}")
    return versions.alias("a").join(keys.alias("b"), is_spliced, "left_anti")


def gather(versions: DataFrame, incoming: DataFrame | None, layout: Layout) -> DataFrame:
    """Stored versions and input rows in one frame.

    An input row holds from its `day` to its `until`, or says that the key is not `present` from that day.
    """
    columns = [*layout.key, *layout.slots]
    old = versions.where(IS_SOUND).selectExpr(*columns, "since", "until", "true AS present", "true AS is_old")
    return old.union(incoming.selectExpr(*columns, "day", "until", "present", "false")) if incoming else old


def splice(gathered: DataFrame, windows: Sequence[Window], layout: Layout, whole_states: bool) -> DataFrame:
    """The keys' new versions. `is_update` says that a version directly follows another.

    With `whole_states` the input is all that holds in the windows. Otherwise it amends the state before them.
    """
    order = f"OVER (PARTITION BY {', '.join(layout.key)} ORDER BY at, present)"
    marks = _marks(gathered, windows, layout, whole_states)
    # Of several marks on one date, the last stands: a version's start outranks its forerunner's end.
    standing = marks.selectExpr("*", f"at <=> lead(at) {order} AS is_outranked").where("NOT is_outranked")
    compared = standing.selectExpr("*", f"lag(state) {order} AS state_before")
    # Neighbours outside the windows are not ours to merge: they may differ in a column that was tracked then.
    is_boundary = f"NOT (state <=> state_before AND {is_inside('at', windows, or_at_end=True)})"
    boundaries = _with_newest_overwrites(compared.selectExpr("*", f"{is_boundary} AS is_boundary"), layout, order)
    spans = boundaries.where("is_boundary").selectExpr(
        *layout.key,
        *layout.slots,
        "at AS since",
        f"coalesce(lead(at) {order}, {layout.validity.open_until}) AS until",
        "state_before IS NOT NULL AS is_update",
        "present",
    )
    return spans.where("present").drop("present")


def _marks(gathered: DataFrame, windows: Sequence[Window], layout: Layout, whole_states: bool) -> DataFrame:
    def mark(at: str, present: str, when: str = "true") -> str:
        return f"named_struct('at', if({when}, {at}, NULL), 'present', {present})"

    own = [
        mark("since", "present", f"NOT (is_old AND {is_inside('since', windows)})"),
        mark("until", "false", f"NOT (is_old AND {is_inside('until', windows)})"),
    ]

    def at_edges(first: str, resume: str) -> list[str]:
        touches = f"is_old AND since < {resume} AND until >= {first}"
        return [mark(resume, f"until > {resume}", touches)] + ([mark(first, "false", touches)] if whole_states else [])

    if len(windows) == 1:  # without a lambda, Spark can compile it
        marks = f"array({', '.join(own + at_edges(*(repr(str(edge)) for edge in windows[0])))})"
    else:
        edges = f"flatten(transform({_literal(windows)}, w -> array({', '.join(at_edges('w.first', 'w.resume'))})))"
        marks = f"concat(array({', '.join(own)}), {edges})"
    return (
        gathered.selectExpr(*layout.key, *layout.slots, f"inline({marks})")
        .where(f"at < {layout.validity.open_until}")
        .selectExpr("*", f"if(present, {layout.fingerprint(layout.tracked)}, NULL) AS state")
    )


def _with_newest_overwrites(marks: DataFrame, layout: Layout, order: str) -> DataFrame:
    if not layout.overwritten:
        return marks
    numbered = marks.selectExpr("*", f"sum(CAST(is_boundary AS int)) {order} AS version")
    version = (
        f"OVER (PARTITION BY {', '.join(layout.key)}, version ORDER BY at "
        "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)"
    )
    return numbered.selectExpr(
        *(f"last({c}) {version} AS {c}" if c in layout.overwritten else c for c in marks.columns)
    )


def _literal(windows: Sequence[Window]) -> str:
    return "array(" + ", ".join(f"named_struct('first', '{w.first}', 'resume', '{w.resume}')" for w in windows) + ")"
