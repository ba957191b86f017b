"""Where a snapshot's row stands among the changes of its key."""

from __future__ import annotations

from collections.abc import Sequence

from zipper_spark.records.message import HOUR, MINUTE
from zipper_spark.records.order.event import (
    LONGEST_SNAPSHOT,
    LONGEST_STATEMENT,
    PRESENT,
    Event,
    file_of,
    starts_again,
)


def place_of_read(read: Event, ordered: Sequence[Event], starts: Sequence[int]) -> int:
    """Places a read. It is stamped after the moment that it shows, so changes with earlier times may follow it."""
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
            is_later = event.position > read.position and file_of(event)[0] == file_of(read)[0]
            return is_later and not starts_again(event, read)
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
