"""All events of one key, from all shards, in order."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from zipper_spark.records.order.copies import without_copies
from zipper_spark.records.order.event import (
    ABSENT,
    Event,
    NoOrderError,
    in_time,
    place_of,
    timed,
)
from zipper_spark.records.order.logs import in_log_order
from zipper_spark.records.order.reads import place_of_read


class Placed(NamedTuple):
    id: int
    time: int  # the highest so far
    rank: int  # shared by events whose order is not known


class KeyOrder:
    """`in_order` for Spark. Events that have no order keep their times, and one of them gets the fault."""

    def __init__(self, starts: Mapping[str, Sequence[int]], former_names: Mapping[str, str]) -> None:
        self._starts, self._former_names = starts, former_names

    def __call__(self, rows: Iterable[Iterable[Any]]) -> list[tuple[int, int, int, list[str] | None]]:
        events = list(map(Event._make, rows))
        try:
            return [(*placed, None) for placed in in_order(events, self._starts, self._former_names)]
        except NoOrderError as error:
            faults = {max(error.events, key=in_time).id: list(error.fault)}
            return [(e.id, e.time, n, faults.get(e.id)) for n, e in enumerate(sorted(events, key=in_time))]


def in_order(
    events: Iterable[Event], starts: Mapping[str, Sequence[int]], former_names: Mapping[str, str]
) -> list[Placed]:
    """Leaves the copies out. `starts` has the times at which snapshots of each shard began."""
    by_shard = defaultdict(list)
    for event in events:
        by_shard[_first_name(event.shard, former_names)].append(event)
    timelines = {shard: timed(_of_shard(own, starts.get(shard, ()))) for shard, own in by_shard.items()}
    placed: list[Placed] = []
    last = None
    for time, event in _across_shards(timelines):
        is_tied = last is not None and place_of(last) == place_of(event) and last.shard == event.shard
        placed.append(Placed(event.id, time, placed[-1].rank if is_tied else len(placed)))
        last = event
    return placed


def _first_name(shard: str, former_names: Mapping[str, str]) -> str:
    """Gives one name for all that a shard has had, even if it was renamed back."""
    names = [shard]
    while (former := former_names.get(names[-1])) and former not in names:
        names.append(former)
    return min(names[names.index(former) :]) if former else names[-1]


def _of_shard(events: Sequence[Event], starts: Sequence[int]) -> list[Event]:
    events = without_copies(events)
    ordered = in_log_order([event for event in events if event.action != "read"])
    for read in sorted((event for event in events if event.action == "read"), key=in_time):
        ordered.insert(place_of_read(read, ordered, starts), read)
    return ordered


def _across_shards(timelines: Mapping[str, Sequence[tuple[int, Event]]]) -> Iterator[tuple[int, Event]]:
    """Merges the shards. Within an instant, the shard that has the key at its end comes last."""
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
            raise NoOrderError("two_shards", live[other], block[-1], shards=f"{other} and in {shard}")
