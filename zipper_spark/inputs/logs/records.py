"""A capture tool's records, from the column that holds them to flat events."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Sequence
from functools import partial, reduce

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from zipper_spark.errors import ConfigError, SchemaError
from zipper_spark.history import faults
from zipper_spark.history.events.marks import MARKS, PLACE
from zipper_spark.history.strict import Spelling
from zipper_spark.inputs import json_columns
from zipper_spark.inputs.delivery import Delivery, declared_schema
from zipper_spark.inputs.logs import selecting
from zipper_spark.inputs.logs.flat import Steering
from zipper_spark.inputs.logs.own_columns import all_marks, mark, order_marks, require_no_marks
from zipper_spark.inputs.logs.record_checks import IS_EVENT, RecordFindings, check_records
from zipper_spark.model.names import suggestion
from zipper_spark.model.schema import Schema, require_distinct_names
from zipper_spark.model.table_config import ChangesConfig, TableConfig
from zipper_spark.records import events, tools
from zipper_spark.records.message import Settings
from zipper_spark.records.scalars import Rules
from zipper_spark.spark import python_workers, sql


def raw_records(spark: SparkSession, deliveries: Sequence[Delivery], changes: ChangesConfig) -> DataFrame:
    """Gives `record`, `landed` and the order marks, for all dates in one frame."""
    frames = [_records(delivery, delivery.rows, changes) for delivery in deliveries if delivery.rows is not None]
    if not frames:
        order = (f"0 AS {name}" for name in order_marks(len(changes.order_by)))
        return spark.range(0).selectExpr("CAST(NULL AS string) AS record", "'' AS landed", *order)
    return reduce(DataFrame.unionByName, frames)


def parse(records: DataFrame, dates: Sequence[dt.date], config: TableConfig) -> tuple[Delivery, RecordFindings]:
    spark, changes = records.sparkSession, config.changes
    assert changes
    columns = config.renaming.of_fields(declared_schema(spark, changes.columns, "changes.columns"))
    require_distinct_names(columns.names)
    require_no_marks([*columns.names, *changes.select])
    order = order_marks(len(changes.order_by))
    rows_type = json_columns.rows_type(columns, events.MARKS)
    read = python_workers.call(_reader(columns, config), rows_type, F.expr("CAST(record AS binary)"))
    # The ledger holds digests of these hashes.
    origin = F.expr("xxhash64(btrim(record, concat(' ', chr(9), chr(10), chr(13)))) AS origin")
    parsed = records.select("landed", *order, origin, F.inline(read)).localCheckpoint(eager=False)
    findings = check_records(parsed, columns.names, config)

    spelling, values, found = Spelling().in_zone("UTC"), [], ["fault"]
    for n, column in enumerate(columns):
        typed = F.expr(json_columns.typed(f"v{n}", column.dataType, spelling))
        values.append(typed.alias(column.name, metadata=column.metadata))
        found += json_columns.misfits(f"v{n}", column.dataType, column.name, spelling)
    for slot, name in zip(order, changes.order_by):
        found.append(faults.when(f"{slot} IS NULL", "null_steering", name))
    rows = parsed.where(IS_EVENT).select(*values, *map(F.expr, _marks(faults.first_of(found), changes)), *order)
    rows = selecting.with_selection(rows, config)
    delivery = Delivery(rows, dates, mark("landed"), findings.absent, findings.notes, order_by=changes.order_by)
    return delivery, findings


def _reader(columns: T.StructType, config: TableConfig) -> Callable[[], events.EventReader]:
    assert config.changes
    changes, tool, names = config.changes, tools.BY_NAME[config.changes.format], Schema(columns)
    units = {config.renaming.in_table(name).lower(): unit for name, unit in changes.time_units.items()}
    for name in units.keys() - names.lower_names:
        raise ConfigError(
            f"changes.time_unit names {name!r}, which changes.columns lacks. {suggestion(name, names.names)}"
        )
    subject = events.Subject(
        columns,
        key_inputs=[name.lower() for name in selecting.key_inputs(config, columns.names)],
        tables=changes.tables,
        renaming=dict(config.renaming.names),
        retired=[name.lower() for name in config.retired],
        null_values=frozenset(changes.null_values),
        fills_missing_columns=config.missing_columns == "fill",
        holds_misfits=config.holds_bad_rows,
    )
    rules = Rules(zone=config.event_zone if tool.writes_local_times else config.stored_zone)
    return partial(events.EventReader, tool, subject, Settings(rules, changes.decimals, units))


def _marks(fault: str, changes: ChangesConfig) -> list[str]:
    link = "if(is_move, xxhash64(origin, part - int(action != 'delete')), NULL)"
    if tools.BY_NAME[changes.format].splits_key_changes:
        link = f"coalesce({link}, if(action IN ('insert', 'delete'), xxhash64(shard, time, position, detail), NULL))"
    return all_marks(
        **{name: name for name in ("landed", "origin", "part", "is_move")},
        time="timestamp_micros(time)",
        present="action NOT IN ('delete', 'truncate')",
        is_truncate="action = 'truncate'",
        is_update="action = 'update'",
        kept=f"coalesce(kept, {MARKS['kept']})",
        link=link,
        place=f"struct({', '.join(PLACE)})",
        fault=fault,
    )


def _records(delivery: Delivery, rows: DataFrame, changes: ChangesConfig) -> DataFrame:
    require_distinct_names(rows.columns)
    given, wanted = Schema(rows.schema).without([delivery.date_column]), changes.record_column
    if not given.has(wanted) or not isinstance(given[wanted].dataType, (T.StringType, T.BinaryType)):
        hint = "" if given.has(wanted) else f" {suggestion(wanted, given.names)}"
        raise SchemaError(
            f"The change batch has no column {wanted!r} with records as text.{hint} Set changes.record_column or, "
            "for files with a record on each line, `source.format: text`."
        )
    order_by = zip(Steering.find(rows.columns, changes).order_by, order_marks(len(changes.order_by)))
    order = (f"{sql.name(name)} AS {marked}" for name, marked in order_by)
    return rows.selectExpr(f"string({sql.name(wanted)}) AS record", f"{delivery.date_sql} AS landed", *order)
