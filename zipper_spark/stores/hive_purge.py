"""Removing every file of a table that no partition reads, without waiting for the grace period."""

from __future__ import annotations

from collections.abc import Sequence

from zipper_spark import jvm
from zipper_spark.files import is_below, plain_location
from zipper_spark.stores.entry import Entry
from zipper_spark.stores.hive_sweep import seq_of
from zipper_spark.stores.hive_table import HiveTable
from zipper_spark.stores.state import State

_STAGING = ("_temporary", ".hive-staging", ".spark-staging")  # what killed Hive and Spark jobs leave


def purge(hive: HiveTable, entries: Sequence[Entry]) -> list[str]:
    """`entries` is the whole ledger, all published. Returns the places that are not ours to delete."""
    system = jvm.FileSystem(hive.spark)
    live = {partition.location for partition in State().after(entries).partitions.values()}
    live |= set(hive.locations(sorted(hive.labels())).values())
    above_live = {place[:cut] for place in live for cut, character in enumerate(place) if character == "/"}
    once_ours = {place for entry in entries for p in entry.partitions.values() for place in (p.location, p.replaced)}
    left = {place for place in once_ours - live - {""} if not is_below(place, hive.root) and hive.files.below(place)}

    def visit(directory: str) -> None:
        for child in map(plain_location, system.children(directory)):
            name = child.rpartition("/")[2]
            is_later_run = directory == hive.own_root and (name == "notes" or seq_of(name) > entries[-1].seq)
            is_partition = name.lower().startswith(hive.directory_name("").lower())
            if is_later_run:
                continue
            if child in live or child in above_live or child == hive.own_root:
                visit(child)
            elif name.startswith(_STAGING):
                system.delete(child)
            elif directory in live:
                continue
            elif child in once_ours or is_below(child, hive.own_root) or (is_partition and directory == hive.root):
                system.delete(child)
            elif not name.startswith((".", "_SUCCESS")) and any(file.size for file in hive.files.below(child)):
                left.add(child)

    visit(hive.root)
    return sorted(left)
