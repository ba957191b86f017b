"""The plan for the day after the last loaded date: versions only close and open."""

from __future__ import annotations

from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.history import carried, sieve
from zipper_spark.history.change_set import ChangeSet
from zipper_spark.history.revision import Revision
from zipper_spark.history.tally import Tally
from zipper_spark.history.work import Work


def obstacle(work: Work) -> str:
    """Says why closing and opening would not give the right table. It is empty if they would."""
    given, layout = work.given, work.layout
    if not work.stored.is_append:
        return "the run changes a loaded date"
    if list(given.days) != [work.stored.first]:
        return "the run changes several dates"
    if given.is_events and layout.validity.grain == "event":
        return "versions start at their events' times"
    if layout.overwritten:
        return "a change to an `overwrite` column opens no version"
    if layout.carried and layout.derived.version:
        return "new versions need a number"
    return ""


def apply(work: Work, revision: Revision) -> ChangeSet:
    """Closes the open versions of the revision's keys, but for those that an event repeats, and opens the new ones."""
    layout, scale, found = work.layout, work.scale, revision.keys
    assert found
    rows = scale.checkpoint(revision.rows)
    opening = rows.where("present")
    if not work.stored.open_count:  # as in a first load, which so needs no join
        return replace(close_and_open(work, opening, work.stored.rows, found.size("changed"), 0, 0), input_rows=rows)

    states = found.rows.select(*layout.key, (F.col("kind") == "changed").alias("present"), "fingerprint")
    stays = F.col("present") & (F.col("fingerprint") == layout.fingerprint(layout.compared))
    candidates = sieve.sift(work.stored.within(found.key_range), states, found.total, work.stored).caught
    met = candidates.join(scale.joinable(states, found.total), on=layout.key, how="inner")
    # Without `fingerprint`, Spark forgets how `stays` was made: see spark/constraints.py.
    met = scale.checkpoint(
        met.select(*layout.key, *layout.slots, *layout.carried, "since", "present", stays.alias("stays"))
    )
    is_staying, is_deleted = F.col("stays"), ~F.col("present")
    staying, closed, deleted = met.select(*map(F.count_if, [is_staying, ~is_staying, is_deleted])).collect()[0]

    if staying:
        staying_keys = scale.joinable(met.where(is_staying).select(*layout.key), staying)
        opening = scale.checkpoint(opening.join(staying_keys, on=layout.key, how="left_anti"))
    change_set = close_and_open(work, opening, met.where(~is_staying), found.size("changed") - staying, closed, deleted)
    return replace(change_set, key_range=found.key_range, input_rows=rows)


def close_and_open(
    work: Work, opening: DataFrame, closing: DataFrame, opened: int, closed: int, deleted: int
) -> ChangeSet:
    """Gives the rows in `opening` a version from the work's day on, and ends the versions in `closing` on that day."""
    if not (opened or closed):
        return work.unchanged()
    layout, columns = work.layout, [*work.layout.key, *work.layout.slots]
    day, never = F.lit(str(work.stored.first)), F.lit(str(work.open_end)).alias("until")
    new, old = opening.select(*columns, day.alias("since"), never), closing.select(*columns, *layout.carried, "since")
    if layout.carried:
        new = carried.with_new_surrogate_keys(new, opened, work.stored)
    versions = ChangeSet(
        layout,
        removed=old.select("*", never),
        added=work.scale.fit(new.unionByName(old.select("*", day.alias("until")))),
        keys=work.scale.joinable(closing.select(*layout.key), closed),
        key_count=closed,
        input_rows=opening.select(*columns, day.alias("day"), never, F.lit(True).alias("present")),
    )
    return work.counted(versions, Tally.of_append(work.stored.first, work.open_end, opened, closed, deleted))
