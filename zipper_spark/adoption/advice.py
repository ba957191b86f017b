"""Putting the real date into a message that suggests `adopt` or `convert`."""

from __future__ import annotations

import datetime as dt
from contextlib import suppress

from pyspark.sql import functions as F

from zipper_spark.history.layout import layout_of
from zipper_spark.model.dates import to_date
from zipper_spark.storage.interface import StoredTable
from zipper_spark.storage.reading import data_columns, fresh_rows

_PLACEHOLDER = " --last-date D`"


def with_last_date(message: str, table: StoredTable) -> str:
    """Fills in the earliest date that `adopt` accepts, and that drops no loaded date."""
    dates = _known_dates(table) if _PLACEHOLDER in message else []
    if not dates:
        return message
    return message.replace(_PLACEHOLDER, f" --last-date {max(dates)}`")


def _known_dates(table: StoredTable) -> list[dt.date]:
    """Collects the last dates that can be found. The table is in trouble already, so either look may fail."""
    dates: list[dt.date] = []
    with suppress(Exception):
        dates += table.ledger.entry(table.ledger.last_seq()).head.days
    with suppress(Exception):
        layout = layout_of(data_columns(table), table.config)
        (last,) = layout.pack_versions(fresh_rows(table)).select(F.max(layout.last_change)).collect()[0]
        dates.append(to_date(last))
    return dates
