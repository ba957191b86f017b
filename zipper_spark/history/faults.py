"""The faults of an input: how SQL marks one on a row, and the one place that turns it into a refusal."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from zipper_spark.errors import SourceError
from zipper_spark.records.faults import MAY_BE_HELD, SHOWN, Fault
from zipper_spark.spark import sql

NO_FAULT = "CAST(NULL AS array<string>)"
CONFLICT = "array('conflict', '', '', '', '')"  # only held rows have it: history/duplicates.py words the refusal
ENCODING_FIX = "Set source.options.encoding, for example to GB18030, windows-1252 or UTF-16."
_ZONE_IN_DOUBT = "Without an offset, a time may be in UTC or in `time_zone`: say which with"
_OTHER_SPELLING = (
    "A date takes no time of day, a timestamp has microseconds at most, and a spreadsheet's day number is neither. "
    "Set source.options.{} for another spelling, or change the type in source.schema."
)
_OTHER_TYPE = "Correct its type in changes.columns or, if the text stands for NULL, list it in changes.null_values."
_NAME_LINE_END = r'If the file is sound, name its line end in source.options.lineSep: "\n" or "\r\n".'
_LAND_OFFSETS = "Land each record's offset, and name it in changes.order_by."

# The kinds of value that do not fit their column, each with the way on.
_MISFITS = {
    "key": "Give it as the table has it.",
    "value": "Correct it, or change the type in source.schema.",
    "number": "Nothing is rounded or cut off. Give the column a type that holds it in source.schema, or set "
    "source.options: `locale` (such as de-DE) for a decimal comma or grouping, `nullValue` for a CSV's NULL.",
    "date": _OTHER_SPELLING.format("dateFormat"),
    "timestamp": _OTHER_SPELLING.format("timestampFormat"),
    "timestamp_ntz": _OTHER_SPELLING.format("timestampNTZFormat"),
    "time_without_offset": f"{_ZONE_IN_DOUBT} source.options.timeZone. "
    "For another spelling, set source.options.timestampFormat.",
    "folder": "Rename it, or change the type in source.schema.",
    "folder_without_offset": f"{_ZONE_IN_DOUBT} source.options.timeZone.",
    "folder_of_typed_column": "That is the column's type in the table, and a folder's value is text. To store it as "
    "that type all the same, name the column in source.schema. To keep it as text, load a new table.",
    "database_decimal": "Spark would round it. Give the column a decimal type that holds it in "
    "source.jdbc.options.customSchema, or round it or cast it to text in source.jdbc.query.",
    "record_value": _OTHER_TYPE,
    "record_time_without_offset": f"{_ZONE_IN_DOUBT} changes.timestamp_zone. {_OTHER_TYPE}",
    "enum_number": "It is the number of an ENUM or a SET, and mysqlType has no word for it. Declare it as int.",
    "base64_decimal": "Without the record's schema, it may be base64, which lacks the scale. Declare the database's "
    "own scale in changes.columns, and set changes.decimals to base64. If the connector writes text, set it to text.",
    "infinite_time": "It stands for infinity. Declare the column as string, or list it in null_values.",
    "nanoseconds": "A timestamp has microseconds at most. Declare the column as string.",
    "time_without_unit": "Without the record's schema, it has no unit: set `changes.time_unit: {{{column}: millis}}` "
    "for a column with up to 3 decimal places in the database, micros for up to 6, or nanos.",
    "hex_or_base64": "It may be hex or base64. Declare the column as string, and decode it in changes.select with "
    "unhex or unbase64.",
}

# Each message follows the name of the input, and is filled in from the fault's fields.
_MESSAGES = {
    **{
        kind: f"has a value for {{column!r}} that is no {{expected}}: '{{value}}'. {fix}"
        for kind, fix in _MISFITS.items()
    },
    # Files
    "encoding": f"is not {{expected}}. {ENCODING_FIX}",
    "replacement_character": f"is not {{expected}}, or holds the character U+FFFD. {ENCODING_FIX} If the encoding is "
    "right and the character is data, set source.replacement_characters to true.",
    "ragged_row": "has a row that does not fit its {expected} columns. Quote values that hold the separator, or set "
    "source.options (sep, quote, escape, ignoreLeadingWhiteSpace).",
    "line_ends": f"seems to mix line ends (LF and CRLF). Save it with one kind. {_NAME_LINE_END}",
    "open_quote": f"seems to have a quote that never closes, before {{value!r}}. Close it. {_NAME_LINE_END}",
    "spaces": "has a space after each separator, which may or may not be part of the values. Set "
    "source.options.ignoreLeadingWhiteSpace to true to drop them, or to false to keep them.",
    "unnamed_column": "has a value in a column without a name. Name it in the header.",
    "second_header": "has a header among its rows. Remove it, or put each export in a file of its own.",
    "comma": "has a comma in {column!r} that may mean thousands. Set source.options.locale: en-US if so, or such as "
    "de-DE if it is a decimal comma. The value: {value}.",
    "not_json": "has text that is no JSON record. If a record spans several lines, set source.options.multiLine.",
    "two_values": "has a record with two values for '{column}'. Remove one.",
    "row_time": "has a row whose {column!r}, which is `updated_at`, is no time: '{value}'. Write it as "
    "2024-01-31 23:59:59 or as a number since 1970, or convert it in source.query.",
    # Flat logs
    "null_steering": "has an event whose {column!r} is NULL. Fill it in, or filter it out.",
    "event_time": "has an event whose {column!r} is no time: '{value}'. Write it as 2024-01-31 23:59:59 or as a "
    "number since 1970, or convert it in source.query.",
    "impossible_day": "has an event dated {value}, which no table can hold. Give it its real time, or filter it out "
    "in source.query.",
    "unknown_op": "has the op '{value}', which `changes` does not list. Add it to upsert_values if it gives a key's "
    "new row, to delete_values if it deletes the key, to truncate_values if it deletes all, or to skip_values if it "
    "brings nothing.",
    "op_without_key": "has the op '{value}', which is not about one key. List it in changes.truncate_values if it "
    "deletes every key, or in skip_values.",
    "partial_inputs": "has an update that has only some of the values that changes.select needs for {column!r}. Have "
    "the source send whole rows, or derive the column in a view of the table.",
    # Capture tools' records
    "record_encoding": "has a record that is not UTF-8. Repair it.",
    "not_one_record": "has text that is not one JSON record. In a file, each record needs a line of its own. Repair "
    "it: it may have been a delete.",
    "other_tool": "has a record that is not one of {expected}'s. Is changes.format right?",
    "other_connector": "has a record of Debezium's connector {value!r}, which is not read: MongoDB's records hold no "
    "rows, and the others' order has not been checked. Turn the records into a flat log in source.query, and name its "
    "op_column, time_column and order_by.",
    "record_schema": "has a record whose schema cannot be read.",
    "untimed_event": "has an event without a time that can be read.",
    "untimed_statement": "has a statement without a time that can be read.",
    "no_key": "has an event without its key {column!r}. Have the database log whole rows (binlog_row_image = FULL, or "
    "REPLICA IDENTITY FULL).",
    # The order of one key's events
    "two_shards": "has a row in {value} at once. If the shards number their rows by themselves, narrow changes.table, "
    "and give each its own history table.",
    "positions_against_times": "has events whose positions and times disagree, as after a slow statement or a "
    f"failover. {_LAND_OFFSETS}",
    "clocks_against_rows": f"has events of two servers whose clocks disagree with their rows. {_LAND_OFFSETS}",
    "two_logs": f"has events of two logs at one instant. {_LAND_OFFSETS}",
}


def refusal(subject: str, fields: Sequence[str], other_way: str = "") -> SourceError:
    """Words a fault, given as its fields. `subject` names the input, such as a file."""
    fault = Fault(*fields)
    message = _MESSAGES[fault.kind].format(**fault._asdict())
    sentences = [subject, message, other_way, "Nothing was changed.", fault.row and f"The record: {fault.row}"]
    return SourceError(" ".join(filter(None, sentences)))


def refuse_any(subject: str, rows: DataFrame, faults: Sequence[str]) -> None:
    """Refuses if some row has one of the faults, which are SQL."""
    for (fault,) in rows.selectExpr(f"{first_of(faults)} AS fault").dropna().take(1) if faults else ():
        raise refusal(subject, fault)


def when(test: str, kind: str, column: str = "", value: str = "''", expected: str = "", row: str = "''") -> str:
    """Gives SQL for a fault where `test` holds, and for NULL elsewhere. `test`, `value` and `row` are SQL."""
    assert kind in _MESSAGES
    value, row = (text if text == "''" else f"left(string({text}), {SHOWN})" for text in (value, row))
    return f"if({test}, array('{kind}', {sql.text(column)}, {value}, {sql.text(expected[:SHOWN])}, {row}), NULL)"


def misfit(kind: str, column: str, data_type: T.DataType, text: str, value: str) -> str:
    """Gives SQL for a fault where `text` gave no `value` of the type."""
    return when(f"{text} IS NOT NULL AND {value} IS NULL", kind, column, text, data_type.simpleString())


def may_be_held(fault: str) -> str:
    return f"coalesce({sql.one_of(f'{fault}[0]', map(sql.text, MAY_BE_HELD))}, false)"


def reason(fault: str) -> str:
    """Gives SQL for a few words on a fault that was held. They show no value, so they may be logged."""
    kind, column, expected = (f"{fault}[{Fault._fields.index(name)}]" for name in ("kind", "column", "expected"))
    return (
        f"CASE {kind} WHEN 'conflict' THEN 'conflicting rows' WHEN 'impossible_day' THEN 'an impossible date' "
        f"WHEN 'null_steering' THEN concat({column}, ' is missing') "
        f"WHEN 'event_time' THEN concat({column}, ' is no time') "
        f"WHEN 'row_time' THEN concat({column}, ' is no time') "
        f"ELSE concat({column}, ' is no ', {expected}) END"
    )


def first_of(faults: Iterable[str]) -> str:
    return f"coalesce({', '.join([*faults, NO_FAULT])})"
