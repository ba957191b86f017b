"""A simulated database: random transactions, its rows at each midnight, and an unreliable delivery of its log."""

import datetime as dt
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Optional
from zoneinfo import ZoneInfo

COLUMNS = "id bigint, name string, balance decimal(9,2), born date, bio string"
KEYS = range(1, 7)
LONGEST_DELAY = 2  # days


@dataclass(frozen=True)
class Statement:
    number: int
    time: int  # seconds since 1970; several statements share one
    kind: str  # insert, update, delete or truncate
    rows: list = field(default_factory=list)  # (before, after)
    day: Optional[dt.date] = None


class Database:
    def __init__(self, draw, zone, first, days, truncates=True, is_calm=False):
        """A calm one has no truncates, changed keys or early events, so that a late event replays only some keys."""
        self.draw, self.truncates, self.is_calm = draw, truncates and not is_calm, is_calm
        self.dates = [first + dt.timedelta(n) for n in range(days)]
        self.rows, self.log, self.at_midnight, self.at_second = {}, [], {}, {}
        for date in self.dates:
            start, end = (
                int(dt.datetime.combine(date + dt.timedelta(n), dt.time(), ZoneInfo(zone)).timestamp()) for n in (0, 1)
            )
            likely = [start, start, start + 1800, start + 40_000, end - 1800, end - 1, end - 1]
            for time in sorted(draw.choices(likely, k=draw.choice([0, 5, 7, 9]) if self.log else 8)):
                self.log.append(Statement(len(self.log) + 1, time, *self._change(), date))
                self.at_second[time] = dict(self.rows)
            self.at_midnight[date] = dict(self.rows)

    def versions(self):
        """Each row for as long as it stayed the same: its values, and from and until which second."""
        found, opened = [], {}
        for time, rows in self.at_second.items():
            for key in [key for key, version in opened.items() if version[:-2] != list(rows.get(key, {}).values())]:
                opened.pop(key)[-1] = time
            for key in rows.keys() - opened.keys():
                opened[key] = [*rows[key].values(), time, None]
                found.append(opened[key])
        return found

    def delivered(self, records):
        """For each landing date, the records in any order: late, early, and some of them twice."""
        landings = {date: [] for date in self.dates}
        for day, record in records:
            for _ in range(self.draw.choice([1, 1, 1, 2])):
                landed = day + dt.timedelta(self.draw.choice([0, 0, 0, 0, 1, 1, LONGEST_DELAY, self.is_calm - 1]))
                landings[min(max(landed, self.dates[0]), self.dates[-1])].append(record)
        for batch in landings.values():
            self.draw.shuffle(batch)
        return landings

    def _change(self):
        draw, free = self.draw, [key for key in KEYS if key not in self.rows]
        weights = {"insert": 4 * bool(free)}
        if self.rows:
            weights.update(
                update=5, move=2 * bool(free and not self.is_calm), delete=1.5, truncate=0.4 * self.truncates
            )
        kind = draw.choices(list(weights), list(weights.values()))[0]
        if kind == "truncate":
            self.rows = {}
            return kind, []
        among = free if kind == "insert" else sorted(self.rows)
        changes = []
        for key in draw.sample(among, 1 if kind == "move" else min(len(among), draw.randint(1, 2))):
            before, drawn = self.rows.pop(key, None), self._row(key)
            if kind in ("update", "move"):
                changed = draw.choice(["name", "name", "balance", "born", "bio"])
                drawn = {**before, changed: drawn[changed], "id": draw.choice(free) if kind == "move" else key}
            if kind != "delete":
                self.rows[drawn["id"]] = drawn
            changes.append((before, None if kind == "delete" else drawn))
        return "update" if kind == "move" else kind, changes

    def _row(self, key):
        choose = self.draw.choice
        return {
            "id": key,
            "name": choose(["ana", "博", 'a "b" \\ {c}\n', "", "null", None]),
            "balance": choose([Decimal("12.34"), Decimal("-0.05"), Decimal("9999999.99"), Decimal("0.00"), None]),
            "born": choose([dt.date(1969, 12, 31), dt.date(2000, 2, 29), None]),
            "bio": f"text {self.draw.randrange(1000)}",
        }
