"""The parts of a date's input, by which a day that has only partly arrived is told from a whole one.

A part is a directory that a * matched, as in `user_3/`; a marker, as in `user_3/{date}/_SUCCESS`; or the name of a
table that the query reads, and that has the date's partition.
"""

from __future__ import annotations

import datetime as dt
import hashlib
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from zipper_spark.errors import ConfigError
from zipper_spark.inputs.arrival import Arrival, Arrivals
from zipper_spark.inputs.listing import Listed, absolute, parent
from zipper_spark.inputs.paths import listed_days
from zipper_spark.inputs.tables import query_for
from zipper_spark.model.dates import COMPACT, ISO
from zipper_spark.model.table_config import SourceConfig
from zipper_spark.spark import catalog, sql
from zipper_spark.spark.files import is_below, name_of

Parts = dict[dt.date, frozenset[str]]
_TABLE_IN_PLAN = re.compile(r"SubqueryAlias ([^.\s]+\.[^.\s]+\.[^.\s]+)$", re.MULTILINE)
_MARKER = "/_SUCCESS"


def digest_of(source: SourceConfig) -> str:
    """Identifies a source. The parts of two sources cannot be compared."""
    return hashlib.sha256("\n".join([source.path, source.query, source.table]).encode()).hexdigest()[:8]


def of_dates(spark: SparkSession, source: SourceConfig, dates: Sequence[dt.date]) -> Parts:
    if source.requires:
        return _partitions(spark, source, source.requires, dates)
    if source.path:
        return _in_directories(spark, source, dates)
    return _partitions(spark, source, tables_read(spark, source, dates) if source.is_dated else [], dates)


def lacking(expected: frozenset[str], found: frozenset[str]) -> list[str]:
    """Lists the missing parts.

    Directories whose names are all new, as with a run's id or the month in them, count by their number.
    """
    missing = expected - found
    for ending in ("/", _MARKER):
        before, now = ({part for part in parts if part.endswith(ending)} for parts in (expected, found))
        if before.isdisjoint(now) and len(now) >= len(before):
            missing -= before
    return sorted(missing)


def described(part: str, source: SourceConfig, day: dt.date) -> str:
    if "/" not in part:
        return f"its partition in {part}"
    return _fixed_directory(source) + part.replace("{date}", source.date_format.write(day))


def spellings_of(source: SourceConfig, day: dt.date) -> list[str]:
    return [pattern.write(day) for pattern in (source.date_format, ISO, COMPACT)]


def _in_directories(spark: SparkSession, source: SourceConfig, dates: Sequence[dt.date]) -> Parts:
    found, is_dated, _ = listed_days(spark, source, dates)
    arrivals = Arrivals(spark, source)
    parts = {day: _of_files(source, day, listed, arrivals.of(day, listed), is_dated) for day, listed in found.items()}
    return {day: parts.get(day if is_dated else dates[0], frozenset()) for day in dates}


def _of_files(
    source: SourceConfig, day: dt.date, listed: Sequence[Listed], arrival: Arrival, is_dated: bool
) -> frozenset[str]:
    fixed, date = _fixed_directory(source), "|".join(map(re.escape, spellings_of(source, day)))

    def undated(path: str) -> str:
        relative = path[path.index(fixed) + len(fixed) :] if fixed in path else ""
        return re.sub(date, "{date}", relative) if is_dated else relative

    parts = {
        undated(file.shard) + "/" for file in listed if file.shard and (file.name == "_SUCCESS" or not file.is_hidden)
    }
    matches = {file.match for file in listed}
    for directory in arrival.finished:
        # The folders below a match, such as store=007, come and go with the data.
        is_inner = any(is_below(directory, match) for match in matches) and not re.search(date, name_of(directory))
        if not is_inner and ("{date}" in undated(directory) or not is_dated):
            parts.add(undated(directory) + _MARKER)
    return frozenset(parts)


def _fixed_directory(source: SourceConfig) -> str:
    """Gives the start of the path that all dates and shards share."""
    return parent(re.split(r"\*|\{date\}", absolute(source.path)[1])[0])


def tables_read(spark: SparkSession, source: SourceConfig, dates: Sequence[dt.date]) -> set[str]:
    """Lists the tables in Spark's plan, which sees through views. A zipper table's partitions are no deliveries."""
    if source.table and (description := catalog.describe(spark, source.table)) and description.provider != "view":
        return set()
    for day in {dates[0], dates[-1]}:  # a table of one date's own may be missing
        with suppress(AnalysisException):  # reading the source reports it
            query = query_for(source, day) or f"SELECT * FROM {source.table}"
            plan = spark.sql(f"EXPLAIN EXTENDED {query}").collect()[0][0]
            if names := {name.replace("`", "") for name in _TABLE_IN_PLAN.findall(plan)}:
                tables = (name.lower().removeprefix("spark_catalog.") for name in names)
                return {name for name in tables if not spark.catalog.tableExists(sql.table_name(f"{name}__runs"))}
    return set()


def _partitions(spark: SparkSession, source: SourceConfig, tables: Iterable[str], dates: Sequence[dt.date]) -> Parts:
    spellings = {day: spellings_of(source, day) for day in dates}
    wanted = sorted({written for of_day in spellings.values() for written in of_day})
    values = {table: _partition_values(spark, table, wanted, is_required=bool(source.requires)) for table in tables}
    return {day: frozenset(t for t, found in values.items() if found.intersection(spellings[day])) for day in dates}


def dates_in_partition(values: Sequence[str]) -> set[str]:
    """Lists what may spell a date in a partition's values: each one, or a year, a month and a day in a row."""
    return {*values, *("".join(values[n : n + 3]) for n in range(len(values) - 2))}


def _partition_values(spark: SparkSession, table: str, wanted: Sequence[str], is_required: bool) -> set[str]:
    """Lists a table's partition values, at least those that are `wanted`."""
    quoted = sql.table_name(table)
    description = catalog.describe(spark, quoted)
    if description is None or not description.partition_columns:
        if is_required:
            raise ConfigError(f"source.requires names {table}, which is no table with partitions.")
        return set()
    if description.details.get("Partition Provider") == "Catalog":
        listed = catalog.partition_values(spark, quoted, description)
        return {value for values in listed for value in dates_in_partition(values)}
    found: set[str] = set()
    for column in description.partition_columns:
        text = f"CAST({sql.name(column)} AS string)"
        rows = spark.table(quoted).where(sql.one_of(text, map(sql.text, wanted)))
        found.update(row[0] for row in rows.selectExpr(text).distinct().collect())
    return found
