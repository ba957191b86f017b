"""Finding the superseded and orphaned directories of a table: after their grace period or, for `forget`, at once.

Before a run writes, it leaves a note named after itself, and it renews the note when it publishes. Old notes say
what to look at, so a sweep need not read the table's whole past.
"""

from __future__ import annotations

import time

from zipper_spark.spark import jvm
from zipper_spark.spark.files import is_below, plain_location
from zipper_spark.storage.hive.delete import Deleter, seq_of, signature, signature_in, take_down_signpost
from zipper_spark.storage.hive.partitions import Partitions
from zipper_spark.storage.ledger.entry import Entry
from zipper_spark.storage.ledger.parquet import ParquetLedger


def sweep(hive: Partitions, ledger: ParquetLedger, last: Entry, grace_seconds: float) -> list[str]:
    """Deletes what is dead, once `last` is published. It gives a note for each directory that is left in doubt."""
    deadline = time.time() - grace_seconds
    old = {note.path.split("/")[-2] for note in hive.files.below(hive.notes) if note.modified <= deadline}
    due = sorted((run for run in old if 0 < seq_of(run) <= last.seq), key=seq_of)
    if not due:
        return []
    recent = [*ledger.entries(seq_of(due[0]), last.seq - 1), last]
    deleter, committed = Deleter(hive, ledger, recent), {entry.name: entry for entry in recent}
    for run in due:
        if run in committed:
            _remove_superseded(deleter, committed[run])
        elif signature_in(run) in ("", signature(ledger)):
            remove_orphan(deleter, run)
        else:
            continue
        if not deleter.doubt(f"{hive.notes}/{run}"):
            deleter.delete(f"{hive.notes}/{run}")
    return deleter.notes()


def remove_orphan(deleter: Deleter, run: str) -> None:
    """Removes what is left of a run that never committed, or that committed to a ledger that is lost."""
    for directory in (f"{root}/{run}" for root in deleter.hive.own_roots):
        parts = {file.path.rpartition("/")[0] for file in deleter.hive.files.below(directory)}
        # What was adopted from it waits for the run that supersedes it, and for that run's grace period.
        for place in sorted(parts) if deleter.is_recorded(directory) else [directory]:
            if not deleter.is_recorded(place):
                deleter.delete(place)
    deleter.delete(deleter.ledger.directory(run))


def clear_for_readers_by_path(deleter: Deleter) -> None:
    """Deletes what `repoint` wrote, after a switch to `publish: overwrite`. That cannot wait for the grace period."""
    hive = deleter.hive
    runs = {deleter.run_of(file.path) for file in hive.files.below(hive.visible_root)} - {""}
    for run in sorted(runs):
        deleter.delete(f"{hive.visible_root}/{run}")
    if not hive.files.below(hive.visible_root):
        take_down_signpost(hive)


def _remove_superseded(deleter: Deleter, entry: Entry) -> None:
    own_roots = deleter.hive.own_roots
    superseded = {place for p in entry.partitions.values() for place in {p.replaced, p.staged} - {"", p.location}}
    if entry.undone_run:
        superseded.update(f"{root}/{entry.undone_run}" for root in own_roots)
    deleted = [place for place in sorted(superseded) if deleter.delete(place)]
    runs = {
        f"{root}/{run}"
        for root in own_roots
        for place in deleted
        if is_below(place, root) and (run := deleter.run_of(place))
    }
    for directory in runs:
        if not deleter.hive.holds_data(directory):
            deleter.delete(directory)


def purge(deleter: Deleter) -> None:
    """Finds every file of the table that no partition reads."""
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
        """Sweeps a partition.

        Hive and Spark jobs stage their output in hidden folders; ours never do so in a live one.
        """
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
