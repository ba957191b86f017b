"""From a capture tool's JSON records to flat events. What differs between the tools is in their own modules."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from zipper_spark.core import strict
from zipper_spark.model.table_config import TableConfig
from zipper_spark.sources import json_values
from zipper_spark.sources.changes import selecting, times
from zipper_spark.sources.changes.marks import NO_TEXT, as_marks
from zipper_spark.sources.changes.tool import Tool, member
from zipper_spark.sources.json_values import NOTHING, inner_parts, names
from zipper_spark.spark import sql

_SHOWN = 600  # characters of a record in a message
_POSITION_WIDTH = 48
_REMOVES_ROWS = (
    r"(?is)^\s*(/\*.*?\*/\s*)*(truncate\b|(drop|rename)\s+table\b|alter\b.*\b(drop|truncate|exchange)\s+partition\b)"
)


@dataclass(frozen=True)
class RecordParser:
    tool: Tool
    config: TableConfig
    columns: T.StructType

    def parse(self, records: DataFrame, order_columns: Sequence[str]) -> DataFrame:
        """Takes `record`, `landed` and the order columns. Gives a row for each event and for each skipped record.

        The values are v0, v1, .... Beside the marks, a row has what record_checks.py reads.
        """
        carried = ["landed", *order_columns]
        images = self._images(self._envelopes(records, carried))
        return self._events(self._typed(images), carried, order_columns)

    def _envelopes(self, records: DataFrame, carried: Sequence[str]) -> DataFrame:
        tool, envelope = self.tool, self.tool.envelope
        options = "map('columnNameOfCorruptRecord', 'broken', 'allowSingleQuotes', 'false')"
        # Bytes that are not UTF-8 do not survive the way through a pattern.
        rows = records.selectExpr(
            *carried,
            "btrim(record, concat(' ', chr(9), chr(10), chr(13))) AS record",
            "CAST(regexp_replace(record, '^', '') AS binary) != CAST(record AS binary) AS is_garbled",
        )
        rows = rows.selectExpr(
            "*",
            "record IS NULL OR record IN ('', 'null') AS is_tombstone",
            f"from_json(record, {sql.text(tool.header + ', broken string')}, {options}) AS header",
            f"{inner_parts('record')} AS members",
        )
        # Spark's parser stops at the end of the first object. What follows it leaves a bracket among the members.
        is_whole = "startswith(record, '{') AND endswith(record, '}') AND NOT array_contains(members, '}')"
        rows = rows.selectExpr(
            "*", f"{names('members')} AS names", f"header.broken IS NULL AND {is_whole} AS is_object"
        )
        rows = self._unwrapped(rows) if tool.payload else rows.selectExpr("*", "record AS body")
        position = (f"lpad(coalesce(string({part}), ''), {_POSITION_WIDTH}, '0')" for part in envelope.position)
        rows = rows.selectExpr(
            *carried,
            "is_garbled",
            "is_tombstone OR is_object AS is_json",
            f"left(body, {_SHOWN}) AS shown",
            "xxhash64(record) AS origin",
            f"if(is_tombstone, 'skip', {envelope.action}) AS action",
            f"array_remove(array_compact(array({', '.join(envelope.table_path)})), '') AS table_path",
            f"{times.from_epoch(envelope.time)} AS time",
            f"concat({', '.join(position)}) AS position",
            f"{envelope.images} AS images",
            f"if({envelope.statement} RLIKE {sql.text(_REMOVES_ROWS)}, {envelope.statement}, NULL) AS statement",
            f"{envelope.encodings} AS encodings",
        )
        return rows.selectExpr("*", f"{self._is_ours()} AS is_ours")

    def _unwrapped(self, rows: DataFrame) -> DataFrame:
        rows = rows.selectExpr("*", f"{member(self.tool.payload)} AS payload")
        others = [name for name in rows.columns if name not in ("members", "names")]
        inner = f"if(payload IS NULL, members, {inner_parts('payload')}) AS members"
        rows = rows.selectExpr(*others, inner, "names AS outer_names", "coalesce(payload, record) AS body")
        return rows.selectExpr("*", f"if(payload IS NULL, outer_names, {names('members')}) AS names")

    def _is_ours(self) -> str:
        """A name may leave out the database, the schema or both."""
        assert self.config.changes
        if not self.config.changes.table:
            return "true"
        table = "try_element_at(table_path, -1)"
        spellings = [
            table,
            "array_join(table_path, '.')",
            *(f"concat(get(table_path, {n}), '.', {table})" for n in (0, 1)),
        ]
        listed = sql.one_of(sql.text(self.config.changes.table.lower()), (f"lower({name})" for name in spellings))
        return f"coalesce({listed}, false)"

    def _images(self, envelopes: DataFrame) -> DataFrame:
        """A row for each image. An update that may have changed the key gets two: a delete, and then the new row."""
        has_rows = "is_json AND is_ours AND action IN ('insert', 'update', 'delete')"
        others = [name for name in envelopes.columns if name != "images"]
        rows = envelopes.selectExpr(*others, f"posexplode_outer(if({has_rows}, images, NULL)) AS (nth, image)")
        rows = rows.selectExpr(
            *others,
            "nth",
            f"{_members('image.row')} AS row_members",
            f"if(action = 'update', {_members('image.old')}, {NOTHING}) AS old_members",
        )
        rows = rows.selectExpr("*", f"{names('row_members')} AS row_names", f"{names('old_members')} AS old_names")
        key_changes = []
        for name in self._key_inputs:
            old, new = (json_values.member(f"{side}_members", f"{side}_names", name) for side in ("old", "row"))
            key_changes.append(f"{old} != {new}")
        rows = rows.selectExpr("*", f"coalesce({' OR '.join(key_changes)}, false) AS is_move")
        rows = rows.selectExpr("*", "explode(if(is_move, array(true, false), array(false))) AS is_leaving")
        return rows.selectExpr(
            *others,
            "nth",
            "is_move",
            "is_leaving",
            "old_names",
            "is_leaving OR action IN ('delete', 'truncate') AS is_delete",
            "if(is_leaving, concat(old_members, row_members), row_members) AS members",  # the first of two names counts
            "if(is_leaving, concat(old_names, row_names), row_names) AS names",
        )

    def _typed(self, images: DataFrame) -> DataFrame:
        """For each column: r0 as it is written, t0 as text, v0 typed, and p0 if it is a placeholder."""
        changes = self.config.changes
        assert changes
        zone = changes.timestamp_zone or (self.config.time_zone if self.tool.writes_local_times else "UTC")
        raws, placeholders, texts, values = [], [], [], []
        for n, column in enumerate(self.columns):
            raw = member(column.name)
            raws.append(f"{raw if column.name in self._key_inputs else f'if(is_delete, NULL, {raw})'} AS r{n}")
            placeholders.append(f"{self._is_placeholder(f'r{n}')} AS p{n}")
            text = strict.let("text", json_values.unquoted(f"r{n}"), selecting.unless_null("text", changes))
            texts.append(f"if(p{n}, NULL, {text}) AS t{n}")
            values.append(f"if(t{n} IS NULL, NULL, {self.tool.value(f'r{n}', f't{n}', column, changes, zone)}) AS v{n}")
        for step in (raws, placeholders, texts, values):
            images = images.selectExpr("*", *step)
        return images

    def _is_placeholder(self, raw: str) -> str:
        if not self.tool.placeholders:
            return "false"
        lengths = [len(placeholder) for placeholder in self.tool.placeholders]
        is_listed = sql.one_of(f"replace({raw}, ' ')", map(sql.text, self.tool.placeholders))
        return f"coalesce(octet_length({raw}) BETWEEN {min(lengths)} AND {2 * max(lengths)} AND {is_listed}, false)"

    def _events(self, rows: DataFrame, carried: Sequence[str], order_columns: Sequence[str]) -> DataFrame:
        changes = self.config.changes
        assert changes
        kept, remarks = [], []
        for n, column in enumerate(self.columns):
            name = sql.text(column.name.lower())
            is_omitted = f"NOT array_contains(names, {name})"
            if self.tool.old_lists_changes:
                is_omitted += f" AND NOT array_contains(old_names, {name})"
            kept.append(f"if(NOT is_delete AND (p{n} OR action = 'update' AND {is_omitted}), {name}, NULL)")
            remarks.append(self.tool.remark(f"r{n}", column, changes) or NO_TEXT)
        is_event = "is_ours AND action != 'skip'"
        has_position = self.tool.position_identifies and "btrim(left(position, length(position) - 1), '0') != ''"
        # Debezium sends a changed key as two records with one position.
        link = "if(is_move, xxhash64(origin, nth), NULL)"
        if self.tool.placeholders:
            link = f"coalesce({link}, if(action IN ('insert', 'delete'), xxhash64(time, position), NULL))"
        marks = as_marks(
            present="NOT is_delete",
            is_truncate="action = 'truncate'",
            is_update="action = 'update'",
            is_move="is_move",
            time="time",
            kept=f"array_compact(array({', '.join(kept)}))",
            origin="origin",
            part="coalesce(nth, 0) * 2 + int(NOT is_leaving)",
            link=link,
            **({} if order_columns else {"position": "position"}),
        )
        if order_columns and has_position:
            marks += as_marks(
                identity=f"xxhash64(position, if({has_position}, 0, xxhash64({', '.join(order_columns)})))"
            )
        return rows.selectExpr(
            *carried,
            *(f"v{n}" for n in range(len(self.columns))),
            *marks,
            f"{is_event} AS is_event",
            "if(action != 'skip', array_join(table_path, '.'), NULL) AS table_name",
            f"concat({self._fault(is_event, order_columns)}, ' The record: ', shown) AS fault",
            f"if({is_event} AND NOT is_delete, names, NULL) AS names",
            "action = 'insert' AS is_insert",
            f"array_compact(array({', '.join(remarks)})) AS remarks",
            "if(is_ours AND action = 'skip', statement, NULL) AS statement",
        )

    def _fault(self, is_event: str, order_columns: Sequence[str]) -> str:
        """The middle of a refusal: what is wrong with the record, and what to do."""
        changes, tool = self.config.changes, self.tool.name.capitalize()
        assert changes
        keys = [n for n, column in enumerate(self.columns) if column.name in self._key_inputs]
        misfits = [
            strict.misfit(f"t{n}", f"v{n}", column.name, column.dataType, self.tool.advice(column).strip())
            for n, column in enumerate(self.columns)
        ]
        repeated = f"if(is_leaving, NULL, {json_values.repeated('members', 'names', self.columns.names)})"
        causes = {
            "is_garbled": " has a record that is not UTF-8.",
            "NOT is_json": " has text that is not one JSON record. Repair it: it may have been a delete.",
            "size(table_path) = 0 AND action IS DISTINCT FROM 'skip' OR is_ours AND action IS NULL": (
                f" has a record that is not one of {tool}'s. Is changes.format right?"
            ),
            f"NOT ({is_event})": None,
            "time IS NULL": " has an event without a time that can be read.",
            **{
                f"{column} IS NULL": f" has an event whose {name!r} is NULL."
                for column, name in zip(order_columns, changes.order_by)
            },
            "action = 'truncate'": None,
            **{
                f"t{n} IS NULL": f" has an event without its key {self.columns[n].name!r}. Have the database log "
                "whole rows (binlog_row_image = FULL, or REPLICA IDENTITY FULL)."
                for n in keys
            },
        }
        cases = " ".join(f"WHEN {when} THEN {sql.text(cause) if cause else 'NULL'}" for when, cause in causes.items())
        return f"CASE {cases} ELSE coalesce({', '.join([repeated, *misfits])}) END"

    @property
    def _key_inputs(self) -> list[str]:
        return selecting.key_inputs(self.config, self.columns.names)


def _members(image: str) -> str:
    return f"if(startswith({image}, '{{'), {inner_parts(image)}, {NOTHING})"
