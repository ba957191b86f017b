"""Every order of snapshots, batches, reruns and rollbacks ends in one table.

The table here has a state for every day, and a run changes only what its schedule names, from the batches it names.
"""

import datetime as dt
from collections import defaultdict
from typing import NamedTuple

from hypothesis import given, settings
from hypothesis import strategies as st

from zipper_spark.model.batch import Batch, Extent
from zipper_spark.model.calendar import Day
from zipper_spark.model.dates import as_ranges
from zipper_spark.model.schedule import Accepted, Request, schedule

DAYS = [dt.date(2024, 1, number) for number in range(1, 8)]


class Event(NamedTuple):
    position: int
    day: dt.date
    key: int
    value: object  # None deletes


def event_at(position, key, value, is_slow):
    """Each day has ten positions. A slow statement is stamped with the day before."""
    return Event(position, DAYS[max(0, position // 10 - is_slow)], key, value)


dates, values = st.sampled_from(DAYS), st.sampled_from(["a", "b", None])
events = st.builds(event_at, st.integers(0, 69), st.integers(0, 1), values, st.sampled_from([False, False, True]))
steps = st.one_of(
    st.tuples(st.just("batches"), st.dictionaries(dates, st.lists(events, max_size=3), min_size=1, max_size=2)),
    st.tuples(
        st.just("snapshots"),
        st.dictionaries(dates, st.dictionaries(st.integers(0, 1), st.just("s")), min_size=1, max_size=2),
    ),
    st.tuples(st.just("rollback"), dates),
)


def summary(batch):
    positions = defaultdict(list)
    for event in batch:
        positions[event.day].append(f"{event.position:02}")
    extents = (
        Extent(day, "", min(own), max(own), day.toordinal() - 1, day.toordinal()) for day, own in positions.items()
    )
    return Batch(len(batch), tuple(as_ranges(positions)), hash(str(batch)), extents=tuple(extents))


def by_day(batches):
    """An event counts from the highest day so far among those of its key."""
    found, highest = defaultdict(list), {}
    for event in sorted({event for batch in batches for event in batch}, key=lambda e: (e.position, e.day, str(e))):
        highest[event.key] = max(highest.get(event.key, event.day), event.day)
        found[highest[event.key]].append(event)
    return found


def applied(state, events):
    state = {**state, **{event.key: event.value for event in events}}
    return {key: value for key, value in state.items() if value}


def from_scratch(batches, snapshots):
    loaded, events, states, state = [*batches, *snapshots], by_day(batches.values()), {}, {}
    first = min(loaded) if loaded and min(loaded) in snapshots else DAYS[0]
    for day in DAYS:
        if day in snapshots:
            state = snapshots[day]
        elif loaded and first <= day <= max(loaded):
            state = applied(state, events[day])
        states[day] = state
    return states


class Table:
    def __init__(self):
        self.days, self.batches, self.snapshots, self.states = {}, {}, {}, {day: {} for day in DAYS}

    def run(self, kind, given):
        batches, snapshots = (given if kind == name else {} for name in ("batches", "snapshots"))
        dropped_from = given if kind == "rollback" else dt.date.max
        accepted = Accepted(self.days, {date: summary(batch) for date, batch in self.batches.items()})
        planned = schedule(
            accepted, Request({d: summary(b) for d, b in batches.items()}, list(snapshots), dropped_from)
        )

        events = by_day([*batches.values(), *(self.batches[date] for date in planned.to_read)])
        for first, resume in planned.spans:
            state = self.states.get(first - dt.timedelta(1), {})
            for day in (day for day in DAYS if first <= day < resume):
                state = snapshots.get(day, applied(state, events[day]) if planned.applies(day) else state)
                self.states[day] = state
        days = {**self.days, **{date: Day(frozenset(), bool(batches), "UTC" * bool(batches)) for date in planned.dates}}
        self.days, self.batches, self.snapshots = (
            {date: each for date, each in inputs.items() if date < dropped_from}
            for inputs in (days, {**self.batches, **batches}, {**self.snapshots, **snapshots})
        )
        return planned


@settings(max_examples=4000)
@given(st.lists(steps, min_size=2, max_size=7))
def test_table_depends_only_on_the_last_input_of_each_date(steps):
    table = Table()
    for step in steps:
        table.run(*step)
        assert table.states == from_scratch(table.batches, table.snapshots)


def test_ordinary_night_reads_no_other_batch_and_a_late_event_only_its_days():
    table = Table()
    for number in range(4):
        planned = table.run("batches", {DAYS[number]: [event_at(10 * number, 0, "a", False)]})
        assert (planned.first, planned.to_read) == (DAYS[number], [])
    planned = table.run("batches", {DAYS[4]: [event_at(35, 1, "b", False)]})
    assert (planned.first, planned.to_read, planned.new_batches) == (DAYS[3], [DAYS[3]], [DAYS[4]])


def test_snapshot_takes_the_plain_plan_unless_events_build_on_it():
    table = Table()
    table.run("batches", {DAYS[0]: [event_at(0, 0, "a", False)]})
    assert not table.run("snapshots", {DAYS[1]: {}}).builds_on_events
    table.run("batches", {DAYS[2]: [event_at(30, 0, "waits", False)]})
    assert table.run("snapshots", {DAYS[1]: {}}).builds_on_events
    assert table.run("snapshots", {DAYS[4]: {}}).to_read == [DAYS[2]]
