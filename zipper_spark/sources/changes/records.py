"""A capture tool's records, from the column that holds them to flat events."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from functools import reduce

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from zipper_spark.errors import SchemaError
from zipper_spark.model.names import suggestion
from zipper_spark.model.schema import Schema, require_distinct_names
from zipper_spark.model.table_config import ChangesConfig, TableConfig
from zipper_spark.sources.changes import selecting, tools
from zipper_spark.sources.changes.envelopes import envelopes, row_images
from zipper_spark.sources.changes.flat import Steering
from zipper_spark.sources.changes.images import ImageReader
from zipper_spark.sources.changes.marks import NO_TEXT, as_marks, mark, marks_in, require_no_marks
from zipper_spark.sources.changes.record_checks import RecordFindings, check_records
from zipper_spark.sources.delivery import Delivery, declared_schema
from zipper_spark.spark import sql
from zipper_spark.spark.settings import run_settings


def raw_records(spark: SparkSession, deliveries: Sequence[Delivery], changes: ChangesConfig) -> DataFrame:
    """`record`, `landed` and the order marks. All dates are in one frame, since planning a parse takes a second."""
    frames = [_records(delivery, delivery.rows, changes) for delivery in deliveries if delivery.rows is not None]
    if not frames:
        order = (f"0 AS {name}" for name in _order_marks(changes))
        return spark.range(0).selectExpr(f"{NO_TEXT} AS record", "'' AS landed", *order)
    return reduce(DataFrame.unionByName, frames)


def parse(records: DataFrame, dates: Sequence[dt.date], config: TableConfig) -> tuple[Delivery, RecordFindings]:
    spark, changes = records.sparkSession, config.changes
    assert changes
    columns = config.renaming.of_fields(declared_schema(spark, changes.columns, "changes.columns"))
    require_distinct_names(columns.names)
    require_no_marks([*columns.names, *changes.select])
    tool, keys = tools.BY_NAME[changes.format], selecting.key_inputs(config, columns.names)
    zone = config.event_zone if tool.writes_local_times else config.stored_zone
    reader = ImageReader(tool, changes, columns, keys, selecting.plain_key(config, columns), zone, config.renaming)
    images = row_images(envelopes(records, tool, changes.table), keys, config.renaming)
    parsed = reader.events(images, _order_marks(changes))
    # Spark would fuse the steps into one method that is too long for Java to compile.
    with run_settings(spark, {"spark.sql.codegen.wholeStage": "false"}):
        parsed = parsed.localCheckpoint()
    findings = check_records(parsed, columns.names, changes)

    values = (F.col(f"v{n}").alias(column.name, metadata=column.metadata) for n, column in enumerate(columns))
    own = map(F.expr, as_marks(landed="landed", op=NO_TEXT, fault=NO_TEXT))
    events = parsed.where("is_event").select(*values, *map(mark, marks_in(parsed)), *own)
    rows = selecting.with_selection(events, config)
    return Delivery(rows, dates, mark("landed"), notes=findings.notes, order_by=changes.order_by), findings


def _order_marks(changes: ChangesConfig) -> list[str]:
    return [mark(f"order{position}") for position in range(len(changes.order_by))]


def _records(delivery: Delivery, rows: DataFrame, changes: ChangesConfig) -> DataFrame:
    require_distinct_names(rows.columns)
    given, wanted = Schema(rows.schema).without([delivery.date_column]), changes.record_column
    if not given.has(wanted) or not isinstance(given[wanted].dataType, (T.StringType, T.BinaryType)):
        hint = "" if given.has(wanted) else f" {suggestion(wanted, given.names)}"
        raise SchemaError(
            f"The change batch has no column {wanted!r} with records as text.{hint} Set changes.record_column or, "
            "for files with a record on each line, `source.format: text`."
        )
    order_by = zip(Steering.find(rows.columns, changes).order_by, _order_marks(changes))
    order = (f"{sql.name(name)} AS {marked}" for name, marked in order_by)
    return rows.selectExpr(f"string({sql.name(wanted)}) AS record", f"{delivery.date_sql} AS landed", *order)
