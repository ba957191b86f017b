"""Finding every file of a table that no partition reads, without waiting for the grace period."""

from __future__ import annotations

from zipper_spark.formats.hive.delete import Deleter
from zipper_spark.spark import jvm
from zipper_spark.spark.files import is_below, plain_location


def purge(deleter: Deleter) -> None:
    hive, system = deleter.hive, jvm.FileSystem(deleter.hive.spark)
    recorded = {place for e in deleter.entries for p in e.partitions.values() for place in (p.location, p.replaced)}
    known = (deleter.live | recorded | {hive.notes, f"{hive.visible_root}/"}) - {""}
    above_known = {place[:cut] for place in known for cut, character in enumerate(place) if character == "/"}

    def visit(directory: str) -> None:
        for child in map(plain_location, system.children(directory)):
            name = child.rpartition("/")[2]
            if child in (hive.notes, hive.signpost) or name == "_SUCCESS" or name.endswith(".crc"):
                continue
            if child in deleter.live:
                visit_partition(child)
            elif child in above_known:
                visit(child)
                if hive.is_in_run(child) and not hive.holds_data(child):
                    deleter.delete(child)
            else:
                deleter.delete(child)

    def visit_partition(directory: str) -> None:
        """Hive and Spark jobs stage their output in hidden folders. Ours never do so in a live partition."""
        for child in map(plain_location, system.children(directory)):
            name = child.rpartition("/")[2]
            if name.startswith(("_temporary", ".hive-staging", ".spark-staging")) and hive.holds_data(child):
                deleter.left[child] = "another job staged it"

    if hive.columns:
        visit(hive.root)
    else:
        if not deleter.delete(hive.root):
            visit_partition(hive.root)
        for own_root in set(hive.own_roots) & set(system.children(hive.root)):
            visit(own_root)
    for place in sorted(recorded - {"", hive.root}):
        if not is_below(place, hive.root):
            deleter.delete(place)
