"""Parquet, ORC, JSON and plain text: the formats whose files tell their columns and types."""

from __future__ import annotations

import datetime as dt
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from zipper_spark.inputs.delivery import Delivery
from zipper_spark.inputs.folders import DataFile, folder_fields, folder_names, labelled
from zipper_spark.inputs.json_files import JsonReader
from zipper_spark.inputs.misfits import Tolerance
from zipper_spark.inputs.spelling import Zones
from zipper_spark.model.table_config import FILE_POSITION, SourceConfig
from zipper_spark.spark import sql
from zipper_spark.spark.files import no_glob


class TypedReader:
    def __init__(
        self, spark: SparkSession, source: SourceConfig, declared: T.StructType, zones: Zones, tolerance: Tolerance
    ) -> None:
        self.spark, self.source, self.declared, self.zones = spark, source, declared, zones
        self.json = JsonReader(spark, source, zones, tolerance) if source.format == "json" else None

    def read(self, files: Sequence[DataFile], schema_from: Sequence[str] = ()) -> list[Delivery]:
        """Reads the days that have columns, grouped by them.

        Each has its own, unless other files give one schema for all.
        """
        by_day: dict[dt.date, list[DataFile]] = defaultdict(list)
        for file in files:
            by_day[file.day].append(file)
        if self.declared and self.source.rename and not self.json:
            schemas = [self._as_spelled_in(of_day) for of_day in by_day.values()]
        elif self.declared or schema_from:
            schemas = [self.declared or self._load(schema_from).schema] * len(by_day)
        else:
            with ThreadPoolExecutor(8) as pool:  # one small job for each date's schema
                schemas = list(pool.map(lambda day: self._load([file.path for file in day]).schema, by_day.values()))
        groups: dict[object, tuple[T.StructType, list[DataFile]]] = {}
        for schema, of_day in zip(schemas, by_day.values()):
            if schema:
                groups.setdefault((schema.json(), *folder_names(of_day)), (schema, []))[1].extend(of_day)
        return [self._delivery(group, schema) for schema, group in groups.values()]

    def _as_spelled_in(self, files: Sequence[DataFile]) -> T.StructType:
        """Gives the declared columns, by the names that these files have. Under another name Spark would read NULLs."""
        found = self._load([file.path for file in files]).columns
        fields = []
        for field in self.declared:
            spellings = [name for name in found if self.source.rename.in_table(name).lower() == field.name.lower()]
            fields += [
                T.StructField(name, field.dataType, metadata=field.metadata) for name in spellings or [field.name]
            ]
        return T.StructType(fields)

    def _delivery(self, files: list[DataFile], schema: T.StructType) -> Delivery:
        folders = folder_fields(self.spark, folder_names(files), files, self.declared, self.zones)
        from_folders = set(map(str.lower, folders.names))
        own = T.StructType([field for field in schema if field.name.lower() not in from_folders])
        if self.json:
            return self.json.read(files, own, folders)
        rows, dates = self._load([file.path for file in files], own or schema), sorted({file.day for file in files})
        if self.source.has_file_position:
            position = "input_file_name(), input_file_block_start(), monotonically_increasing_id()"
            rows = rows.selectExpr("*", f"struct({position}) AS {FILE_POSITION}")
        if len(dates) == 1 and not folders:
            return Delivery(rows, dates)
        day, uri = (sql.unused_name(name, [*schema.names, *folders.names]) for name in ("day", "uri"))
        named = rows.selectExpr("*", f"input_file_name() AS {uri}")
        rows = labelled(named, uri, rows.inputFiles(), files, folders, day)
        return Delivery(rows, dates, day, folder_columns=folders.names)

    def _load(self, paths: Sequence[str], schema: T.StructType | None = None) -> DataFrame:
        strictness = {"json": {"mode": "FAILFAST", "timezone": "UTC"}}.get(self.source.format, {"mergeschema": "true"})
        options = {name: value for name, value in self.source.options.items() if name != "basepath"}
        reader = self.spark.read.format(self.source.format).options(**{**strictness, **options})
        return (reader.schema(schema) if schema else reader).load([no_glob(path) for path in paths])
