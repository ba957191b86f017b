"""A column that holds dates, and the SQL that reads and writes them."""

from __future__ import annotations

import datetime as dt
from dataclasses import dataclass

from pyspark.sql import types as T

from zipper_spark.errors import ConfigError
from zipper_spark.model.dates import COMPACT, ISO, DatePattern
from zipper_spark.spark import sql
from zipper_spark.spark.dialects import SPARK, Dialect

TYPES: dict[str, T.DataType] = {"string": T.StringType(), "int": T.IntegerType(), "date": T.DateType()}
_ISO_SPANS = {"yyyy": "1, 4", "MM": "6, 2", "dd": "9, 2"}


@dataclass(frozen=True)
class DateColumn:
    """A column that holds dates, and how it writes them."""

    name: str
    type: str = "string"
    pattern: DatePattern = COMPACT

    @property
    def field(self) -> T.StructField:
        return T.StructField(self.name, TYPES[self.type])

    @property
    def quoted(self) -> str:
        return sql.name(self.name)

    def write(self, day: dt.date) -> str:
        """The stored value, as Spark casts it to a string."""
        written = self.pattern.write(day)
        return str(int(written)) if self.type == "int" else written

    def read(self, written: str) -> dt.date | None:
        return self.pattern.read(written.zfill(8) if self.type == "int" else written)

    def literal(self, written: str, dialect: Dialect = SPARK) -> str:
        return dialect.text(written) if self.type == "string" else dialect.cast(dialect.text(written), self.type)

    def null(self) -> str:
        return f"CAST(NULL AS {self.type})"

    def decode(self, value: str = "") -> str:
        """SQL for the column, or `value`, as a date or NULL. It cuts the text up: to_date would use the time zone."""
        if self.type == "date":
            return value or self.quoted
        written = f"CAST({value or self.quoted} AS string)"
        if self.type == "int":
            written = f"if(length({written}) < 8, lpad({written}, 8, '0'), {written})"
        fields = (f"substr({written}, {self.pattern.pattern.index(f) + 1}, {len(f)})" for f in _ISO_SPANS)
        is_shaped = f"{written} RLIKE {sql.text('^' + self.pattern.regex + '$')}"
        return f"if({is_shaped}, try_cast(concat_ws('-', {', '.join(fields)}) AS date), NULL)"

    def encode(self, iso: str, dialect: Dialect = SPARK) -> str:
        """SQL for the stored value of an ISO string."""
        parts = (f"substr({iso}, {_ISO_SPANS[p]})" if p in _ISO_SPANS else dialect.text(p) for p in self.pattern.parts)
        return dialect.cast(f"concat({', '.join(parts)})", self.type)


def date_column(name: str, type_: str, pattern: DatePattern) -> DateColumn:
    if type_ == "date":
        return DateColumn(name, type_, ISO)
    if not pattern.sorts_by_date or (type_ == "int" and pattern != COMPACT):
        raise ConfigError(
            f"{name} cannot be of type {type_} with the format {pattern.pattern}. Validity dates must sort as dates "
            "do: put the year first, then month and day, and use yyyyMMdd with int."
        )
    return DateColumn(name, type_, pattern)
