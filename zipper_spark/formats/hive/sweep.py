"""Finding the superseded and orphaned directories whose grace period is over.

Before a run writes, it leaves a note named after itself, and it renews the note when it publishes. Old notes say
what to look at, so a sweep need not read the table's whole past.
"""

from __future__ import annotations

import time

from zipper_spark.formats.hive.delete import Deleter, mark_of, owner_mark, seq_of, take_down_signpost
from zipper_spark.formats.hive.partitions import Partitions
from zipper_spark.ledger.entry import Entry
from zipper_spark.ledger.log import Ledger
from zipper_spark.spark.files import is_below


def sweep(hive: Partitions, ledger: Ledger, last: Entry, grace_seconds: float) -> list[str]:
    """`last` is published. Returns a note for each directory that is left in doubt."""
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
        elif mark_of(run) in ("", owner_mark(ledger)):
            remove_orphan(deleter, run)
        else:
            continue
        if not deleter.doubt(f"{hive.notes}/{run}"):
            deleter.delete(f"{hive.notes}/{run}")
    return deleter.notes()


def remove_orphan(deleter: Deleter, run: str) -> None:
    """What is left of a run that never committed, or that committed to a ledger that is lost."""
    for directory in (f"{root}/{run}" for root in deleter.hive.own_roots):
        parts = {file.path.rpartition("/")[0] for file in deleter.hive.files.below(directory)}
        # What was adopted from it waits for the run that supersedes it, and for that run's grace period.
        for place in sorted(parts) if deleter.is_recorded(directory) else [directory]:
            if not deleter.is_recorded(place):
                deleter.delete(place)
    deleter.delete(deleter.ledger.directory(run))


def clear_for_readers_by_path(deleter: Deleter) -> None:
    """After a switch to `publish: overwrite`. What `repoint` wrote cannot wait for the end of a grace period."""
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
