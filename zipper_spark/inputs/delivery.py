"""Input for one or more dates."""

from __future__ import annotations

import dataclasses
import datetime as dt
from collections.abc import Iterable, Mapping, Sequence

from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from zipper_spark.errors import ConfigError, SchemaError, SourceError
from zipper_spark.model.dates import COMPACT, ISO, DatePattern
from zipper_spark.model.names import Renaming, suggestion
from zipper_spark.model.schema import Schema, require_distinct_names
from zipper_spark.spark import sql


@dataclasses.dataclass(frozen=True)
class Delivery:
    """The input for dates that share their columns. A date with no rows is an empty input."""

    rows: DataFrame | None  # None for an empty file, which has no columns either
    dates: Sequence[dt.date]
    date_column: str = ""  # with ISO dates as text; one date needs none
    # Columns that source.schema declares and that no record of a date has, in lower case. They are NULL in `rows`.
    absent: Mapping[dt.date, frozenset[str]] = dataclasses.field(default_factory=dict)
    notes: Sequence[str] = ()  # for the result: what was suspicious, or was read in another way than configured
    folder_columns: Sequence[str] = ()  # text from folders such as store=007, for `as_table_types`
    order_by: Sequence[str] = ()  # of flat events: the user's names for their order marks
    has_misfits: bool = False  # `rows` has the column MISFIT: see misfits.py

    @property
    def date_sql(self) -> str:
        """Gives SQL for each row's date, as ISO text."""
        return f"'{self.dates[0]}'" if len(self.dates) == 1 else sql.name(self.date_column)


def declared_schema(spark: SparkSession, ddl: str, key: str) -> T.StructType:
    if not ddl:
        return T.StructType()
    try:
        return spark.read.schema(ddl).json([]).schema
    except (ParseException, AnalysisException) as error:
        cause = str(error).strip().splitlines()[0]
        raise ConfigError(f"{key} must be DDL, such as `id int, name string`: {cause}") from None


def renamed(delivery: Delivery, renaming: Renaming) -> Delivery:
    """Gives the delivery's columns the table's names."""
    if delivery.rows is None or not renaming:
        return delivery
    names = [name if name == delivery.date_column else renaming.in_table(name) for name in delivery.rows.columns]
    for old, new in zip(delivery.rows.columns, names):
        if old != new and [name.lower() for name in names].count(new.lower()) > 1:
            raise SchemaError(
                f"The input for {delivery.dates[0]} has {old!r}, which source.rename turns into {new!r}, and has "
                "another column for that name too. Nothing was changed. Choose between them in source.query."
            )
    folder_columns = list(map(renaming.in_table, delivery.folder_columns))
    return dataclasses.replace(delivery, rows=delivery.rows.toDF(*names), folder_columns=folder_columns)


def find_column(frame: DataFrame, wanted: str) -> T.StructField:
    require_distinct_names(frame.columns)
    if field := Schema(frame.schema).get(wanted):
        return field
    raise SourceError(f"The source has no date column {wanted!r}. {suggestion(wanted, frame.columns)}")


def without_column(frame: DataFrame, unwanted: str) -> DataFrame:
    require_distinct_names(frame.columns)
    kept = [sql.name(name) for name in Schema(frame.schema).without([unwanted]).names]
    return frame if len(kept) == len(frame.columns) else frame.selectExpr(*kept)


def _date_column(field: T.StructField) -> str:
    if not isinstance(field.dataType, (T.StringType, T.IntegralType, T.DateType)):
        raise SourceError(
            f"The date column {field.name!r} is a {field.dataType.simpleString()}, not a date, string or integer. "
            "Cast it to date in source.query."
        )
    return sql.name(field.name)


def _read_date(written: str, pattern: DatePattern) -> dt.date | None:
    return pattern.read(written.strip()) or ISO.read(written.strip()) or COMPACT.read(written.strip())


def read_dates(values: Iterable[str | None], column: str, pattern: DatePattern) -> dict[str, dt.date]:
    dates = {}
    for value in values:
        day = _read_date(value or "", pattern)
        if value is None or day is None:
            raise SourceError(
                f"The date column {column!r} holds {'NULL' if value is None else repr(value)}, which is not a date "
                f"in the format {pattern.pattern}. Set source.date_format, or filter such rows out in source.query."
            )
        dates[value] = day
    return dates


def dates_in(frame: DataFrame, field: T.StructField, pattern: DatePattern) -> dict[str, dt.date]:
    """Gives each value of the date column, as text, with its date."""
    limit = 200_000  # the column may not hold dates at all
    column = _date_column(field)
    distinct = frame.selectExpr(column).distinct().limit(limit)
    values = [row[0] for row in distinct.selectExpr(f"CAST({column} AS string)").collect()]
    if len(values) == limit:
        raise SourceError(f"The date column {field.name!r} has over {limit:,} values. Is it the right column?")
    return read_dates(values, field.name, pattern)


def spellings_of_day(
    frame: DataFrame, field: T.StructField, pattern: DatePattern, day: dt.date, partitions: Iterable[str] | None
) -> dict[str, dt.date]:
    """Gives the values of the date column that `dates_in` would read as one day, found without a scan of the others."""
    column, written = _date_column(field), {spelling.write(day) for spelling in (pattern, ISO, COMPACT)}
    if isinstance(field.dataType, T.IntegralType) and not pattern.write(day).isdigit():
        raise ConfigError(f"{field.name} is a number, which source.date_format {pattern.pattern} cannot give.")
    if partitions is None:
        if isinstance(field.dataType, T.DateType):
            is_near = f"{column} = DATE '{day}'"
        elif isinstance(field.dataType, T.IntegralType):
            is_near = sql.one_of(column, (value for value in written if value.isdigit()))
        else:  # ranges take in spaces around the date, and unlike trim() they reach the files' statistics
            ranges = (f"{column} >= {sql.text(value)} AND {column} < {sql.text(value + '!')}" for value in written)
            is_near = " OR ".join([*ranges, f"{column} < '!'"])
        values = frame.where(is_near).selectExpr(f"CAST({column} AS string)").distinct().collect()
        partitions = [row[0] for row in values]
    return {value: day for value in partitions if _read_date(value, pattern) == day}


def dated(frame: DataFrame, field: T.StructField, spellings: dict[str, dt.date], dates: Sequence[dt.date]) -> Delivery:
    """Keeps the rows of a frame that holds many days, for `dates`."""
    wanted, column, column_type = set(dates), _date_column(field), sql.type_name(field.dataType)
    tags = {written: day.isoformat() for written, day in spellings.items() if day in wanted}
    literals = (f"CAST({sql.text(written)} AS {column_type})" for written in tags)
    rows = frame.where(sql.one_of(column, literals))  # on the bare column, so that partitions are pruned
    if len(dates) == 1:
        return Delivery(without_column(rows, field.name), dates)
    day = sql.unused_name("day", frame.columns)
    # Spark can move an expression, and the joins after it, into each part of a union. It cannot move `tagged`.
    if column_type == "string" and all(written == iso for written, iso in tags.items()):
        rows = rows.selectExpr("*", f"{column} AS {day}")
    elif column_type == "string" and all(written == iso.replace("-", "") for written, iso in tags.items()):
        iso = f"concat(substr({column}, 1, 4), '-', substr({column}, 5, 2), '-', substr({column}, 7, 2))"
        rows = rows.selectExpr("*", f"{iso} AS {day}")
    else:
        rows = sql.tagged(rows, column, tags, day, of=column_type)
    return Delivery(without_column(rows, field.name), dates, day)
