"""What the module of a capture tool implements."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pyspark.sql import types as T

from zipper_spark.core.strict import Spelling, let
from zipper_spark.model.table_config import ChangesConfig
from zipper_spark.sources import json_values
from zipper_spark.spark import sql


@dataclass(frozen=True)
class Envelope:
    """SQL for what a record says. It may use `header`, and `member` for the text of a field as it is written."""

    action: str  # insert, update, delete, truncate or skip; NULL for a record that the tool never writes
    table_path: Sequence[str]  # database, schema and table, as far as the tool has them
    time: str  # since 1970
    position: Sequence[str]  # in the log, as text or whole numbers
    images: str  # array<struct<row, old>>: JSON objects, of the row and of its values before an update
    statement: str = "CAST(NULL AS string)"  # of DDL
    encodings: str = "NULL"  # for the tool's own `value`


@dataclass(frozen=True)
class Sample:
    """What `init` learns from one record."""

    table: str
    row: Mapping[str, Any]
    types: Mapping[str, str] = field(default_factory=dict)  # in Spark's DDL, as far as the record declares them
    keys: Sequence[str] = ()
    has_position: bool = True


class Tool(ABC):
    name: str
    header: str  # DDL of the fields that Spark's parser may read. It rounds numbers, so the rows are not among them.
    envelope: Envelope
    payload = ""  # the field that holds the record proper, if it is wrapped
    position_identifies = True  # an event that is sent twice has one position, which no other event has
    old_lists_changes = True  # so a field that `old` has and the row lacks has become NULL
    placeholders: Sequence[str] = ()  # JSON values, without spaces, that stand for "unchanged"
    writes_local_times = False

    def value(self, raw: str, text: str, column: T.StructField, changes: ChangesConfig, zone: str) -> str:
        """SQL for a typed value, or NULL if it does not fit. `text` is `raw` without its quotes."""
        if json_values.is_nested(column.dataType):
            checked = self.values(zone).checked(self.nested_json(raw, text), column.dataType, column.name)
            return let("checked", checked, "if(checked.fault IS NULL, checked.value, NULL)")
        return self.values(zone).scalar(raw, text, column.dataType)

    def nested_json(self, raw: str, text: str) -> str:
        """A JSON column may come as a string that holds the JSON."""
        return f"if(left({text}, 1) IN ('{{', '['), {text}, {raw})"

    def advice(self, column: T.StructField) -> str:
        return "Correct its type in changes.columns or, if the text stands for NULL, list it in changes.null_values."

    def remark(self, raw: str, column: T.StructField, changes: ChangesConfig) -> str | None:
        """SQL for a note about the way in which a value was read, or for NULL."""
        return None

    def values(self, zone: str) -> json_values.Values:
        spelling = Spelling({"timezone": zone}, binary="base64", may_round_floats=True)
        return json_values.Values(spelling, keeps_spacing=True)

    @abstractmethod
    def sample(self, record: Mapping[str, Any]) -> Sample | None:
        """None unless it is one of this tool's records, with a row."""


def member(name: str) -> str:
    return json_values.member("members", "names", name)


def by_code(code: str, actions: Mapping[str, Sequence[str]]) -> str:
    """The WHEN clauses that give each of a tool's codes its action."""
    return " ".join(f"WHEN {sql.one_of(code, map(sql.text, codes))} THEN '{key}'" for key, codes in actions.items())
