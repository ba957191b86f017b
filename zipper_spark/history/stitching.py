"""A history that is put together from stretches of two: the table as it is, and as an earlier run left it."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.history import carried, timeline
from zipper_spark.history.change_set import ChangeSet
from zipper_spark.history.holds import Holds
from zipper_spark.history.layout import Layout
from zipper_spark.history.stored_versions import StoredVersions
from zipper_spark.history.tally import Tally
from zipper_spark.model.calendar import Day


@dataclass(frozen=True)
class Piece:
    """The days from `first` to `last` of one table. Its state at the end of `last` then holds up to `until`."""

    is_old: bool
    first: dt.date
    last: dt.date
    until: dt.date


def stitched(
    stored: StoredVersions, old: DataFrame, pieces: Sequence[Piece], holds: Holds, loaded: Mapping[dt.date, Day]
) -> ChangeSet:
    """Replaces the stored versions by the pieces. `old` has those of the earlier table that the run may reach."""
    layout, scale, open_end = stored.layout, stored.scale, stored.layout.validity.open_end
    columns = [*layout.key, *layout.slots, *layout.carried, "since", "until"]
    removed, old = (scale.checkpoint(rows.where(layout.is_sound).select(*columns)) for rows in (stored.rows, old))

    sides = old.withColumn("is_old", F.lit(True)).unionByName(removed.withColumn("is_old", F.lit(False)))
    is_seam = F.col("at").isin([str(piece.first) for piece in pieces])
    held = holds.following(None, loaded, layout)
    held = None if held is None else scale.joinable(scale.fit(held))
    points = _points(scale.fit(sides), pieces, layout)
    added = scale.checkpoint(timeline.versions_of(points, is_seam, held, loaded, layout))
    holds.require_undisturbed(added, layout, scale)
    added = carried.with_values(added, removed, stored, former=old)

    counted = Tally.of_replacing(removed, added, layout, scale)
    return ChangeSet(
        layout,
        removed,
        added,
        scope=stored.scope,
        turnover=counted.turnover(),
        changed_dates=counted.changed_dates(open_end),
    )


def _points(versions: DataFrame, pieces: Sequence[Piece], layout: Layout) -> DataFrame:
    listed = ", ".join(
        f"named_struct('is_old', {p.is_old}, 'first', '{p.first}', 'last', '{p.last}', 'until', '{p.until}')"
        for p in pieces
    )
    overlaps = "p.is_old = is_old AND left(since, 10) <= p.last AND until > p.first"
    paired = versions.selectExpr("*", f"explode(filter(array({listed}), p -> {overlaps})) AS piece")
    start, is_cut = "greatest(since, piece.first)", "left(until, 10) > piece.last"
    ends = f"stack(2, {start}, true, true, if({is_cut}, piece.until, until), false, true) AS (at, present, is_stored)"
    return timeline.with_states(paired.selectExpr(*layout.key, *layout.slots, ends), layout)
