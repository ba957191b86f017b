"""From row images to flat events: typed values, marks, and what is wrong with a record."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from zipper_spark.core import strict
from zipper_spark.model.data_types import nested_types
from zipper_spark.model.renaming import Renaming
from zipper_spark.model.table_config import ChangesConfig
from zipper_spark.sources import json_values
from zipper_spark.sources.changes import selecting
from zipper_spark.sources.changes.marks import as_marks
from zipper_spark.sources.changes.tool import Field, Tool, index_of, lowered, those_given, value_of
from zipper_spark.spark import sql

_IS_EVENT = "is_ours AND action != 'skip'"
RECORD_FOLLOWS = " The record: "


@dataclass(frozen=True)
class ImageReader:
    tool: Tool
    changes: ChangesConfig
    columns: T.StructType
    key_inputs: Sequence[str]
    plain_key: str  # a key column by which records can be skimmed, if there is one
    zone: str  # of timestamps that name none
    renaming: Renaming

    def events(self, images: DataFrame, order_columns: Sequence[str]) -> DataFrame:
        """Takes what envelopes.py gives. A row has `landed`, v0, v1, ..., marks, and what record_checks.py reads."""
        remarks = filter(None, (self.tool.remark(field, self.changes) for field in self._fields))
        return self._typed(images).selectExpr(
            "landed",
            *order_columns,
            *(field.value for field in self._fields),
            *self._marks(order_columns),
            f"{_IS_EVENT} AS is_event",
            "if(action != 'skip', array_join(table_path, '.'), NULL) AS table_name",
            f"concat({self._fault(order_columns)}, '{RECORD_FOLLOWS}', shown) AS fault",
            f"if({_IS_EVENT} AND NOT is_delete, array_join(names, chr(0)), NULL) AS names",
            "if(coalesce(nth, 0) = 0 AND NOT is_leaving, origin, NULL) AS record_hash",
            "action = 'insert' AS is_insert",
            f"{those_given(list(remarks))} AS remarks",
            "if(is_ours AND action = 'skip', statement, NULL) AS statement",
        )

    @property
    def _fields(self) -> list[Field]:
        return [Field(column, position, self.zone) for position, column in enumerate(self.columns)]

    def _typed(self, images: DataFrame) -> DataFrame:
        """In steps, so that Spark works each value out once."""
        found, unchanged, texts, decoded, values = [], [], [], [], []
        for field in self._fields:
            name, raw = field.column.name, value_of(field.column.name)
            found.append(f"{raw if name in self.key_inputs else f'if(is_delete, NULL, {raw})'} AS {field.raw}")
            found.append(f"get(declared, {index_of('declared_names', name)}) AS {field.declared}")
            unchanged.append(f"{self._is_placeholder(field.raw)} AS {field.is_placeholder}")
            text = selecting.unless_null(json_values.unquoted(field.raw), self.changes)
            texts.append(f"if({field.is_placeholder}, NULL, {text}) AS {field.text}")
            decoded.append(f"{self.tool.decoded(field, self.changes)} AS {field.decoded}")
            values.append(f"if({field.text} IS NULL, NULL, {self.tool.value(field)}) AS {field.value}")
        declared_names = self.renaming.of_names_sql(lowered("declared.field"))
        for step in ([f"{declared_names} AS declared_names"], found, unchanged, texts, decoded, values):
            images = images.selectExpr("*", *step)
        return images

    def _is_placeholder(self, raw: str) -> str:
        if not self.tool.placeholders:
            return "false"
        lengths = [len(placeholder) for placeholder in self.tool.placeholders]
        is_listed = sql.one_of(f"replace({raw}, ' ')", map(sql.text, self.tool.placeholders))
        return f"coalesce(octet_length({raw}) BETWEEN {min(lengths)} AND {2 * max(lengths)} AND {is_listed}, false)"

    def _marks(self, order_columns: Sequence[str]) -> list[str]:
        kept = []
        for field in self._fields:
            name = sql.text(field.column.name.lower())
            is_omitted = f"{field.raw} IS NULL AND action = 'update' AND NOT array_contains(names, {name})"
            if self.tool.old_lists_changes:
                is_omitted += f" AND NOT array_contains(old_names, {name})"
            kept.append(f"if(NOT is_delete AND ({field.is_placeholder} OR {is_omitted}), {name}, NULL)")
        link = "if(is_move, xxhash64(origin, nth), NULL)"
        if self.tool.splits_key_changes:
            link = f"coalesce({link}, if(action IN ('insert', 'delete'), xxhash64(time, position), NULL))"
        marks = {
            "present": "NOT is_delete",
            "is_truncate": "action = 'truncate'",
            "is_update": "action = 'update'",
            "is_move": "is_move",
            "time": "time",
            "kept": those_given(kept),
            "origin": "origin",
            "part": "coalesce(nth, 0) * 2 + int(NOT is_leaving)",
            "link": link,
        }
        if self.plain_key:
            marks["key_text"] = self._fields[self.columns.names.index(self.plain_key)].text
        if order_columns:
            marks["identity"] = f"if(has_position, xxhash64(position), xxhash64({', '.join(order_columns)}, origin))"
        else:
            marks["position"] = "position"
        return as_marks(**marks)

    def _advice(self, column: T.StructField) -> str:
        is_in_doubt = not self.zone and any(
            isinstance(inner, T.TimestampType) for inner in nested_types(column.dataType)
        )
        zone = "Without an offset, a time may be in UTC or in `time_zone`: say which with changes.timestamp_zone. "
        return (zone * is_in_doubt + self.tool.advice(column)).strip()

    def _fault(self, order_columns: Sequence[str]) -> str:
        """The middle of a refusal: what is wrong with the record, and what to do."""
        is_foreign = "size(table_path) = 0 AND action IS DISTINCT FROM 'skip' OR is_ours AND action IS NULL"
        causes: dict[str, str | None] = {
            "is_garbled": " has a record that is not UTF-8.",
            "NOT is_json OR size(names) != size(values)": (
                " has text that is not one JSON record. In a file, each record needs a line of its own. Repair it: it "
                "may have been a delete."
            ),
            is_foreign: f" has a record that is not one of {self.tool.name.capitalize()}'s. Is changes.format right?",
            f"NOT ({_IS_EVENT})": None,
            "time IS NULL": " has an event without a time that can be read.",
        }
        for column, name in zip(order_columns, self.changes.order_by):
            causes[f"{column} IS NULL"] = f" has an event whose {name!r} is NULL."
        causes["action = 'truncate'"] = None
        for field in self._fields:
            if field.column.name in self.key_inputs:
                causes[f"{field.text} IS NULL"] = (
                    f" has an event without its key {field.column.name!r}. Have the database log whole rows "
                    "(binlog_row_image = FULL, or REPLICA IDENTITY FULL)."
                )
        cases = " ".join(f"WHEN {when} THEN {sql.text(cause) if cause else 'NULL'}" for when, cause in causes.items())
        twice = "get(filter(names, (name, n) -> array_position(names, name) <= n), 0)"
        repeated = (
            "WHEN NOT is_leaving AND size(array_distinct(names)) < size(names) "
            f"THEN format_string({sql.text(' has a record with two values for ' + repr('%s') + '.')}, {twice})"
        )
        misfits = (
            strict.misfit(f.text, f.value, f.column.name, f.column.dataType, self._advice(f.column))
            for f in self._fields
        )
        return f"CASE {cases} {repeated} ELSE coalesce({', '.join(misfits)}, NULL) END"
