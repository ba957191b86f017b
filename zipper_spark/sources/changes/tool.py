"""What the module of a capture tool implements."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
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
    has_position: str = "false"  # one that no other record has, and that a second delivery repeats
    declared: str = "CAST(NULL AS array<struct<field: string>>)"  # what the record says of its columns


@dataclass(frozen=True)
class Field:
    """One column of a row image, and the working columns through which its value passes."""

    column: T.StructField
    position: int
    zone: str  # of timestamps that name none; empty if it is in doubt

    @property
    def raw(self) -> str:
        """As it is written."""
        return f"r{self.position}"

    @property
    def declared(self) -> str:
        """Its entry in the envelope's `declared`."""
        return f"e{self.position}"

    @property
    def is_placeholder(self) -> str:
        return f"p{self.position}"

    @property
    def text(self) -> str:
        """Without its quotes."""
        return f"t{self.position}"

    @property
    def decoded(self) -> str:
        """The text, out of the tool's own encoding."""
        return f"d{self.position}"

    @property
    def value(self) -> str:
        return f"v{self.position}"


@dataclass(frozen=True)
class Sample:
    """What `init` learns from one record."""

    table: str
    row: Mapping[str, Any]
    types: Mapping[str, str] = dataclasses.field(
        default_factory=dict
    )  # in Spark's DDL, as far as the record declares them
    keys: Sequence[str] = ()
    has_position: bool = True


class Tool(ABC):
    name: str
    header: str  # DDL of the fields that Spark's parser may read. It rounds numbers, so the rows are not among them.
    envelope: Envelope
    rows_schema: str  # DDL of the fields that hold rows, with {row} for a row's type
    rows: str  # SQL: all those rows as one array, from such a struct named `parsed`
    payload = ""  # the field that holds the record proper, if it is wrapped
    splits_key_changes = False  # into a delete and an insert with one position
    old_lists_changes = True  # so a field that `old` has and the row lacks has become NULL
    placeholders: Sequence[str] = ()  # JSON values, without spaces, that stand for "unchanged"
    writes_local_times = False

    def decoded(self, field: Field, changes: ChangesConfig) -> str:
        """SQL, like the next methods' results."""
        return field.text

    def value(self, field: Field) -> str:
        """The typed value, or NULL if it does not fit."""
        spelling = Spelling(binary="base64", may_round_floats=True).in_zone(field.zone)
        values, data_type = json_values.Values(spelling, keeps_spacing=True), field.column.dataType
        if not json_values.is_nested(data_type):
            return values.scalar(field.raw, field.decoded, data_type)
        # A JSON column may come as a string that holds the JSON.
        written = f"if(left({field.text}, 1) IN ('{{', '['), {field.text}, {field.raw})"
        checked = values.checked(written, data_type, field.column.name)
        return let("checked", checked, "if(checked.fault IS NULL, checked.value, NULL)")

    def remark(self, field: Field, changes: ChangesConfig) -> str | None:
        """A note about the way in which the value was read, or NULL."""
        return None

    def advice(self, column: T.StructField) -> str:
        return "Correct its type in changes.columns or, if the text stands for NULL, list it in changes.null_values."

    @abstractmethod
    def sample(self, record: Mapping[str, Any]) -> Sample | None:
        """None unless it is one of this tool's records, with a row."""


def member(name: str) -> str:
    return json_values.member("members", "names", name)


def index_of(names: str, name: str) -> str:
    return f"int(array_position({names}, {sql.text(name.lower())})) - 1"


def value_of(name: str, prefix: str = "") -> str:
    """From an image's `names` and `values`. NULL if it is null or missing."""
    return f"nullif(get({prefix}values, {index_of(f'{prefix}names', name)}), 'null')"


def lowered(names: str) -> str:
    return f"array_remove(split(lower(array_join({names}, chr(0))), chr(0)), '')"


def those_given(texts: Sequence[str]) -> str:
    """An array of the texts that are neither NULL nor empty."""
    return f"array_remove(split(concat_ws(chr(0), {', '.join([*texts, json_values.NOTHING])}), chr(0)), '')"


def by_code(code: str, actions: Mapping[str, Sequence[str]]) -> str:
    """The WHEN clauses that give each of a tool's codes its action."""
    return " ".join(f"WHEN {sql.one_of(code, map(sql.text, codes))} THEN '{key}'" for key, codes in actions.items())
