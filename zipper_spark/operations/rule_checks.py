"""What a run's rejects lead to: a refusal, or a note. Neither shows a row, which may hold personal data."""

from __future__ import annotations

import datetime as dt
from collections import Counter
from collections.abc import Callable, Iterator

from pyspark.sql import functions as F

from zipper_spark.errors import GuardError, SourceError
from zipper_spark.history.incoming import Input, Rejects
from zipper_spark.model.table_config import TableConfig
from zipper_spark.results import describe_keys, listed

_MAX_HELD = 0.01


def require_acceptable(given: Input, config: TableConfig, force: bool) -> None:
    if not (rejects := given.rejects):
        return
    refusing = {rule.name: rule for rule in config.rules if rule.otherwise == "refuse"}
    for (date, name), rows in rejects.counts.items():
        if name in refusing:
            breaking = rejects.rows.where((F.col("day") == str(date)) & (F.col("rule") == name))
            raise SourceError(
                f"In the input for {date}, {rows:,} row(s) break the rule {name!r} ({refusing[name].check}), for "
                f"example {describe_keys(given.layout.sample_keys(breaking))}. Nothing was changed. Fix the source or, "
                "to load the other rows, give the rule `else: hold`."
            )
    for date, held in rejects.held.items():
        if not force and _is_too_many(held, rejects.input_rows[date], config):
            raise _too_many(date, rejects, config)


def notes(rejects: Rejects | None, config: TableConfig) -> Iterator[str]:
    if rejects is None:
        return
    warning, where = _warning_rules(config), "`zipper-spark show CONFIG --rejects` lists them."
    if rejects.held:
        effect = "They are skipped." if config.is_partial else "Their keys stay as they were."
        causes = _causes(rejects, lambda date, name: name not in warning)
        yield f"{sum(rejects.held.values()):,} row(s) are held: {causes}. {effect} {where}"
    if causes := _causes(rejects, lambda date, name: name in warning):
        yield f"Rows break rules that only warn: {causes}. {where}"


def _is_too_many(held: int, rows: int, config: TableConfig) -> bool:
    if config.max_held is not None:
        return held > config.max_held * rows
    return held == rows > 1 or (rows >= config.max_deleted_min_keys and held > _MAX_HELD * rows)


def _too_many(day: dt.date, rejects: Rejects, config: TableConfig) -> GuardError:
    held, rows, warning = rejects.held[day], rejects.input_rows[day], _warning_rules(config)
    causes = _causes(rejects, lambda date, name: date == day and name not in warning)
    return GuardError(
        f"The input for {day} would have {held:,} of its {rows:,} rows held ({held / rows:.1%}; max_held is "
        f"{_MAX_HELD if config.max_held is None else config.max_held:g}): {causes}. Nothing was changed. Fix the "
        "source or, to hold them all, pass --force."
    )


def _warning_rules(config: TableConfig) -> set[str]:
    return {rule.name for rule in config.rules if rule.otherwise == "warn"}


def _causes(rejects: Rejects, counts: Callable[[dt.date, str], bool]) -> str:
    by_rule = Counter[str]()
    for (date, name), rows in rejects.counts.items():
        by_rule.update({name: rows} if counts(date, name) else {})
    return listed([f"{name} ({rows:,})" for name, rows in by_rule.most_common()])
