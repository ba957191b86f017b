"""A ledger in tables of a lake format, for catalogs that keep no partitions and allow no paths.

`<table>__runs` has one row for each entry. `<table>__side` has all side rows, with one partition for each name. Side
rows differ in their columns, so it has one column for each name and type that any of them had.
"""

from __future__ import annotations

import hashlib
from abc import abstractmethod
from collections.abc import Mapping, Sequence

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from zipper_spark.model.schema import Schema
from zipper_spark.model.table_config import TableConfig
from zipper_spark.spark import sql
from zipper_spark.storage.catalog_table import retried
from zipper_spark.storage.ledger.entry import Entry
from zipper_spark.storage.ledger.interface import Position
from zipper_spark.storage.ledger.tabled import TabledLedger


class LakeLedger(TabledLedger):
    provider: str

    def __init__(self, spark: SparkSession, config: TableConfig) -> None:
        super().__init__(spark, config.ledger)
        self.side_table = sql.table_name(config.side_table)

    @abstractmethod
    def properties(self, columns: Schema, searched: str) -> Mapping[str, str]:
        """Gives the properties of a table of ours. Only `searched` gets statistics, which would outlive a `forget`."""

    @abstractmethod
    def insert_once(self, row: DataFrame, seq: int) -> None:
        """Adds the row unless there is one with its `seq`. Of two rivals, one may fail."""

    @abstractmethod
    def write(self, table: str, rows: DataFrame, replaced: Column | None = None) -> None:
        """Adds rows, in place of those that are `replaced`."""

    def add_columns(self, table: str, columns: Schema) -> None:
        self.spark.sql(f"ALTER TABLE {table} ADD COLUMNS ({sql.column_list(columns)})")

    def create_table(
        self, table: str, columns: Schema, by: Sequence[str], comment: str, searched: str = "", **more: str
    ) -> None:
        self.spark.sql(
            f"CREATE TABLE IF NOT EXISTS {table} ({sql.column_list(columns)}) USING {self.provider} "
            f"{sql.partitioned_by(by)} COMMENT {sql.text(comment)} "
            f"{sql.table_properties({**self.properties(columns, searched), **more})}"
        )

    def drop_table(self, table: str) -> None:
        """Drops a table with its files, which `forget` could not reach otherwise."""
        self.spark.sql(f"DROP TABLE IF EXISTS {table}")

    def create(self) -> None:
        columns = Schema(sql.parsed_columns(self.spark, self.COLUMNS))
        self.create_table(self.table, columns, [], self.COMMENT, searched="seq")

    def position(self) -> Position | None:
        if not self.has_table(self.table):
            return None
        return Position(self.read(self.table).selectExpr("coalesce(max(seq), 0)").collect()[0][0], is_done=True)

    def append(self, entry: Entry, name: str) -> bool:
        row = self.row_of(entry).withColumns({"seq": F.lit(entry.seq), "phase": F.lit("commit")})
        try:
            retried(lambda: self.insert_once(row, entry.seq))
        except Exception:
            if self.last_seq() < entry.seq:
                raise
        return self.entry(entry.seq).run_id == entry.run_id

    def write_side_rows(self, name: str, rows: DataFrame, by: str = "") -> None:
        """Also writes a row with no `part`, by which rows that are lost differ from none at all."""
        part = F.concat(F.lit(f"{name}/{by}="), F.col(sql.name(by))) if by else F.lit(name)
        values = (F.col(sql.name(field.name)).alias(_stored_name(field)) for field in Schema(rows.schema).without([by]))
        stored = rows.select(F.lit(name).alias("name"), part.alias("part"), *values)
        marker = self.spark.range(0, 1, 1, 1).select(F.lit(name).alias("name"))
        stored = stored.unionByName(marker, allowMissingColumns=True)
        if self._lacking(stored):
            stored = stored.localCheckpoint()  # it may come from the table whose columns are about to change
            retried(lambda: self._make_room(stored))
        no_rows = self.spark.range(0).select(
            *(F.lit(None).cast(field.dataType).alias(field.name) for field in self.read(self.side_table).schema)
        )
        self.write(self.side_table, no_rows.unionByName(stored, allowMissingColumns=True))

    def side_rows(self, names: Sequence[str], columns: str, by: str = "") -> DataFrame:
        """Adds the column `by`, with the value that ends a row's name."""
        wholes = sorted({name.rpartition("/")[0] if "=" in name else name for name in names})
        for lost in sorted(set(wholes) - self._names(F.col("name").isin(wholes))):
            raise self.lost_side_rows(f"the rows {lost} of {self.side_table}")
        stored = self.read(self.side_table).where(F.col("name").isin(wholes) & F.col("part").isin(list(names)))

        def value(field: T.StructField) -> Column:
            found = [F.col(name) for name in stored.columns if name.startswith(_stored_prefix(field))]
            return F.coalesce(*(each.cast(field.dataType) for each in [*found, F.lit(None)])).alias(field.name)

        ending = [F.substring_index("part", "=", -1).alias(by)] if by else []
        return stored.select(*map(value, sql.parsed_columns(self.spark, columns)), *ending)

    def side_row_names(self, folder: str) -> set[str]:
        return self._names(F.col("name").startswith(f"{folder}/"))

    def delete_side_rows(self, name: str) -> None:
        self.write(self.side_table, self.read(self.side_table).limit(0), F.col("name") == name)

    def has_table(self, table: str) -> bool:
        return self.spark.catalog.tableExists(table)

    def _names(self, condition: Column) -> set[str]:
        if not self.has_table(self.side_table):
            return set()
        markers = self.read(self.side_table).where(condition & F.col("part").isNull())
        return {name for (name,) in markers.select("name").collect()}

    def _lacking(self, rows: DataFrame) -> Schema:
        present = self.read(self.side_table).columns if self.has_table(self.side_table) else []
        return Schema(rows.schema).without(present)

    def _make_room(self, rows: DataFrame) -> None:
        if not self.has_table(self.side_table):
            comment = "What the runs of a zipper table have set aside. Do not edit."
            self.create_table(self.side_table, Schema(rows.schema), ["name"], comment, searched="part")
        if lacking := self._lacking(rows):
            self.add_columns(self.side_table, lacking)


def _stored_prefix(field: T.StructField) -> str:
    return f"c_{_digest(field.name)}_"


def _stored_name(field: T.StructField) -> str:
    return _stored_prefix(field) + _digest(sql.type_name(field.dataType))


def _digest(text: str) -> str:
    return hashlib.sha256(text.lower().encode()).hexdigest()[:16]
