"""A third table format, which keeps its rows in Spark's memory so that many random sequences run quickly."""

from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from tests.support.frames import assert_same
from zipper_spark.formats import refusals
from zipper_spark.formats.interface import StoredTable, TableFormat, Transaction
from zipper_spark.ledger import codec
from zipper_spark.ledger.entry import Partition
from zipper_spark.ledger.log import Ledger, Position
from zipper_spark.spark import sql


@dataclass
class Memory:
    """What outlives an operation."""

    rows: DataFrame = None
    entries: list = field(default_factory=list)  # in their stored form
    side_rows: dict = field(default_factory=dict)
    patches: int = 0
    fingerprinted: tuple = ("", None)  # a recipe, and the open rows as a draft wrote them


def memory_format(memory):
    return TableFormat("memory", lambda spark, config: MemoryTable(spark, config, memory), commit_is_visible=True)


class MemoryLedger(Ledger):
    def __init__(self, spark, name, memory):
        super().__init__(spark, name)
        self.memory = memory

    def create(self):
        pass

    def write_side_rows(self, name, rows):
        self.memory.side_rows[name] = rows.localCheckpoint()

    def side_rows(self, names, columns):
        return reduce(DataFrame.union, (self.memory.side_rows[name] for name in names))

    def position(self):
        return Position(len(self.memory.entries), is_done=True)

    def entries(self, first, last):
        return [codec.decode(written) for written in self.memory.entries[first - 1 : last]]


class MemoryTable(StoredTable):
    def __init__(self, spark, config, memory):
        super().__init__(spark, config, MemoryLedger(spark, config.ledger, memory))
        self.memory = memory

    def exists(self):
        return self.memory.rows is not None

    def rows(self):
        return self.memory.rows

    def create(self, columns):
        fields = columns.extended(column.field for column in self.config.managed_columns)
        self.memory.rows = widened(self.spark.range(0).drop("id"), fields)

    def recover(self, position, heal, strict):
        return self.transaction(self.state_at(self.ledger.entry(position.seq) if position.seq else None))

    def transaction(self, state):
        return MemoryTransaction(self, state)


@dataclass
class MemoryDraft:
    memory: Memory
    written: tuple = ("", None)

    def open_rows(self, recipe):
        made_by, rows = self.memory.fingerprinted
        return rows if made_by == recipe else None

    def write(self, rows, recipe):
        self.written = recipe, rows.localCheckpoint()
        return self.written[1]

    def discard(self):
        self.written = "", None


class MemoryTransaction(Transaction):
    draft = None

    def drafting(self, entry):
        self.draft = MemoryDraft(self.table.memory)
        return nullcontext(self.draft)

    def read(self, labels):
        return self.table.rows().where(self.config.partitioning.is_in(labels))

    def commit(self, entry, write):
        """Where there is a patch or a draft, it must give the rows that the rewrite gives."""
        before = after = widened(self.table.rows(), entry.added_columns)
        if write:
            kept = before.where(f"({self.config.partitioning.is_in(write.partitions)}) IS NOT TRUE")
            after = kept.unionByName(write.rows()).coalesce(1).localCheckpoint()
            if patch := write.patch():
                assert_same(self._patched(before, patch), after)
                self.table.memory.patches += 1
            _, drafted = self.table.memory.fingerprinted = self.draft.written if self.draft else ("", None)
            if drafted is not None:
                assert_same(drafted.select(after.columns), after.where(self.config.partitioning.is_open()))
        self._record(entry)
        self.table.memory.rows = after

    def adopt(self, entry, rows):
        self._record(replace(entry, partitions={label: Partition(count) for label, count in rows.items()}))

    def _record(self, entry):
        if self.is_overtaken():
            raise refusals.lost_race(self.config)
        self.table.memory.entries.append(codec.encode(self.with_head(entry)))
        self.is_committed = True

    def _patched(self, rows, patch):
        same_key = " AND ".join(f"old.{key} <=> gone.{key}" for key in map(sql.name, patch.removed.columns))
        is_removed = F.expr(f"{patch.eligible(lambda column: f'old.{column.quoted}')} AND {same_key}")
        if patch.key_range:
            is_removed &= F.expr(patch.key_range.holds(f"old.{sql.name(patch.key_range.column)}"))
        kept = rows.alias("old").join(patch.removed.alias("gone"), is_removed, "left_anti")
        return kept.unionByName(patch.added)


def widened(rows, fields):
    return rows.selectExpr("*", *(f"CAST(NULL AS {sql.type_name(f.dataType)}) AS {sql.name(f.name)}" for f in fields))
