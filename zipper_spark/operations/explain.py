"""Which columns a date's input changes, whether or not it was accepted."""

from __future__ import annotations

import datetime as dt
import json

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.history.column_changes import column_changes
from zipper_spark.inputs.delivery import Delivery
from zipper_spark.model.calendar import require_kept
from zipper_spark.model.dates import ONE_DAY
from zipper_spark.operations.verify import states_of_input
from zipper_spark.storage.interface import StoredTable
from zipper_spark.storage.opening import begin, expired_before
from zipper_spark.storage.reading import fresh_rows

_ROWS = "array<struct<`column`: string, changed: bigint, became_null: bigint, example: string>>"


def explain(table: StoredTable, delivery: Delivery, day: dt.date) -> DataFrame:
    require_kept(day, expired_before(table), table.config.table, needs_day_before=True)
    stored, (given, _) = fresh_rows(table), states_of_input(table, delivery, day)
    layout, after = given.layout, given.rows
    if given.is_events:  # each key's last state by the end of that day, so that late events count
        so_far = after.where(layout.validity.date_of("day") <= str(day)).groupBy(*layout.key)
        last = so_far.agg(F.max_by(F.struct(*layout.slots, "present"), "day").alias("last"))
        after = last.select(*layout.key, "last.*").where("present")
    before = layout.pack(stored.where(layout.partitioning.holds_on(_day_before(table, day))))
    changes = json.dumps([change._asdict() for change in column_changes(before, after, layout)])
    return table.spark.range(0, 1, 1, 1).select(F.inline(F.from_json(F.lit(changes), _ROWS)))


def _day_before(table: StoredTable, day: dt.date) -> dt.date:
    """Gives a day with the previous state. With `updated_at`, a date's own changes may lie in the days before it."""
    if not table.config.updated_at:
        return day - ONE_DAY
    with begin(table, heal=False, strict=False, needs_ledger=False) as transaction:
        loaded = transaction.whole_state.days
    return max((date for date in loaded if date < day), default=dt.date.min) if loaded else day - ONE_DAY
