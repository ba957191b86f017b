"""JSON records under a schema: names match in any letter case, and a value that does not fit is refused."""

from __future__ import annotations

import codecs
import datetime as dt
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, partial

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from zipper_spark.errors import SourceError
from zipper_spark.history import faults
from zipper_spark.history.strict import Spelling
from zipper_spark.inputs import json_columns
from zipper_spark.inputs.delivery import Delivery
from zipper_spark.inputs.folders import DataFile, labelled
from zipper_spark.inputs.misfits import Tolerance
from zipper_spark.inputs.spelling import Zones, parsed_once, spelling_of
from zipper_spark.model.names import Renaming
from zipper_spark.model.table_config import SourceConfig
from zipper_spark.records import documents
from zipper_spark.results import NAMES_SHOWN, listed
from zipper_spark.spark import python_workers, sql
from zipper_spark.spark.files import from_uri, no_glob

_FILE_OPTIONS = ("pathglobfilter", "modifiedafter", "modifiedbefore", "linesep")


class JsonReader:
    def __init__(self, spark: SparkSession, source: SourceConfig, zones: Zones, tolerance: Tolerance) -> None:
        self.zones, self.tolerance = zones, tolerance
        self.spark, self.options, self.is_declared = spark, source.options, bool(source.schema)
        self.encoding = self.options.get("encoding") or self.options.get("charset", "")
        self.renaming = source.rename if self.is_declared else Renaming()  # a declared schema has the table's names

    @cached_property
    def spelling(self) -> Spelling:
        return spelling_of(self.spark, self.options, "base64", self.is_declared)

    def read(self, files: Sequence[DataFile], schema: T.StructType, folders: T.StructType) -> Delivery:
        texts = self._texts([no_glob(file.path) for file in files])
        uris = texts.inputFiles()
        rows = parsed_once(self._typed(texts, schema))
        dates = sorted({file.day for file in files})
        by_day = labelled(rows.withColumn("file", F.col("uri")), "file", uris, files, T.StructType(), "day")
        seen, unlisted = self._fields_seen(by_day.withColumn("fault", F.expr(self.tolerance.refusing("fault"))), schema)
        declared = frozenset(name.lower() for name in schema.names)
        absent = {day: declared - names for day, names in seen.items() if declared - names and self.is_declared}
        notes = []
        if unlisted:
            notes.append(
                f"The JSON has fields that source.schema does not name, and that were left out: {listed(unlisted)}."
            )
        day, uri = (sql.unused_name(name, [*schema.names, *folders.names]) for name in ("day", "uri"))
        values = (f"v{i} AS {sql.name(name)}" for i, name in enumerate(schema.names))
        named = rows.selectExpr(*values, *self.tolerance.marks("fault"), f"uri AS {uri}")
        rows = labelled(named, uri, uris, files, folders, day)
        return Delivery(rows, dates, day, absent, notes, folder_columns=folders.names, has_misfits=self.tolerance.holds)

    def _texts(self, paths: list[str]) -> DataFrame:
        """Reads the bytes of each line as `value`, or of each file if a record or a line break may span them."""
        try:
            has_wide_breaks = len(codecs.encode("\n", self.encoding or "utf-8")) > 1
        except LookupError:
            raise SourceError(
                f"Cannot read the source: {self.encoding} is no encoding. {faults.ENCODING_FIX}"
            ) from None
        reader = self.spark.read.options(**{name: self.options[name] for name in _FILE_OPTIONS if name in self.options})
        texts = reader.text(paths, wholetext=has_wide_breaks or self.options.get("multiline") == "true")
        return texts.selectExpr("CAST(value AS binary) AS value", "input_file_name() AS uri")

    def _typed(self, texts: DataFrame, schema: T.StructType) -> DataFrame:
        """Gives the values as v0, v1, ..., with `uri`, the first `fault`, and the names of the `fields`."""
        spellings = [self.zones.applied(self.spelling, name) for name in schema.names]
        # As Spark's own reader has it. Other spacing would open a new version of every row.
        keeps_spacing = not self.spark.version.startswith("3.") and not self.encoding
        reader = partial(
            documents.DocumentReader,
            schema,
            [json_columns.rules_of(spelling, keeps_spacing) for spelling in spellings],
            dict(self.renaming.names),
            dict(self.options),
            self.tolerance.vital if self.tolerance.holds else None,
        )
        read = python_workers.call(reader, json_columns.rows_type(schema, documents.MARKS), F.col("value"))
        values, first, others = [], list[str](), list[str]()
        for n, (field, spelling) in enumerate(zip(schema, spellings)):
            values.append(f"{json_columns.typed(f'v{n}', field.dataType, spelling)} AS v{n}")
            found = first if self.tolerance.is_vital(field.name) else others
            found += json_columns.misfits(f"v{n}", field.dataType, field.name, spelling)
        fault = f"{faults.first_of([*first, 'fault', *others])} AS fault"
        return texts.select("uri", F.inline(read)).selectExpr(*values, "uri", fault, "fields")

    def _fields_seen(self, rows: DataFrame, schema: T.StructType) -> tuple[dict[dt.date, set[str]], list[str]]:
        """Finds the declared fields of each day with records, and some of the others.

        It refuses for the earliest fault.
        """
        declared = sorted({name.lower() for name in schema.names})
        names = f"CAST(array({', '.join(map(sql.text, declared))}) AS array<string>)"
        shapes = rows.groupBy("day", "fields").agg(F.expr("min(if(fault IS NULL, NULL, struct(uri, fault))) AS fault"))
        fields = shapes.selectExpr("day", "fault", "explode_outer(array_remove(split(fields, chr(0)), '')) AS name")
        is_declared = f"array_contains({names}, name)"
        per_day = fields.groupBy("day").agg(
            F.min("fault"),
            F.expr(f"collect_set(if({is_declared}, name, NULL))"),
            F.expr(f"slice(sort_array(collect_set(if({is_declared}, NULL, name))), 1, {NAMES_SHOWN + 1})"),
        )
        seen, unlisted = defaultdict(set), set()
        for day, fault, found, others in sorted(per_day.collect()):
            if fault:
                raise faults.refusal(from_uri(fault["uri"]), fault["fault"])
            seen[dt.date.fromisoformat(day)].update(found)
            unlisted.update(others)
        return seen, sorted(unlisted)
