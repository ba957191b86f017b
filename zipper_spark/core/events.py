"""Events in the working form, and what one look at them tells.

Beside the key and the slots, an event has these *marks*:

- `landed`: the date of its batch. `day`: the date on which it takes effect.
- `present`: false if it deletes its key. `is_truncate`: it deletes every key. `op`: a flat log's own word for it.
- `kept`: the columns, in lower case, whose values it leaves as they were.
- `fault`: the middle of a refusal, if it cannot be applied.
- `rank`, once it is known: its place among the events of its day.
- With event times: `time`; `origin`, a hash of its record; and `part`, its place among that record's events.
- From a capture tool: `link`, which the delete and the insert of a changed key share; and `identity`, which the
  copies of an event share even if their ranks differ.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.core.layout import Layout
from zipper_spark.errors import SourceError
from zipper_spark.model.table_config import ChangesConfig
from zipper_spark.spark import sql

_IS_PARTIAL = "present AND size(kept) > 0"


@dataclass(frozen=True)
class Survey:
    """Of the events of one landing date that take effect on one day."""

    landed: str
    day: str
    events: int
    has_truncates: bool
    has_partial_rows: bool
    has_partial_moves: bool
    lowest: str  # of the ranks, for `positions`
    highest: str
    fault: str | None


def survey(events: DataFrame, layout: Layout, changes: ChangesConfig) -> list[Survey]:
    per_day = events.groupBy("landed", "day").agg(
        F.count("*"),
        F.expr("any(is_truncate)"),
        F.expr(f"any({_IS_PARTIAL})"),
        F.expr(f"any({is_partial_move(events)})"),
        F.expr(sql.stable_json("min(rank)")),
        F.expr(sql.stable_json("max(rank)")),
        F.expr(f"coalesce({', '.join(f'min({fault})' for fault in ['fault', *_op_faults(layout, changes)])})"),
    )
    return [Survey(*row) for row in sorted(per_day.collect())]


def is_partial_move(events: DataFrame) -> str:
    """SQL: a key changes, and the new row takes some values from the old one."""
    return f"{_IS_PARTIAL} AND link IS NOT NULL" if "link" in events.columns else "false"


def has_code(op: str, codes: Iterable[str]) -> str:
    """SQL: is the op one of these, in any letter case?"""
    return sql.one_of(f"lower({op})", (sql.text(code.strip().lower()) for code in codes))


def refusal(landed: str, fault: str) -> SourceError:
    cause, _, fix = fault.rpartition(". ")
    return SourceError(f"The change batch for {landed} has {cause}. Nothing was changed. {fix}.")


def without_copies(events: DataFrame, layout: Layout) -> DataFrame:
    """An event that is sent again gets a new offset, which must not move it behind the events that followed it."""
    effect = F.expr(layout.fingerprint(layout.slots))
    copies = events.groupBy(*layout.key, "time", "identity", "part", "present", "kept", effect)
    return copies.agg(F.min_by(F.struct("*"), "rank").alias("first")).select("first.*")


def _op_faults(layout: Layout, changes: ChangesConfig) -> list[str]:
    """A log without ops has NULL for the op."""

    def fault(applies: str, rest: str) -> str:
        return f"if(NOT is_truncate AND ({applies}), concat('the op \\'', left(op, 100), {sql.text(rest)}), NULL)"

    has_no_key = " AND ".join(f"{slot} IS NULL" for slot in layout.key_slots)
    return [
        fault(
            f"present AND op IS NOT NULL AND NOT {has_code('op', changes.upserts)}",
            "', which `changes` does not list. Add it to upsert_values if it gives a key's new row, to delete_values "
            "if it deletes the key, or to truncate_values if it deletes all; otherwise filter it out in source.query",
        ),
        fault(  # the statements CREATE and TRUNCATE, as opposed to a row whose key is NULL
            f"{has_code('op', ['create', 'truncate'])} AND {has_no_key}",
            "', which is not about one key. List it in changes.truncate_values if it deletes every key; otherwise "
            "filter it out in source.query",
        ),
    ]
