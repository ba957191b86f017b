"""Columns from folders such as store=007. Their values are text, unless source.schema types them."""

from __future__ import annotations

import datetime as dt
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Optional
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from zipper_spark.history import faults, strict
from zipper_spark.inputs.listing import Listed, absolute, parent
from zipper_spark.inputs.spelling import Zones
from zipper_spark.model.table_config import SourceConfig
from zipper_spark.spark import sql
from zipper_spark.spark.files import from_uri

_ZONE = "zone"  # in the metadata of a folder's column
_NULL = "__HIVE_DEFAULT_PARTITION__"
FolderValues = dict[str, Optional[str]]


@dataclass(frozen=True)
class DataFile:
    path: str
    size: int
    day: dt.date
    folders: FolderValues


def folder_values(file: Listed, source: SourceConfig, named: Iterable[str]) -> FolderValues:
    """Gives the values of the folders below the match.

    One that source.path itself matches counts if its name is among `named`.
    """
    if source.options.get("recursivefilelookup") == "true":
        return {}
    start = len(file.match)
    if base := source.options.get("basepath"):
        root = absolute(base)[1]
        start = file.path.index(root) + len(root) if root in file.path else start
    wanted, values = {name.lower() for name in named}, {}
    for folder in re.finditer(r"/([^/=]+)=([^/]*)", parent(file.path)):
        name = unquote(folder[1])
        if folder.start() >= start or name.lower() in wanted:
            values[name] = None if folder[2] in (_NULL, "") else unquote(folder[2])
    return values


def folder_names(files: Iterable[DataFile]) -> list[str]:
    names: dict[str, str] = {}
    for file in files:
        for name in file.folders:
            names.setdefault(name.lower(), name)
    return list(names.values())


def labelled(
    rows: DataFrame, file_column: str, uris: Iterable[str], files: Sequence[DataFile], folders: T.StructType, day: str
) -> DataFrame:
    """Replaces `file_column`, which holds one of `uris`, by the columns `folders`, and by each row's date as `day`."""
    labels = {file.path: json.dumps([str(file.day), *_values(file, folders.names)]) for file in files}
    label = sql.unused_name("label", [*rows.columns, *folders.names, day])
    if len(set(labels.values())) == 1:
        tagged = rows.selectExpr("*", f"{sql.text(labels[files[0].path])} AS {label}")
    else:
        tagged = sql.tagged(rows, file_column, {uri: labels[from_uri(uri)] for uri in uris}, label)
    replaced = {file_column.lower(), *map(str.lower, folders.names)}
    kept = [sql.name(name) for name in rows.columns if name.lower() not in replaced]
    parts = [f"from_json({label}, 'array<string>')[{position}]" for position in range(len(folders) + 1)]
    values = (
        f"{strict.from_text(part, field.dataType, _spelling(field.metadata[_ZONE]))} AS {sql.name(field.name)}"
        for part, field in zip(parts[1:], folders)
    )
    return tagged.selectExpr(*kept, *values, f"{parts[0] if folders else f'substr({label}, 3, 10)'} AS {day}")


def folder_fields(
    spark: SparkSession, names: Sequence[str], files: Sequence[DataFile], declared: T.StructType, zones: Zones
) -> T.StructType:
    """Gives the columns with their types. It refuses a folder whose value is not of its declared type."""
    known = {field.name.lower(): field for field in declared}
    fields = [known.get(name.lower(), T.StructField(name, T.StringType())) for name in names]
    fields = [T.StructField(f.name, f.dataType, metadata={_ZONE: zones.of_column(f.name)}) for f in fields]
    for field in fields:
        if not isinstance(field.dataType, T.StringType):
            places = {value: parent(file.path) for file in files if (value := _values(file, [field.name])[0])}
            _require_type(spark, places, field)
    return T.StructType(fields)


def as_table_types(
    rows: DataFrame, folder_columns: Iterable[str], table_schema: Iterable[T.StructField], zone: str = "UTC"
) -> DataFrame:
    """Gives folder columns in the types that an existing table has for them. Text that would be altered is refused."""
    stored, texts = {field.name.lower(): field.dataType for field in table_schema}, set(map(str.lower, folder_columns))
    values, misfits = [], []
    for name in rows.columns:
        value = text = sql.name(name)
        data_type = stored.get(name.lower(), T.StringType())
        if name.lower() in texts and not isinstance(data_type, T.StringType):
            value = strict.from_text(text, data_type, _spelling(zone))
            if isinstance(data_type, T.NumericType):  # 007 is not 7
                value = f"if({text} RLIKE '^[+-]?0[0-9]', NULL, {value})"
            misfits.append(faults.misfit("folder_of_typed_column", name, data_type, text, value))
        values.append(f"{value} AS {text}")
    faults.refuse_any("A folder of the source", rows, misfits)
    return rows.selectExpr(*values) if misfits else rows


def _spelling(zone: str) -> strict.Spelling:
    return strict.Spelling().in_zone(zone)


def _values(file: DataFile, names: Sequence[str]) -> list[str | None]:
    lowered = {name.lower(): value for name, value in file.folders.items()}
    return [lowered.get(name.lower()) for name in names]


def _require_type(spark: SparkSession, places: Mapping[str, str], field: T.StructField) -> None:
    value = strict.from_text("text", field.dataType, _spelling(field.metadata[_ZONE]))
    needs_offset = isinstance(field.dataType, T.TimestampType) and not field.metadata[_ZONE]
    misfit = faults.misfit(
        "folder_without_offset" if needs_offset else "folder", field.name, field.dataType, "text", value
    )
    folders = sql.lookup(spark, places, "text", "folder")
    for folder, fault in folders.selectExpr("folder", f"{misfit} AS fault").dropna().take(1):
        raise faults.refusal(f"The folder {folder}", fault)
