"""What a batch of parsed records shows as a whole: its faults, its tables, and what is worth a note."""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.errors import SourceError
from zipper_spark.model.dates import as_ranges, describe
from zipper_spark.model.table_config import ChangesConfig
from zipper_spark.sources.changes.images import RECORD_FOLLOWS

_NAMES_SHOWN = 20


@dataclass(frozen=True)
class RecordFindings:
    table: str  # the one that the events are about, if there are any
    other_tables: Sequence[str]  # some of those whose events were left out
    skipped: int
    digests: Mapping[dt.date, int]  # of all records, which can be taken again without a parse
    notes: Sequence[str]


def check_records(parsed: DataFrame, columns: Sequence[str], changes: ChangesConfig) -> RecordFindings:
    """Takes what ImageReader gives. It refuses for the earliest date with a fault."""

    def some(values: str) -> str:
        return f"slice(sort_array(collect_set({values})), 1, {_NAMES_SHOWN})"

    per_date = parsed.groupBy("landed").agg(
        F.min("fault").alias("fault"),
        F.expr("count_if(NOT is_event) AS skipped"),
        F.expr(f"{some('if(is_event, table_name, NULL)')} AS tables"),
        F.expr(f"{some('if(is_event, NULL, table_name)')} AS other_tables"),
        F.expr("array_distinct(split(array_join(collect_set(names), chr(0)), chr(0))) AS fields"),
        F.expr("any(is_event AND is_insert) AS has_inserts"),
        F.expr("flatten(collect_set(remarks)) AS remarks"),
        F.expr(f"{digest_of('record_hash')} AS digest"),
        F.min("statement").alias("statement"),
    )
    dates = {dt.date.fromisoformat(row["landed"]): row for row in per_date.collect()}
    tables = {name for row in dates.values() for name in row["tables"]}
    require_one_table(tables, changes)  # first, since another table's rows would not fit the columns
    for date, row in sorted(dates.items()):
        if row["fault"]:
            cause, _, record = row["fault"].partition(RECORD_FOLLOWS)
            raise SourceError(f"The change batch for {date}{cause} Nothing was changed.{RECORD_FOLLOWS}{record}")

    notes = sorted({remark for row in dates.values() for remark in row["remarks"]})
    unlisted = sorted({name for row in dates.values() for name in row["fields"]} - {"", *map(str.lower, columns)})
    if unlisted:
        notes.append(f"The records have fields that changes.columns does not name, left out: {_listed(unlisted)}.")
    for name in columns:
        if days := [date for date, row in dates.items() if row["has_inserts"] and name.lower() not in row["fields"]]:
            notes.append(f"No record for {describe(as_ranges(days))} has the field {name!r}, so new rows have NULL.")
    notes += [
        f"The batch of {date} has a statement that may remove rows without an event for each: "
        f"{row['statement'][:200]!r}. If it did, load that day from a snapshot."
        for date, row in sorted(dates.items())
        if row["statement"]
    ]
    others = sorted({name for row in dates.values() for name in row["other_tables"]})
    if others and not tables:
        notes.append(f"No event is about {changes.table}. The log has: {_listed(others)}.")
    skipped, digests = sum(row["skipped"] for row in dates.values()), {d: row["digest"] for d, row in dates.items()}
    return RecordFindings(min(tables, default=""), others, skipped, digests, notes)


def digest_of(hashes: str) -> str:
    """An aggregate. It is a sum, so that a record that came twice does not cancel out."""
    return f"sum({hashes} & {2**31 - 1})"


def require_one_table(tables: Collection[str], changes: ChangesConfig) -> None:
    if len(tables) > 1:
        fix = "Spell changes.table out in full" if changes.table else "Name one in changes.table"
        raise SourceError(f"The log has events of {_listed(sorted(tables))}. Nothing was changed. {fix}.")


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMES_SHOWN]) + (" and more" if names[_NAMES_SHOWN:] else "")
