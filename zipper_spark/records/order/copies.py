"""Events that were delivered more than once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from zipper_spark.records.message import MINUTE
from zipper_spark.records.order.event import (
    LOGS,
    PRESENT,
    Event,
    are_near,
    follows,
)


def without_copies(events: Sequence[Event]) -> list[Event]:
    """Drops the copies. An event that is sent again keeps the place of its first copy."""
    kept: list[Event] = []
    seen, alike, latest, is_repeating = set(), defaultdict[object, list[Event]](list), 0, False
    for event in _by_delivery(events):
        log = LOGS[event.kind]
        content = event.time * log.repeats_times, event.action, event.effect, event.before
        delivery = () if log.is_numbered else (event.origin, event.arrival)
        identity = content, event.log, event.position, event.detail, event.part, delivery
        if identity in seen:
            continue
        seen.add(identity)
        if not any(first.origin != event.origin or first.part == event.part for first in alike[content]):
            is_copy = is_repeating = False
        elif log.is_numbered:  # a new server may send the last events of the old one again
            is_copy = not (are_near(event, alike[content][0]) and _may_recur(event, events))
        else:  # a row can go back and forth within a second, or within the wait for a lock
            is_recent = is_repeating or latest - event.time <= MINUTE * (event.action == "update")
            is_repeating = is_recent and follows(kept[-1], event)
            is_copy = not is_repeating
        if not is_copy:
            kept.append(event)
            alike[content].append(event)
            latest = max(latest, event.time)
    return kept


def _by_delivery(events: Sequence[Event]) -> list[Event]:
    """Orders copies by delivery. Where nothing else tells, a new server has written less than the old one."""
    is_numbered = all(LOGS[event.kind].is_numbered for event in events if event.action != "read")
    by_time = sorted(events, key=lambda event: (event.time, event.part))
    by_position = sorted(by_time, key=lambda event: event.position or "", reverse=is_numbered)
    return sorted(by_position, key=lambda e: (0 if LOGS[e.kind].repeats_times else e.time, e.arrival or 0, e.sent or 0))


def _may_recur(event: Event, events: Sequence[Event]) -> bool:
    """Tells whether the changes around it lead from the row that it leaves back to the row that it found."""
    changes = {(other.before, other.after) for other in events if 0 <= event.time - other.time <= MINUTE}
    if any(PRESENT in change for change in changes):
        return True
    reached = {event.after}
    while more := {after for before, after in changes if before in reached} - reached:
        reached |= more
    return event.before in reached
