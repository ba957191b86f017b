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
# Ops that never bring a row, as the usual capture tools and exports spell them.
_DELETES = ("d", "-d", "del", "delete", "deleted", "remove", "removed", "删除")
_NOT_ABOUT_A_KEY = (
    r"^(truncate|alter|drop|rename|ddl|erase|[cd]index|heartbeat|begin|commit|rollback)([ _-].*)?$|"
    r"^(table|database|schema)[ _-](create|alter|drop|change)$|^create[ _-](table|database|index)|"
    r"^bootstrap-(start|complete)$"
)
# Debezium's truncate and message, and Canal's DDL. With a key, they are some other log's word for a row.
_NOT_A_ROW_WITHOUT_A_KEY = ("t", "m", "create", "query")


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
    def fault(applies: str, rest: str) -> str:
        return f"if(NOT is_truncate AND ({applies}), concat('the op \\'', left(op, 100), {sql.text(rest)}), NULL)"

    has_no_key = " AND ".join(f"{slot} IS NULL" for slot in layout.key_slots)
    is_upsert = has_code("op", changes.upsert_values)
    is_not_about_a_key = (
        f"lower(op) RLIKE {sql.text(_NOT_ABOUT_A_KEY)} AND (present AND NOT {is_upsert} OR {has_no_key}) "
        f"OR {has_code('op', _NOT_A_ROW_WITHOUT_A_KEY)} AND {has_no_key}"
    )
    return [
        fault(
            f"present AND NOT {is_upsert}" if changes.upsert_values else "false",
            "', which `changes` does not list. Add it to upsert_values, delete_values or truncate_values, or filter "
            "it out in source.query",
        ),
        fault(
            f"present AND NOT {is_upsert} AND {has_code('op', _DELETES)}",
            "', which would be stored as a row. Add it to changes.delete_values",
        ),
        fault(
            is_not_about_a_key,
            "', which is not about one key. Add it to changes.truncate_values if it deletes every key, or to "
            "changes.delete_values if it deletes one; otherwise filter it out in source.query",
        ),
    ]
