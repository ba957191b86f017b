"""The page about one table's history."""

from __future__ import annotations

from dataclasses import replace

from zipper_spark.history.chosen_keys import ChosenKeys, key_frame
from zipper_spark.history.layout import Layout
from zipper_spark.model.dates import ONE_DAY
from zipper_spark.operations.status import status
from zipper_spark.report import figures
from zipper_spark.report.templates import fill
from zipper_spark.storage.interface import Transaction
from zipper_spark.storage.reading import fresh_rows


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
