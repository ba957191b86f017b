"""From a capture tool's JSON records to their row images, still as text.

Spark's parser checks the syntax and reads the header. It would round a row's numbers, so a pattern cuts the rows apart.
The usual record meets few lambdas here and in images.py, because Spark cannot compile them.
"""

from __future__ import annotations

from collections.abc import Sequence

from pyspark.sql import DataFrame

from zipper_spark.model.renaming import Renaming
from zipper_spark.sources import json_values
from zipper_spark.sources.changes import times
from zipper_spark.sources.changes.tool import Tool, lowered, member, those_given, value_of
from zipper_spark.spark import sql

_SHOWN = 600  # characters of a record in a message
_REMOVES_ROWS = (
    r"(?is)^\s*(/\*.*?\*/\s*)*(truncate\b|(drop|rename)\s+table\b|alter\b.*\b(drop|truncate|exchange)\s+partition\b)"
)


def envelopes(records: DataFrame, tool: Tool, table: str) -> DataFrame:
    """Replaces `record` by what its envelope says. It `is_ours` if it is about `table`, or if no table is named."""
    envelope, carried = tool.envelope, [name for name in records.columns if name != "record"]
    rows = _objects(records, tool)
    # Each part has its length before it, so that 100 sorts after 99.
    position = (f"coalesce(concat(chr(48 + length(string({part}))), {part}), '0')" for part in envelope.position)
    rows = rows.selectExpr(
        *carried,
        "is_garbled",
        "is_tombstone OR is_object AS is_json",
        f"left(body, {_SHOWN}) AS shown",
        "origin",
        f"if(is_tombstone, 'skip', {envelope.action}) AS action",
        f"{those_given(envelope.table_path)} AS table_path",
        f"{times.from_epoch(envelope.time)} AS time",
        f"concat({', '.join(position)}) AS position",
        f"{envelope.has_position} AS has_position",
        f"{envelope.images} AS images",
        f"if({envelope.statement} RLIKE {sql.text(_REMOVES_ROWS)}, {envelope.statement}, NULL) AS statement",
        f"{envelope.declared} AS declared",
    )
    return rows.selectExpr("*", f"{_is_about(table) if table else 'true'} AS is_ours")


def row_images(records: DataFrame, key_inputs: Sequence[str], renaming: Renaming) -> DataFrame:
    """A row for each image, with its `names` and their `values`, or one for a record without any.

    An update that may have changed the key gets two: a delete of the old row, and then the new one.
    """
    has_rows = "is_json AND is_ours AND action IN ('insert', 'update', 'delete')"
    others = [name for name in records.columns if name != "images"]
    rows = records.selectExpr(*others, f"posexplode_outer(if({has_rows}, images, NULL)) AS (nth, image)")
    old = _fields("if(action = 'update', image.old, NULL)", "old_", renaming)
    rows = rows.selectExpr(*others, "nth", *_fields("image.row", "new_", renaming), *old)
    key_changes = " OR ".join(f"{value_of(name, 'old_')} != {value_of(name, 'new_')}" for name in key_inputs)
    rows = rows.selectExpr("*", f"coalesce({key_changes or 'false'}, false) AS is_move")
    rows = rows.selectExpr("*", "explode(if(is_move, array(true, false), array(false))) AS is_leaving")
    return rows.selectExpr(
        *others,
        "nth",
        "is_move",
        "is_leaving",
        "old_names",
        "is_leaving OR action IN ('delete', 'truncate') AS is_delete",
        "if(is_leaving, concat(old_names, new_names), new_names) AS names",  # of two equal names, the first counts
        "if(is_leaving, concat(old_values, new_values), new_values) AS values",
    )


def _objects(records: DataFrame, tool: Tool) -> DataFrame:
    """Adds the `header`, and the `members` and `names` of the `body`: the record, or the payload that it wraps."""
    has_brackets = "startswith(record, '{') AND endswith(record, '}')"
    trimmed = f"if({has_brackets}, record, btrim(record, concat(' ', chr(9), chr(10), chr(13))))"
    rows = _replaced(records, record=trimmed, origin="xxhash64(record)", is_garbled=sql.is_garbled("record"))
    options = "map('columnNameOfCorruptRecord', 'broken', 'allowSingleQuotes', 'false')"
    rows = rows.selectExpr(
        "*",
        "record IS NULL OR record IN ('', 'null') AS is_tombstone",
        f"from_json(record, {sql.text(tool.header + ', broken string')}, {options}) AS header",
        f"{json_values.parts_after_the_first('record')} AS members",
    )
    # Spark's parser stops at the end of the first object. Nothing may follow that object's closing bracket.
    is_object = f"header.broken IS NULL AND {has_brackets} AND array_position(members, '}}') = size(members)"
    names = json_values.names("slice(members, 1, greatest(0, size(members) - 1))")
    rows = _replaced(rows, names=names, is_object=is_object, body="record")
    if not tool.payload:
        return rows
    rows = _replaced(rows, payload=member(tool.payload))
    inner = f"if(payload IS NULL, members, {json_values.inner_parts('payload')})"
    rows = _replaced(rows, members=inner, body="coalesce(payload, body)")
    return _replaced(rows, names=f"if(payload IS NULL, names, {json_values.names('members')})")


def _replaced(rows: DataFrame, **columns: str) -> DataFrame:
    kept = (name for name in rows.columns if name not in columns)
    return rows.selectExpr(*kept, *(f"{value} AS {name}" for name, value in columns.items()))


def _is_about(table: str) -> str:
    """A name may leave out the database, the schema or both."""
    last = "try_element_at(table_path, -1)"
    spellings = [last, "array_join(table_path, '.')", *(f"concat(get(table_path, {n}), '.', {last})" for n in (0, 1))]
    return f"coalesce({sql.one_of(sql.text(table.lower()), (f'lower({name})' for name in spellings))}, false)"


def _fields(image: str, prefix: str, renaming: Renaming) -> list[str]:
    names, values = renaming.of_names_sql(lowered(f"json_object_keys({image})")), json_values.member_values(image)
    return [
        f"coalesce({names}, {json_values.NOTHING}) AS {prefix}names",
        f"if(startswith({image}, '{{'), {values}, {json_values.NOTHING}) AS {prefix}values",
    ]
