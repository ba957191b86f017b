"""The plans that turn an input into a ChangeSet, and the one place that chooses among them.

All plans that apply give the same rows and counts. tests/test_plans_agree.py compares each with the reference model.
"""

from __future__ import annotations

import datetime as dt
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from zipper_spark.history import append, bad_rows, splice, two_reads
from zipper_spark.history.change_set import ChangeSet
from zipper_spark.history.duplicates import deduplicated, without_conflicting_events
from zipper_spark.history.events import daily_states
from zipper_spark.history.incoming import Input
from zipper_spark.history.revision import Revision, revise
from zipper_spark.history.two_reads import OtherValuesError
from zipper_spark.history.work import RepeatedKeysError, Work

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    name: str
    apply: Callable[[Work], ChangeSet]
    obstacle: Callable[[Work], str] = lambda work: ""  # why it cannot do the work, or ""
    drawback: Callable[[Work], str] = lambda work: ""  # why a later plan would do it faster, or ""
    discard: Callable[[], None] = lambda: None  # removes what `apply` has written


class Outcome(NamedTuple):
    change_set: ChangeSet
    plan: str
    work: Work  # with the input as it was used in the end: one row for each key and day
    notes: Sequence[str]


def _revising(apply: Callable[[Work, Revision], ChangeSet], work: Work) -> ChangeSet:
    revision = revise(work)
    if revision is None:
        return work.unchanged()
    change_set = apply(work, revision)
    if revision.first_read is not None and change_set.input_rows is not None:
        two_reads.require_agreement(revision.first_read, change_set.input_rows.where("present"), work.layout)
    return change_set


APPEND = Plan("append", partial(_revising, append.apply), append.obstacle)
SPLICE = Plan("splice", partial(_revising, splice.apply))


def choose(plans: Sequence[Plan], work: Work) -> tuple[Plan, str]:
    """Picks the first of the plans that suits the work, and says why the one before it does not."""
    reason = "it is the fastest"
    for plan in plans:
        if not (objection := plan.obstacle(work) or plan.drawback(work)):
            return plan, reason
        reason = objection
    raise AssertionError("the splice suits all work")


def carry_out(work: Work, faster_plans: Sequence[Plan]) -> Outcome:
    """Applies the plan that suits the work. `faster_plans` are the table format's own.

    A large snapshot is first taken on trust. If a key repeats, or two reads differ, it is read into a checkpoint, and
    the choice is made again. Neither can happen twice.
    """
    notes: list[str] = []
    if work.given.is_events or work.config.latest_by:
        work = with_one_row_each(work)
    elif work.scale.is_small:
        work = replace(work, given=work.given.checkpointed(work.scale))
    while True:
        _require_no_conflict_on_first_date(work.given)
        try:
            judged = work if work.given.is_events else bad_rows.with_held_keys(work)
            plan, reason = choose([*faster_plans, APPEND, SPLICE], judged)
            log.info("The plan is %s, because %s", plan.name, reason)
            change_set = plan.apply(judged)
            if change_set.input_rows is not None and not work.given.is_checkpointed:
                bad_rows.require_judged(change_set.input_rows, work.config, work.layout)
            return Outcome(change_set, plan.name, judged, notes)
        except RepeatedKeysError:
            work = with_one_row_each(work)
        except OtherValuesError:
            for plan in faster_plans:
                plan.discard()
            work = replace(work, given=work.given.checkpointed(work.scale))
            notes.append("The source gave different values on two reads. A third read alone was loaded.")


def with_one_row_each(work: Work) -> Work:
    """Reduces the input to each key's state at the end of each day. Where that fails, the input notes a conflict.

    Events are judged before that. A snapshot is judged afterwards, so that a row which `latest_by` drops holds no key.
    """
    given, scale, config = work.given, work.scale, work.config
    if not given.is_events:
        return replace(work, given=deduplicated(given, config, scale))
    if config.holds_bad_rows and given.own_dates and not (config.changes and config.changes.format):
        given = without_conflicting_events(given, scale)
    given = bad_rows.judged(given, config, scale)
    if snapshots := given.snapshots:
        snapshots = bad_rows.judged(deduplicated(snapshots, config.without_log, scale), config, scale)
        given = replace(given, snapshots=snapshots, rejects=snapshots.rejects)
    given = daily_states.states_of(given, work.stored, work.calendar, config)
    if snapshots:
        conflicts = dict(sorted({**given.conflicts, **snapshots.conflicts}.items()))
        given = replace(given, days=snapshots.days, duplicates=snapshots.duplicates, conflicts=conflicts)
    return replace(work, given=given)


def _require_no_conflict_on_first_date(given: Input) -> None:
    """Refuses a conflict on the first date.

    One on a later date waits for the guards, which may refuse an earlier one.
    """
    if conflict := given.conflicts.get(min(given.days, default=dt.date.min)):
        raise conflict
