"""Files as a source."""

from __future__ import annotations

import datetime as dt
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession
from pyspark.sql import types as T

from zipper_spark.errors import NotArrivedError, SourceError
from zipper_spark.inputs.arrival import Arrivals
from zipper_spark.inputs.csv_files import CsvReader
from zipper_spark.inputs.delivery import Delivery, declared_schema, read_dates, without_column
from zipper_spark.inputs.folders import DataFile, folder_names, folder_values
from zipper_spark.inputs.listing import Found, Listed, list_days, parent
from zipper_spark.inputs.misfits import Tolerance
from zipper_spark.inputs.spelling import Zones
from zipper_spark.inputs.tables import select_dates
from zipper_spark.inputs.typed_files import TypedReader
from zipper_spark.model.table_config import SourceConfig


def read_paths(
    spark: SparkSession,
    source: SourceConfig,
    keys: Sequence[str],
    dates: Sequence[dt.date],
    zones: Zones,
    tolerance: Tolerance,
    skips_unfinished: bool = False,
) -> list[Delivery]:
    """Reads the dates that are there. One that is still being written is refused, or skipped if others have arrived."""
    declared = source.rename.of_fields(declared_schema(spark, source.schema, "source.schema"))
    found, is_dated, schema_from = listed_days(spark, source, dates)
    files, notes = _data_files(spark, source, found, [*keys, *declared.names, *source.rename.names], skips_unfinished)
    with_content = [file for file in files if file.size]
    try:
        deliveries = _read(spark, source, keys, declared, zones, tolerance, with_content, schema_from)
    except AnalysisException as error:
        raise SourceError(f"Cannot read {source.path} as {source.format}: {str(error).splitlines()[0]}") from None
    filled = {day for delivery in deliveries for day in delivery.dates}
    deliveries += [Delivery(None, [day]) for day in sorted({file.day for file in files} - filled)]
    typed = {name.lower() for name in [*declared.names, source.date_column]}
    deliveries = [
        replace(d, folder_columns=[n for n in d.folder_columns if n.lower() not in typed]) for d in deliveries
    ]
    if is_dated or not source.date_column:
        deliveries = [_without_date_column(delivery, source) for delivery in deliveries]
    else:
        deliveries = [part for whole in deliveries for part in _by_date_column(whole, source, dates)]
    return [replace(first, notes=[*notes, *first.notes]) for first in deliveries[:1]] + deliveries[1:]


def listed_days(spark: SparkSession, source: SourceConfig, dates: Sequence[dt.date]) -> tuple[Found, bool, list[str]]:
    """Lists each date's files, whether their paths give the date, and any files that give one schema to all dates."""
    is_dated = "{date}" in source.path
    found = list_days(spark, source, dates if is_dated else dates[:1])
    if is_dated or (by_folder := _by_date_folder(found.get(dates[0], []), source, dates)) is None:
        return found, is_dated, []
    return by_folder, True, [file.path for file in found[dates[0]] if file.size and not file.is_partial]


def _by_date_folder(listed: Sequence[Listed], source: SourceConfig, dates: Sequence[dt.date]) -> Found | None:
    """Picks the files by folders such as dt=20240101, if those give the date column.

    That spares the other days' files.
    """
    by_value, around = defaultdict(list), []
    for file in listed:
        values = {name.lower(): value for name, value in folder_values(file, source, [source.date_column]).items()}
        if source.date_column.lower() in values:
            by_value[values[source.date_column.lower()]].append(file)
        elif file.is_hidden:
            around.append(file)
        else:
            return None
    found: Found = defaultdict(list)
    wanted = set(dates)
    for value, files in by_value.items():
        try:
            (day,) = read_dates([value], source.date_column, source.date_format).values()
        except SourceError:
            if len(dates) == 1:  # one day does not need the others to be well formed
                continue
            raise
        if day in wanted:
            found[day] += files
    return {day: found[day] + around for day in sorted(found)} if by_value else None


def _data_files(
    spark: SparkSession, source: SourceConfig, found: Found, named: Sequence[str], skips_unfinished: bool
) -> tuple[list[DataFile], list[str]]:
    arrivals, files, notes, waiting = Arrivals(spark, source), [], [], []
    for day, listed in found.items():
        arrival = arrivals.of(day, listed)
        if arrival.unfinished:
            waiting.append(f"The input has not fully arrived: {arrival.unfinished}.")
        taken = _without_side_folders(arrival.files, source)
        of_day = [DataFile(file.path, file.size, day, folder_values(file, source, named)) for file in taken]
        notes += arrival.notes
        names = folder_names(of_day)
        if lacking := [file.path for file in of_day if file.size and len(file.folders) < len(names)]:
            raise SourceError(
                f"{lacking[0]} is not in a folder for each of {', '.join(names)}, as other files are. Nothing was "
                "changed. Move it, or set source.options.recursiveFileLookup to true to take no columns from folders."
            )
        files += of_day
    if waiting and not (skips_unfinished and files):
        raise NotArrivedError(f"{waiting[0]} Nothing was changed. Wait for it, or go past that date with --skip.")
    return files, waiting + notes


def _without_side_folders(files: Sequence[Listed], source: SourceConfig) -> list[Listed]:
    """Refuses a doubtful folder.

    A plain folder beside a directory's own files may hold the rest of the day, or an archive.
    """
    recursion = source.options.get("recursivefilelookup")
    if recursion == "true":
        return list(files)

    def is_in_plain_folder(file: Listed) -> bool:
        folders = parent(file.path)[len(file.match) :]
        return bool(folders) and "=" not in folders

    with_own_files = {file.match for file in files if not is_in_plain_folder(file)}
    aside = {file for file in files if file.match in with_own_files and is_in_plain_folder(file)}
    if aside and recursion is None:
        raise SourceError(
            f"{min(aside).match} has files of its own, and more in {parent(min(aside).path)}. Nothing was changed. "
            "Set source.options.recursiveFileLookup to true to read that folder too, or to false to leave it out."
        )
    return [file for file in files if file not in aside]


def _read(
    spark: SparkSession,
    source: SourceConfig,
    keys: Sequence[str],
    declared: T.StructType,
    zones: Zones,
    tolerance: Tolerance,
    files: Sequence[DataFile],
    schema_from: Sequence[str],
) -> list[Delivery]:
    if not files:
        return []
    if source.format == "csv":
        return CsvReader(spark, source, keys, declared, zones, tolerance).read(files)
    return TypedReader(spark, source, declared, zones, tolerance).read(files, schema_from)


def _without_date_column(delivery: Delivery, source: SourceConfig) -> Delivery:
    if delivery.rows is None or delivery.date_column.lower() == source.date_column.lower():
        return delivery
    absent = {day: names - {source.date_column.lower()} for day, names in delivery.absent.items()}
    return replace(delivery, rows=without_column(delivery.rows, source.date_column), absent=absent)


def _by_date_column(whole: Delivery, source: SourceConfig, dates: Sequence[dt.date]) -> list[Delivery]:
    """Reads the wanted dates of files that hold many."""
    if whole.rows is None:
        return []
    nowhere = whole.absent.get(whole.dates[0], frozenset())
    return [
        replace(
            whole,
            rows=part.rows,
            dates=part.dates,
            date_column=part.date_column,
            absent=dict.fromkeys(part.dates, nowhere) if nowhere else {},
        )
        for part in select_dates(without_column(whole.rows, whole.date_column), source, dates)
    ]
