"""Finding what changes for which keys: from one snapshot, from many, or from events."""

from __future__ import annotations

import logging
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.history import comparison, sieve, stretches, timeline
from zipper_spark.history.comparison import KeySets
from zipper_spark.history.work import RepeatedKeysError, Work
from zipper_spark.model.calendar import Window

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Revision:
    # The key, the slots, `day`, `until` and `present`: what holds for a key from that day on.
    rows: DataFrame
    # The sets `changed` (with `fingerprint`), `deleted` and `revisited`. None if `rows` are their dates' whole states.
    keys: KeySets | None
    # The key, `day` and `fingerprint` of the present `rows`, if these come from a second read of the source.
    first_read: DataFrame | None = None


def revise(work: Work) -> Revision | None:
    """Compares the input with the stored versions. It gives None if a snapshot changes nothing."""
    if work.given.is_events:
        return _of_events(work)
    return _of_snapshot(work) if len(work.calendar.dates) == 1 else _of_snapshots(work)


def _of_snapshot(work: Work) -> Revision | None:
    """Finds the changed set and the deleted set. A rerun also revisits the keys that the day's last input changed."""
    given, stored, layout = work.given, work.stored, work.layout
    (window,) = work.windows
    key_sets = comparison.daily_sets(given, stored)
    if not stored.is_append:
        key_sets["revisited"] = timeline.keys_changing_in(stored.rows, [window], layout)
    found = comparison.compute(key_sets, stored)
    if found.size("repeated"):
        raise RepeatedKeysError
    if not found.total:
        return None

    day, until = F.lit(str(window.first)).alias("day"), F.lit(str(window.resume)).alias("until")
    changed, rows = found.of_kind("changed"), given.rows
    if stored.count:
        rows = sieve.sift(rows, changed, found.size("changed"), stored).caught
        rows = rows.join(work.scale.joinable(changed, found.size("changed")), on=layout.key, how="left_semi")
    rows = rows.select(*layout.key, *layout.slots, day, until, F.lit(True).alias("present"))
    if found.size("deleted"):
        deletes = found.of_kind("deleted").select(*layout.key, day, until, F.lit(False).alias("present"))
        rows = rows.unionByName(deletes, allowMissingColumns=True)
    return Revision(rows, found, None if given.is_checkpointed else changed.select("*", day))


def _of_snapshots(work: Work) -> Revision:
    """Finds the stretches of dates over which a key's row stays the same, and the first row of each."""
    given, layout, scale, dates, open_end = work.given, work.layout, work.scale, work.calendar.dates, work.open_end
    log.info("Comparing %d snapshots", len(dates))
    fingerprints = scale.in_few_tasks(comparison.fingerprints(given.rows, layout, "day"))
    seen = scale.checkpoint(stretches.dates_of_rows(fingerprints, dates, layout))
    if not given.is_unique and not stretches.repeated_keys(seen, layout).isEmpty():
        raise RepeatedKeysError
    following = zip(dates, [*dates[1:], open_end])
    ends = [min(after, work.calendar.next_staying(day) or open_end) for day, after in following]
    found = scale.checkpoint(stretches.stretches(seen, dates, ends, layout))
    count = found.count()
    log.info("Building history from %s stretches of unchanged rows", f"{count:,}")

    on, firsts = [*layout.key, "day"], given.rows
    if scale.broadcasts(count):  # this join moves into each part of a union, where it spares decoding most rows
        hashes = found.select(F.xxhash64(*on).alias("wanted")).hint("broadcast")
        firsts = scale.in_few_tasks(firsts.join(hashes, F.xxhash64(*on) == F.col("wanted"), "left_semi"))
    rows = firsts.join(scale.joinable(found, count), on, "inner")
    return Revision(rows, None, None if given.is_checkpointed else found)


def _of_events(work: Work) -> Revision:
    """Takes each key's state at the end of each day. It holds until further notice, or until a snapshot that stays."""
    given, stored, layout, windows = work.given, work.stored, work.layout, work.windows
    key_sets = {
        "changed": comparison.fingerprints(given.rows.where("present"), layout),
        "deleted": given.rows.where("NOT present").select(*layout.key),
    }
    if not stored.is_append and given.has_all_keys:
        # Each date's counts build on the last, so they need the keys that change between the windows too.
        span = Window(windows[0].first, windows[-1].resume)
        key_sets["revisited"] = timeline.keys_changing_in(stored.rows, [span], layout)
    rows = given.rows.selectExpr("*", f"{timeline.end_of_window('day', windows)} AS until")
    return Revision(rows, comparison.compute(key_sets, stored))
