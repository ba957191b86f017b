"""The rules of docs/rules.md in plain Python: one full state per loaded date.

History is never edited here; it is derived from the states. A refused step changes nothing.
The model remembers every `ignore` and `overwrite` value and a table cannot.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Schema = Sequence[tuple[str, str]]  # (column name, lower-case Spark type without spaces)
Rows = Sequence[Sequence[Any]]
Row = dict[str, Any]  # by lower-case column name; an absent column is NULL
State = dict[Hashable, Row]
Columns = dict[str, tuple[str, str]]  # lower-case name -> (first spelling, type)

VALIDITY_COLUMNS = {"sdate", "edate"}
WIDENINGS = (["tinyint", "smallint", "int", "bigint"], ["float", "double"])


class ZipperError(Exception): ...


class DuplicateKeyError(ZipperError): ...


class GuardError(ZipperError): ...


class OutOfOrderError(ZipperError): ...


class SchemaError(ZipperError): ...


def canon(value: Any) -> Hashable:
    """A form that is equal exactly when the values are (0.0 == -0.0 already holds)."""
    if isinstance(value, dict):
        return frozenset((k, canon(v)) for k, v in value.items())
    if isinstance(value, (list, tuple)):
        return tuple(canon(v) for v in value)
    return "NaN" if value != value else value


def pick(row: Row, columns: Iterable[str]) -> Hashable:
    return canon([row.get(c.lower()) for c in columns])


def fits(source: str, target: str) -> bool:
    """Is the source type the same as the table's, or narrower?"""
    if source.startswith("decimal") and target.startswith("decimal"):
        (p, s), (q, t) = (map(int, re.findall(r"\d+", x)) for x in (source, target))
        return s <= t and p - s <= q - t
    return source == target or any(source in w and target in w[w.index(source) :] for w in WIDENINGS)


def winner(ranked: Sequence[tuple[Any, Any]]) -> Any:
    """The item of highest rank among (rank, item) pairs; differing items may not share it."""
    top = max(rank for rank, _ in ranked)
    best = [item for rank, item in ranked if rank == top]
    if len({canon(item) for item in best}) > 1:
        raise DuplicateKeyError(best)
    return best[0]


@dataclass(frozen=True)
class Day:
    state: State = field(default_factory=dict)
    delivered: frozenset[str] = frozenset()  # the columns its input had
    partial: bool = False  # built on the day before: a change batch, or missing_keys "keep"


@dataclass
class Table:
    keys: Sequence[str]
    ignore: Sequence[str] = ()
    track: Sequence[str] | None = None
    overwrite: Sequence[str] = ()
    latest_by: Sequence[str] = ()
    missing_keys: str = "close"
    missing_columns: str = "error"
    max_deleted: float = 0.5
    max_deleted_min_keys: int = 100
    columns: Columns = field(default_factory=dict)
    days: dict[str, Day] = field(default_factory=dict)  # by ISO date
    erased: frozenset[Hashable] = frozenset()

    def load(self, date: str, schema: Schema, rows: Rows, force: bool = False) -> None:
        self._load(date, schema, rows, force, self.days.get(date))

    def _load(self, date: str, schema: Schema, rows: Rows, force: bool, replaced: Day | None) -> None:
        partial = self.missing_keys == "keep"
        self._check_order(date, partial)
        columns = self._columns_after(date, schema, replaced)
        groups: dict[Hashable, list[tuple[Any, Row]]] = {}
        for values in rows:
            row = self._row(schema, values)
            latest = [row.get(c.lower()) for c in self.latest_by]
            rank = [(v is not None, v) for v in latest]  # NULL ranks lowest
            groups.setdefault(pick(row, self.keys), []).append((rank, row))
        state = {key: winner(group) for key, group in groups.items() if key not in self.erased}
        previous = self._before(date).state
        if partial:
            state = {**previous, **state}
        deleted = len(previous.keys() - state.keys())
        guarded = len(previous) >= self.max_deleted_min_keys
        suspect = not state or (guarded and deleted > self.max_deleted * len(previous))
        if suspect and not (force or partial):
            raise GuardError(date)
        if not force:
            self._check_emptied(date, schema, state)
        self.columns, self.days[date] = columns, Day(state, self._names(schema), partial)

    def backfill(self, days: Mapping[str, Rows], schema: Schema, force: bool = False) -> None:
        saved = self.columns, self.days
        self.days = {d: day for d, day in self.days.items() if d not in days}
        try:
            for date in sorted(days):
                self._load(date, schema, days[date], force, saved[1].get(date))
        except ZipperError:
            self.columns, self.days = saved
            raise

    def load_changes(self, date: str, schema: Schema, events: Rows, force: bool = False) -> None:
        """Each event is the data columns, then op and sequence."""
        self._check_order(date, partial=True)
        columns = self._columns_after(date, schema, self.days.get(date))
        groups: dict[Hashable, list[tuple[int, Row | None]]] = {}
        for *values, op, sequence in events:
            row = self._row(schema, values)
            groups.setdefault(pick(row, self.keys), []).append((sequence, None if op == "D" else row))
        last = {key: winner(group) for key, group in groups.items() if key not in self.erased}
        outcome = {**self._before(date).state, **last}
        state = {key: row for key, row in outcome.items() if row is not None}
        if not force:
            self._check_emptied(date, schema, state)
        self.columns, self.days[date] = columns, Day(state, self._names(schema), partial=True)

    def forget(self, key: Hashable) -> None:
        self.erased |= {key}
        for date, day in self.days.items():
            state = {other: row for other, row in day.state.items() if other != key}
            self.days[date] = Day(state, day.delivered, day.partial)

    def rollback(self, date: str) -> None:
        """Columns that the dropped dates added stay."""
        self.days = {d: day for d, day in self.days.items() if d < date}

    def column_names(self) -> list[str]:
        return [name for name, _ in self.columns.values()]

    def history(self) -> list[list[Any]]:
        """One list per version: the data columns, from date, exclusive to date or None."""
        overwritten = {c.lower() for c in self.overwrite}
        skipped = overwritten | {c.lower() for c in self.ignore}
        candidates = self.columns if self.track is None else self.track
        tracked = [c for c in candidates if c.lower() not in skipped]
        closed: list[tuple[Row, str, str | None]] = []
        current: dict[Hashable, tuple[Row, str]] = {}
        for date in sorted(self.days):
            state = self.days[date].state
            for key, (row, start) in list(current.items()):
                if key not in state or pick(row, tracked) != pick(state[key], tracked):
                    closed.append((row, start, date))
                    del current[key]
            for key, new in state.items():
                row, _ = current.setdefault(key, (dict(new), date))
                row.update({c: new.get(c) for c in overwritten})
        versions = closed + [(row, start, None) for row, start in current.values()]
        return [[*(row.get(c) for c in self.columns), start, end] for row, start, end in versions]

    def _before(self, date: str) -> Day:
        earlier = [d for d in self.days if d < date]
        return self.days[max(earlier)] if earlier else Day()

    def _check_emptied(self, date: str, schema: Schema, state: State) -> None:
        previous, untracked = self._before(date).state, {c.lower() for c in (*self.ignore, *self.overwrite)}
        for column in self._names(schema if self.track is None else [(c, "") for c in self.track]) - untracked:
            now = [state[k].get(column) for k in previous.keys() & state.keys() if previous[k].get(column) is not None]
            if len(now) >= self.max_deleted_min_keys and now.count(None) >= 0.9 * len(now):
                raise GuardError(date)

    def _check_order(self, date: str, partial: bool) -> None:
        later = [d for d in self.days if d > date]
        if later and (partial or self.days[min(later)].partial):
            raise OutOfOrderError(date)

    def _columns_after(self, date: str, schema: Schema, replaced: Day | None) -> Columns:
        source = {name.lower(): (name, type_) for name, type_ in schema}
        if len(source) < len(schema):
            raise SchemaError("two source columns share a name")
        if clash := VALIDITY_COLUMNS & source.keys():
            raise SchemaError(f"reserved: {clash}")
        required = {k.lower() for k in self.keys}
        if self.missing_columns != "fill":
            expected = self._before(date).delivered
            required |= expected & replaced.delivered if replaced else expected
        if missing := required - source.keys():
            raise SchemaError(f"missing: {missing}")
        for c in source.keys() & self.columns.keys():
            if not fits(source[c][1], self.columns[c][1]):
                raise SchemaError(f"incompatible type: {c}")
        return {**self.columns, **{c: v for c, v in source.items() if c not in self.columns}}

    @staticmethod
    def _names(schema: Schema) -> frozenset[str]:
        return frozenset(name.lower() for name, _ in schema)

    @staticmethod
    def _row(schema: Schema, values: Sequence[Any]) -> Row:
        return {name.lower(): value for (name, _), value in zip(schema, values)}
