"""Events in the working form, and what one look at them tells.

Beside the key and the slots, every event has all these *marks*, whichever kind of input it comes from:

- `landed`: the date of its batch. `day`: the date on which it takes effect. `time`: NULL without event times.
- `present`: false if it deletes its key. `is_truncate`: it deletes every key. `op`: a flat log's own word for it.
- `is_update`: it may leave values as they were, and `kept` names those columns, in lower case.
- `is_move`: it is one half of an update that changes the key. Both halves share a `link`.
- `origin`: a hash of its record, with event times. `part`: its place among that record's events.
- `place`: what a capture tool says of its place in the log; see records/order/.
- `fault`: why it cannot be applied, or NULL; see history/faults.py.

Once it is known, `rank` is its place among the events of its key and day.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.history import faults
from zipper_spark.history.layout import Layout
from zipper_spark.model.table_config import ChangesConfig
from zipper_spark.spark import sql

PLACE = {
    **dict.fromkeys(["shard", "action", "log", "file", "position", "detail", "kind"], "string"),
    **dict.fromkeys(["before", "after", "sent"], "bigint"),
}
# Each mark, with the value that it has in a plain upsert.
MARKS = {
    **dict.fromkeys(["landed", "day", "op"], "CAST(NULL AS string)"),
    "fault": faults.NO_FAULT,
    **dict.fromkeys(["origin", "link"], "CAST(NULL AS bigint)"),
    **dict.fromkeys(["present", "is_update"], "true"),
    **dict.fromkeys(["is_truncate", "is_move"], "false"),
    "time": "CAST(NULL AS timestamp)",
    "kept": "CAST(array() AS array<string>)",
    "part": "0",
    "place": f"CAST(NULL AS struct<{', '.join(f'{name}: {kind}' for name, kind in PLACE.items())}>)",
}
IS_PARTIAL = "present AND size(kept) > 0"
IS_PARTIAL_MOVE = f"{IS_PARTIAL} AND link IS NOT NULL"  # the new row takes some values from the old key's


def marks(prefix: str = "", **values: str) -> list[str]:
    """Gives SQL for all marks."""
    return [f"{value} AS {prefix}{name}" for name, value in {**MARKS, **values}.items()]


def effect_of(layout: Layout) -> str:
    """Gives SQL for a hash of what an event stores."""
    return f"if(present, xxhash64({layout.fingerprint_sql(layout.slots)}, kept), 0)"


def day_of(time: str, zone: str) -> str:
    """Gives SQL for a time's date as ISO text. A cast to date would use the session's zone."""
    local_seconds = f"unix_seconds(from_utc_timestamp({time}, {sql.text(zone)}))"
    return f"CAST(date_from_unix_date(int(floor({local_seconds} / 86400))) AS string)"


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
    fault: Sequence[str] | None


def survey(events: DataFrame, layout: Layout, changes: ChangesConfig) -> list[Survey]:
    per_day = events.groupBy("landed", "day").agg(
        F.count("*"),
        F.expr("any(is_truncate)"),
        F.expr(f"any({IS_PARTIAL})"),
        F.expr(f"any({IS_PARTIAL_MOVE})"),
        F.expr(sql.stable_json("min(rank)")),
        F.expr(sql.stable_json("max(rank)")),
        F.expr(faults.first_of(f"min({fault})" for fault in ["fault", *_op_faults(layout, changes)])),
    )
    return [Survey(*row) for row in sorted(per_day.collect())]


def has_code(op: str, codes: Iterable[str]) -> str:
    """Gives SQL that tests whether the op is one of these, in any letter case."""
    return sql.one_of(f"lower({op})", (sql.text(code.strip().lower()) for code in codes))


def _op_faults(layout: Layout, changes: ChangesConfig) -> list[str]:
    """Gives SQL for the faults of a flat log's ops. A log without ops has NULL for the op."""
    is_unknown = f"present AND op IS NOT NULL AND NOT {has_code('op', changes.upserts)}"
    has_no_key = " AND ".join(f"{slot} IS NULL" for slot in layout.key_slots)
    is_statement = f"{has_code('op', ['create', 'truncate'])} AND {has_no_key}"  # and not a row whose key is NULL
    return [
        faults.when(f"NOT is_truncate AND {is_unknown}", "unknown_op", value="op"),
        faults.when(f"NOT is_truncate AND {is_statement}", "op_without_key", value="op"),
    ]
