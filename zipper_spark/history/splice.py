"""The plan that suits every run: the affected keys' versions are read off their timelines again."""

from __future__ import annotations

import datetime as dt

from zipper_spark.history import carried, sieve, tally, timeline
from zipper_spark.history.change_set import ChangeSet
from zipper_spark.history.revision import Revision
from zipper_spark.history.stored_starts import Standing, with_stored_starts
from zipper_spark.history.tally import Tally
from zipper_spark.history.work import Work
from zipper_spark.model.dates import ONE_DAY


def apply(work: Work, revision: Revision) -> ChangeSet:
    """Replaces the versions of the revision's keys, from the day before the work's first date on."""
    stored, layout, scale, standing = work.stored, work.layout, work.scale, _standing(work)
    old, keys, count, key_range = stored.rows, None, None, None
    if found := revision.keys:
        count, key_range = found.total, found.key_range
        keys = scale.joinable(found.rows.select(*layout.key), count)
        old = sieve.sift(stored.within(key_range), keys, count, stored).caught.join(keys, layout.key, "left_semi")

    gathered = scale.checkpoint(timeline.gather(old, revision.rows, layout))
    removed = gathered.where("is_old")
    own_holds = work.given.rejects.held_keys if work.given.rejects and not work.given.is_events else None
    held = work.holds.following(own_holds, {*work.calendar.loaded, *work.calendar.dates}, layout)
    held = None if held is None else scale.joinable(scale.fit(held))
    staying = {date: work.calendar.loaded[date] for date in work.calendar.staying}
    added = scale.checkpoint(
        timeline.spliced(gathered, work.windows, layout, keys is None, standing.with_times, held, staying)
    )
    work.holds.require_undisturbed(added, layout, scale)
    if (layout.retired or standing.taken_over) and not stored.is_append:
        added = scale.checkpoint(with_stored_starts(added, scale.joinable(removed), standing, layout))
    added = carried.with_values(added, removed, stored)

    input_rows = gathered.where("NOT is_old").withColumnRenamed("since", "day")
    versions = ChangeSet(layout, removed, added, keys, key_range=key_range, key_count=count, input_rows=input_rows)
    movements = tally.by_date(scale.fit(tally.edges(gathered, added, layout)))
    return work.counted(versions, Tally.of_splice(movements.collect()))


def _standing(work: Work) -> Standing:
    calendar, validity = work.calendar, work.layout.validity
    taken_over = work.stored.taken_over & calendar.loaded.keys()
    with_times = taken_over if validity.has_times else set()
    if validity.grain == "event":  # events bring times of their own
        with_times = {day for day in with_times if not (work.config.changes or calendar.loaded[day].zone)}
    last = max([*calendar.loaded, *calendar.dates], default=dt.date.min)
    return Standing(max(last + ONE_DAY, calendar.first), taken_over, with_times)
