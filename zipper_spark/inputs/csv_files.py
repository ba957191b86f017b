"""CSV files by RFC 4180, as deliveries of the days that share their columns."""

from __future__ import annotations

import datetime as dt
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce

from pyspark.sql import SparkSession
from pyspark.sql import types as T

from zipper_spark.errors import ConfigError, SourceError
from zipper_spark.inputs.csv_headers import Header, Records, find_headers
from zipper_spark.inputs.csv_rows import CsvRows
from zipper_spark.inputs.delivery import Delivery
from zipper_spark.inputs.folders import DataFile, folder_fields, folder_names, labelled
from zipper_spark.inputs.misfits import Tolerance
from zipper_spark.inputs.spelling import Zones
from zipper_spark.model.table_config import SourceConfig
from zipper_spark.spark import sql


class CsvReader:
    def __init__(
        self,
        spark: SparkSession,
        source: SourceConfig,
        keys: Sequence[str],
        declared: T.StructType,
        zones: Zones,
        tolerance: Tolerance,
    ) -> None:
        self.spark, self.source, self.declared, self.zones = spark, source, declared, zones
        self.keys = frozenset(key.lower() for key in keys)
        self.records = Records(spark, source)
        self.tolerance, self.rows = tolerance, CsvRows(self.records, source, declared, zones, tolerance)
        self.has_header = source.options.get("header", "true").lower() != "false"
        if not self.has_header and not declared:
            raise ConfigError("CSV files without a header need source.schema, to name their columns.")
        if source.options.get("inferschema", "false").lower() != "false":
            raise ConfigError("inferSchema can give each day other types, and turns 02 into 2. Use source.schema.")

    def read(self, files: Sequence[DataFile]) -> list[Delivery]:
        """Reads the days that have a header, grouped by their columns."""
        headers, readings = self._headers(files)
        filled = [file for file in files if file.path in headers]
        by_day: dict[dt.date, list[DataFile]] = defaultdict(list)
        for file in filled:
            by_day[file.day].append(file)
            if headers[file.path].column_set != headers[by_day[file.day][0].path].column_set:
                raise SourceError(f"The CSV files for {file.day} do not all have the same columns: see {file.path}.")
        groups: dict[object, list[DataFile]] = defaultdict(list)
        for of_day in by_day.values():
            groups[headers[of_day[0].path].column_set, frozenset(map(str.lower, folder_names(of_day)))] += of_day
        return [self._delivery(group, headers, readings) for group in groups.values()]

    def _headers(self, files: Sequence[DataFile]) -> tuple[dict[str, Header], dict[str, str]]:
        if self.has_header:
            keys = {file.path: self.keys - set(map(str.lower, file.folders)) for file in files}
            return find_headers(self.records, keys, self.source.skip_rows)
        # The files hold every declared column, but for the last ones if folders give those, as Hive writes them.
        names, folders = list(self.declared.names), set(map(str.lower, folder_names(files)))
        while names[1:] and names[-1].lower() in folders and self._width(files) < len(names):
            names.pop()
        header = Header(tuple(names), self.source.skip_rows, self.records.separator)
        return {file.path: header for file in files}, {}

    def _width(self, files: Sequence[DataFile]) -> int:
        path = max(files, key=lambda file: file.size).path
        rows = self.records.first([path], self.records.separator, self.source.skip_rows + 1)[path]
        return len(rows[-1].names) if rows else 0

    def _delivery(self, files: list[DataFile], headers: dict[str, Header], readings: dict[str, str]) -> Delivery:
        columns = headers[files[0].path].column_set
        names = [name for name in folder_names(files) if name.lower() not in columns]
        folders = folder_fields(self.spark, names, files, self.declared, self.zones)
        day, file_column = (sql.unused_name(name, [*columns, *names]) for name in ("day", "file"))
        by_header, by_reading = defaultdict(list), defaultdict(list)
        for file in files:
            by_header[headers[file.path]].append(file.path)
            if file.path in readings:
                by_reading[readings[file.path]].append(file.path)
        notes = [f"{_some(paths)} {reading}" for reading, paths in by_reading.items()]
        given = columns | set(map(str.lower, names))
        if absent := [name for name in self.declared.names if name.lower() not in given]:
            notes.append(f"source.schema names {', '.join(absent)}, which the header of {files[0].path} lacks.")
        frames = []
        for header, paths in by_header.items():
            rows, uris = self.rows.read(header, paths)
            named = (f"v{position} AS {sql.name(name)}" for position, name in enumerate(header.names) if name)
            rows = rows.selectExpr(*named, *self.tolerance.marks("fault"), f"file AS {file_column}")
            own = [file for file in files if headers[file.path] == header]
            frames.append(labelled(rows, file_column, uris, own, folders, day))
        rows = reduce(lambda a, b: a.unionByName(b), frames)
        dates = sorted({file.day for file in files})
        return Delivery(rows, dates, day, notes=notes, folder_columns=names, has_misfits=self.tolerance.holds)


def _some(paths: Sequence[str]) -> str:
    return paths[0] + (f", like {len(paths) - 1:,} more file(s)," if paths[1:] else "")
