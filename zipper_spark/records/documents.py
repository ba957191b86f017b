"""A line of a JSON file, or a whole file, as rows."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

from pyspark.sql import types as T

from zipper_spark.records import json_text
from zipper_spark.records.faults import FAULT, SHOWN, BadRecordError, misfit_in_file
from zipper_spark.records.rows import Columns, RowReader, Typing, plain_leaves
from zipper_spark.records.scalars import Rules

MARKS = T.StructType().add("fault", FAULT).add("fields", "string")


class DocumentReader:
    """Gives a row for each record: its values, and then MARKS."""

    def __init__(
        self,
        columns: T.StructType,
        rules: Sequence[Rules],
        renaming: Mapping[str, str],
        options: Mapping[str, str],
        vital: Collection[str] | None = None,
    ) -> None:
        """With `vital`, a row with a value that does not fit keeps its others. A fault in these columns comes first."""
        self._vital = vital
        self._columns = Columns(columns.names, renaming)
        self._typing = Typing(partial(misfit_in_file, needs_offset=not all(each.zone for each in rules)))
        readers = [self._typing.reader(c.dataType, c.name, plain_leaves(r)) for c, r in zip(columns, rules)]
        self._typed = RowReader(columns, readers, self._typing)
        self._encoding = options.get("encoding") or options.get("charset", "")
        self._is_whole = options.get("multiline") == "true"
        switches = {"allowsinglequotes": "true", **options}
        self._allowed = {name for name, value in switches.items() if value.lower() == "true"}
        is_strict = "allowunquotedcontrolchars" not in self._allowed
        self._decoder, self._spelling_decoder = json_text.decoder(is_strict), json_text.spelling_decoder(is_strict)

    def __call__(self, document: bytes) -> list[tuple[Any, ...]]:
        encoding = self._encoding or (json.detect_encoding(bytes(document[:4])) if self._is_whole else "UTF-8")
        try:
            text = document.decode(encoding)
        except UnicodeError:
            text = "\0"
        try:
            if "\0" in text:
                raise BadRecordError("encoding", expected=self._encoding or "UTF-8")
            try:
                return self._rows(text, self._decoder)
            except json_text.NeedsSpellingError:
                return self._rows(text, self._spelling_decoder)
        except BadRecordError as error:
            return [(*[None] * len(self._columns.names), list(error.fault), "")]

    def _rows(self, text: str, decoder: json.JSONDecoder) -> list[tuple[Any, ...]]:
        rows, unlisted = [], self._typing.unlisted
        for record in self._records(text, decoder):
            if not isinstance(record, dict):
                raise BadRecordError("not_json", row=json_text.compact(record)[:SHOWN])
            values, shape = self._columns.find(record)
            typed, fault = (self._typed(values), None) if self._vital is None else self._despite_misfits(values)
            rows.append((*typed, fault, "\0".join([shape.fields, *sorted(unlisted)]) if unlisted else shape.fields))
            unlisted.clear()
        return rows

    def _despite_misfits(self, values: list[Any]) -> tuple[list[Any], list[str] | None]:
        typed, found = self._typed.despite_misfits(values)
        first = min(found, key=lambda n: self._columns.names[n] not in (self._vital or ()), default=None)
        return typed, None if first is None else list(found[first])

    def _records(self, text: str, decoder: json.JSONDecoder) -> list[Any]:
        try:
            return list(json_text.side_by_side(text, decoder))
        except (ValueError, RecursionError):
            text = json_text.standardised(text, self._allowed)
        try:
            return list(json_text.side_by_side(text, decoder))
        except (ValueError, RecursionError) as error:
            start = max(0, getattr(error, "pos", 0) - SHOWN // 2)
            raise BadRecordError("not_json", row=text[start : start + SHOWN]) from None
