"""Checking an input's columns against the table, and bringing its rows to the working form, without erased keys."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from zipper_spark.errors import GuardError, SchemaError
from zipper_spark.history import faults
from zipper_spark.history.erased_keys import ErasedKeys
from zipper_spark.history.events import marks
from zipper_spark.history.incoming import Input
from zipper_spark.history.layout import Layout, layout_of
from zipper_spark.history.ordering import OrderColumn
from zipper_spark.history.time_values import fault_of_row_time
from zipper_spark.inputs.delivery import Delivery, renamed
from zipper_spark.inputs.folders import as_table_types
from zipper_spark.inputs.logs.own_columns import mark, order_marks, require_no_marks
from zipper_spark.inputs.misfits import MISFIT
from zipper_spark.inputs.spelling import Zones
from zipper_spark.model import column_rules
from zipper_spark.model.calendar import Calendar, Day
from zipper_spark.model.schema import Schema, require_distinct_names
from zipper_spark.model.table_config import TableConfig
from zipper_spark.spark import sql


def screen(
    spark: SparkSession,
    deliveries: Sequence[Delivery],
    columns: Schema,
    calendar: Calendar,
    config: TableConfig,
    erased: ErasedKeys | None,
) -> Input:
    """Packs and checks the input.

    With `config.changes`, the deliveries are flat events. A replay has some for dates that it does not load. With
    `missing_keys: keep`, each row becomes an upsert.
    """
    deliveries = [_with_typed_folders(renamed(delivery, config.renaming), columns, config) for delivery in deliveries]
    partial = config.is_partial
    zone = config.time_zone if config.has_event_times else ""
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
        calendar.require_in_order(day, partial)
        columns = columns if fields is None else column_rules.extend(columns, fields, expected, config, day)
        _require_keys(absent.get(day, frozenset()), expected, config, day)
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
    if config.updated_at and config.holds_bad_rows:
        rows = _with_faults_of_times(rows, layout, config)
    ordering = [order_by[place] for place in sorted(order_by)]
    if not config.changes:
        ordering = [_order_column(slot, layout.slots[slot]) for slot in layout.slots_of(config.latest_by)]
    given = Input(rows, layout, days, partial, ordering, erased_rows=left_out)
    return _with_faulty_rows_aside(given) if config.holds_bad_rows and "fault" in rows.columns else given


def _with_faults_of_times(rows: DataFrame, layout: Layout, config: TableConfig) -> DataFrame:
    (slot,) = layout.slots_of([config.updated_at])
    fault = f"if(present, {fault_of_row_time(slot, layout.slots[slot], config.time_zone)}, NULL)"
    return rows.withColumn("fault", F.expr(faults.first_of([*{"fault"}.intersection(rows.columns), fault])))


def _with_faulty_rows_aside(given: Input) -> Input:
    is_faulty = faults.may_be_held("fault")
    sound = given.rows.where(f"NOT {is_faulty}")
    return replace(given, rows=sound if given.is_events else sound.drop("fault"), faulty=given.rows.where(is_faulty))


def _with_typed_folders(delivery: Delivery, columns: Schema, config: TableConfig) -> Delivery:
    if delivery.rows is None or not delivery.folder_columns:
        return delivery
    return replace(
        delivery, rows=as_table_types(delivery.rows, delivery.folder_columns, columns, Zones.of(config).stored)
    )


def _require_keys(absent: frozenset[str], expected: frozenset[str], config: TableConfig, day: dt.date) -> None:
    """Refuses absent keys. One part of a key may be NULL throughout, and JSON then leaves it out."""
    lacking = [key for key in config.keys if key.lower() in absent]
    has_vanished = config.missing_columns == "error" and any(key.lower() in expected for key in lacking)
    if has_vanished or len(lacking) == len(config.keys):
        raise SchemaError(f"No record of the input for {day} has the key {lacking[0]!r}. Nothing was changed.")


def _stored_columns(delivery: Delivery, config: TableConfig) -> Schema | None:
    if delivery.rows is None:
        return None
    require_distinct_names(delivery.rows.columns)
    columns = Schema(delivery.rows.schema).without([MISFIT] * delivery.has_misfits)
    if config.changes is None:
        require_no_marks(columns.names)
    own = [*map(mark, marks.MARKS), *order_marks(len(delivery.order_by))]
    not_stored = [delivery.date_column, *own, *filter(config.is_derived, config.ignore)]
    return columns.without(not_stored)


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
        misfits = {"fault": MISFIT} if delivery.has_misfits else {}
        return layout.pack(rows, *_plain_marks(delivery.date_sql, config, **misfits), only=stored.names)
    own = {name: mark(name) for name in marks.MARKS}
    for position, (name, slot) in enumerate(zip(delivery.order_by, order_marks(len(delivery.order_by)))):
        given = rows.schema[slot]
        place = position, sql.type_name(given.dataType)
        column = order_by.setdefault(place, _order_column(f"o{len(order_by)}", T.StructField(name, given.dataType)))
        own[column.slot] = f"CAST({given.name} AS {place[1]})"
    if lacking := [name.lower() for name in layout.columns.without(stored.names).names if config.keeps_when_null(name)]:
        own["kept"] = f"concat({mark('kept')}, array({', '.join(map(sql.text, lacking))}))"
    if config.retired:
        retired = ", ".join(sql.text(name.lower()) for name in config.retired)
        own["kept"] = f"array_except({own['kept']}, array({retired}))"
    return layout.pack(rows, *(f"{value} AS {name}" for name, value in own.items()), only=stored.names)


def _plain_marks(day: str, config: TableConfig, **more: str) -> list[str]:
    if config.is_partial:
        return marks.marks(landed=day, day=day, **more)
    return [f"{value} AS {name}" for name, value in {"day": day, "present": "true", **more}.items()]


def _order_column(slot: str, column: T.StructField) -> OrderColumn:
    return OrderColumn(slot, column.name, is_text=sql.type_name(column.dataType) == "string")
