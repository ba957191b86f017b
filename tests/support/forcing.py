"""Making a run take a plan that it would not choose, and seeing what that plan would commit."""

from pyspark.sql import functions as F

from tests.support.memory_format import widened
from zipper_spark.history import plans, reads
from zipper_spark.operations import load
from zipper_spark.storage import write as writes


class Rehearsed(Exception):
    """Stops a run at its commit."""

    def __init__(self, result, history):
        self.result, self.history = result, history


def by_every_plan(operation, monkeypatch, may_rehearse=True):
    """Yields each plan that applies, with its result and the history that it gives.

    The slower plans are rehearsed, and change nothing. The fastest comes last, commits, and yields no history.
    """
    rehearsed, chosen, commit = [], {}, load.commit

    def choose(offered, work):
        *faster, chosen["plan"] = [plan for plan in offered if not plan.obstacle(work) and plan.name not in rehearsed]
        if faster and not may_rehearse:
            faster, chosen["plan"] = [], faster[0]
        chosen["commits"] = not faster
        return chosen["plan"], "a test forces it"

    def commit_or_rehearse(transaction, entry, change_set, stored, dry_run):
        if chosen["commits"]:
            return commit(transaction, entry, change_set, stored, dry_run)
        rows = widened(transaction.table.rows(), change_set.added_columns)
        if write := writes.plan(change_set, stored):
            is_replaced = F.coalesce(transaction.config.partitioning.is_in(write.partitions), F.lit(False))
            rows = rows.where(~is_replaced).unionByName(write.rows())
        history = reads.history(rows, transaction.config).localCheckpoint()
        raise Rehearsed(commit(transaction, entry, change_set, stored, dry_run=True), history)

    with monkeypatch.context() as patch:
        patch.setattr(plans, "choose", choose)
        patch.setattr(load, "commit", commit_or_rehearse)
        while True:
            try:
                result = operation()
            except Rehearsed as rehearsal:
                rehearsed.append(chosen["plan"].name)
                yield rehearsed[-1], rehearsal.result, rehearsal.history
            else:
                yield result.plan, result, None
                return
