"""One page about many tables: which are behind, and what their last night brought."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from zipper_spark.operations.status import why_behind
from zipper_spark.report.templates import fill
from zipper_spark.results import Status

_LOADS = ("load", "load_changes", "backfill")


class Failure(NamedTuple):
    """A table whose status could not be read."""

    config: str
    message: str


@dataclass(frozen=True)
class _Line:
    status: Status
    lack: str
    run: Mapping[str, Any] | None


def render_overview(statuses: Sequence[Status], failures: Sequence[Failure], expected: dt.date | None) -> str:
    expected = expected or _latest_date(statuses)
    lines = [_Line(status, why_behind(status, expected), _last_load(status, expected)) for status in statuses]
    return fill(
        "overview.html",
        expected=expected,
        written=dt.datetime.now().astimezone(),
        lines=sorted(lines, key=lambda line: (not line.lack, line.status.table.lower())),
        failures=failures,
    )


def _latest_date(statuses: Sequence[Status]) -> dt.date:
    """One table's mistyped year must not make all others late."""
    today = dt.date.today()
    last_dates = (status.last_date for status in statuses if status.last_date and status.last_date <= today)
    return max(last_dates, default=today - dt.timedelta(days=1))


def _last_load(status: Status, expected: dt.date) -> Mapping[str, Any] | None:
    """The newest of the recent runs that loaded the expected date or, if it is not loaded, the last date."""
    date = expected if status.has_loaded(expected) else status.last_date
    loads = (run for run in reversed(status.recent_runs) if run["operation"] in _LOADS)
    return next((run for run in loads if date and run["first_date"] <= date <= run["last_date"]), None)
