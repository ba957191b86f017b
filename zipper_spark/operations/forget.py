"""Erasing keys from all history."""

from __future__ import annotations

from pyspark.sql import DataFrame

from zipper_spark.core.chosen_keys import ChosenKeys, key_frame
from zipper_spark.core.layout import Layout
from zipper_spark.formats.interface import Rewrite, Store
from zipper_spark.ledger.entry import Entry, Partition
from zipper_spark.model import schema
from zipper_spark.operations.edit import sized
from zipper_spark.operations.outcome import result_of
from zipper_spark.planning.scale import Scale
from zipper_spark.results import RunResult

_RELOAD_WARNING = (
    "A reload, a backfill or the next snapshot brings a key back, unless it is purged from the source too."
)


def forget(store: Store, chosen: ChosenKeys, dry_run: bool) -> RunResult:
    """It commits even if no row matches, so that a rerun removes the files that a stopped run left behind."""
    store.require_purgeable()
    state = store.unfold(store.open_existing(heal=not dry_run))
    schema.require_known_options(state.columns, store.config)
    layout, scale, open_label = Layout(state.columns, store.config), Scale(), store.validity.open_label
    keys = scale.keep(key_frame(store.spark, chosen, layout))
    wanted = keys.count()
    keys = scale.joinable(keys, wanted)

    def versions(labels: list[str], how: str) -> DataFrame:
        return layout.pack_versions(store.read(state, labels)).join(keys, layout.key, how)

    def without_keys(labels: list[str]) -> DataFrame | None:
        return versions(labels, "left_anti").selectExpr(*layout.slots, *layout.validity_slots) if labels else None

    erased, found = {}, 0
    if filled := sorted(label for label in state.partitions if state.rows(label)):
        label = store.validity.label_sql(layout.validity_slots[-1])
        hits = scale.keep(versions(filled, "left_semi").selectExpr(*layout.key, f"{label} AS label"))
        erased = {row["label"]: row["count"] for row in hits.groupBy("label").count().collect()}
        found = hits.drop("label").distinct().count()
    partitions = {label: Partition(state.rows(label) - rows) for label, rows in erased.items()}
    entry = Entry(
        state.seq + 1, "forget", partitions=partitions, erased_keys=found, erased_versions=sum(erased.values())
    )

    def rows() -> DataFrame:
        open_rows = without_keys([label for label in partitions if label == open_label])
        return sized(open_rows, without_keys(sorted(partitions.keys() - {open_label})), partitions, layout)

    notes = [f"{found:,} of {wanted:,} key(s) found, with {entry.erased_versions:,} version(s)."]
    if not dry_run:
        store.commit(state, entry, Rewrite(rows) if partitions else None)
        notes += store.purge(entry.seq)
    counts = {"erased_keys": found, "erased_versions": entry.erased_versions}
    return result_of(store, state, entry, dry_run, notes=[*notes, _RELOAD_WARNING], **counts)
