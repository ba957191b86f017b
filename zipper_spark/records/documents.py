"""A line of a JSON file, or a whole file, as rows."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from pyspark.sql import types as T

from zipper_spark.records import json_text
from zipper_spark.records.rows import SHOWN, BadRecordError, Columns, RowReader, Typing, plain_leaves
from zipper_spark.records.scalars import Rules

MARKS = T.StructType().add("fault", "string").add("fields", "string")
_MALFORMED = "text that is no JSON record. If a record spans several lines, set source.options.multiLine. The text: "


class DocumentReader:
    """Gives a row for each record: its values, and then MARKS. A `fault` completes a sentence about the file."""

    def __init__(
        self,
        columns: T.StructType,
        rules: Sequence[Rules],
        renaming: Mapping[str, str],
        options: Mapping[str, str],
        advice: Mapping[str, str],
    ) -> None:
        self._columns, self._typing = Columns(columns.names, renaming), Typing(advice)
        readers = [self._typing.reader(c.dataType, c.name, plain_leaves(r)) for c, r in zip(columns, rules)]
        self._typed = RowReader(columns, readers, self._typing)
        self._encoding = options.get("encoding") or options.get("charset", "")
        self._is_whole, self._encoding_advice = options.get("multiline") == "true", advice["encoding"]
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
                return self._fault(f"is not {self._encoding or 'UTF-8'}. {self._encoding_advice}")
            try:
                return self._rows(text, self._decoder)
            except json_text.NeedsSpellingError:
                return self._rows(text, self._spelling_decoder)
        except BadRecordError as error:
            return self._fault(f"has {error}")

    def _rows(self, text: str, decoder: json.JSONDecoder) -> list[tuple[Any, ...]]:
        rows, unlisted = [], self._typing.unlisted
        for record in self._records(text, decoder):
            if not isinstance(record, dict):
                raise BadRecordError(_MALFORMED + json_text.compact(record)[:SHOWN])
            values, shape = self._columns.find(record)
            typed = self._typed(values)
            rows.append((*typed, None, "\0".join([shape.fields, *sorted(unlisted)]) if unlisted else shape.fields))
            unlisted.clear()
        return rows

    def _records(self, text: str, decoder: json.JSONDecoder) -> list[Any]:
        try:
            return list(json_text.side_by_side(text, decoder))
        except (ValueError, RecursionError):
            text = json_text.standardised(text, self._allowed)
        try:
            return list(json_text.side_by_side(text, decoder))
        except (ValueError, RecursionError) as error:
            start = max(0, getattr(error, "pos", 0) - SHOWN // 2)
            raise BadRecordError(_MALFORMED + text[start : start + SHOWN]) from None

    def _fault(self, fault: str) -> list[tuple[Any, ...]]:
        return [(*[None] * len(self._columns.names), fault, "")]
