"""Reading a stored table: its rows, its columns, and the versions that a run may change."""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection
from dataclasses import replace
from functools import partial

from pyspark.sql import Column, DataFrame

from zipper_spark.errors import ConfigError
from zipper_spark.history import scale as scales
from zipper_spark.history.layout import Layout
from zipper_spark.history.scale import Scale
from zipper_spark.history.stored_versions import StoredVersions
from zipper_spark.model.schema import Schema
from zipper_spark.model.table_config import TableConfig
from zipper_spark.spark import sql
from zipper_spark.storage.interface import StoredTable, Transaction
from zipper_spark.storage.ledger.entry import Entry
from zipper_spark.storage.ledger.state import State


def fresh_rows(table: StoredTable) -> DataFrame:
    """Gives the rows for a reader: checked against the configuration, and from a new listing of the files."""
    rows = table.rows(refresh=True)
    _data_columns(Schema(rows.schema), table.config)
    return rows


def data_columns(table: StoredTable, refresh: bool = False) -> Schema:
    return _data_columns(Schema(table.rows(refresh).schema), table.config)


def _data_columns(stored: Schema, config: TableConfig) -> Schema:
    for column in config.managed_columns:
        if not stored.has(column.name) or sql.type_name(stored[column.name].dataType) != column.type:
            listed = ", ".join(f"{field.name.lower()} {sql.type_name(field.dataType)}" for field in stored)
            fix = "Correct `validity`"
            if config.is_derived(column.name):
                fix = "Correct `derived`, or add the column by copying the table with `zipper-spark convert`"
            raise ConfigError(
                f"{config.table} has no column {column.name!r} of type {column.type}. {fix}: the table has {listed}."
            )
    return stored.without(column.name for column in config.managed_columns)


def partition_rows(table: StoredTable) -> dict[str, int]:
    """Counts each partition's rows in the table itself."""
    labels = table.rows().selectExpr(f"{table.config.partitioning.label_sql()} AS label")
    return {row["label"]: row["count"] for row in labels.groupBy("label").count().collect()}


def state_at(table: StoredTable, last: Entry | None, is_finished: bool = True) -> State:
    """Gives the state after a run. An unfinished one may have columns and types that the table lacks so far."""
    columns = data_columns(table)
    if last and not is_finished:
        columns = columns.extended(last.added_columns).updated(last.widened_columns)
    return replace(State.at(last, is_finished), columns=columns)


def versions_from(
    transaction: Transaction, state: State, layout: Layout, first: dt.date, input_bytes: float = 0
) -> StoredVersions:
    """Gives the versions that hold on the day before `first`, or later. For a new day, those are the open ones."""
    partitioning, is_append = layout.partitioning, all(day < first for day in state.days)
    sizes = {label: state.rows(label) for label in partitioning.to_read(first, state.filled_labels)}
    scale = Scale(scales.is_small(sum(sizes.values()), layout) and input_bytes < scales.SMALL_INPUT_BYTES, input_bytes)
    if is_append:
        labels, condition = (
            sizes.keys() & {partitioning.open_label},
            None if partitioning.columns else partitioning.is_open(),
        )
    else:
        labels, condition = set(sizes), None if partitioning.is_by_end_date else partitioning.lasts_until(first)
    rows = _read(transaction, labels, layout, scale, condition)
    taken_over = frozenset(date for date in state.taken_over if date >= first)
    return StoredVersions(
        transaction.read,
        partial(fresh_rows, transaction.table),
        layout,
        scale,
        sizes,
        rows,
        first,
        is_append,
        state.seq > 0,
        taken_over=taken_over,
    )


def versions_in(transaction: Transaction, state: State, layout: Layout, labels: Collection[str]) -> StoredVersions:
    sizes, scale = {label: state.rows(label) for label in labels}, Scale()
    return StoredVersions(
        transaction.read,
        partial(fresh_rows, transaction.table),
        layout,
        scale,
        sizes,
        _read(transaction, sizes, layout, scale),
        dt.date.min,
        False,
    )


def _read(
    transaction: Transaction, labels: Collection[str], layout: Layout, scale: Scale, condition: Column | None = None
) -> DataFrame:
    if not labels:
        return scale.fit(layout.no_versions(transaction.spark))
    stored = transaction.read(sorted(labels))
    versions = layout.pack_versions(stored if condition is None else stored.where(condition))
    return scale.checkpoint(versions) if scale.is_small else versions
