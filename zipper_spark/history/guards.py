"""Refusing input that looks like a broken export, or like a mistyped date."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable, Sequence

from zipper_spark.errors import GuardError
from zipper_spark.model.table_config import TableConfig
from zipper_spark.results import DayCounts

_MAX_DELETED = 0.5  # of a snapshot, unless the configuration says otherwise


def suspicion(day: DayCounts, config: TableConfig) -> str | None:
    """Says why a day looks broken. A batch is held only to the limits that the configuration spells out."""
    if day.keys_after == 0 and not config.is_partial:
        return "is empty"
    if deletes_too_many(day, config):
        return f"deletes {_excess(day.deleted, day, 'max_deleted', _max_deleted(config))}"
    if config.max_updated is not None and _is_over(day.updated, config.max_updated, day, config):
        return f"updates {_excess(day.updated, day, 'max_updated', config.max_updated)}"
    return None


def deletes_too_many(day: DayCounts, config: TableConfig) -> bool:
    return _is_over(day.deleted, _max_deleted(config), day, config)


def require_no_future(dates: Iterable[dt.date], tomorrow: dt.date) -> None:
    if future := [day for day in dates if day > tomorrow]:
        raise GuardError(
            f"{min(future)} lies after tomorrow, so later nights could not change the current rows. Nothing was "
            "changed. Correct the date or, if it is right, pass --force."
        )


def require_no_long_gap(last: dt.date | None, dates: Iterable[dt.date], config: TableConfig) -> None:
    """Refuses a gap over `max_gap_days`. Dates after the `last` loaded one count as if they were loaded in turn."""
    if config.max_gap_days is None:
        return
    in_turn = sorted(dates) if last is None else [last, *sorted(day for day in dates if day > last)]
    for before, day in zip(in_turn, in_turn[1:]):
        if (gap := (day - before).days) > config.max_gap_days:
            raise GuardError(
                f"{day} comes {gap:,} days after {before}, the date before it, and max_gap_days is "
                f"{config.max_gap_days}. Nothing was changed. Correct the date, load the dates between or, if it is "
                "right, pass --force."
            )


def refusal(suspects: Sequence[DayCounts], config: TableConfig, is_backfill: bool, details: str = "") -> GuardError:
    causes = " ".join(
        f"The {'batch' if config.is_partial else 'snapshot'} of {day.date} {suspicion(day, config)}."
        for day in suspects
    )
    skips = " ".join(f"--skip {day.date:%Y%m%d}" for day in suspects)
    way_round = f", leave it out with `{skips}`" if is_backfill else ""
    return GuardError(
        f"{causes}{details} Nothing was changed. Fix the source{way_round} or, if it is right, pass --force."
    )


def _max_deleted(config: TableConfig) -> float:
    if config.max_deleted is not None:
        return config.max_deleted
    return 1 if config.is_partial else _MAX_DELETED


def _is_over(keys: int, share: float, day: DayCounts, config: TableConfig) -> bool:
    return day.keys_before >= config.max_deleted_min_keys and keys > share * day.keys_before


def _excess(keys: int, day: DayCounts, option: str, share: float) -> str:
    return f"{keys:,} of {day.keys_before:,} keys ({keys / day.keys_before:.0%}; {option} is {share:g})"
