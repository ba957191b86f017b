"""Checking a table: its versions, its ledger, and one day against the source."""

from __future__ import annotations

import datetime as dt

from pyspark.sql import DataFrame

from zipper_spark import sql
from zipper_spark.config import ChangesConfig
from zipper_spark.core import checks, queries
from zipper_spark.core.calendar import Calendar
from zipper_spark.core.layout import SAMPLE_SIZE, Layout
from zipper_spark.core.sizing import Scale
from zipper_spark.errors import TableStateError
from zipper_spark.operations.intake import DateRefusedError, deduplicated, take_in
from zipper_spark.results import Finding
from zipper_spark.sources.delivery import Delivery
from zipper_spark.stores.base import Store


def check_versions(stored: DataFrame, layout: Layout) -> list[Finding]:
    return _findings(checks.faulty_versions(layout.pack_versions(stored), layout), layout)


def partition_rows(store: Store) -> dict[str, int]:
    labels = store.stored().selectExpr(f"CAST({store.validity.partition.quoted} AS string) AS label")
    return {label or "__HIVE_DEFAULT_PARTITION__": rows for label, rows in labels.groupBy("label").count().collect()}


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
        there = store.stored().where(
            sql.one_of(f"CAST({store.validity.partition.quoted} AS string)", map(sql.text, shown))
        )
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
