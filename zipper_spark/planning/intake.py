"""Checking an input's columns against the table, and bringing it to one row for each key and day."""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from zipper_spark.core import duplicates, events
from zipper_spark.core.erased_keys import ErasedKeys
from zipper_spark.core.layout import Layout, layout_of
from zipper_spark.core.log_order import Landmarks
from zipper_spark.core.ordering import OrderColumn, Ordering
from zipper_spark.errors import DuplicateKeyError, GuardError, OutOfOrderError, SchemaError, SourceError, ZipperError
from zipper_spark.model import column_rules
from zipper_spark.model.calendar import Calendar, Day
from zipper_spark.model.schema import Schema, require_distinct_names
from zipper_spark.model.table_config import FILE_POSITION, TableConfig
from zipper_spark.planning.scale import Scale
from zipper_spark.results import describe_keys
from zipper_spark.sources.changes.marks import mark, order_marks, require_no_marks
from zipper_spark.sources.delivery import Delivery, renamed
from zipper_spark.sources.folders import as_table_types
from zipper_spark.sources.spelling import Zones
from zipper_spark.spark import sql


@dataclass(frozen=True)
class Input:
    """Input rows in the working form, with `day` and `present`."""

    rows: DataFrame
    layout: Layout
    days: dict[dt.date, Day]
    is_events: bool
    order_by: Sequence[OrderColumn] = ()
    is_checkpointed: bool = False  # the source is read only once
    is_unique: bool = False
    duplicates: dict[dt.date, int] = field(default_factory=dict)
    conflicts: dict[dt.date, ZipperError] = field(default_factory=dict)
    events: int = 0
    has_all_keys: bool = True  # False if a replay has only the keys whose history may change
    erased_rows: DataFrame | None = None  # those that were left out
    # What comes with events: see operations/replay.py, and for `floor`, core/positions.py.
    landmarks: Landmarks = field(default_factory=Landmarks)
    consulted: Collection[dt.date] = ()
    snapshots: Input | None = None
    floor: str = ""
    # What became of them: the events that were applied, and the states that keep a value which they never had.
    applied: DataFrame | None = None
    incomplete: DataFrame | None = None

    @property
    def duplicates_by_date(self) -> dict[dt.date, int]:
        """For each of its dates, in order."""
        return {day: self.duplicates.get(day, 0) for day in self.days}

    def count_erased_rows(self) -> int:
        """In the input of its own dates. A replay reads others too."""
        if self.erased_rows is None:
            return 0
        is_own = F.col("landed" if self.is_events else "day").isin(list(map(str, self.days)))
        return self.erased_rows.where(is_own).count()

    def checkpointed(self, scale: Scale) -> Input:
        return self if self.is_checkpointed else replace(self, rows=scale.checkpoint(self.rows), is_checkpointed=True)


class DateRefusedError(Exception):
    """Carries the date of a refusal, so that a backfill can look for a fault on an earlier one."""

    def __init__(self, day: dt.date, refusal: ZipperError) -> None:
        self.day, self.refusal = day, refusal


def take_in(
    spark: SparkSession,
    deliveries: Sequence[Delivery],
    columns: Schema,
    calendar: Calendar,
    config: TableConfig,
    erased: ErasedKeys | None,
) -> Input:
    """With `config.changes`, the deliveries are flat events. A replay has some for dates that it does not load.

    With `missing_keys: keep`, each row becomes an upsert.
    """
    deliveries = [_with_typed_folders(renamed(delivery, config.renaming), columns, config) for delivery in deliveries]
    partial = config.is_partial
    zone = config.time_zone if config.changes and config.changes.has_times else ""
    given_on = {
        day: fields
        for delivery in deliveries
        for fields in [_stored_columns(delivery, config)]
        for day in delivery.dates
    }
    absent = {day: names for delivery in deliveries for day, names in delivery.absent.items()}
    days: dict[dt.date, Day] = {}
    for day in calendar.dates:
        expected, fields = calendar.expected_columns(day, days), given_on.get(day)
        try:
            calendar.require_in_order(day, partial)
            columns = columns if fields is None else column_rules.extend(columns, fields, expected, config, day)
            _require_keys(absent.get(day, frozenset()), expected, config, day)
        except (OutOfOrderError, SchemaError) as refusal:
            raise DateRefusedError(day, refusal) from None
        days[day] = Day(expected if fields is None else fields.lower_names - absent.get(day, set()), partial, zone)
    for day, fields in given_on.items():
        if day not in days and fields is not None:
            columns = column_rules.extend(columns, fields, frozenset(), config, day)
    if not columns:
        raise GuardError(f"The input for {calendar.dates[0]} is empty, and has no columns to create the table from.")
    layout = layout_of(columns, config)
    order_by: dict[tuple[int, str], OrderColumn] = {}
    packed = [_pack(d.rows, d, layout, config, order_by) for d in deliveries if d.rows is not None]
    if not packed:
        packed = [layout.pack(spark.range(0), *_plain_marks("''", config), only=[])]
    rows = reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), packed)
    rows, left_out = erased.split(rows, layout, partial) if erased else (rows, None)
    if config.changes:
        return Input(rows, layout, days, True, [order_by[place] for place in sorted(order_by)], erased_rows=left_out)
    latest_by = [_order_column(slot, layout.slots[slot]) for slot in layout.slots_of(config.latest_by)]
    return Input(rows, layout, days, partial, latest_by, erased_rows=left_out)


def deduplicated(given: Input, config: TableConfig, scale: Scale) -> Input:
    """Collapses a snapshot's identical rows and picks the latest. Where neither works, it notes a conflict."""
    given = given.checkpointed(scale)  # the steps below must all see the same rows
    layout = given.layout
    repeats = scale.checkpoint(duplicates.repeats(given.rows, layout))
    count = repeats.count()
    if not count:
        return replace(given, is_unique=True)
    # A snapshot repeats few of its keys, and the others need not be shuffled.
    others = given.rows.join(scale.joinable(repeats, count), [*layout.key, "day"], "left_anti")
    rows = given.rows.join(scale.joinable(repeats, count), [*layout.key, "day"], "left_semi")
    ordering = Ordering.of(given.rows, given.order_by)
    upserts = rows.selectExpr(*layout.key, *layout.slots, *events.marks(day="day"), f"{ordering.rank()} AS rank")
    winners = scale.checkpoint(duplicates.winners(upserts, layout))
    unique = with_winners(given, winners, unsortable_days(ordering, upserts, layout, among_events=False), config)
    return replace(unique, rows=scale.fit(others.unionByName(unique.rows)))


def unsortable_days(ordering: Ordering, rows: DataFrame, layout: Layout, among_events: bool) -> dict[str, ZipperError]:
    """An event's time comes before its ordering columns, and a partial update builds on the events before it."""
    group, only_last = [*layout.key, "time"], not among_events
    faults = {day: _ambiguous(day, *found) for day, found in ordering.ambiguous(rows, group, only_last).items()}
    return {
        **faults,
        **{day: _unsortable(day, *found) for day, found in ordering.undecidable(rows, layout.key).items()},
    }


def with_winners(given: Input, winners: DataFrame, faults: Mapping[str, ZipperError], config: TableConfig) -> Input:
    """Takes what `duplicates.winners` gives. The conflicts are the `faults`, and the first day with a tie."""
    date = F.expr(given.layout.validity.date_of("day"))
    per_day = winners.groupBy(date).agg(F.expr("sum(copies - 1)"), F.expr("count_if(is_tied)")).collect()
    tied, conflicts = sorted((day, keys) for day, _, keys in per_day if keys), dict(faults)
    if tied:
        conflicts.setdefault(tied[0][0], _conflict(winners, tied, given, config))
    return replace(
        given,
        rows=winners.drop("is_tied", "copies"),
        is_unique=True,
        duplicates={dt.date.fromisoformat(day): copies for day, copies, _ in per_day},
        conflicts={dt.date.fromisoformat(day): conflicts[day] for day in sorted(conflicts)},
    )


def _ambiguous(day: str, column: str, values: Sequence[str]) -> SourceError:
    return SourceError(
        f"In the input for {day}, {column!r} orders a key's rows, and is text of which either {values[0]!r} or "
        f"{values[1]!r} could be the later. Nothing was changed. Give it a type in source.schema or source.query, "
        "such as a decimal, or an array of numbers for versions."
    )


def _unsortable(day: str, column: str, values: Sequence[str]) -> SourceError:
    return SourceError(
        f"In the input for {day}, {column!r} orders a key's rows, and is text that does not sort by time: "
        f"{values[0]!r} and {values[1]!r}. Nothing was changed. Make it a date or a timestamp, in source.query, or "
        "in source.schema with the option dateFormat or timestampFormat."
    )


def _conflict(winners: DataFrame, tied: list[tuple[str, int]], given: Input, config: TableConfig) -> DuplicateKeyError:
    day, keys = tied[0]
    samples = describe_keys(given.layout.sample_keys(winners.where(f"is_tied AND startswith(day, '{day}')")))
    also = f" So has the input for {', '.join(other for other, _ in tied[1:])}." if tied[1:] else ""
    if config.changes:
        what, fix = "events with different effects at the highest sequence", "Add a column to `changes.order_by`"
        if config.source and config.source.format == "text":
            fix = f"If the lines stand in the order of their events, set `changes.order_by: [{FILE_POSITION}]`"
    elif config.latest_by:
        what, fix = "differing rows that tie on `latest_by`", "Add a column to `latest_by`"
    else:
        what, fix = "differing rows", "Set `latest_by` (or, before the first load, add a column to `keys`)"
    return DuplicateKeyError(
        f"The input for {day} has {what} for {keys:,} key(s), for example {samples}.{also} Nothing was changed. "
        f"{fix}, or remove the extra rows at the source."
    )


def _with_typed_folders(delivery: Delivery, columns: Schema, config: TableConfig) -> Delivery:
    if delivery.rows is None or not delivery.folder_columns:
        return delivery
    return replace(
        delivery, rows=as_table_types(delivery.rows, delivery.folder_columns, columns, Zones.of(config).stored)
    )


def _require_keys(absent: frozenset[str], expected: frozenset[str], config: TableConfig, day: dt.date) -> None:
    """One part of a key may be NULL throughout, and JSON then leaves it out."""
    lacking = [key for key in config.keys if key.lower() in absent]
    has_vanished = config.missing_columns == "error" and any(key.lower() in expected for key in lacking)
    if has_vanished or len(lacking) == len(config.keys):
        raise SchemaError(f"No record of the input for {day} has the key {lacking[0]!r}. Nothing was changed.")


def _stored_columns(delivery: Delivery, config: TableConfig) -> Schema | None:
    if delivery.rows is None:
        return None
    require_distinct_names(delivery.rows.columns)
    if config.changes is None:
        require_no_marks(delivery.rows.columns)
    marks = [*map(mark, events.MARKS), *order_marks(len(delivery.order_by))]
    not_stored = [delivery.date_column, *marks, *filter(config.is_derived, config.ignore)]
    return Schema(delivery.rows.schema).without(not_stored)


def _pack(
    rows: DataFrame,
    delivery: Delivery,
    layout: Layout,
    config: TableConfig,
    order_by: dict[tuple[int, str], OrderColumn],
) -> DataFrame:
    """Adds the events' ordering columns to `order_by`: one for each position and type, since days may differ."""
    stored = (_stored_columns(delivery, config) or Schema()).without(config.retired)
    if config.changes is None:
        return layout.pack(rows, *_plain_marks(delivery.date_sql, config), only=stored.names)
    marks = {name: mark(name) for name in events.MARKS}
    for position, (name, slot) in enumerate(zip(delivery.order_by, order_marks(len(delivery.order_by)))):
        given = rows.schema[slot]
        place = position, sql.type_name(given.dataType)
        column = order_by.setdefault(place, _order_column(f"o{len(order_by)}", T.StructField(name, given.dataType)))
        marks[column.slot] = f"CAST({given.name} AS {place[1]})"
    if lacking := [name.lower() for name in layout.columns.without(stored.names).names if config.keeps_when_null(name)]:
        marks["kept"] = f"concat({mark('kept')}, array({', '.join(map(sql.text, lacking))}))"
    if config.retired:
        retired = ", ".join(sql.text(name.lower()) for name in config.retired)
        marks["kept"] = f"array_except({marks['kept']}, array({retired}))"
    return layout.pack(rows, *(f"{value} AS {name}" for name, value in marks.items()), only=stored.names)


def _plain_marks(day: str, config: TableConfig) -> list[str]:
    return events.marks(landed=day, day=day) if config.is_partial else [f"{day} AS day", "true AS present"]


def _order_column(slot: str, column: T.StructField) -> OrderColumn:
    return OrderColumn(slot, column.name, is_text=sql.type_name(column.dataType) == "string")
