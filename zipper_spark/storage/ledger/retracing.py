"""What it takes to tell the table as an earlier run left it. It follows from the ledger alone.

A run that only adds later dates is taken back by cutting the history. Any other has recorded the versions that it
replaced. history/known_versions.py does both.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from zipper_spark.errors import ConfigError, ExpiredError
from zipper_spark.model.table_config import TableConfig
from zipper_spark.storage.ledger.entry import Entry, Kind, SideRows
from zipper_spark.storage.ledger.state import State


@dataclass(frozen=True)
class Retracing:
    later: Sequence[Entry]  # the runs to take back
    cut: dt.date  # for today's versions: the last date that has stayed loaded all along
    records: Mapping[SideRows, dt.date]  # each with that date for the versions in it


def run_at(entries: Sequence[Entry], when: int | dt.datetime, config: TableConfig) -> int:
    """Gives the `seq` of a run that exists, or of the last one before an instant. 0 is before the first."""
    if isinstance(when, int):
        if not 0 <= when <= len(entries):
            raise ConfigError(f"{config.table} has no run {when}: its last is {len(entries)}.")
        return when
    seq = max((entry.seq for entry in entries if entry.committed_at <= when.timestamp()), default=0)
    if not seq:
        raise ExpiredError(f"The ledger of {config.table} has no run before {when:%Y-%m-%d %H:%M:%S %z}.")
    return seq


def retrace(entries: Sequence[Entry], state: State, seq: int, config: TableConfig) -> Retracing:
    """Plans the way from the whole `state` back to the table after run `seq`, or refuses with the reason."""
    later, subject = entries[seq:], f"What {config.table} showed after run {seq} cannot be told"
    if not seq:
        return Retracing(later, dt.date.min, {})
    for entry in reversed(later):
        if entry.changed_dates is None:
            cause = "adopted it" if entry.operation == "adopt" else "came from a release that kept no record"
            raise ExpiredError(f"{subject}: run {entry.seq} {cause}, so the record begins after that run.")
    cut, records = _last_date(entries[seq - 1]), {}
    for entry in later:
        if record := state.side_rows.get((Kind.REPLACED, entry.seq)):
            records[record] = cut
        cut = min(cut, _last_date(entry))
    for record in reversed(list(records)):
        if not record.directory or record.has_expired(config.keep_days):
            raise ExpiredError(
                f"{subject}: the versions that run {record.run} replaced are older than `keep_days`, so the record "
                "begins after that run."
            )
    horizon = state.head.expired_before
    if horizon and cut < horizon:
        raise ExpiredError(f"{subject}: it takes the history before {horizon}, which has expired.")
    return Retracing(later, cut, records)


def _last_date(entry: Entry) -> dt.date:
    return max(entry.head.days, default=dt.date.min)
