"""A column that holds dates, and the SQL that reads and writes them."""

from __future__ import annotations

import datetime as dt
from dataclasses import dataclass

from zipper_spark.errors import ConfigError
from zipper_spark.model.dates import COMPACT, ISO, DatePattern, MonthPattern
from zipper_spark.model.managed_column import ManagedColumn
from zipper_spark.spark import sql
from zipper_spark.spark.dialects import SPARK, Dialect

DATE_TYPES = ["string", "int", "bigint", "date"]
_ISO_SPANS = {"yyyy": "1, 4", "MM": "6, 2", "dd": "9, 2"}


@dataclass(frozen=True)
class DateColumn(ManagedColumn):
    """A column that holds dates, and how it writes them."""

    pattern: DatePattern = COMPACT
    open_as: str = ""  # of an end: what an open version has there, unless that is the date `open_end`

    @property
    def is_monthly(self) -> bool:
        return isinstance(self.pattern, MonthPattern)

    @property
    def is_number(self) -> bool:
        return self.type.endswith("int")

    @property
    def format(self) -> str:
        return self.pattern.pattern

    def write(self, day: dt.date) -> str:
        written = self.pattern.write(day)
        return str(int(written)) if self.is_number else written

    def read(self, written: str) -> dt.date | None:
        return self.pattern.read(written.zfill(len(self.format)) if self.is_number else written)

    def decode(self, value: str = "") -> str:
        """Gives SQL for the column, or `value`, as a date or NULL. to_date would use the time zone."""
        if self.type == "date":
            return value or self.quoted
        written, length = f"CAST({value or self.quoted} AS string)", len(self.format)
        if self.is_number:
            written = f"if(length({written}) < {length}, lpad({written}, {length}, '0'), {written})"
        fields = (f"substr({written}, {self.format.index(f) + 1}, {len(f)})" for f in _ISO_SPANS if f in self.format)
        is_shaped = f"{written} RLIKE {sql.text('^' + self.pattern.regex + '$')}"
        return f"if({is_shaped}, try_cast(concat_ws('-', {', '.join(fields)}) AS date), NULL)"

    def moment(self) -> str:
        """Gives SQL for the column as ISO text, or NULL."""
        return f"CAST({self.decode()} AS string)"

    def encode(self, iso: str, dialect: Dialect = SPARK) -> str:
        """Gives SQL for the stored value of an ISO string. A time after the date is left out."""
        parts = (f"substr({iso}, {_ISO_SPANS[p]})" if p in _ISO_SPANS else dialect.text(p) for p in self.pattern.parts)
        return dialect.cast(f"concat({', '.join(parts)})", self.type)


def date_column(name: str, type_: str, pattern: DatePattern) -> DateColumn:
    if type_ == "date" and not isinstance(pattern, MonthPattern):
        return DateColumn(name, type_, ISO)
    if not pattern.sorts_by_date or (type_ != "string" and (type_ == "date" or not pattern.pattern.isalpha())):
        raise ConfigError(
            f"{name} cannot be of type {type_} with the format {pattern.pattern}. Validity dates must sort as dates "
            "do: put the year first, then month and day, and use yyyyMMdd with int."
        )
    return DateColumn(name, type_, pattern)
