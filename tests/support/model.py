"""The rules of docs/rules.md in plain Python: one full state per loaded date.

History is never edited here; it is derived from the states. A refused step changes nothing.
The model remembers every `ignore` and `overwrite` value and a table cannot.
"""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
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


class ConfigError(ZipperError): ...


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
    if source.startswith("array<") and target.startswith("array<"):
        return fits(source[len("array<") : -1], target[len("array<") : -1])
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
    held: frozenset[Hashable] = frozenset()  # the keys that its snapshot holds
    run: int = field(default=0, compare=False)  # that loaded it
    at: str = ""  # the time of its snapshot, as HH:MM:SS
    earlier: tuple[Day, ...] = ()  # the date's snapshots before this one

    def without(self, key: Hashable) -> Day:
        state = {other: row for other, row in self.state.items() if other != key}
        return replace(self, state=state, earlier=tuple(day.without(key) for day in self.earlier))


@dataclass(frozen=True)
class Run:
    """The table as a run left it."""

    operation: str
    columns: Columns
    days: dict[str, Day]


def holding(state: State, held: frozenset[Hashable], previous: State) -> State:
    return {k: row for k, row in state.items() if k not in held} | {k: previous[k] for k in held & previous.keys()}


def moment(instant: dt.datetime) -> str:
    return instant.isoformat(" ", "microseconds").removesuffix(" 00:00:00.000000")


def origin(days: Mapping[str, Day], date: str) -> int:
    return days[date].run if date in days else 0


def base(days: Mapping[str, Day], date: str, through_holds: bool) -> list[tuple[str, int]]:
    """What a batch was built on: the date before or, if that holds keys, all dates before."""
    earlier = [(other, days[other].run) for other in sorted(days) if other < date]
    return earlier if through_holds and earlier and days[earlier[-1][0]].held else earlier[-1:]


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
    holds: Callable[[Row], bool] = lambda row: False  # a rule with `else: hold`
    runs: list[Run] = field(default_factory=list)
    updated_at: str = ""

    def commit(self, operation: str) -> None:
        """Ends a run, so that `known_at` and `undo` can name it."""
        self.runs.append(Run(operation, self.columns, dict(self.days)))

    def known_at(self, seq: int) -> Table:
        return replace(self, columns=self.runs[seq - 1].columns, days=dict(self.runs[seq - 1].days))

    def undo(self, seq: int) -> None:
        if self.runs[seq - 1].operation in ("adopt", "forget"):
            raise ConfigError(seq)
        before, after = self.runs[seq - 2].days if seq > 1 else {}, self.runs[seq - 1].days
        own = {date for date in {*before, *after} if origin(before, date) != origin(after, date)}
        if any(origin(self.days, date) != origin(after, date) for date in own):
            raise OutOfOrderError(seq)
        days = {d: day for d, day in self.days.items() if d not in own} | {d: before[d] for d in own & before.keys()}
        for date in (date for date, day in days.items() if day.partial):
            is_own = date in own
            if base(days, date, is_own) != base(before if is_own else self.days, date, is_own):
                raise OutOfOrderError(seq)
        later = {date for date in {*after, *self.days} if origin(after, date) != origin(self.days, date)}
        self._check_first_snapshots(days, own | {date for date in later if date < max(before, default="")})
        self.days = self.with_held_keys(days)

    def load(self, date: str, schema: Schema, rows: Rows, force: bool = False) -> None:
        self.backfill({date: rows}, schema, force)

    def load_at(self, date: str, at: str, schema: Schema, rows: Rows, force: bool = False) -> None:
        last = self.days.get(date)
        if any(other > date for other in self.days) or (last and at < last.at):
            raise OutOfOrderError(date)
        earlier = () if not last else last.earlier if at == last.at else (*last.earlier, replace(last, earlier=()))
        trial = replace(self, days={other: day for other, day in self.days.items() if other != date})
        trial._load(date, schema, rows, force, last, earlier[-1].state if earlier else None)
        if last and not last.at and any((end or "") >= f"{date} {at}" for row in self.history() for end in row[-2:]):
            raise OutOfOrderError(date)
        self.columns, self.days[date] = trial.columns, replace(trial.days[date], at=at, earlier=earlier)

    def _load(
        self, date: str, schema: Schema, rows: Rows, force: bool, replaced: Day | None, previous: State | None = None
    ) -> None:
        partial = self.missing_keys == "keep"
        self._check_order(date, partial)
        columns = self._columns_after(date, schema, replaced)
        groups: dict[Hashable, list[tuple[Any, Row]]] = {}
        for values in rows:
            row = self._row(schema, values)
            if partial and self.holds(row):
                continue
            latest = [row.get(c.lower()) for c in self.latest_by]
            rank = [(v is not None, v) for v in latest]  # NULL ranks lowest
            groups.setdefault(pick(row, self.keys), []).append((rank, row))
        state = {key: winner(group) for key, group in groups.items() if key not in self.erased}
        previous = self._before(date).state if previous is None else previous
        held = frozenset(key for key, row in state.items() if self.holds(row))
        state = {**previous, **state} if partial else holding(state, held, previous)
        deleted = len(previous.keys() - state.keys())
        guarded = len(previous) >= self.max_deleted_min_keys
        suspect = not state or (guarded and deleted > self.max_deleted * len(previous))
        if suspect and not (force or partial):
            raise GuardError(date)
        if not force:
            self._check_emptied(date, schema, state)
        self.columns, self.days[date] = columns, Day(state, self._names(schema), partial, held, len(self.runs) + 1)

    def backfill(self, days: Mapping[str, Rows], schema: Schema, force: bool = False) -> None:
        saved = self.columns, self.days
        self.days = {d: day for d, day in self.days.items() if d not in days}
        try:
            for date in sorted(days):
                self.days = self.with_held_keys(self.days, before=date)
                self._load(date, schema, days[date], force, saved[1].get(date))
            self._check_first_snapshots(self.days, set(days))
            self.days = self.with_held_keys(self.days)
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
            if op != "D" and self.holds(row):
                continue
            groups.setdefault(pick(row, self.keys), []).append((sequence, None if op == "D" else row))
        last = {key: winner(group) for key, group in groups.items() if key not in self.erased}
        outcome = {**self._before(date).state, **last}
        state = {key: row for key, row in outcome.items() if row is not None}
        if not force:
            self._check_emptied(date, schema, state)
        self.columns, self.days[date] = columns, Day(state, self._names(schema), partial=True, run=len(self.runs) + 1)

    def forget(self, key: Hashable) -> None:
        self.erased |= {key}
        for days in (self.days, *(run.days for run in self.runs)):
            for date, day in days.items():
                days[date] = day.without(key)

    def rollback(self, date: str) -> None:
        """Columns that the dropped dates added stay."""
        self.days = {d: day for d, day in self.days.items() if d < date}

    def column_names(self) -> list[str]:
        return [name for name, _ in self.columns.values()]

    def history(self) -> list[list[Any]]:
        """One list per version: the data columns, from date, exclusive to date or None."""
        overwritten = {c.lower() for c in self.overwrite}
        tracked = self._tracked()
        closed: list[tuple[Row, str, str | None]] = []
        current: dict[Hashable, tuple[Row, str]] = {}
        for state, start_of in self._snapshots():
            for key, (row, start) in list(current.items()):
                if key not in state or pick(row, tracked) != pick(state[key], tracked):
                    closed.append((row, start, start_of(state.get(key, {}))))
                    del current[key]
            for key, new in state.items():
                row, _ = current.setdefault(key, (dict(new), start_of(new)))
                row.update({c: new.get(c) for c in overwritten})
        versions = closed + [(row, start, None) for row, start in current.values()]
        return [[*(row.get(c) for c in self.columns), start, end] for row, start, end in versions]

    def _snapshots(self) -> Iterator[tuple[State, Callable[[Row], str]]]:
        """Each state, with the moment at which a row of it takes effect. A delete is an empty row."""
        after, tick = "", dt.timedelta(microseconds=1)
        for date in sorted(self.days):
            days, midnight = [*self.days[date].earlier, self.days[date]], dt.datetime.fromisoformat(date)
            times = [dt.datetime.fromisoformat(f"{date} {day.at or '00:00'}") for day in days]
            for day, time, following in zip(days, times, [*times[1:], midnight + dt.timedelta(days=1)]):
                last = moment(time if day.at else following - tick)
                yield day.state, partial(self._start, moment(time), after, last, date if day is days[0] else last)
                after = last
            after = moment(midnight + dt.timedelta(days=1) - tick)

    def _start(self, plain: str, after: str, last: str, if_older: str, row: Row) -> str:
        if row.get(self.updated_at) is None:
            return plain
        own = moment(dt.datetime.fromisoformat(row[self.updated_at]))
        return if_older if own <= after else min(own, last)

    @staticmethod
    def _check_first_snapshots(days: Mapping[str, Day], changed: set[str]) -> None:
        """A change may not reach a first snapshot that holds keys, if later ones of its date build on it."""
        is_reached = False
        for date in sorted({*days, *changed}):
            day = days.get(date, Day())
            if is_reached and day.earlier and day.earlier[0].held:
                raise OutOfOrderError(date)
            is_reached = date in changed or (is_reached and bool(day.held) and not day.earlier)

    def _tracked(self) -> list[str]:
        skipped = {c.lower() for c in (*self.ignore, *self.overwrite)}
        return [c for c in (self.columns if self.track is None else self.track) if c.lower() not in skipped]

    def with_held_keys(self, days: dict[str, Day], before: str = "9999") -> dict[str, Day]:
        """Gives each held key its previous state again. No batch can be built again on another one."""
        days, previous, tracked = dict(days), {}, self._tracked()
        for date in sorted(date for date in days if date < before):
            old = days[date].state
            new = old if days[date].earlier else holding(old, days[date].held, previous)
            differs = new.keys() != old.keys() or any(pick(new[k], tracked) != pick(old[k], tracked) for k in new)
            if differs and any(day.partial for other, day in days.items() if other > date):
                raise OutOfOrderError(date)
            days[date], previous = replace(days[date], state=new), new
        return days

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
