"""A store that keeps its rows in Spark's memory, so that many random sequences can try the logic quickly."""

from pyspark.sql import functions as F

from tests.support.frames import assert_same
from zipper_spark.ledger import codec
from zipper_spark.ledger.state import State
from zipper_spark.spark import sql


class MemoryStore:
    def __init__(self, spark, config):
        self.spark, self.config, self.validity = spark, config, config.validity
        self.entries, self.columns, self.rows, self.notes = [], [], None, []

    def open(self, heal):
        if not self.entries:
            return State()
        last = self.entries[-1]
        return State(self.columns, last, last.head.days, last.head.partitions, is_whole=False)

    open_existing = open

    def unfold(self, state):
        return State(self.columns, state.last).after(self.entries)

    def create(self, columns):
        self.columns, self.rows = list(columns), self.spark.range(0).drop("id")
        self._widen([*columns, *(column.field for column in self.validity.columns)])

    def read(self, state, labels):
        return self.rows.where(self.validity.in_partitions(labels))

    def commit(self, state, entry, rewrite):
        self.columns = [*self.columns, *entry.added_columns]
        self._widen(entry.added_columns)
        if rewrite:
            kept = self.rows.where(f"NOT {self.validity.in_partitions(list(entry.partitions))}")
            rewritten = kept.unionByName(rewrite.rows()).coalesce(1).localCheckpoint()
            if rewrite.patch:
                assert_same(self._patched(rewrite.patch()), rewritten)
            self.rows = rewritten
        self.entries.append(codec.decode(codec.encode(state.with_head(entry, self.config))))

    def fresh(self):
        return self.rows

    def require_storable(self, added):
        pass

    def require_vacant_location(self):
        pass

    def value_limits(self, layout):
        return []

    def require_purgeable(self):
        pass

    def purge(self, seq):
        return []

    def _patched(self, patch):
        """As Delta's MERGE applies it."""
        is_open = self.validity.in_partitions([self.validity.open_label])
        same_key = " AND ".join(f"old.{key} <=> gone.{key}" for key in map(sql.name, patch.removed_keys.columns))
        removal = F.expr(f"{is_open} AND {same_key}")
        kept = self.rows.alias("old").join(patch.removed_keys.alias("gone"), removal, "left_anti")
        return kept.unionByName(patch.added)

    def _widen(self, fields):
        nulls = (f"CAST(NULL AS {sql.type_name(field.dataType)}) AS {sql.name(field.name)}" for field in fields)
        self.rows = self.rows.selectExpr("*", *nulls)
