"""Whether a run can be undone, and which days then come from the table before it. It follows from the ledger alone."""

from __future__ import annotations

import datetime as dt
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from zipper_spark.errors import ConfigError, ExpiredError, OutOfOrderError, ZipperError
from zipper_spark.history.stitching import Piece
from zipper_spark.model.calendar import Day, require_kept
from zipper_spark.model.dates import ONE_DAY, as_ranges, describe
from zipper_spark.model.table_config import TableConfig
from zipper_spark.storage.ledger.entry import Entry
from zipper_spark.storage.ledger.retracing import Retracing, retrace
from zipper_spark.storage.ledger.state import State

_UNDOABLE = ("load", "load_changes", "backfill", "rollback", "undo")
_NEVER = dt.date.max
Record = TypeVar("Record")


@dataclass(frozen=True)
class Undoing:
    entry: Entry  # of the `undo`
    first: dt.date  # the first date whose state may change
    pieces: Sequence[Piece]
    retracing: Retracing  # to the table before the run
    old: State  # of that table
    changed: Collection[dt.date]  # the run's dates, and those among the old table's that later runs have changed


class Origins:
    """For each date, the run whose input is in force, or 0. An `undo` brings the earlier ones back."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.now: dict[dt.date, int] = {}
        self.replaced: list[dict[dt.date, int]] = []  # by each run: its dates, with their origins before it
        for entry in entries:
            if entry.undid:
                new = self.replaced[entry.undid - 1]
            else:
                dropped = (
                    [d for d, run in self.now.items() if run and d >= entry.dropped_from] if entry.dropped_from else []
                )
                new = {**dict.fromkeys(dropped, 0), **dict.fromkeys([*entry.loaded, *entry.batches], entry.seq)}
            self.replaced.append({date: self.now.get(date, 0) for date in new})
            self.now.update(new)

    def changed_since(self, seq: int) -> dict[dt.date, int]:
        """Lists the dates that have another origin than after that run, each with the last run that touched it."""
        then: dict[dt.date, int] = {}
        last_runs: dict[dt.date, int] = {}
        for run, replaced in enumerate(self.replaced[seq:], start=seq + 1):
            for date, origin in replaced.items():
                then.setdefault(date, origin)
                last_runs[date] = run
        return {date: run for date, run in last_runs.items() if then[date] != self.now[date]}


def plan_undo(entries: Sequence[Entry], now: State, seq: int, config: TableConfig) -> Undoing:
    """Plans the undoing of run `seq`, given the whole state, or refuses with the reason."""
    if not 1 <= seq <= len(entries):
        raise ConfigError(f"{config.table} has no run {seq}: its last is {len(entries)}.")
    run, origins = entries[seq - 1], Origins(entries)
    if run.operation not in _UNDOABLE:
        raise ConfigError(f"Run {seq} is `{run.operation}`, which cannot be undone.")
    if run.changed_dates is None:
        raise ExpiredError(f"Run {seq} came from a release that kept no record of what it replaced.")
    own, later = set(origins.replaced[seq - 1]), origins.changed_since(seq)
    if replaced := own & later.keys():
        raise _in_the_way(seq, max(later[date] for date in replaced), f"has replaced {describe(as_ranges(replaced))}")
    require_kept(min(own), now.head.expired_before, config.table, needs_day_before=True)
    retracing = retrace(entries, now, seq - 1, config)

    old = State().after(entries[: seq - 1])
    entry = _entry(now, old, own, seq)
    changed = [span.first for span in run.changed_dates]
    first = max(min([*own, *changed]), now.head.expired_before or dt.date.min)
    pieces = _before_and_after(old, now, own, later) or _date_by_date(old, now, entry, later, first)
    if not pieces:
        raise _in_the_way(seq, max(later.values()), "is bound up with it, since a batch builds on the day before")
    horizon, old_end = now.head.expired_before or dt.date.min, max(old.days, default=dt.date.min)
    return Undoing(entry, first, pieces, retracing, old, own | {date for date in later if horizon < date < old_end})


def can_be_undone(entries: Sequence[Entry], now: State, seq: int, config: TableConfig) -> bool:
    try:
        return bool(plan_undo(entries, now, seq, config))
    except ZipperError:
        return False


def _in_the_way(seq: int, later_run: int, cause: str) -> OutOfOrderError:
    return OutOfOrderError(
        f"Run {seq} cannot be undone, because run {later_run} {cause}. Nothing was changed. Undo that one first, with "
        f"`zipper-spark undo CONFIG --run {later_run}`, or load the dates again."
    )


def _entry(now: State, old: State, own: Collection[dt.date], seq: int) -> Entry:
    first = min(own)

    def restated(before: Mapping[dt.date, Record], current: Mapping[dt.date, Record]) -> dict[dt.date, Record]:
        staying = {date: record for date, record in current.items() if date >= first and date not in own}
        return {**staying, **{date: before[date] for date in own if date in before}}

    adopted, taken_over = (
        frozenset(restated(dict.fromkeys(before), dict.fromkeys(current)))
        for before, current in ((old.adopted, now.adopted), (old.taken_over, now.taken_over))
    )
    return Entry(
        now.seq + 1,
        "undo",
        loaded={date: _having_seen(day, now.days.get(date)) for date, day in restated(old.days, now.days).items()},
        dropped_from=first,
        batches=restated(old.batches, now.batches),
        adopted=adopted,
        taken_over=taken_over - adopted,
        undid=seq,
        undone_dates=frozenset(own),
    )


def _having_seen(day: Day, undone: Day | None) -> Day:
    """Keeps the digest of the files that the undone run read, or source.recheck_days would load them again."""
    files = undone.receipt.files if undone else ""
    return day._replace(receipt=day.receipt._replace(files=files)) if files else day


def _before_and_after(old: State, now: State, own: Collection[dt.date], later: Collection[dt.date]) -> list[Piece]:
    """Takes the old table up to a snapshot after the run's dates, if later runs have changed nothing before that."""
    if not later:
        return [Piece(True, dt.date.min, _NEVER, _NEVER)]
    untouched_until = min([*later, *_event_days(later, old, now)])
    seams = (date for date, day in now.days.items() if max(own) < date <= untouched_until and not day.partial)
    seam = max(seams, default=None)
    if seam is None or any(day >= seam for day in _event_days(own, old, now)):
        return []
    old_end = max(old.days, default=dt.date.min)
    if any(old_end < day < seam for day in _event_days(now.batches.keys() - own, now)):
        return []  # they were still waiting for their day
    return [Piece(True, dt.date.min, seam - ONE_DAY, seam), Piece(False, seam, _NEVER, _NEVER)]


def _date_by_date(old: State, now: State, entry: Entry, later: Collection[dt.date], first: dt.date) -> list[Piece]:
    """Takes each date from where it belongs, if that leaves each batch with the day on which it was built."""
    new, own = now.after([entry]), entry.undone_dates
    dates, last = sorted(new.days), max(own)
    end = min((date for date in dates if date > last), default=_NEVER)
    has_events = any(first <= day <= end for day in _event_days({*now.batches, *new.batches}, now, new))
    if has_events or any(date in state.batches for state in (now, new) for date in own):
        return []
    for date in (date for date in dates if first <= date <= end and new.days[date].partial):
        base, built_in, moved = _before(date, new), (old if date in own else now), (later if date in own else own)
        if base != _before(date, built_in) or base in moved:
            return []
        holds_keys = base is not None and new.days[base].bad_rows and not new.days[base].partial
        if date in own and holds_keys and min(later) < date:  # the base may have changed with an earlier date
            return []
    firsts = [dt.date.min, *(date for date in dates if date >= min(own))]
    lasts = [min(own) - ONE_DAY, *firsts[1:]]
    single = [Piece(day in own, day, last, until) for day, last, until in zip(firsts, lasts, [*firsts[1:], _NEVER])]
    pieces = [piece for piece in single if piece.first < end] + [Piece(False, end, _NEVER, _NEVER)] * (end < _NEVER)
    return list(_joined(pieces, sorted(old.days), sorted(now.days)))


def _before(date: dt.date, state: State) -> dt.date | None:
    return max((other for other in state.days if other < date), default=None)


def _joined(pieces: Sequence[Piece], old_dates: Sequence[dt.date], dates_now: Sequence[dt.date]) -> Iterator[Piece]:
    """Joins neighbours from one table, unless it has a date between them."""
    current = pieces[0]
    for piece in pieces[1:]:
        dates = old_dates if piece.is_old else dates_now
        if piece.is_old == current.is_old and bisect_right(dates, current.last) == bisect_left(dates, piece.first):
            current = replace(current, last=piece.last, until=piece.until)
        else:
            yield current
            current = piece
    yield current


def _event_days(landed: Collection[dt.date], *states: State) -> set[dt.date]:
    return {day for state in states for date in landed if date in state.batches for day in state.batches[date].dates}
