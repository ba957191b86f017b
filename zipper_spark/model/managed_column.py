"""A column that the job fills in, and the SQL for its values."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from zipper_spark.model.data_types import simple_type
from zipper_spark.spark import sql
from zipper_spark.spark.dialects import SPARK, Dialect

NULL = "__HIVE_DEFAULT_PARTITION__"  # stands for NULL where values are text, as in the name of a partition


@dataclass(frozen=True)
class ManagedColumn:
    """Its values are *written* as Spark casts them to a string."""

    name: str
    type: str = "string"

    @property
    def field(self) -> T.StructField:
        return T.StructField(self.name, simple_type(self.type))

    @property
    def quoted(self) -> str:
        return sql.name(self.name)

    @property
    def column(self) -> Column:
        return F.col(self.quoted)

    def value(self, written: str) -> Column:
        return F.expr(self.literal(written))

    def is_named(self, name: str) -> bool:
        return self.name.lower() == name.lower()

    def null(self) -> str:
        return f"CAST(NULL AS {self.type})"

    def literal(self, written: str, dialect: Dialect = SPARK) -> str:
        if written == NULL:
            return self.null()
        if self.type == "boolean" and written in ("true", "false"):
            return written
        return dialect.text(written) if self.type == "string" else dialect.cast(dialect.text(written), self.type)

    def equals(self, value: str, written: str, dialect: Dialect = SPARK) -> str:
        """Gives SQL for a condition. `value` is the column, as the query names it."""
        return f"{value} IS NULL" if written == NULL else f"{value} = {self.literal(written, dialect)}"


Naming = Callable[[ManagedColumn], str]  # how a query refers to the columns


def by_name(column: ManagedColumn) -> str:
    return column.quoted
