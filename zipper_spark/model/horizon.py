"""Refusing the dates that `expire` has dropped."""

from __future__ import annotations

import datetime as dt

from zipper_spark.errors import ExpiredError
from zipper_spark.model.dates import to_date


def require_kept(day: dt.date, horizon: dt.date | None, table: str, needs_day_before: bool = False) -> None:
    if horizon is None or to_date(day) > horizon or (to_date(day) == horizon and not needs_day_before):
        return
    lacking = f"the day before {horizon}, on which that date builds" if to_date(day) == horizon else to_date(day)
    raise ExpiredError(
        f"The history of {table} before {horizon} has expired, and this needs {lacking}. Nothing was changed. "
        "Choose a later date or, for a late event, filter it out in source.query."
    )
