"""A third table format, which keeps its rows in Spark's memory so that many random sequences run quickly."""

import re
from dataclasses import dataclass, field, replace
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from tests.support.frames import assert_same
from zipper_spark.inputs.delivery import declared_schema
from zipper_spark.model.schema import Schema
from zipper_spark.spark import sql
from zipper_spark.storage import refusals
from zipper_spark.storage.interface import StoredTable, TableFormat, Transaction
from zipper_spark.storage.ledger import codec
from zipper_spark.storage.ledger.entry import Partition
from zipper_spark.storage.ledger.interface import Ledger, Position
from zipper_spark.storage.ledger.state import State
from zipper_spark.storage.reading import state_at


@dataclass
class Memory:
    """What outlives an operation."""

    rows: DataFrame = None
    entries: list = field(default_factory=list)  # in their stored form
    side_rows: dict = field(default_factory=dict)
    patches: int = 0


def memory_format(memory):
    return TableFormat("memory", lambda spark, config: MemoryTable(spark, config, memory), commit_is_visible=True)


class MemoryLedger(Ledger):
    def __init__(self, memory):
        self.memory = memory

    def create(self):
        pass

    def write_side_rows(self, name, rows, by=""):
        self.memory.side_rows[name] = rows.localCheckpoint()

    def side_rows(self, names, columns):
        return reduce(DataFrame.union, (self._read(name, columns) for name in names))

    def _read(self, name, columns):
        whole, by, value = re.fullmatch(r"(.+?)(?:/(\w+)=(.+))?", name).groups()
        rows = self.memory.side_rows[whole]
        rows = rows.where(F.col(by) == value) if by else rows
        wanted = Schema(declared_schema(rows.sparkSession, columns, ""))
        return widened(rows, wanted.without(rows.columns)).select(*map(sql.name, wanted.names))

    def side_row_names(self, folder):
        return {name for name in self.memory.side_rows if name.startswith(f"{folder}/")}

    def delete_side_rows(self, name):
        del self.memory.side_rows[name]

    def frame(self):
        raise NotImplementedError("no test asks this format for its runs")

    def append(self, entry, name):
        if is_next := entry.seq == len(self.memory.entries) + 1:
            self.memory.entries.append(codec.encode(entry))
        return is_next

    def position(self):
        return Position(len(self.memory.entries), is_done=True)

    def entries(self, first, last):
        return [codec.decode(written) for written in self.memory.entries[first - 1 : last]]


class MemoryTable(StoredTable):
    def __init__(self, spark, config, memory):
        super().__init__(spark, config)
        self.memory = memory

    @property
    def ledger(self):
        return MemoryLedger(self.memory)

    def exists(self):
        return self.memory.rows is not None

    def rows(self, refresh=False):
        return self.memory.rows

    def create(self, columns):
        fields = columns.extended(column.field for column in self.config.managed_columns)
        self.memory.rows = widened(self.spark.range(0).drop("id"), fields)

    def transaction(self, position, heal, strict):
        last = self.ledger.entry(position.seq) if position and position.seq else None
        return MemoryTransaction(self, state_at(self, last) if position else State())

    def announced_expiry(self):
        return self.ledger.entry(len(self.memory.entries)).head.expired_before if self.memory.entries else None


class MemoryTransaction(Transaction):
    def read(self, labels):
        return self.table.rows().where(self.config.partitioning.is_in(labels))

    def commit(self, entry, write):
        """Where there is a patch, it must give the rows that the rewrite gives."""
        before = after = widened(self.table.rows(), entry.added_columns)
        if write:
            kept = before.where(f"({self.config.partitioning.is_in_sql(write.partitions)}) IS NOT TRUE")
            after = kept.unionByName(write.rows()).coalesce(1).localCheckpoint()
            if patch := write.patch():
                assert_same(self._patched(before, patch), after)
                self.table.memory.patches += 1
        self._record(entry)
        self.table.memory.rows = after

    def adopt(self, entry, rows):
        self._record(replace(entry, partitions={label: Partition(count) for label, count in rows.items()}))

    def _record(self, entry):
        if not self.ledger.append(self.with_head(entry), entry.name):
            raise refusals.lost_race(self.config)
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
