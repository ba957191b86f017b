"""The order of one key's events, where their times and their positions do not simply agree.

Within one log the position decides, and across logs the time. A record need not say that its log is a new one, so a
position that falls back is either a slow statement or a new log. The *images* tell which: each change begins with the
row that the change before it left. Where they do not, the size of the gap and the order of delivery may.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, groupby
from typing import Any, NamedTuple

from zipper_spark.records.message import HOUR, MINUTE

ABSENT, PRESENT = 0, 1  # images: no row, and a row of unknown values. Any other is a hash of the values.
LONGEST_STATEMENT, LONGEST_SNAPSHOT = 12 * HOUR, 72 * HOUR
_CUTS_TRIED = 8
_DISAGREEMENT = "events whose positions and times disagree, as after a slow statement or a failover"


class Log(NamedTuple):
    patience: int  # for how long a time may fall back with no further proof that the log is the same
    has_commit_times: bool = False  # so that beyond its patience the log is a new one
    is_numbered: bool = True  # a record that is sent again repeats its position, and no other has it
    repeats_times: bool = True  # False if a record is stamped when it is read, each time anew


LOGS = {
    "binlog": Log(HOUR),
    "commits": Log(MINUTE, has_commit_times=True),
    "transactions": Log(LONGEST_STATEMENT),
    "readings": Log(LONGEST_STATEMENT, repeats_times=False),
    "fetches": Log(0, is_numbered=False),
    "unnumbered": Log(LONGEST_STATEMENT, is_numbered=False),
}


class Event(NamedTuple):
    id: int
    shard: str
    action: str
    time: int
    before: int | None
    after: int
    effect: int  # a hash of what it stores
    origin: int  # a hash of its record
    part: int
    arrival: int | None  # its place by `order_by`
    log: str
    file: str
    position: str | None
    detail: str
    sent: int | None
    kind: str


class Placed(NamedTuple):
    id: int
    time: int  # the highest so far
    rank: int  # shared by events whose order is not known


class NoOrderError(Exception):
    """Its message completes "a key has ..."."""

    def __init__(self, cause: str, *events: Event) -> None:
        super().__init__(cause)
        self.events = events


class KeyOrder:
    """`in_order` for Spark. Events that have no order keep their times, and one of them gets the cause."""

    def __init__(self, starts: Mapping[str, Sequence[int]], former_names: Mapping[str, str]) -> None:
        self._starts, self._former_names = starts, former_names

    def __call__(self, rows: Iterable[Iterable[Any]]) -> list[tuple[int, int, int, str | None]]:
        events = list(map(Event._make, rows))
        try:
            return [(*placed, None) for placed in in_order(events, self._starts, self._former_names)]
        except NoOrderError as error:
            causes = {max(error.events, key=_by_time).id: str(error)}
            return [(e.id, e.time, n, causes.get(e.id)) for n, e in enumerate(sorted(events, key=_by_time))]


def in_order(
    events: Iterable[Event], starts: Mapping[str, Sequence[int]], former_names: Mapping[str, str]
) -> list[Placed]:
    """Leaves the copies out. `starts` has the times at which snapshots of each shard began."""
    by_shard = defaultdict(list)
    for event in events:
        by_shard[_first_name(event.shard, former_names)].append(event)
    timelines = {shard: _timed(_of_shard(own, starts.get(shard, ()))) for shard, own in by_shard.items()}
    placed: list[Placed] = []
    last = None
    for time, event in _across_shards(timelines):
        is_tied = last is not None and _place(last) == _place(event) and last.shard == event.shard
        placed.append(Placed(event.id, time, placed[-1].rank if is_tied else len(placed)))
        last = event
    return placed


def _first_name(shard: str, former_names: Mapping[str, str]) -> str:
    """One name for all that a shard has had, even if it was renamed back."""
    names = [shard]
    while (former := former_names.get(names[-1])) and former not in names:
        names.append(former)
    return min(names[names.index(former) :]) if former else names[-1]


def _of_shard(events: Sequence[Event], starts: Sequence[int]) -> list[Event]:
    events = _without_copies(events)
    by_log = defaultdict(list)
    for event in events:
        if event.action != "read":
            by_log[event.log, _file(event)[0]].append(event)
    runs: list[list[Event]] = []
    for own in by_log.values():
        previous = None
        for stretch in _stretches(sorted(own, key=_by_time)):
            found = [_as_fetched(stretch, previous)] if own[0].kind == "fetches" else _runs(stretch, previous)
            runs += _if_borne_out(found)
            previous = runs[-1][-1]
    ordered = _across_logs(runs)
    for read in sorted((event for event in events if event.action == "read"), key=_by_time):
        ordered.insert(_place_of_read(read, ordered, starts), read)
    return ordered


def _without_copies(events: Sequence[Event]) -> list[Event]:
    """An event that is sent again keeps the place of its first copy."""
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
            is_copy = not (_are_near(event, alike[content][0]) and _may_recur(event, events))
        else:  # a row can go back and forth within a second, or within the wait for a lock
            is_recent = is_repeating or latest - event.time <= MINUTE * (event.action == "update")
            is_repeating = is_recent and _follows(kept[-1], event)
            is_copy = not is_repeating
        if not is_copy:
            kept.append(event)
            alike[content].append(event)
            latest = max(latest, event.time)
    return kept


def _by_delivery(events: Sequence[Event]) -> list[Event]:
    """Where nothing else tells which copy came first, a new server has written less than the old one."""
    is_numbered = all(LOGS[event.kind].is_numbered for event in events if event.action != "read")
    by_time = sorted(events, key=lambda event: (event.time, event.part))
    by_position = sorted(by_time, key=lambda event: event.position or "", reverse=is_numbered)
    return sorted(by_position, key=lambda e: (0 if LOGS[e.kind].repeats_times else e.time, e.arrival or 0, e.sent or 0))


def _may_recur(event: Event, events: Sequence[Event]) -> bool:
    """Do the changes around it lead from the row that it leaves back to the row that it found?"""
    changes = {(other.before, other.after) for other in events if 0 <= event.time - other.time <= MINUTE}
    if any(PRESENT in change for change in changes):
        return True
    reached = {event.after}
    while more := {after for before, after in changes if before in reached} - reached:
        reached |= more
    return event.before in reached


def _stretches(by_time: Sequence[Event]) -> Iterator[Sequence[Event]]:
    """No statement lasts from one to the next."""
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
    """Logs whose files have the same names are told apart by the images alone, so those must all agree."""
    events = [event for run in runs for event in run]
    alike = [(one[-1], other[0]) for one, other in zip(runs, runs[1:]) if _are_near(one[-1], other[0])]
    if not (alike and events[0].file and _breaks(events, None)):
        return runs
    if events[0].arrival is None:
        raise NoOrderError(_DISAGREEMENT, *alike[0])
    return [sorted(events, key=lambda event: (event.arrival, event.part))]


def _tangles(by_time: Sequence[Event]) -> Iterator[Sequence[Event]]:
    """The shortest stretches whose positions all lie below those of the later events."""
    positions = [event.position or "" for event in by_time]
    lowest_from = list(accumulate(reversed(positions), min))[::-1]
    start = 0
    for end, highest in enumerate(accumulate(positions, max), 1):
        if end == len(by_time) or highest < lowest_from[end]:
            yield by_time[start:end]
            start = end


def _new_log_in(by_time: Sequence[Event], together: Sequence[Event], previous: Event | None) -> int:
    """The number of events before a new log begins, or 0 if all are of one."""
    delay = _delay(together)
    highest = list(accumulate(map(_in_log, by_time), max))
    falls = [n for n in range(1, len(by_time)) if _in_log(by_time[n]) < highest[n - 1]]
    if not (delay and falls):
        return 0

    def breaks_apart(cut: int) -> int:
        earlier = _by_position(by_time[:cut], previous)
        return _breaks([*earlier, *_by_position(by_time[cut:], earlier[-1])], previous)

    falls.sort(key=lambda n: _signs_of_a_new_log(by_time[n - 1], by_time[n]), reverse=True)
    is_certain = _starts_again(by_time[falls[0] - 1], by_time[falls[0]])
    cut = falls[0] if is_certain else min(falls[:_CUTS_TRIED], key=breaks_apart)
    last, first, log = max(by_time[:cut], key=_in_log), min(by_time[cut:], key=_in_log), LOGS[by_time[0].kind]
    if delay > LONGEST_STATEMENT:
        return cut
    surplus = _breaks(together, previous) - breaks_apart(cut)
    if surplus > 0:
        return cut
    if surplus < 0 and (delay <= log.patience or not _breaks(together, None)):
        return 0
    if last.position == first.position or (delay <= log.patience and _are_near(last, first)):
        return 0
    if last.arrival != first.arrival:
        return cut if (last.arrival or 0) < (first.arrival or 0) else 0
    if log.has_commit_times or _starts_again(last, first):
        return cut
    raise NoOrderError(_DISAGREEMENT, last, first)


def _signs_of_a_new_log(last: Event, first: Event) -> tuple[bool, bool, bool, int]:
    """Between two events that follow each other in time. The surest sign comes first."""
    return _starts_again(last, first), _follows(last, first), not _follows(first, last), first.time - last.time


def _as_fetched(by_time: Sequence[Event], previous: Event | None) -> list[Event]:
    """Canal has no position, but a clock, and numbers for its fetches that start again when it does."""
    by_number = _by_position(by_time, previous)
    by_clock = sorted(by_number, key=lambda event: event.sent or 0)
    likeliest_first = [by_clock, by_number, list(by_time)]
    if by_time[0].arrival is not None:
        is_plain = by_clock == by_number and by_number[0].position != by_number[-1].position
        likeliest_first.insert(is_plain, sorted(by_number, key=lambda event: event.arrival or 0))
    possible = (order for order in likeliest_first if _delay(order) <= LONGEST_STATEMENT)
    return min(possible, key=lambda order: _breaks(order, previous))


def _by_position(events: Sequence[Event], previous: Event | None) -> list[Event]:
    ordered: list[Event] = []
    for _, group in groupby(sorted(events, key=_in_log), key=lambda event: event.position):
        ordered += _chained(list(group), ordered[-1] if ordered else previous)
    return ordered


def _chained(events: list[Event], previous: Event | None) -> list[Event]:
    """Events of one position, in their likely order, unless their images show another."""
    is_known = all(event.before not in (None, PRESENT) and event.after != PRESENT for event in events)
    has_ties = len({_place(event) for event in events}) < len({event.origin for event in events})
    if len(events) == 1 or has_ties or not is_known or not _breaks(events, previous):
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
    is_better = len(path) == len(events) and not _breaks(path, None)
    return path if is_better and _breaks(path, previous) < _breaks(events, previous) else events


def _across_logs(runs: Sequence[Sequence[Event]]) -> list[Event]:
    stamped = [(time, n, place, e) for n, run in enumerate(runs) for place, (time, e) in enumerate(_timed(run))]
    ordered: list[Event] = []
    for _, instant in groupby(sorted(stamped), key=lambda item: item[0]):
        blocks: list[list[Event]] = []
        for *_, event in instant:
            if blocks and _are_near(blocks[-1][-1], event):
                blocks[-1].append(event)
            else:
                blocks.append([event])
        previous = ordered[-1] if ordered else None
        events = _of_one_instant(blocks, previous) if blocks[1:] else blocks[0]
        if previous and not _are_near(previous, events[0]) and _is_behind(events[0], previous):
            if previous.arrival is None:
                raise NoOrderError("events of two servers whose clocks disagree with their rows", previous, events[0])
            return sorted((item[-1] for item in stamped), key=lambda event: (event.arrival, event.part))
        ordered += events
    return ordered


def _is_behind(event: Event, previous: Event) -> bool:
    """Does an event of another log seem to come before the previous one, although its time is later?"""
    if event.time - previous.time > HOUR or event.log == previous.log:
        return False
    if event.arrival is not None and previous.arrival is not None:
        return event.arrival < previous.arrival and _follows(event, previous)
    return not _follows(previous, event) and event.after == previous.before != PRESENT


def _of_one_instant(blocks: Sequence[list[Event]], previous: Event | None) -> list[Event]:
    forwards, backwards = ([event for block in way for event in block] for way in (blocks, blocks[::-1]))
    if surplus := _breaks(forwards, previous) - _breaks(backwards, previous):
        return backwards if surplus > 0 else forwards
    if forwards[0].arrival is not None:
        return sorted(forwards, key=lambda event: (event.arrival, event.part))
    if forwards[-1].effect == backwards[-1].effect:
        return forwards
    raise NoOrderError("events of two logs at one instant", forwards[-1], backwards[-1])


def _place_of_read(read: Event, ordered: Sequence[Event], starts: Sequence[int]) -> int:
    """A read is stamped after the moment that it shows, so some changes with earlier times may follow it."""
    end = next((n for n, event in enumerate(ordered) if event.time > read.time), len(ordered))
    began = max((start for start in starts if read.time - LONGEST_SNAPSHOT <= start <= read.time), default=None)

    def may_follow(event: Event) -> bool:
        if event.action == "read":
            return False
        if read.position and event.position:
            is_later = event.position > read.position or event.file != read.file
            return is_later and read.time - event.time <= LONGEST_SNAPSHOT
        return event.time >= (read.time - LONGEST_STATEMENT if began is None else began - HOUR)

    def likely_follows(event: Event) -> bool:
        if read.position and event.position:
            is_later = event.position > read.position and _file(event)[0] == _file(read)[0]
            return is_later and not _starts_again(event, read)
        if began is not None:  # a transaction may have been under way
            return event.time >= began - MINUTE * (event.before == PRESENT)
        if read.arrival is not None and event.arrival is not None:
            return event.arrival > read.arrival
        return event.sent >= read.sent if event.sent and read.sent else read.time - event.time <= HOUR

    start = end
    while start and may_follow(ordered[start - 1]):
        start -= 1
    likely = next((n for n in range(start, end) if likely_follows(ordered[n])), end)
    if read.after == PRESENT or (read.position and likely == start):
        return likely
    for n in range(end, start - 1, -1):
        if (n and ordered[n - 1].after == read.after) or (n < end and ordered[n].before == read.after):
            return n
    return likely


def _across_shards(timelines: Mapping[str, Sequence[tuple[int, Event]]]) -> Iterator[tuple[int, Event]]:
    """Within an instant, the shard that has the key at its end comes last."""
    blocks = [
        (time, (block := [event for _, event in instant])[-1].after != ABSENT, shard, block)
        for shard, timeline in timelines.items()
        for time, instant in groupby(timeline, key=lambda item: item[0])
    ]
    live: dict[str, Event] = {}
    for time, of_instant in groupby(sorted(blocks), key=lambda block: block[0]):
        for _, is_live, shard, block in of_instant:
            live.pop(shard, None)
            if is_live:
                live[shard] = block[-1]
            yield from ((time, event) for event in block)
        for other in live.keys() - {shard}:
            raise NoOrderError(f"a row in {other} and in {shard} at once", live[other], block[-1])


def _timed(ordered: Sequence[Event]) -> list[tuple[int, Event]]:
    return list(zip(accumulate((event.time for event in ordered), max), ordered))


def _delay(ordered: Sequence[Event]) -> int:
    """How far the times fall back."""
    return max(time - event.time for time, event in _timed(ordered))


def _follows(previous: Event, event: Event) -> bool:
    """May the event begin with the row that the previous one left?"""
    if event.before is None or event.before == previous.after:
        return True
    return PRESENT in (event.before, previous.after) and ABSENT not in (event.before, previous.after)


def _breaks(ordered: Sequence[Event], previous: Event | None) -> int:
    return sum(not _follows(one, other) for one, other in zip([previous, *ordered], ordered) if one)


def _file(event: Event) -> tuple[str, int]:
    found = re.fullmatch(r"(.*?)([0-9]+)", event.file)
    return (found[1], int(found[2])) if found else (event.file, 0)


def _are_near(one: Event, other: Event) -> bool:
    """Are they in one file of one server's log, or in neighbouring ones?"""
    if one.log != other.log or one.file == other.file:
        return one.log == other.log
    (name, number), (other_name, other_number) = _file(one), _file(other)
    return name == other_name and abs(number - other_number) <= 1


def _starts_again(last: Event, first: Event) -> bool:
    """No statement lasts for half of all the files that a server has written."""
    return _file(last)[1] - _file(first)[1] > max(1, _file(first)[1])


def _in_log(event: Event) -> tuple[str, int, int, str, int, int]:
    """The likely order. The details of a transaction follow it better than its times."""
    time = 0 if event.position and event.detail else event.time
    sent = 0 if LOGS[event.kind].is_numbered else event.sent or 0
    return event.position or "", event.arrival or 0, time, event.detail, sent, event.part


def _place(event: Event) -> tuple[object, ...]:
    return (*_in_log(event)[:-1], event.time, event.log, event.action == "read")


def _by_time(event: Event) -> tuple[object, ...]:
    return event.time, _in_log(event), event.origin
