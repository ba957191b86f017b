"""A simulated MySQL under load, and its log as each capture tool delivers it.

It has lock waits and long statements, which are stamped with their start; a snapshot under writes; failovers; shards on
servers of their own; and restarts of the tool, which then sends the end of the log again.
"""

import datetime as dt
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Optional

COLUMNS = "id bigint, status string, amount int"
DAY = 86_400
FIRST = dt.date(2024, 1, 1)
START = 1_704_067_200  # its midnight, in UTC


@dataclass(frozen=True)
class Change:
    shard: int
    stamp: int  # what the binlog says
    sent: int  # when the tool read it
    before: Optional[dict]
    after: Optional[dict]
    server: int = 0
    file: int = 0
    position: int = 0
    fetch: int = 0
    is_read: bool = False

    @property
    def key(self):
        return (self.after or self.before)["id"]


class Server:
    def __init__(self, number, file):
        self.number, self.file, self.position = number, file, 4

    def next_place(self, rotates):
        self.file, self.position = (self.file + 1, 4) if rotates else (self.file, self.position + 100)
        return {"server": self.number, "file": self.file, "position": self.position}


class BusyDatabase:
    def __init__(self, draw, keys, days=3, shards=1, has_snapshot=True):
        self.draw, self.shards, self.days = draw, shards, days
        self.dates = [FIRST + dt.timedelta(n) for n in range(days)]
        self.rows = {key: self._row(key) for key in range(keys) if has_snapshot and draw.random() < 0.7}
        self.changes, self.delivered = [], []  # each change once, in order; and all that the tool sends
        self.snapshot_start = START + draw.choice([3600, DAY - 900]) if has_snapshot else None
        for shard in range(shards):
            self._run(shard, [key for key in range(keys) if key % shards == shard])

    def at_midnight(self):
        """For each date, its rows. A change counts from the highest stamp so far among those of its key."""
        states, highest = {date: {} for date in self.dates}, defaultdict(int)
        for change in self.changes:
            highest[change.key] = max(highest[change.key], change.stamp)
            for date in self.dates[(highest[change.key] - START) // DAY :]:
                states[date][change.key] = change.after
        return {date: [row for row in rows.values() if row] for date, rows in states.items()}

    def landings(self, tool, by_stamp=False):
        """Each date's records in their order. They land on the day on which they are sent, or on their stamp's."""
        batches = {date: [] for date in self.dates}

        def land(time, record):
            batches[self.dates[min((time - START) // DAY, self.days - 1)]].append(record)

        for shard in range(self.shards if self.snapshot_start and tool == "maxwell" else 0):
            land(
                self.snapshot_start, {**_table(shard), "type": "bootstrap-start", "ts": self.snapshot_start, "data": {}}
            )
        clocks = defaultdict(int)
        for change in self.delivered:
            clocks[change.shard] = max(clocks[change.shard] + 1, change.sent * 1000)
            land(change.stamp if by_stamp else change.sent, WRITERS[tool](change, clocks[change.shard]))
        return batches

    def _run(self, shard, keys):
        draw, server = self.draw, Server(10 * shard + 1, self.draw.choice([7, 98]))
        began = opened = self.snapshot_start or START
        reads = [
            Change(shard, stamp, stamp, None, self.rows[key], 0, server.file, server.position, is_read=True)
            for key in keys
            for stamp in [began + draw.randrange(1800)]
            if key in self.rows
        ]
        self.changes += reads
        self.delivered += sorted(reads, key=lambda read: read.stamp)
        clock, fetch, recent = began + 1800 * bool(reads), 1, []
        midnights = [START + DAY * n for n in range(1, self.days)]
        busy = [began + 600, *midnights, *(START + DAY * n + 40_000 for n in range(self.days))]
        commits = sorted(max(began, draw.choice(busy) + draw.randint(-4, 4)) for _ in range(5 * len(keys)))
        for commit, previous in zip(commits, [began, *commits]):
            if commit - previous > 60 and draw.random() < 0.2:  # a failover: the new server has the last changes too
                server, opened, fetch = Server(server.number + 1, 1), commit - 30, 1
                recent = [replace(change, **server.next_place(False)) for change in recent[-draw.randint(1, 3) :]]
                self.delivered += [replace(change, sent=max(clock, opened), fetch=fetch) for change in recent]
            delay = draw.choice([0, 0, 0, 0, 2, 9, 45, 2400])
            key, clock = draw.choice(keys), max(clock, commit + draw.choice([0, 0, 3]))
            fetch += draw.random() < 0.5
            before, after = self.rows.pop(key, None), self._row(key)
            if before and draw.random() < 0.2:
                after = None
            else:
                self.rows[key] = after
            place = server.next_place(rotates=server.position > 3000 and server.file in (7, 98))
            recent.append(Change(shard, max(opened, commit - delay), clock, before, after, fetch=fetch, **place))
            self.changes.append(recent[-1])
            self.delivered.append(recent[-1])
            if draw.random() < 0.05:  # the tool restarts
                fetch = 1
                self.delivered += [replace(change, sent=clock, fetch=fetch) for change in recent[-draw.randint(1, 4) :]]

    def _row(self, key):
        return {"id": key, "status": self.draw.choice("abc"), "amount": self.draw.randrange(10**6)}


def _table(shard):
    return {"database": f"shop_{shard}", "table": f"account_{shard:02}"}


def _kind(change):
    return "read" if change.is_read else "insert" if not change.before else "update" if change.after else "delete"


def _old(change):
    return {name: value for name, value in change.before.items() if change.after[name] != value}


def _debezium(change, clock):
    table = _table(change.shard)
    source = {"connector": "mysql", "db": table["database"], "table": table["table"], "ts_ms": change.stamp * 1000}
    source |= {"server_id": change.server, "file": f"binlog.{change.file:06}", "pos": change.position, "row": 0}
    source["snapshot"] = str(change.is_read).lower()
    op = {"read": "r", "insert": "c", "update": "u", "delete": "d"}[_kind(change)]
    return {"before": change.before, "after": change.after, "source": source, "op": op, "ts_ms": clock}


def _maxwell(change, clock):
    """Without the server's id, which is not sent by default."""
    record = {**_table(change.shard), "type": _kind(change), "ts": change.stamp, "data": change.after or change.before}
    if change.is_read:
        return {**record, "type": "bootstrap-insert"}
    record |= {"position": f"binlog.{change.file:06}:{change.position}", "xid": change.position, "commit": True}
    return {**record, "old": _old(change)} if _kind(change) == "update" else record


def _canal(change, clock):
    def as_text(row):
        return [{name: str(value) for name, value in row.items()}]

    record = {**_table(change.shard), "type": "INIT" if change.is_read else _kind(change).upper(), "id": change.fetch}
    record |= {"es": change.stamp * 1000, "ts": clock, "data": as_text(change.after or change.before)}
    return {**record, "old": as_text(_old(change)) if _kind(change) == "update" else None}


WRITERS = {"debezium": _debezium, "maxwell": _maxwell, "canal": _canal}
