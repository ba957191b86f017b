"""An event as far as its order goes, and how two of them compare.

An event has two *images*: the row that it found, and the row that it left. Each change begins with the row that the
change before it left, so the images can show an order that times and positions leave open.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from zipper_spark.records.faults import Fault
from zipper_spark.records.message import HOUR, MINUTE

ABSENT, PRESENT = 0, 1  # images: no row, and a row of unknown values. Any other is a hash of the values.
LONGEST_STATEMENT, LONGEST_SNAPSHOT = 12 * HOUR, 72 * HOUR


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


class NoOrderError(Exception):
    """Nothing shows the order of these events of one key."""

    def __init__(self, kind: str, *events: Event, shards: str = "") -> None:
        super().__init__(kind)
        self.fault, self.events = Fault(kind, value=shards), events


def timed(ordered: Sequence[Event]) -> list[tuple[int, Event]]:
    return list(zip(accumulate((event.time for event in ordered), max), ordered))


def follows(previous: Event, event: Event) -> bool:
    """Tells whether the event may begin with the row that the previous one left."""
    if event.before is None or event.before == previous.after:
        return True
    return PRESENT in (event.before, previous.after) and ABSENT not in (event.before, previous.after)


def breaks(ordered: Sequence[Event], previous: Event | None) -> int:
    return sum(not follows(one, other) for one, other in zip([previous, *ordered], ordered) if one)


def file_of(event: Event) -> tuple[str, int]:
    found = re.fullmatch(r"(.*?)([0-9]+)", event.file)
    return (found[1], int(found[2])) if found else (event.file, 0)


def are_near(one: Event, other: Event) -> bool:
    """Tells whether they are in one file of one server's log, or in neighbouring ones."""
    if one.log != other.log or one.file == other.file:
        return one.log == other.log
    (name, number), (other_name, other_number) = file_of(one), file_of(other)
    return name == other_name and abs(number - other_number) <= 1


def starts_again(last: Event, first: Event) -> bool:
    """Spots a reset. No statement lasts for half of all the files that a server has written."""
    return file_of(last)[1] - file_of(first)[1] > max(1, file_of(first)[1])


def in_log(event: Event) -> tuple[str, int, int, str, int, int]:
    """Gives the likely order. The details of a transaction follow it better than its times."""
    time = 0 if event.position and event.detail else event.time
    sent = 0 if LOGS[event.kind].is_numbered else event.sent or 0
    return event.position or "", event.arrival or 0, time, event.detail, sent, event.part


def place_of(event: Event) -> tuple[object, ...]:
    return (*in_log(event)[:-1], event.time, event.log, event.action == "read")


def in_time(event: Event) -> tuple[object, ...]:
    return event.time, in_log(event), event.origin
