"""Files as a source."""

from __future__ import annotations

import datetime as dt
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import reduce

from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from zipper_spark import sql
from zipper_spark.config import SourceConfig
from zipper_spark.errors import ConfigError, SourceError
from zipper_spark.files import File, files_for, no_glob, plain_location, tagged_by_file
from zipper_spark.sources.csv_files import CsvReader, Header
from zipper_spark.sources.delivery import Delivery, without_column
from zipper_spark.sources.tables import select_dates

Found = dict[dt.date, dict[str, list[File]]]  # for each date, what the path matched, and the files there


def read_paths(
    spark: SparkSession, source: SourceConfig, keys: Sequence[str], dates: Sequence[dt.date]
) -> list[Delivery]:
    is_dated = "{date}" in source.path
    found = _find(spark, source, dates if is_dated else dates[:1])
    declared = _declared_schema(spark, source)
    try:
        if source.format == "csv":
            deliveries = _read_csv(CsvReader(spark, source, keys, declared), found)
        else:
            deliveries = _read_typed(spark, source, found)
    except AnalysisException as error:
        raise SourceError(f"Cannot read {source.path} as {source.format}: {str(error).splitlines()[0]}") from None
    if is_dated or not source.date_column or not deliveries:
        return [replace(d, rows=d.rows and without_column(d.rows, source.date_column)) for d in deliveries]
    whole = deliveries[0]
    selected = select_dates(without_column(whole.rows, whole.date_column), source, dates) if whole.rows else []
    return [replace(delivery, untyped=whole.untyped) for delivery in selected]


def _find(spark: SparkSession, source: SourceConfig, dates: Sequence[dt.date]) -> Found:
    """One listing, however many dates are wanted."""
    path, pattern = os.path.expanduser(source.path), source.date_format
    if not re.match(r"\w+:/|/", path):
        path = "file:" + os.path.abspath(path)
    scheme, rest = re.findall(r"^(\w+:(?://[^/]*)?|)(.*)$", plain_location(path), re.DOTALL)[0]
    pieces = re.split(r"(\{date\}|\*)", os.path.normpath(rest))
    any_date = re.sub("[yMd]", "[0-9]", no_glob(pattern.pattern))
    globs = {"*": "*", "{date}": no_glob(pattern.write(dates[0])) if len(dates) == 1 else any_date}
    regexes = {"*": "[^/]*", "{date}": f"({pattern.regex})"}
    if len(dates) == 1:
        regexes["{date}"] = f"({re.escape(pattern.write(dates[0]))})"
    matcher = re.compile(r"\w+:(?://[^/]*)?" + "".join(regexes.get(p) or re.escape(p) for p in pieces) + "(?=/|$)")
    wanted = set(dates)
    found: Found = defaultdict(lambda: defaultdict(list))
    for file in files_for(spark).glob(scheme + "".join(globs.get(piece) or no_glob(piece) for piece in pieces)):
        match = matcher.match(file.path)
        if match and len(set(match.groups())) <= 1 and not file.path.rpartition("/")[2].startswith(("_", ".")):
            day = pattern.read(match.group(1)) if match.groups() else dates[0]
            if day is not None and day in wanted:
                found[day][match.group()].append(file)
    return dict(sorted(found.items()))


def _declared_schema(spark: SparkSession, source: SourceConfig) -> T.StructType:
    if not source.schema:
        return T.StructType()
    try:
        return spark.read.schema(source.schema).json([]).schema
    except (ParseException, AnalysisException) as error:
        cause = str(error).strip().splitlines()[0]
        raise ConfigError(f"source.schema must be DDL, such as `id int, name string`: {cause}") from None


def _read_csv(reader: CsvReader, found: Found) -> list[Delivery]:
    days = {file.path: day for day, roots in found.items() for files in roots.values() for file in files}
    columns_on: dict[dt.date, frozenset[str]] = {}
    groups: dict[frozenset[str], dict[Header, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    for path, header in reader.headers(list(days)).items():
        if columns_on.setdefault(days[path], header.column_set) != header.column_set:
            raise SourceError(f"The CSV files for {days[path]} do not all have the same columns: see {path}.")
        groups[header.column_set][header][path] = str(days[path])
    deliveries = [Delivery(None, [day]) for day in found if day not in columns_on]
    for columns, files_by_header in groups.items():
        column = sql.unused_name("day", columns)
        frames = (reader.read(header, tags, column) for header, tags in files_by_header.items())
        rows = reduce(lambda a, b: a.unionByName(b), frames)
        dates = [day for day in found if columns_on.get(day) == columns]
        deliveries.append(Delivery(rows, dates, column, untyped=True))
    return deliveries


def _read_typed(spark: SparkSession, source: SourceConfig, found: Found) -> list[Delivery]:
    def load(roots: Sequence[str], schema: T.StructType | str = source.schema) -> DataFrame:
        strictness = {"json": {"mode": "FAILFAST", "timezone": "UTC"}}.get(source.format, {"mergeschema": "true"})
        reader = spark.read.format(source.format).options(**{**strictness, **source.options})
        return (reader.schema(schema) if schema else reader).load([no_glob(root) for root in roots])

    filled = {day: list(roots) for day, roots in found.items() if any(f.size for fs in roots.values() for f in fs)}
    with ThreadPoolExecutor(8) as pool:  # one small job for each date's schema
        frames = dict(zip(filled, pool.map(load, filled.values())))
    deliveries = [Delivery(None, [day]) for day in found if day not in frames or not frames[day].columns]
    groups = defaultdict(list)
    for day, frame in frames.items():
        # Spark finds partition columns below one root at a time only.
        is_nested = any("=" in file.path[len(root) :] for root, files in found[day].items() for file in files)
        if frame.columns:
            groups[frame.schema.json(), day if is_nested else None].append(day)
    for days in groups.values():
        first = frames[days[0]]
        if len(days) == 1:
            deliveries.append(Delivery(first, days))
        else:
            tags = {root: str(day) for day in days for root in filled[day]}
            column = sql.unused_name("day", first.columns)
            deliveries.append(Delivery(tagged_by_file(load(list(tags), first.schema), tags, column), days, column))
    return deliveries
