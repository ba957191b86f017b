"""Within one log the position decides, and across logs the time.

A record need not say that its log is a new one, so a position that falls back is either a slow statement or a new log.
The images tell which. Where they do not, the size of the gap and the order of delivery may.
"""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from typing import Any

from zipper_spark.records.message import HOUR
from zipper_spark.records.order.event import (
    LOGS,
    LONGEST_STATEMENT,
    PRESENT,
    Event,
    NoOrderError,
    are_near,
    breaks,
    file_of,
    follows,
    in_log,
    in_time,
    place_of,
    starts_again,
    timed,
)

_CUTS_TRIED = 8


def in_log_order(changes: Sequence[Event]) -> list[Event]:
    """Orders the events of one shard, which have no copies."""
    by_log = defaultdict(list)
    for event in changes:
        by_log[event.log, file_of(event)[0]].append(event)
    runs: list[list[Event]] = []
    for own in by_log.values():
        previous = None
        for stretch in _stretches(sorted(own, key=in_time)):
            found = [_as_fetched(stretch, previous)] if own[0].kind == "fetches" else _runs(stretch, previous)
            runs += _if_borne_out(found)
            previous = runs[-1][-1]
    return _across_logs(runs)


def _stretches(by_time: Sequence[Event]) -> Iterator[Sequence[Event]]:
    """Cuts the events into stretches so far apart that no statement lasts from one to the next."""
    gaps = [n for n in range(1, len(by_time)) if by_time[n].time - by_time[n - 1].time > LONGEST_STATEMENT]
    return (by_time[start:end] for start, end in zip([0, *gaps], [*gaps, len(by_time)]))


def _runs(by_time: Sequence[Event], previous: Event | None) -> list[list[Event]]:
    """Splits events that seem to be of one log where its positions start again, and puts each run in order."""
    runs: list[list[Event]] = [[]]
    for tangle in _tangles(by_time):
        together = _by_position(tangle, previous)
        if cut := _new_log_in(tangle, together, previous):
            earlier = _runs(tangle[:cut], previous)
            first, *others = *earlier, *_runs(tangle[cut:], earlier[-1][-1])
            runs = [*runs[:-1], runs[-1] + first, *others]
        else:
            runs[-1] += together
        previous = runs[-1][-1]
    return runs


def _if_borne_out(runs: list[list[Event]]) -> list[list[Event]]:
    """Keeps a split that the images all agree with. Only they tell logs apart whose files have the same names."""
    events = [event for run in runs for event in run]
    alike = [(one[-1], other[0]) for one, other in zip(runs, runs[1:]) if are_near(one[-1], other[0])]
    if not (alike and events[0].file and breaks(events, None)):
        return runs
    if events[0].arrival is None:
        raise NoOrderError("positions_against_times", *alike[0])
    return [sorted(events, key=lambda event: (event.arrival, event.part))]


def _tangles(by_time: Sequence[Event]) -> Iterator[Sequence[Event]]:
    """Yields the shortest stretches whose positions all lie below those of the later events."""
    positions = [event.position or "" for event in by_time]
    lowest_from = list(accumulate(reversed(positions), min))[::-1]
    start = 0
    for end, highest in enumerate(accumulate(positions, max), 1):
        if end == len(by_time) or highest < lowest_from[end]:
            yield by_time[start:end]
            start = end


def _new_log_in(by_time: Sequence[Event], together: Sequence[Event], previous: Event | None) -> int:
    """Counts the events before a new log begins. It gives 0 if all are of one."""
    delay = _delay(together)
    highest = list(accumulate(map(in_log, by_time), max))
    falls = [n for n in range(1, len(by_time)) if in_log(by_time[n]) < highest[n - 1]]
    if not (delay and falls):
        return 0

    def breaks_apart(cut: int) -> int:
        earlier = _by_position(by_time[:cut], previous)
        return breaks([*earlier, *_by_position(by_time[cut:], earlier[-1])], previous)

    falls.sort(key=lambda n: _signs_of_a_new_log(by_time[n - 1], by_time[n]), reverse=True)
    is_certain = starts_again(by_time[falls[0] - 1], by_time[falls[0]])
    cut = falls[0] if is_certain else min(falls[:_CUTS_TRIED], key=breaks_apart)
    last, first, log = max(by_time[:cut], key=in_log), min(by_time[cut:], key=in_log), LOGS[by_time[0].kind]
    if delay > LONGEST_STATEMENT:
        return cut
    surplus = breaks(together, previous) - breaks_apart(cut)
    if surplus > 0:
        return cut
    if surplus < 0 and (delay <= log.patience or not breaks(together, None)):
        return 0
    if last.position == first.position:  # so only the order of delivery is against the times
        return 0 if delay <= HOUR else cut
    if delay <= log.patience and are_near(last, first):
        return 0
    if last.arrival != first.arrival:
        return cut if (last.arrival or 0) < (first.arrival or 0) else 0
    if log.has_commit_times or starts_again(last, first):
        return cut
    raise NoOrderError("positions_against_times", last, first)


def _signs_of_a_new_log(last: Event, first: Event) -> tuple[bool, bool, bool, int]:
    """Lists the signs between two events that follow each other in time. The surest sign comes first."""
    return starts_again(last, first), follows(last, first), not follows(first, last), first.time - last.time


def _as_fetched(by_time: Sequence[Event], previous: Event | None) -> list[Event]:
    """Orders Canal's events. It has no position, but a clock, and numbers for its fetches that restart when it does."""
    by_number = _by_position(by_time, previous)
    by_clock = sorted(by_number, key=lambda event: event.sent or 0)
    likeliest_first = [by_clock, by_number, list(by_time)]
    if by_time[0].arrival is not None:
        is_plain = by_clock == by_number and by_number[0].position != by_number[-1].position
        likeliest_first.insert(is_plain, sorted(by_number, key=lambda event: event.arrival or 0))
    possible = (order for order in likeliest_first if _delay(order) <= LONGEST_STATEMENT)
    return min(possible, key=lambda order: breaks(order, previous))


def _by_position(events: Sequence[Event], previous: Event | None) -> list[Event]:
    ordered: list[Event] = []
    for _, group in groupby(sorted(events, key=in_log), key=lambda event: event.position):
        ordered += _chained(list(group), ordered[-1] if ordered else previous)
    return ordered


def _chained(events: list[Event], previous: Event | None) -> list[Event]:
    """Puts events of one position, in their likely order, unless their images show another."""
    is_known = all(event.before not in (None, PRESENT) and event.after != PRESENT for event in events)
    has_ties = len({place_of(event) for event in events}) < len({event.origin for event in events})
    if len(events) == 1 or has_ties or not is_known or not breaks(events, previous):
        return events
    leaving: dict[int | None, deque[Event]] = defaultdict(deque)
    for event in events:
        leaving[event.before].append(event)
    unreached = Counter[Any](event.before for event in events) - Counter(event.after for event in events)
    start = next(iter(unreached), previous.after if previous and previous.after in leaving else events[0].before)
    path, stack = [], list[Event]()  # Hierholzer's walk, which uses each change once
    while (following := leaving[stack[-1].after if stack else start]) or stack:
        if following:
            stack.append(following.popleft())
        else:
            path.append(stack.pop())
    path.reverse()
    is_better = len(path) == len(events) and not breaks(path, None)
    return path if is_better and breaks(path, previous) < breaks(events, previous) else events


def _across_logs(runs: Sequence[Sequence[Event]]) -> list[Event]:
    stamped = [(time, n, place, e) for n, run in enumerate(runs) for place, (time, e) in enumerate(timed(run))]
    ordered: list[Event] = []
    for _, instant in groupby(sorted(stamped), key=lambda item: item[0]):
        blocks: list[list[Event]] = []
        for *_, event in instant:
            if blocks and are_near(blocks[-1][-1], event):
                blocks[-1].append(event)
            else:
                blocks.append([event])
        previous = ordered[-1] if ordered else None
        events = _of_one_instant(blocks, previous) if blocks[1:] else blocks[0]
        if previous and not are_near(previous, events[0]) and _is_behind(events[0], previous):
            if previous.arrival is None:
                raise NoOrderError("clocks_against_rows", previous, events[0])
            return sorted((item[-1] for item in stamped), key=lambda event: (event.arrival, event.part))
        ordered += events
    return ordered


def _is_behind(event: Event, previous: Event) -> bool:
    """Tells whether an event of another log seems to come before the previous one, although its time is later."""
    if event.time - previous.time > HOUR or event.log == previous.log:
        return False
    if event.arrival is not None and previous.arrival is not None:
        return event.arrival < previous.arrival and follows(event, previous)
    return not follows(previous, event) and event.after == previous.before != PRESENT


def _of_one_instant(blocks: Sequence[list[Event]], previous: Event | None) -> list[Event]:
    forwards, backwards = ([event for block in way for event in block] for way in (blocks, blocks[::-1]))
    if surplus := breaks(forwards, previous) - breaks(backwards, previous):
        return backwards if surplus > 0 else forwards
    if forwards[0].arrival is not None:
        return sorted(forwards, key=lambda event: (event.arrival, event.part))
    if forwards[-1].effect == backwards[-1].effect:
        return forwards
    raise NoOrderError("two_logs", forwards[-1], backwards[-1])


def _delay(ordered: Sequence[Event]) -> int:
    """Measures how far the times fall back."""
    return max(time - event.time for time, event in timed(ordered))
