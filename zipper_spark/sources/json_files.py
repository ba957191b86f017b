"""JSON records under a schema: names match in any letter case, and a value that does not fit is refused."""

from __future__ import annotations

import datetime as dt
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from zipper_spark.core import strict
from zipper_spark.core.strict import Spelling
from zipper_spark.errors import SourceError
from zipper_spark.model.renaming import Renaming
from zipper_spark.model.table_config import SourceConfig
from zipper_spark.sources import json_values
from zipper_spark.sources.csv_headers import ENCODING_FIX
from zipper_spark.sources.delivery import Delivery
from zipper_spark.sources.folders import DataFile, labelled
from zipper_spark.sources.spelling import Zones, advice, parsed_once, spelling_of
from zipper_spark.spark import sql
from zipper_spark.spark.files import from_uri, no_glob

_FIELDS_NAMED = 20
_FILE_OPTIONS = ("pathglobfilter", "modifiedafter", "modifiedbefore", "linesep")
_MALFORMED = (
    " has text that is no JSON record. If a record spans several lines, set source.options.multiLine. "
    f"It may be nested {json_values.MAX_DEPTH} levels deep. The text: "
)


class JsonReader:
    def __init__(self, spark: SparkSession, source: SourceConfig, zones: Zones) -> None:
        self.zones = zones
        self.spark, self.options, self.is_declared = spark, source.options, bool(source.schema)
        self.encoding = self.options.get("encoding") or self.options.get("charset", "")
        self.renaming = source.rename if self.is_declared else Renaming()  # a declared schema has the table's names

    @cached_property
    def spelling(self) -> Spelling:
        return spelling_of(self.spark, self.options, "base64", self.is_declared)

    def _values(self, column: str) -> json_values.Values:
        # As Spark's own reader has it. Other spacing would open a new version of every row.
        return json_values.Values(
            self.zones.applied(self.spelling, column), not self.spark.version.startswith("3.") and not self.encoding
        )

    def read(self, files: Sequence[DataFile], schema: T.StructType, folders: T.StructType) -> Delivery:
        documents = self._documents([no_glob(file.path) for file in files])
        uris = documents.inputFiles()
        rows = parsed_once(self._typed(self._records(documents), schema))
        dates = sorted({file.day for file in files})
        seen, unlisted = self._fields_seen(labelled(rows, "uri", uris, files, T.StructType(), "day"), schema)
        declared = frozenset(name.lower() for name in schema.names)
        absent = {day: declared - names for day, names in seen.items() if declared - names and self.is_declared}
        notes = []
        if unlisted:
            listed = ", ".join(unlisted[:_FIELDS_NAMED]) + (" and more" if unlisted[_FIELDS_NAMED:] else "")
            notes.append(f"The JSON has fields that source.schema does not name, and that were left out: {listed}.")
        day, uri = (sql.unused_name(name, [*schema.names, *folders.names]) for name in ("day", "uri"))
        named = rows.selectExpr(*(f"v{i} AS {sql.name(name)}" for i, name in enumerate(schema.names)), f"uri AS {uri}")
        rows = labelled(named, uri, uris, files, folders, day)
        return Delivery(rows, dates, day, absent=absent, notes=notes, folder_columns=folders.names)

    def _documents(self, paths: list[str]) -> DataFrame:
        """Each line as `value` or, with multiLine, each file."""
        reader = self.spark.read.options(**{name: self.options[name] for name in _FILE_OPTIONS if name in self.options})
        is_whole = self.options.get("multiline") == "true"
        if self.encoding.lower().replace("-", "") not in ("", "utf8"):
            # The CSV reader is the one that decodes. JSON cannot hold these control characters.
            reader = reader.options(encoding=self.encoding, multiline="true", quote="", sep="\x1f")
            lines = reader.schema("value string").csv(paths).selectExpr("value", "input_file_name() AS uri")
            if not is_whole:
                return lines
            numbered = lines.selectExpr("uri", "struct(monotonically_increasing_id(), value) AS line")
            return numbered.groupBy("uri").agg(
                F.expr("array_join(sort_array(collect_list(line)).value, chr(10)) AS value")
            )
        value = "value"
        if is_whole:  # where Spark's JSON reader follows a byte-order mark
            data = "CAST(value AS binary)"
            value = f"if(substr({data}, 1, 2) IN (X'FFFE', X'FEFF'), decode({data}, 'UTF-16'), value)"
        return reader.text(paths, wholetext=is_whole).selectExpr(f"{value} AS value", "input_file_name() AS uri")

    def _records(self, documents: DataFrame) -> DataFrame:
        """Each `record`, with the `fault` in its syntax. A document may hold several, bare or in an array."""
        text = "value"
        if self.options.get("allowcomments", "").lower() == "true":
            comments = sql.text(rf"({json_values.STRING})|//.*|(?s:/\*.*?\*/)")
            text = f"regexp_replace(value, {comments}, '$1')"
        is_garbled = f"{sql.is_garbled('value')} OR contains(value, chr(0))"
        items = f"if(startswith(part, '['), {json_values.inner_parts('part')}, array(part))"
        split = documents.selectExpr(
            "uri",
            f"{is_garbled} AS is_garbled",
            f"left(value, {strict.SHOWN}) AS start",
            f"flatten(transform({json_values.parts(text)}, part -> if(part = '[', array(part), {items}))) AS records",
        ).selectExpr("uri", "is_garbled", "start", "explode_outer(records) AS record")
        syntax = {name: value for name, value in self.options.items() if name.startswith("allow")}
        listed = ", ".join(
            sql.text(part) for option in {**syntax, "columnNameOfCorruptRecord": "bad"}.items() for part in option
        )
        is_record = f"startswith(record, '{{') AND from_json(record, 'bad string', map({listed})).bad IS NULL"
        garbled = sql.text(f" is not {self.encoding or 'UTF-8'}. {ENCODING_FIX}")
        shown = f"if(length(record) > 1 AND startswith(record, '{{'), left(record, {strict.SHOWN}), start)"
        malformed = f"concat({sql.text(_MALFORMED)}, {shown})"
        fault = f"CASE WHEN is_garbled THEN {garbled} WHEN NOT ({is_record}) THEN {malformed} END"
        return split.where("record IS NOT NULL").selectExpr("uri", "record", f"{fault} AS fault")

    def _typed(self, records: DataFrame, schema: T.StructType) -> DataFrame:
        """The values as v0, v1, ..., with `uri`, the first `fault`, and the `names` and `unlisted` inner fields."""
        members = json_values.inner_parts("if(fault IS NULL, record, '{}')")
        rows = records.selectExpr("uri", "fault", f"{members} AS members")
        rows = rows.selectExpr("*", f"{self.renaming.of_names_sql(json_values.names('members'))} AS names")
        raws, texts, typed, values = [], [], [], []
        faults, unlisted = ["fault", json_values.repeated("members", "names", schema.names)], [json_values.NOTHING]
        for position, field in enumerate(schema):
            raw, text, value = f"r{position}", f"t{position}", f"v{position}"
            reader = self._values(field.name)
            raws.append(f"{json_values.member('members', 'names', field.name)} AS {raw}")
            if json_values.is_nested(field.dataType):
                typed.append(f"{reader.checked(raw, field.dataType, field.name)} AS {value}")
                values.append(f"{value}.value AS {value}")
                faults.append(f"{value}.fault")
                unlisted.append(f"{value}.unlisted")
            else:
                texts.append(f"{json_values.unquoted(raw)} AS {text}")
                typed.append(f"{reader.scalar(raw, text, field.dataType)} AS {value}")
                values.append(value)
                faults.append(
                    strict.misfit(text, value, field.name, field.dataType, advice(field.dataType, reader.spelling))
                )
        rows = rows.selectExpr("*", *raws).selectExpr("*", *texts).selectExpr("*", *typed)
        fault = f"concat(uri, coalesce({', '.join(faults)})) AS fault"
        return rows.selectExpr(*values, "uri", fault, "names", f"concat({', '.join(unlisted)}) AS unlisted")

    def _fields_seen(self, rows: DataFrame, schema: T.StructType) -> tuple[dict[dt.date, set[str]], list[str]]:
        """The declared fields of each day with records, and some of the others. It refuses for the earliest fault."""
        declared = sorted({name.lower() for name in schema.names})
        listed = f"CAST(array({', '.join(map(sql.text, declared))}) AS array<string>)"
        shapes = rows.selectExpr("day", "names", "unlisted", "fault").groupBy("day", "names", "unlisted")
        fields = shapes.agg(F.min("fault").alias("fault")).selectExpr(
            "day", "fault", "explode_outer(concat(names, unlisted)) AS name"
        )
        is_declared = f"array_contains({listed}, name)"
        per_day = fields.groupBy("day").agg(
            F.min("fault"),
            F.expr(f"collect_set(if({is_declared}, name, NULL))"),
            F.expr(f"slice(sort_array(collect_set(if({is_declared}, NULL, name))), 1, {_FIELDS_NAMED + 1})"),
        )
        seen, unlisted = defaultdict(set), set()
        for day, fault, names, others in sorted(per_day.collect()):
            if fault:
                uri, _, cause = fault.partition(" ")
                raise SourceError(f"{from_uri(uri)} {cause}")
            seen[dt.date.fromisoformat(day)].update(names)
            unlisted.update(others)
        return seen, sorted(unlisted)
