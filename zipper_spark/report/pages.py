"""The two HTML pages: one table's history, and the last night of many. Every value is escaped."""

from __future__ import annotations

import datetime as dt
import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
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
    """Gives the date to expect. One table's mistyped year must not make all others late."""
    today = dt.date.today()
    last_dates = (status.last_date for status in statuses if status.last_date and status.last_date <= today)
    return max(last_dates, default=today - dt.timedelta(days=1))


def _last_load(status: Status, expected: dt.date) -> Mapping[str, Any] | None:
    """Finds the newest of the recent runs that loaded the expected date or, if it is not loaded, the last date."""
    date = expected if status.has_loaded(expected) else status.last_date
    loads = (run for run in reversed(status.recent_runs) if run["operation"] in _LOADS)
    return next((run for run in loads if date and run["first_date"] <= date <= run["last_date"]), None)
