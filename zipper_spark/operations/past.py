"""Questions to the side rows: what the table showed after a run, what has changed since, and what was rejected."""

from __future__ import annotations

import datetime as dt

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.errors import ConfigError
from zipper_spark.history import known_versions
from zipper_spark.history.chosen_keys import key_frame
from zipper_spark.history.layout import Layout, layout_of
from zipper_spark.model.dates import ONE_DAY
from zipper_spark.spark import sql
from zipper_spark.storage import refusals
from zipper_spark.storage.interface import StoredTable, Transaction
from zipper_spark.storage.ledger.entry import Kind
from zipper_spark.storage.ledger.retracing import Retracing, retrace, run_at
from zipper_spark.storage.opening import begin
from zipper_spark.storage.side_rows import SideRowStore


def known_rows(table: StoredTable, when: int | dt.datetime, first: dt.date) -> DataFrame:
    """Gives the table as it was stored then. It may leave out versions that end before `first`."""
    with begin(table, heal=False) as transaction:
        layout, retracing = _layout(transaction), _retracing(transaction, when)
        rows = layout.unpack_versions(known_versions_from(transaction, retracing, first, layout))
    added_since = {column.name.lower() for entry in retracing.later for column in entry.added_columns}
    return rows.selectExpr(*(sql.name(name) for name in rows.columns if name.lower() not in added_since))


def changes_since(table: StoredTable, when: int | dt.datetime, known_keys: DataFrame | None) -> DataFrame:
    with begin(table, heal=False) as transaction:
        layout, retracing = _layout(transaction), _retracing(transaction, when)
        changed = (span.first for entry in retracing.later if not entry.erasure for span in entry.changed_dates or ())
        first = min([retracing.cut, *changed])
        before, now = known_versions_from(transaction, retracing, first, layout), _versions(transaction, first, layout)
        erased = _erased_since(transaction, retracing, known_keys, layout)
    return known_versions.differing_keys(before, now.select(*before.columns), first, erased, layout)


def rejects(table: StoredTable) -> DataFrame:
    with begin(table, heal=False, strict=False) as transaction:
        layout = _layout(transaction)
        store = SideRowStore(table.ledger, layout)
        rows = store.rejects(transaction.whole_state, table.config.keep_days)
    if rows is None:
        rows = layout.no_versions(table.spark).withColumns(
            dict.fromkeys(["day", "rule", "row"], F.lit(None).cast("string"))
        )
    date, rule, row = map(store.public_name, ("date", "rule", "row"))
    keys = (f"{slot} AS {sql.name(layout.slots[slot].name)}" for slot in layout.key_slots)
    return rows.selectExpr(f"CAST(day AS date) AS `{date}`", f"rule AS {rule}", *keys, f"row AS `{row}`")


def known_versions_from(transaction: Transaction, retracing: Retracing, first: dt.date, layout: Layout) -> DataFrame:
    """Gives the earlier table in the working form, with at least the versions that last until `first`."""
    versions = _versions(transaction, min(first, retracing.cut + ONE_DAY), layout)
    records = SideRowStore(transaction.ledger, layout).read(list(retracing.records)) if retracing.records else None
    cuts = {record.run: cut for record, cut in retracing.records.items()}
    return known_versions.retraced(versions, retracing.cut, records, cuts, layout)


def _layout(transaction: Transaction) -> Layout:
    if not transaction.state.columns:
        raise refusals.no_table(transaction.config)
    return layout_of(transaction.state.columns, transaction.config)


def _retracing(transaction: Transaction, when: int | dt.datetime) -> Retracing:
    entries, config = transaction.entries, transaction.config
    return retrace(entries, transaction.whole_state, run_at(entries, when, config), config)


def _versions(transaction: Transaction, first: dt.date, layout: Layout) -> DataFrame:
    labels = transaction.whole_state.filled_labels
    labels = labels if first == dt.date.min else layout.partitioning.to_read(first, labels)
    return layout.pack_versions(transaction.read_for_later(labels)) if labels else layout.no_versions(transaction.spark)


def _erased_since(
    transaction: Transaction, retracing: Retracing, known_keys: DataFrame | None, layout: Layout
) -> DataFrame | None:
    """Finds those of the caller's keys that were erased. Nothing of ours can name them any more."""
    seq = transaction.state.seq - len(retracing.later)
    erasing = [
        entry.seq
        for entry in retracing.later
        if entry.erasure and (entry.erased_keys or any(rows.kind is Kind.REPLACED for rows in entry.side_rows))
    ]
    if not (seq and erasing):
        return None
    if known_keys is None:
        raise ConfigError(
            f"Run {erasing[0]} has erased keys, of which only hashes are left. Pass the keys that the downstream job "
            "has, as `known_keys` or with --known-keys TABLE, and the erased ones among them are listed too."
        )
    erased = transaction.erased_keys(after_run=seq)
    assert erased
    return erased.among(key_frame(transaction.spark, known_keys, layout), layout)
