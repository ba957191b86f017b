"""The two HTML pages: one table's history, and the last night of many. Every value is escaped."""

from __future__ import annotations

import datetime as dt
import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Any, NamedTuple

import jinja2
from rich.filesize import decimal

from zipper_spark.history.chosen_keys import ChosenKeys, key_frame
from zipper_spark.history.layout import Layout
from zipper_spark.model.dates import ONE_DAY
from zipper_spark.operations.status import status, why_behind
from zipper_spark.report import figures
from zipper_spark.results import Status
from zipper_spark.storage.interface import Transaction
from zipper_spark.storage.reading import fresh_rows

_LOADS = ("load", "load_changes", "backfill")
_FEWEST_NIGHTS, _FAR = 3, 5  # a figure is a surprise if it is five times the usual one, or a fifth
_SMALLEST_SURPRISES = {"inserted": 20, "updated": 20, "deleted": 20, "held": 20, "seconds": 300}


def render(transaction: Transaction, layout: Layout, keys: ChosenKeys | None) -> str:
    stored, loaded = fresh_rows(transaction.table), transaction.whole_state.readable_days
    versions = layout.pack_versions(stored)
    chosen = None if keys is None else key_frame(transaction.spark, keys, layout).select(*layout.key)
    timelines = [] if chosen is None else figures.timelines(versions, chosen, layout)
    activity, space = figures.activity(versions, loaded, layout), figures.space(stored, layout)
    horizon = transaction.state.head.expired_before  # that day's own counts would need the day before
    activity = replace(activity, days=[day for day in activity.days if horizon is None or day.date > horizon])
    snapshot_rows = sum(day.keys_after for day in activity.days)
    return fill(
        "page.html",
        status=status(transaction),
        days=activity.days,
        columns=activity.updates_by_column,
        space=space,
        snapshot_rows=snapshot_rows,
        key_names=layout.names_of(layout.key_slots),
        value_names=layout.names_of(slot for slot in layout.slots if slot not in layout.key_slots),
        timelines=timelines,
        chosen_keys=0 if chosen is None else chosen.count(),
        max_versions=figures.MAX_TIMELINE_VERSIONS,
        one_day=ONE_DAY,
    )


def fill(template: str, **values: Any) -> str:
    loader = jinja2.FunctionLoader(lambda name: (pkgutil.get_data(__name__, name) or b"").decode())  # also from a zip
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters.update(number="{:,}".format, size=lambda size: decimal(int(size)))
    return environment.get_template(template).render(**values)


class Failure(NamedTuple):
    """A table whose status could not be read."""

    config: str
    message: str


@dataclass(frozen=True)
class _Line:
    status: Status
    lack: str
    run: Mapping[str, Any] | None

    @property
    def surprises(self) -> list[str]:
        """Words the figures in which the run is far from the middle of the table's recent nights."""
        nights = [run for run in self.status.recent_runs if run["operation"] in _LOADS and _is_one_date(run)]
        earlier = [run for run in nights if self.run and run["seq"] < self.run["seq"] and run["seq"] > 1]
        if not self.run or self.run not in nights or len(earlier) < _FEWEST_NIGHTS:
            return []
        usual = {name: median(run[name] or 0 for run in earlier) for name in _SMALLEST_SURPRISES}
        return [
            f"{figure:,.0f} {name}, usually {usual[name]:,.0f}"
            for name, smallest in _SMALLEST_SURPRISES.items()
            for figure in [self.run[name] or 0]
            if max(figure, usual[name]) >= max(smallest, _FAR * min(figure, usual[name]))
        ]


def _is_one_date(run: Mapping[str, Any]) -> bool:
    return bool(run["first_date"] == run["last_date"])


def render_overview(statuses: Sequence[Status], failures: Sequence[Failure], expected: dt.date | None) -> str:
    expected = expected or _latest_date(statuses)
    lines = [_Line(status, why_behind(status, expected), _last_load(status, expected)) for status in statuses]
    return fill(
        "overview.html",
        expected=expected,
        written=dt.datetime.now().astimezone(),
        lines=sorted(lines, key=lambda line: (not line.lack, not line.surprises, line.status.table.lower())),
        failures=failures,
    )


def _latest_date(statuses: Sequence[Status]) -> dt.date:
    """Gives the date to expect. One table's mistyped year must not make all others late."""
    today = dt.date.today()
    last_dates = (status.last_date for status in statuses if status.last_date and status.last_date <= today)
    return max(last_dates, default=today - dt.timedelta(days=1))


def _last_load(status: Status, expected: dt.date) -> Mapping[str, Any] | None:
    """Finds the newest of the recent runs that loaded the expected date or, if it is not loaded, the last date."""
    date = expected if status.has_loaded(expected) else status.last_date
    loads = (run for run in reversed(status.recent_runs) if run["operation"] in _LOADS)
    return next((run for run in loads if date and run["first_date"] <= date <= run["last_date"]), None)
