"""What a batch of parsed records shows as a whole: its faults, its tables, its statements and its snapshots."""

from __future__ import annotations

import datetime as dt
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import NamedTuple

from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F

from zipper_spark.errors import SourceError
from zipper_spark.history import faults
from zipper_spark.history.events.log_order import Landmarks
from zipper_spark.history.events.marks import day_of
from zipper_spark.model.dates import as_ranges, describe
from zipper_spark.model.table_config import ChangesConfig, TableConfig
from zipper_spark.records import tools
from zipper_spark.records.order.event import LONGEST_STATEMENT
from zipper_spark.results import listed
from zipper_spark.spark import sql

_EVENTS = ("insert", "read", "update", "delete", "truncate")
IS_EVENT = sql.one_of("action", map(sql.text, _EVENTS))


class Happening(NamedTuple):
    """Something in a log that is about a whole table."""

    landed: dt.date
    day: dt.date
    table: str
    time: int
    text: str = ""  # what a statement does
    position: str | None = None


class RowShape(NamedTuple):
    """A batch's rows of one table that have the same fields."""

    first: Happening
    last_time: int
    fields: frozenset[str]
    is_whole: bool  # they leave out no field but for its NULL


@dataclass(frozen=True)
class RecordFindings:
    tables: Mapping[dt.date, Sequence[str]] = field(default_factory=dict)  # that each batch's events are about
    other_tables: Sequence[str] = ()  # whose events were left out
    skipped: int = 0
    digests: Mapping[dt.date, int] = field(default_factory=dict)  # of all records
    notes: Sequence[str] = ()
    absent: Mapping[dt.date, frozenset[str]] = field(default_factory=dict)  # as in a Delivery
    columns: Sequence[str] = ()  # the declared ones, in lower case
    shapes: Sequence[RowShape] = ()  # in order of time
    statements: Sequence[Happening] = ()  # that change rows or columns without events
    truncates: Sequence[Happening] = ()
    starts: Sequence[Happening] = ()  # of snapshots, where the tool marks them
    reads: Sequence[Happening] = ()  # the first of each day and table
    first_time: int | None = None  # of any event
    reads_until: Mapping[dt.date, int] = field(default_factory=dict)  # see `Batch`
    landmarks: Landmarks = field(default_factory=Landmarks)


def check_records(parsed: DataFrame, columns: Sequence[str], config: TableConfig) -> RecordFindings:
    """Takes what EventReader gives. It refuses for the earliest date with a fault."""
    assert config.changes
    groups = _groups(parsed, config.time_zone)
    events = [group for group in groups if group["action"] in _EVENTS]
    # First, since another table's rows would not fit the columns.
    bad = [group for group in groups if group["action"] == "fault"]
    require_one_table({group["shard"] for group in (*events, *bad)} - {None}, config.changes)
    for group in bad:
        raise faults.refusal(f"The change batch for {group['landed']}", group["fault"])

    tables, digests, starts = defaultdict(set), defaultdict[dt.date, int](int), defaultdict(list)
    for group in groups:
        digests[_landed(group)] += group["digest"] or 0
    for group in events:
        tables[_landed(group)].add(group["shard"])
    for marker in _happenings(groups, "start"):
        starts[marker.table].append(marker.time)
    others = sorted({group["shard"] for group in groups if group["action"] == "other"})
    with_rows = [group for group in events if group["fields"]]
    absent = _absent(with_rows, columns, {_landed(group) for group in with_rows if group["is_whole"]})
    notes = _notes_on_fields(with_rows, columns, absent.keys())
    if others and not events:
        notes.append(f"No event is about {', '.join(config.changes.tables)}. The log has: {listed(others)}.")
    absent = {date: frozenset(filterfalse(config.keeps_when_null, names)) for date, names in absent.items()}
    has_whole_rows = tools.BY_NAME[config.changes.format].has_whole_rows
    dropped = _dropped_columns(with_rows, columns, config) if has_whole_rows else []
    return RecordFindings(
        tables={date: sorted(names) for date, names in tables.items()},
        other_tables=others,
        skipped=sum(group["rows"] for group in groups if group["action"] not in _EVENTS),
        digests=dict(digests),
        notes=notes,
        absent=absent,
        columns=[name.lower() for name in columns],
        shapes=[
            RowShape(_happening(g), g["last_time"], frozenset(_fields(g)), g["is_whole"] or g["action"] != "update")
            for g in with_rows
        ],
        statements=[*_happenings(groups, "statement"), *dropped],
        truncates=_happenings(groups, "truncate"),
        starts=[*_happenings(groups, "start"), *_happenings([g for g in groups if g["snapshot"] == "first"], "read")],
        reads=_happenings([group for group in groups if group["snapshot"]], "read"),
        first_time=min((group["time"] for group in events), default=None),
        reads_until=_reads_until([group for group in groups if group["snapshot"]]),
        landmarks=Landmarks(dict(starts), {each.table: each.text for each in _happenings(groups, "rename")}),
    )


def digest_of(hashes: str) -> str:
    """Gives an SQL aggregate of hashes. It is a sum, so that a record that came twice does not cancel out."""
    return f"sum({hashes} & {2**31 - 1})"


def require_one_table(tables: Collection[str], changes: ChangesConfig) -> None:
    if len(tables) > 1 and not changes.tables:
        raise SourceError(
            f"The log has events of {listed(sorted(tables))}. Nothing was changed. Name one in changes.table or, if "
            "they are shards of one table, give it a pattern or a list."
        )


def _groups(parsed: DataFrame, zone: str) -> list[Row]:
    """Groups rows of a kind together, and each happening by itself, in order of time."""
    is_one = "action IN ('start', 'statement', 'rename', 'truncate') OR snapshot = 'first'"
    kinds = parsed.groupBy(
        *("landed", "action", "shard", "fields", "is_whole", "snapshot"),
        F.expr(f"{day_of('timestamp_micros(time)', zone)} AS day"),
        F.expr(f"if({is_one}, struct(time, text), NULL) AS one"),
    )
    groups = kinds.agg(
        F.count("*").alias("rows"),
        F.expr(f"{digest_of('if(part = 0, origin, NULL)')} AS digest"),
        *(F.min(name).alias(name) for name in ("fault", "text", "time", "position")),
        F.max("time").alias("last_time"),
    )
    return sorted(groups.collect(), key=lambda group: (group["landed"], group["time"] or 0, group["text"] or ""))


def _landed(group: Row) -> dt.date:
    return dt.date.fromisoformat(group["landed"])


def _happening(group: Row) -> Happening:
    day = dt.date.fromisoformat(group["day"])
    return Happening(_landed(group), day, group["shard"], group["time"], group["text"] or "", group["position"])


def _happenings(groups: Sequence[Row], action: str) -> list[Happening]:
    return [_happening(group) for group in groups if group["action"] == action]


def _reads_until(reads: Sequence[Row]) -> dict[dt.date, int]:
    """Finds how long each batch's snapshot lasts. One whose last row has not come may go on in the next batch."""
    in_order = sorted(reads, key=lambda group: (group["last_time"], group["snapshot"] == "last"))
    return {_landed(g): g["last_time"] + (0 if g["snapshot"] == "last" else LONGEST_STATEMENT) for g in in_order}


def _fields(group: Row) -> list[str]:
    return str(group["fields"]).split("\0")


def _absent(groups: Sequence[Row], columns: Sequence[str], dates: Collection[dt.date]) -> dict[dt.date, frozenset[str]]:
    """Finds, for each of the dates, the columns that none of its records has."""
    seen = defaultdict(set)
    for group in groups:
        seen[_landed(group)].update(_fields(group))
    declared = frozenset(map(str.lower, columns))
    return {date: declared - seen[date] for date in dates if declared - seen[date]}


def _notes_on_fields(groups: Sequence[Row], columns: Sequence[str], checked: Collection[dt.date]) -> list[str]:
    """Names unlisted and absent fields. The `checked` dates get their note from the check of missing columns."""
    with_inserts = {_landed(group) for group in groups if group["action"] != "update"}
    notes, absent = [], _absent(groups, columns, with_inserts - set(checked))
    if unlisted := sorted({name for group in groups for name in _fields(group)} - set(map(str.lower, columns))):
        notes.append(f"The records have fields that changes.columns does not name, left out: {listed(unlisted)}.")
    for name in columns:
        if days := [date for date, names in absent.items() if name.lower() in names]:
            notes.append(f"No record for {describe(as_ranges(days))} has the field {name!r}, so new rows have NULL.")
    return notes


def _dropped_columns(groups: Sequence[Row], columns: Sequence[str], config: TableConfig) -> list[Happening]:
    """Finds columns dropped without a statement: a table's later rows lack a field that its earlier ones have."""
    if config.missing_columns == "fill":
        return []
    stored = [name.lower() for name in columns if not (config.is_retired(name) or config.keeps_when_null(name))]
    last_with: dict[tuple[str, str], int] = {}
    for group in sorted(groups, key=lambda group: group["last_time"]):
        last_with.update({(group["shard"], name): group["last_time"] for name in _fields(group)})
    first_without: dict[tuple[str, str], Row] = {}
    for group in sorted(groups, key=lambda group: group["time"], reverse=True):
        if group["action"] == "update":
            first_without.update({(group["shard"], name): group for name in stored if name not in _fields(group)})
    return [
        _happening(group)._replace(text=f"drops the column {name!r}, as its later rows show (list it under `retired`)")
        for (shard, name), group in first_without.items()
        if group["time"] >= last_with.get((shard, name), group["time"] + 1)
    ]
