"""Checking a table: its versions, its ledger, and one day against the source."""

from __future__ import annotations

import datetime as dt

from pyspark.sql import DataFrame

from zipper_spark.core import checks, differences, queries
from zipper_spark.core.layout import SAMPLE_SIZE, Layout
from zipper_spark.errors import ConfigError, SchemaError, TableStateError
from zipper_spark.formats.interface import Store
from zipper_spark.model import schema
from zipper_spark.model.calendar import Calendar
from zipper_spark.model.names import require_table_name
from zipper_spark.model.table_config import ChangesConfig
from zipper_spark.planning.intake import DateRefusedError, deduplicated, take_in
from zipper_spark.planning.scale import Scale
from zipper_spark.results import Finding
from zipper_spark.sources.delivery import Delivery
from zipper_spark.spark import sql


def check_versions(stored: DataFrame, layout: Layout) -> list[Finding]:
    return _findings(checks.faulty_versions(layout.pack_versions(stored), layout), layout)


def partition_rows(store: Store) -> dict[str, int]:
    labels = store.stored().selectExpr(f"{store.validity.label_sql()} AS label")
    return {row["label"]: row["count"] for row in labels.groupBy("label").count().collect()}


def check_ledger(store: Store, layout: Layout) -> list[Finding]:
    if store.ledger.position() is None:
        message = "Tables with no ledger to check row counts against (`adopt` starts one)"
        return [Finding("no_ledger", 1, message, is_fault=False)]
    state = store.unfold(store.open(heal=False, strict=False))
    if not state.is_finished and store.config.format == "hive":
        return [Finding("unfinished_run", 1, "Runs that committed and were then stopped (the next run finishes them)")]
    findings, rows = [], partition_rows(store)
    wrong = sorted(label for label in {*rows, *state.partitions} if rows.get(label, 0) != state.rows(label))
    if wrong:
        shown = wrong[:SAMPLE_SIZE]
        details = ", ".join(f"{label} has {rows.get(label, 0):,}, not {state.rows(label):,}" for label in shown)
        there = store.stored().where(store.validity.in_partitions(shown))
        message = f"Partitions whose rows disagree with the ledger ({details})"
        findings.append(Finding("row_count", len(wrong), message, layout.sample_keys(layout.pack(there))))
    else:
        try:
            state = store.unfold(store.open(heal=False))
            if labels := sorted(state.partitions):
                store.read(state, labels)
        except TableStateError as error:
            findings.append(Finding("foreign_write", 1, f"{error} Writes noticed"))
    return findings


def check_source(store: Store, delivery: Delivery, day: dt.date, changes: ChangesConfig | None) -> list[Finding]:
    try:
        given = take_in(store.spark, [delivery], store.data_columns(), Calendar({}, [day]), store.config, changes)
    except DateRefusedError as refused:
        raise refused.refusal from None
    given = deduplicated(given, store.config, Scale())
    if day in given.conflicts:
        raise given.conflicts[day]
    state = given.layout.pack(queries.as_of(store.stored(), day, store.validity))
    return _findings(checks.source_differences(state, given.rows, given.layout, given.is_partial), given.layout)


def differing_versions(store: Store, layout: Layout, other: str, since: dt.date | None) -> DataFrame:
    """In the working form, with the `kind` of each."""
    if not store.spark.catalog.tableExists(sql.table_name(require_table_name(other, "The other table"))):
        raise ConfigError(f"There is no table {other} to compare with.")
    store.spark.catalog.refreshTable(sql.table_name(other))
    theirs, validity = store.spark.table(sql.table_name(other)), store.validity
    types = {field.name.lower(): field.dataType for field in theirs.schema}
    compared = [layout.slots[slot] for slot in layout.key_slots + layout.tracked]
    compared += [validity.start.field, validity.end.field]
    for column in compared:
        if column.name.lower() not in types or not schema.fits(types[column.name.lower()], column.dataType):
            raise SchemaError(
                f"{other} has no column {column.name!r} of type {column.dataType.simpleString()}. "
                "Compare with a view of it that has this table's names and types."
            )
    kept = (sql.name(column.name) for column in compared)
    copy = [f"CAST(NULL AS {column.type}) AS {column.quoted}" for column in validity.columns[2:]]
    differing = differences.between_tables(store.fresh(), theirs.selectExpr(*kept, *copy), since, layout)
    return differing.selectExpr("*", "if(surplus > 0, 'only_in_ours', 'only_in_theirs') AS kind")


def check_other_table(store: Store, layout: Layout, other: str, since: dt.date | None) -> list[Finding]:
    return _findings(differing_versions(store, layout, other, since).selectExpr(*layout.key_slots, "kind"), layout)


def _findings(faults: DataFrame, layout: Layout) -> list[Finding]:
    faults = faults.localCheckpoint(eager=False)
    counts = {row["kind"]: row["count"] for row in faults.groupBy("kind").count().collect()}
    return [
        Finding(
            kind,
            counts[kind],
            message,
            layout.sample_keys(faults.where(f"kind = '{kind}'")),
            kind not in checks.WARNINGS,
        )
        for kind, message in checks.MESSAGES.items()
        if kind in counts
    ]
