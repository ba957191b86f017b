"""From an input to a ChangeSet: one snapshot, many snapshots, or change batches."""

from __future__ import annotations

import datetime as dt
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.core import backfill, sets, splice
from zipper_spark.core.stored_starts import Standing
from zipper_spark.errors import SourceError
from zipper_spark.model.calendar import Calendar, Window
from zipper_spark.model.dates import ONE_DAY
from zipper_spark.model.table_config import TableConfig
from zipper_spark.planning import batches, comparison, edits, new_batch, one_pass, two_reads
from zipper_spark.planning.change_set import ChangeSet
from zipper_spark.planning.comparison import KeySets
from zipper_spark.planning.intake import Input, deduplicated
from zipper_spark.planning.stored_versions import StoredVersions

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Planned:
    changes: ChangeSet
    given: Input  # as it was used in the end: perhaps without its duplicates, or from a third read
    notes: Sequence[str] = ()


def plan(
    given: Input, stored: StoredVersions, calendar: Calendar, config: TableConfig, draft: one_pass.Draft | None = None
) -> Planned:
    if given.is_events:
        snapshots = given.snapshots and _unique(given.snapshots, stored, config.without_log)
        given = batches.states_of(replace(given, snapshots=snapshots), stored, calendar, config)
        if snapshots:
            conflicts = dict(sorted({**given.conflicts, **snapshots.conflicts}.items()))
            given = replace(given, days=snapshots.days, duplicates=snapshots.duplicates, conflicts=conflicts)
        given = _unless_first_conflicts(given)
        if new_batch.suits(given, stored):
            return Planned(new_batch.new_day_of(given, stored), given)
        return Planned(_amendments(given, stored, calendar, config), given)
    if stored.scale.is_small:
        given = given.checkpointed(stored.scale)
    if config.latest_by:
        given = _unique(given, stored, config)
    if draft and one_pass.suits(given, stored):
        if changes := one_pass.new_day_of(given, stored, draft):
            return Planned(changes, given)
        given = _unique(given, stored, config)

    compare = _one_snapshot if len(calendar.dates) == 1 else _many_snapshots
    compared = compare(given, stored, calendar)
    if compared is None:
        return plan(_unique(given, stored, config), stored, calendar, config)
    changes, fingerprints = compared
    if _reads_agree(given, fingerprints, changes):
        return Planned(changes, given)
    third_read = plan(given.checkpointed(stored.scale), stored, calendar, config)
    return replace(third_read, notes=["The source gave different values on two reads. A third read alone was loaded."])


def _one_snapshot(given: Input, stored: StoredVersions, calendar: Calendar) -> tuple[ChangeSet, DataFrame] | None:
    """The daily path. Returns the changes and the fingerprints of the rows that they need, or None if a key repeats.

    A rerun or a correction also revisits the keys that the day's last input changed.
    """
    layout, scale = stored.layout, stored.scale
    (window,) = calendar.windows(layout.validity.open_end)
    key_sets = comparison.daily_sets(given, stored)
    if not stored.is_append:
        key_sets["revisited"] = splice.keys_changing_in(stored.rows, [window], layout)
    found = comparison.compute(key_sets, stored)
    if found.size("repeated"):
        return None
    changed = found.of_kind("changed").selectExpr("*", f"'{window.first}' AS day")
    if not found.total:
        return edits.no_change(stored, given.duplicates_by_date), changed

    keys, changed_rows, stored = _all_keys(found, stored), given.rows, replace(stored, key_range=found.key_range)
    if stored.count:
        changed_rows = given.rows.join(scale.joinable(changed, found.size("changed")), on=layout.key, how="left_semi")
    if edits.is_new_day(stored):
        return edits.by_new_day(stored, changed_rows, keys, found.size("deleted"), given.duplicates_by_date), changed

    span = f"'{window.first}' AS day", f"'{window.resume}' AS until"
    incoming = changed_rows.selectExpr(*layout.key, *layout.slots, *span, "true AS present")
    if found.size("deleted"):
        deletes = found.of_kind("deleted").selectExpr(*layout.key, *layout.null_values, *span, "false AS present")
        incoming = incoming.unionByName(deletes)
    return edits.by_splice(
        stored, incoming, [window], keys, given.duplicates_by_date, _standing(stored, calendar)
    ), changed


def _many_snapshots(given: Input, stored: StoredVersions, calendar: Calendar) -> tuple[ChangeSet, DataFrame] | None:
    """As `_one_snapshot`, for a backfill."""
    layout, scale, dates, open_end = stored.layout, stored.scale, calendar.dates, stored.layout.validity.open_end
    log.info("Comparing %d snapshots", len(dates))
    fingerprints = scale.in_few_tasks(sets.fingerprints(given.rows, layout, "day"))
    seen = scale.checkpoint(backfill.dates_of_rows(fingerprints, dates, layout))
    if not given.is_unique and not backfill.repeated_keys(seen, layout).isEmpty():
        return None
    ends = [min(after, calendar.next_staying(day) or open_end) for day, after in zip(dates, [*dates[1:], open_end])]
    stretches = scale.checkpoint(backfill.stretches(seen, dates, ends, layout))
    count = stretches.count()
    log.info("Building history from %s stretches of unchanged rows", f"{count:,}")
    on, firsts = [*layout.key, "day"], given.rows
    if scale.broadcasts(count):  # a sieve: it moves into each part of a union, where it spares decoding most rows
        hashed = f"xxhash64({', '.join(on)})"
        sieve = stretches.selectExpr(f"{hashed} AS wanted").hint("broadcast")
        firsts = scale.in_few_tasks(firsts.join(sieve, F.expr(f"{hashed} = wanted"), "left_semi"))
    incoming = firsts.join(scale.joinable(stretches, count), on, "inner")
    return edits.by_splice(
        stored, incoming, calendar.windows(open_end), None, given.duplicates_by_date, _standing(stored, calendar)
    ), stretches


def _amendments(given: Input, stored: StoredVersions, calendar: Calendar, config: TableConfig) -> ChangeSet:
    """Apply rows that each hold until further notice, or until a snapshot that stays."""
    layout, rows = stored.layout, given.rows
    windows = calendar.windows(layout.validity.open_end)
    key_sets = {"changed": rows.select(*layout.key)}
    if not stored.is_append and given.has_all_keys:
        # Each date's counts build on the last, so they need the keys that change between the windows too.
        span = Window(windows[0].first, windows[-1].resume)
        key_sets["revisited"] = splice.keys_changing_in(stored.rows, [span], layout)
    found = comparison.compute(key_sets, stored)
    keys, stored = _all_keys(found, stored), replace(stored, key_range=found.key_range)
    incoming = rows.selectExpr("*", f"{splice.end_of_window('day', windows)} AS until")
    gaps = {day: calendar.previous(day) for day in given.days}
    return edits.by_splice(
        stored,
        incoming,
        windows,
        keys,
        given.duplicates_by_date,
        _standing(stored, calendar, config.changes is not None),
        gaps,
    )


def _standing(stored: StoredVersions, calendar: Calendar, is_log: bool = False) -> Standing:
    validity, taken_over = stored.layout.validity, stored.taken_over & calendar.loaded.keys()
    with_times = taken_over if validity.has_times else set()
    if validity.grain == "event":  # events bring times of their own
        with_times = {day for day in with_times if not (is_log or calendar.loaded[day].zone)}
    last = max([*calendar.loaded, *calendar.dates], default=dt.date.min)
    return Standing(last + ONE_DAY, taken_over, with_times)


def _all_keys(found: KeySets, stored: StoredVersions) -> DataFrame:
    return stored.scale.joinable(found.rows.selectExpr(*stored.layout.key), found.total)


def _unique(given: Input, stored: StoredVersions, config: TableConfig) -> Input:
    return given if given.is_unique else _unless_first_conflicts(deduplicated(given, config, stored.scale))


def _unless_first_conflicts(given: Input) -> Input:
    """A conflict on the first date refuses the run at once. One on a later date waits for the guards."""
    if conflict := given.conflicts.get(min(given.days, default=dt.date.min)):
        raise conflict
    return given


def _reads_agree(given: Input, fingerprints: DataFrame, changes: ChangeSet) -> bool:
    """A large input is read twice: for all its fingerprints, and then for the rows that changed."""
    if given.is_checkpointed or changes.input_rows is None:
        return True
    first = two_reads.digest_of_fingerprints(fingerprints, given.layout)
    second = two_reads.digest_of_rows(changes.input_rows.where("present"), given.layout)
    if not first.has_keys_of(second):
        raise SourceError(
            "The source gave different rows on two reads. Nothing was changed. Wait until it is complete, and "
            "keep random values and unordered limits out of its query."
        )
    return first == second  # they differ with current_timestamp() in a query, for example
