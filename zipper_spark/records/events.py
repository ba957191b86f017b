"""From a capture tool's record to its events, with typed values."""

from __future__ import annotations

import json
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from pyspark.sql import types as T

from zipper_spark.records import json_text
from zipper_spark.records.faults import FAULT, BadRecordError, Fault, misfit_in_record
from zipper_spark.records.message import Message, Place, Settings, Tool, microseconds
from zipper_spark.records.order.event import ABSENT, PRESENT
from zipper_spark.records.rows import Columns, RowReader, Shape, Typing, is_nested
from zipper_spark.records.scalars import Read, as_text
from zipper_spark.records.statements import Statements
from zipper_spark.records.table_names import TableNames

_SHOWN = 600  # characters of a record in a message
_NO_MISFITS: dict[int, Fault] = {}
_BEFORE = {"insert": ABSENT, "read": None, "update": PRESENT}


class Marks(NamedTuple):
    """What an event has beside its values. A record that brings none gives one row too, so that it is counted."""

    # An event: insert, read, update, delete or truncate. Otherwise: skip; other, for another table's event;
    # start, of a snapshot; statement or rename, as statements.py has them; or fault.
    action: str
    shard: str | None = None  # the table's full name
    time: int | None = None  # microseconds since 1970
    text: str | None = None  # what a statement does
    part: int = 0  # its place among the rows of its record
    is_move: bool = False  # one half of an update that changes the key
    kept: Sequence[str] | None = None
    fields: str | None = None  # see `Shape`
    is_whole: bool = False  # so a column that it lacks is no longer in the table
    snapshot: str = ""  # see `Message`
    before: int | None = None  # see order/event.py
    after: int | None = None
    fault: Sequence[str] | None = None


_TYPES: dict[str, T.DataType] = {
    **dict.fromkeys(["time", "before", "after", "sent"], T.LongType()),
    **dict.fromkeys(["is_move", "is_whole"], T.BooleanType()),
    "part": T.IntegerType(),
    "kept": T.ArrayType(T.StringType()),
    "fault": FAULT,
}
MARKS = T.StructType([T.StructField(name, _TYPES.get(name, T.StringType())) for name in Marks._fields + Place._fields])
Row = tuple[Any, ...]  # the values, the Marks and the Place


@dataclass(frozen=True)
class Subject:
    """The table whose events are wanted. The columns' names are in lower case."""

    columns: T.StructType
    key_inputs: Collection[str]
    tables: Sequence[str] = ()
    renaming: dict[str, str] = field(default_factory=dict)
    retired: Collection[str] = ()
    null_values: Collection[str] = ()
    fills_missing_columns: bool = False
    holds_misfits: bool = False  # an event with a value that does not fit keeps its others, and has the `fault`


class EventReader:
    def __init__(self, tool: Tool, subject: Subject, settings: Settings) -> None:
        self._tool, self._subject, self._settings = tool, subject, settings
        self._columns, self._tables = Columns(subject.columns.names, subject.renaming), TableNames(subject.tables)
        self._keys = [n for n, name in enumerate(self._columns.names) if name in subject.key_inputs]
        scales = {column.name.lower(): getattr(column.dataType, "scale", None) for column in subject.columns}
        self._statements = Statements(self._tables, scales, self._columns.in_table, subject.retired)
        self._typing = Typing(partial(misfit_in_record, needs_offset=not settings.rules.zone))
        self._decoder, self._spelling_decoder = json_text.decoder(), json_text.spelling_decoder()
        self._nothing = [None] * len(subject.columns)
        self._plain_placeholders = {each for each in tool.placeholders if isinstance(each, str)}
        self._shard: str | None = None  # of the record that is being read
        self._declared: Any = None
        self._row_reader = self._new_row_reader(None)

    def __call__(self, record: bytes | None) -> list[Row]:
        try:
            text = (record or b"").decode("utf-8-sig" if record and record[0] == 0xEF else "utf-8")
        except UnicodeError:
            return [self._no_event(Marks("fault", fault=list(Fault("record_encoding"))))]
        try:
            try:
                return self._of_record(text, self._decoder)
            except json_text.NeedsSpellingError:
                return self._of_record(text, self._spelling_decoder)
        except BadRecordError as error:
            fault = error.fault._replace(row=text.strip()[:_SHOWN])
            return [self._no_event(Marks("fault", self._shard, fault=list(fault)))]

    def _of_record(self, text: str, decoder: json.JSONDecoder) -> list[Row]:
        self._shard = None
        message = self._message(text, decoder)
        action, time, place = message.action, microseconds(message.time), message.place
        if action == "skip":
            return [self._no_event(Marks("skip"))]
        if action == "statement":
            effects = self._statements.effects(str(message.statement), message.table)
            if effects and time is None:
                raise BadRecordError("untimed_statement")
            shown = f": {message.statement[:200]!r}"
            marks = [
                Marks(kind, table, time, text + shown * (kind == "statement"), part, after=ABSENT)
                for part, (kind, table, text) in enumerate(effects)
            ]
            return [self._no_event(each, place) for each in marks or [Marks("skip")]]
        shard, is_ours = self._tables.look_up(message.table)
        if not is_ours or (action == "start" and time is None):
            return [self._no_event(Marks("skip" if action == "start" else "other", shard))]
        self._shard = shard
        if place.kind == "unchecked":
            raise BadRecordError("other_connector", value=place.log)
        if time is None:
            raise BadRecordError("untimed_event")
        if action in ("truncate", "start"):
            return [self._no_event(Marks(action, shard, time, after=ABSENT), place)]
        if message.declared != self._declared:
            self._row_reader, self._declared = self._new_row_reader(message.declared), message.declared
        events: list[Row] = []
        for row, old in message.rows:
            events += self._of_row(message, time, row, old, len(events))
        return events

    def _message(self, text: str, decoder: json.JSONDecoder) -> Message:
        try:
            record = decoder.decode(text) if text and not text.isspace() else None
        except (ValueError, RecursionError):
            record = ""
        if record is None:  # a tombstone
            return Message("skip")
        if not isinstance(record, dict):
            raise BadRecordError("not_one_record")
        try:
            message = self._tool.message(record)
            if message and (message.action in ("skip", "statement") or self._tables.look_up(message.table)[0]):
                return message
        except (AttributeError, TypeError):  # a field of another kind than the tool writes
            pass
        path = record.get("database"), record.get("table")
        if all(isinstance(part, str) for part in path) and not self._tables.look_up(path)[1]:
            return Message("skip")
        raise BadRecordError("other_tool", expected=self._tool.name.capitalize())

    def _of_row(self, message: Message, time: int, row: Any, old: Any, part: int) -> list[Row]:
        """Gives a row's events. An update that changes the key gives two: a delete of the old row, and an insert."""
        action, place, shard = message.action, message.place, self._shard
        values, shape = self._columns.find(row if isinstance(row, dict) else {})
        if action == "delete":
            # PostgreSQL fills the other columns of a deleted row with NULLs and zeros.
            last = PRESENT if shape.lacking or place.kind == "commits" else _image(values)
            key, fault = self._key(values)
            return [(*key, *Marks(action, shard, time, None, part, before=last, after=ABSENT, fault=fault), *place)]
        former, kept = None, self._unavailable(values) if self._tool.placeholders else []
        is_whole = self._tool.has_whole_rows
        if action == "update":
            former, omitted, is_whole = self._former(values, shape, old)
            kept += () if is_whole and self._subject.fills_missing_columns else omitted
        is_known = not kept and (is_whole or not shape.lacking)
        after = _image(values) if is_known else PRESENT
        before = _image(former) if former and is_known else _BEFORE[action]
        events = []
        if former and [n for n in self._keys if former[n] != values[n] and former[n] is not None]:
            key, fault = self._key([values[n] if value is None else value for n, value in enumerate(former)])
            delete = Marks("delete", shard, time, None, part, True, before=before, after=ABSENT, fault=fault)
            events.append((*key, *delete, *place))
            part, before = part + 1, ABSENT
        marks = action, shard, time, None, part, bool(events), kept or None, shape.fields, is_whole, message.snapshot
        typed, fault = self._typed(values)
        return [*events, (*typed, *marks, before, after, fault, *place)]

    def _former(self, values: list[Any], shape: Shape, old: Any) -> tuple[list[Any] | None, Sequence[str], bool]:
        """Gives the row before an update, if it is told, the columns that are left out, and whether it is whole."""
        is_always_whole = self._tool.has_whole_rows
        if not isinstance(old, dict):
            return None, () if is_always_whole else shape.lacking, is_always_whole
        former, old_shape = self._columns.find(old)
        if is_always_whole:
            return former, (), True
        former = [value if name is None else was for value, was, name in zip(values, former, old_shape.spellings)]
        omitted = [name for name in shape.lacking if name in old_shape.lacking]  # one that `old` has became NULL
        if not omitted or omitted != shape.lacking:
            return former, omitted, False
        # A minimal image has no values that have not changed.
        given = [n for n, name in enumerate(shape.spellings) if name and n not in self._keys]
        return former, omitted, {bool(old_shape.spellings[n]) for n in given} == {True, False}

    def _unavailable(self, values: list[Any]) -> list[str]:
        """Takes the placeholders out of the values, and names their columns."""
        try:
            if self._plain_placeholders.isdisjoint(values):
                return []
        except TypeError:  # an array or an object, which has no hash
            pass
        found = [n for n, value in enumerate(values) if value in self._tool.placeholders]
        for n in found:
            values[n] = None
        return [self._columns.names[n] for n in found]

    def _key(self, values: list[Any]) -> tuple[list[Any], list[str] | None]:
        return self._typed([value if n in self._keys else None for n, value in enumerate(values)])

    def _typed(self, values: list[Any]) -> tuple[list[Any], list[str] | None]:
        """Gives the typed values, and the fault of the first that does not fit."""
        read = self._row_reader
        typed, found = read.despite_misfits(values) if self._subject.holds_misfits else (read(values), _NO_MISFITS)
        for n in self._keys:
            if typed[n] is None and n not in found:
                raise BadRecordError("no_key", self._subject.columns.names[n])
        return typed, list(found[min(found)]) if found else None

    def _new_row_reader(self, declared: Any) -> RowReader:
        try:
            declarations = {self._columns.in_table(n): each for n, each in self._tool.declarations(declared).items()}
            readers = [self._reader(column, declarations.get(column.name.lower())) for column in self._subject.columns]
        except (AttributeError, LookupError, TypeError, ValueError):
            raise BadRecordError("record_schema") from None
        return RowReader(self._subject.columns, readers, self._typing)

    def _reader(self, column: T.StructField, declared: Any) -> Read:
        def leaf(data_type: T.DataType) -> Read:
            return self._tool.reader(data_type, column.name, declared, self._settings)

        read, nulls = self._typing.reader(column.dataType, column.name, leaf), self._subject.null_values
        if is_nested(column.dataType):
            read = self._from_json_text(read)
        if not nulls:
            return read
        return lambda value: None if not isinstance(value, (dict, list)) and as_text(value) in nulls else read(value)

    def _from_json_text(self, read: Read) -> Read:
        """Lets a reader take a JSON column that comes as a string."""
        return lambda value: read(self._spelling_decoder.decode(value) if type(value) is str else value)

    def _no_event(self, marks: Marks, place: Place = Place()) -> Row:  # noqa: B008
        return (*self._nothing, *marks, *place)


def _image(values: list[Any]) -> int:
    return PRESENT + 1 + zlib.crc32(repr(values).encode())
