"""Refusing snapshots that look like a broken export."""

from __future__ import annotations

from collections.abc import Sequence

from zipper_spark.errors import GuardError
from zipper_spark.model.table_config import TableConfig
from zipper_spark.results import DayCounts


def suspicion(day: DayCounts, config: TableConfig) -> str | None:
    if day.keys_after == 0:
        return "is empty"
    if day.keys_before >= config.max_deleted_min_keys and day.deleted > config.max_deleted * day.keys_before:
        return (
            f"deletes {day.deleted:,} of {day.keys_before:,} keys ({day.deleted / day.keys_before:.0%}; "
            f"max_deleted is {config.max_deleted:g})"
        )
    return None


def refusal(suspects: Sequence[DayCounts], config: TableConfig, is_backfill: bool, samples: str = "") -> GuardError:
    causes = " ".join(f"The snapshot of {day.date} {suspicion(day, config)}." for day in suspects)
    skips = " ".join(f"--skip {day.date:%Y%m%d}" for day in suspects)
    way_round = f", leave it out with `{skips}`" if is_backfill else ""
    return GuardError(
        f"{causes}{samples} Nothing was changed. Fix the source{way_round} or, if it is right, pass --force."
    )
