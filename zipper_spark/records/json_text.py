"""Parsing JSON so that nothing is lost: numbers keep their digits, and a repeated name is noticed."""

from __future__ import annotations

import json
import json.scanner
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

_BETWEEN_RECORDS = re.compile(r"[\s,\ufeff]*")
_LOOSE = re.compile(
    r'"(?:[^"\\]|\\.)*"'
    r"|(?P<allowsinglequotes>'(?:[^'\\]|\\.)*')"
    r"|(?P<allowcomments>//[^\n]*|/\*.*?\*/)"
    r"|(?P<allowunquotedfieldnames>[^\W\d][\w$]*(?=\s*:))"
    r"|(?P<allownumericleadingzeros>(?<![\w.])0+(?=\d))",
    re.DOTALL,
)


class Number(str):
    """A number with a fraction or an exponent, as it is written."""


class Object(dict[str, Any]):
    """An object with more to say than a dict can."""

    repeated: Collection[str] = ()  # the names that have two values
    written = ""


class Array(list[Any]):
    written = ""


class NeedsSpellingError(Exception):
    """An object or an array is wanted as text. Parse the record again with `spelling_decoder`."""


def decoder(is_strict: bool = True) -> json.JSONDecoder:
    return json.JSONDecoder(parse_float=Number, parse_constant=Number, object_pairs_hook=_object, strict=is_strict)


def spelling_decoder(is_strict: bool = True) -> json.JSONDecoder:
    """Gives a slower decoder, whose objects and arrays know how they were `written`."""

    def spelled(parse: Callable[..., tuple[Any, int]], kind: Any) -> Callable[..., tuple[Any, int]]:
        def parse_and_keep(place: tuple[str, int], *more: Any) -> tuple[Any, int]:
            (text, start), (value, end) = place, parse(place, *more)
            value = value if isinstance(value, kind) else kind(value)
            value.written = text[start - 1 : end]
            return value, end

        return parse_and_keep

    made: Any = decoder(is_strict)
    made.parse_object, made.parse_array = spelled(made.parse_object, Object), spelled(made.parse_array, Array)
    made.scan_once = json.scanner.py_make_scanner(made)  # type: ignore[attr-defined]
    return made  # type: ignore[no-any-return]


def side_by_side(text: str, parser: json.JSONDecoder) -> Iterator[Any]:
    """Yields the values of a text that may hold several, bare or in an array."""
    end = 0
    while (start := _BETWEEN_RECORDS.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        value, end = parser.raw_decode(text, start)
        yield from value if isinstance(value, list) else [value]


def standardised(text: str, allowed: Collection[str]) -> str:
    """Gives standard JSON for text that takes the `allowed` liberties, which are named as Spark's options are."""

    def escape(found: re.Match[str]) -> str:
        is_known = found[0][-1] in '"\\/bfnrtu'
        is_allowed = found[0] == "\\'" or "allowbackslashescapinganycharacter" in allowed
        return '\\"' if found[0] == '"' else found[0][1:] if is_allowed and not is_known else found[0]

    def token(found: re.Match[str]) -> str:
        if found.lastgroup and found.lastgroup not in allowed:
            return found[0]
        if found[0][0] in "'\"":
            return '"' + re.sub(r'\\.|"', escape, found[0][1:-1]) + '"'
        return f'"{found[0]}"' if found.lastgroup == "allowunquotedfieldnames" else ""

    return _LOOSE.sub(token, text)


def compact(value: Any) -> str:
    """Gives JSON without spaces."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{compact(name)}:{compact(inner)}" for name, inner in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(compact, value)) + "]"
    return str(value) if isinstance(value, Number) else json.dumps(value, ensure_ascii=False)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) == len(pairs):
        return members
    marked = Object(members)
    marked.repeated = {name for name, value in pairs if members[name] != value}
    return marked
