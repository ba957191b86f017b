"""What a DDL statement in a log does to our table without an event for each row."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from zipper_spark.records.table_names import TableNames

_TOKEN = re.compile(
    r"""/\*(?!!).*?\*/|/\*!\d*|\*/|(?:--\s|\#\s)[^\n]*"""  # MySQL runs what stands between /*! and */
    r"""|(`(?:[^`]|``)*`|"(?:[^"]|"")*"|\[[^\]]*\]|'(?:[^'\\]|\\.|'')*'|[\w$#]+|\S)""",
    re.DOTALL,
)
_NO_COLUMN = {"index", "key", "primary", "unique", "foreign", "constraint", "check", "fulltext", "spatial", "partition"}
_FILLS_IN = {"auto_increment", "identity", "serial", "generated", "as"}
_MOVES_ROWS = {"drop", "truncate", "exchange", "discard", "import", "switch"}
# gh-ost and pt-online-schema-change alter a copy, and then swap it in.
_WORKING_COPY = re.compile(r"_+(.+)_(?:gho|new)")
_SET_ASIDE = re.compile(r"_+(.+?)(?:_\d+)?_(?:del|old)")


class Effect(NamedTuple):
    action: str  # truncate; rename, from one of our names to another; or statement, for what no event can say
    table: str
    text: str = ""  # what the statement does, or the former name


class Statements:
    def __init__(
        self,
        tables: TableNames,
        scales: Mapping[str, int | None],
        in_table: Callable[[str], str],
        retired: Collection[str],
    ) -> None:
        """`scales` has each declared column in lower case, with its scale if it is a decimal."""
        self._tables, self._scales, self._in_table, self._retired = tables, scales, in_table, retired

    def effects(self, statement: str, table: Sequence[Any]) -> list[Effect]:
        """Lists what a statement does.

        `table`, which the record names, gives the database of the names that lack one.
        """
        tokens = [token.lower() for token in _TOKEN.findall(statement) if token]
        return [effect for words in _split(tokens, ";") for effect in self._of_one(words, tuple(table[:-1]))]

    def _of_one(self, tokens: list[str], within: tuple[Any, ...]) -> Iterator[Effect]:
        words = [word for word in tokens if word not in ("if", "exists", "online", "ignore", "only")]
        if words[:2] in (["drop", "database"], ["drop", "schema"]) and words[2:]:
            yield Effect("statement", f"{_unquoted(words[2])}.*", "drops the table's database")
        elif words[:1] == ["truncate"]:
            for name in self._ours(_path(words[1 + (words[1:2] == ["table"]) :], within)[0]):
                yield Effect("truncate", name)
        elif words[:2] in (["drop", "table"], ["drop", "tables"]) or words[:4] == ["create", "or", "replace", "table"]:
            for listed in _split(words[2 if words[0] == "drop" else 4 :], ","):
                yield from (
                    Effect("statement", name, "drops the table") for name in self._ours(_path(listed, within)[0])
                )
        elif words[:2] in (["rename", "table"], ["rename", "tables"]):
            pairs = [_path(pair, within) for pair in _split(words[2:], ",")]
            yield from self._renames([(old, _path(rest[1:], within)[0]) for old, rest in pairs])
        elif words[:2] == ["alter", "table"]:
            path, rest = _path(words[2:], within)
            for clause in _split(rest, ","):
                yield from self._of_clause(clause, path, within)

    def _of_clause(self, words: list[str], path: tuple[Any, ...], within: tuple[Any, ...]) -> Iterator[Effect]:
        verb, rest = words[0], words[1:] or [""]
        if verb == "rename" and rest[0] not in ("column", "index", "key", "constraint", "partition"):
            yield from self._renames([(path, _path(rest[rest[0] in ("to", "as") :], path[:-1])[0])])
            return
        if verb == "exchange" and "table" in rest:
            for name in self._ours(_path(rest[rest.index("table") + 1 :], within)[0]):
                yield Effect("statement", name, "exchanges its rows with a partition")
        copied = _WORKING_COPY.fullmatch(path[-1])
        for name in self._ours((*path[:-1], copied[1]) if copied else path):
            if verb in _MOVES_ROWS and rest[0] in ("partition", "subpartition", "tablespace", "to"):
                yield Effect("statement", name, "removes or replaces rows")
            elif rest[0] not in _NO_COLUMN:
                rest = rest[rest[0] == "column" :]
                for column in _split(rest[1:-1], ",") if rest[:1] == ["("] else _split(rest, ","):
                    yield from (Effect("statement", name, text) for text in self._of_column(verb, column))

    def _of_column(self, verb: str, words: list[str]) -> Iterator[str]:
        name, rest = _unquoted(words[0]), words[1:]
        if verb in ("change", "rename") and rest[verb == "rename" :]:
            new, *rest = rest[verb == "rename" :]
            if self._in_table(name) != self._in_table(new := _unquoted(new)) and any(map(self._is_stored, (name, new))):
                yield f"renames the column {name!r} to {new!r} (source.rename can follow that)"
        if not self._is_stored(name):
            return
        if verb == "drop":
            yield f"drops the column {name!r} (list it under `retired`)"
        elif verb == "add" and _gives_values(rest):
            yield f"adds the column {name!r} with a default, which every row then has"
        elif verb in ("change", "modify") and _scale(rest) < (self._scales[self._in_table(name)] or 0):
            yield f"rounds the column {name!r}"

    def _renames(self, pairs: Sequence[tuple[tuple[Any, ...], tuple[Any, ...]]]) -> Iterator[Effect]:
        is_online_change = any(_WORKING_COPY.fullmatch(old[-1]) for old, _ in pairs)
        is_swap = bool({old for old, _ in pairs} & {new for _, new in pairs})
        for old, new in pairs:
            if is_online_change and (_WORKING_COPY.fullmatch(old[-1]) or _SET_ASIDE.fullmatch(new[-1])):
                continue
            before, after = self._ours(old), self._ours(new)
            if before and after and not is_swap:
                yield Effect("rename", after[0], before[0])
            elif before:
                yield Effect("statement", before[0], f"renames the table to {new[-1]!r} (changes.table can list both)")
            elif after:
                yield Effect("statement", after[0], f"renames {old[-1]!r} to the table, with rows of its own")

    def _ours(self, path: tuple[Any, ...]) -> list[str]:
        name, is_ours = self._tables.look_up(path)
        return [name] * is_ours

    def _is_stored(self, column: str) -> bool:
        return self._in_table(column) in self._scales and self._in_table(column) not in self._retired


def _gives_values(definition: Sequence[str]) -> bool:
    pairs = list(zip(definition, definition[1:]))
    has_default = any(word == "default" and value != "null" for word, value in pairs)
    return has_default or ("not", "null") in pairs or not _FILLS_IN.isdisjoint(definition)


def _scale(definition: Sequence[str]) -> float:
    """Gives the decimal places that a MySQL type keeps."""
    found = re.match(r"(?:decimal|numeric)\b(?: \( \d+ , (\d+))?|(?:tiny|small|medium|big)?int", " ".join(definition))
    return int(found[1] or 0) if found else float("inf")


def _path(words: Sequence[str], within: tuple[Any, ...]) -> tuple[tuple[Any, ...], list[str]]:
    """Gives the table that the words begin with, and the words after it."""
    end = 1
    while words[end : end + 1] == ["."]:
        end += 2
    parts, outer = [_unquoted(word) for word in words[:end:2]] or [""], [part for part in within if part]
    return (*outer[: max(0, len(outer) + 1 - len(parts))], *parts), list(words[end:])


def _split(words: Sequence[str], separator: str) -> list[list[str]]:
    """Splits the words at the separators that stand outside brackets."""
    parts: list[list[str]] = [[]]
    depth = 0
    for word in words:
        depth += (word == "(") - (word == ")")
        if word == separator and not depth:
            parts.append([])
        else:
            parts[-1].append(word)
    return [part for part in parts if part]


def _unquoted(word: str) -> str:
    return word[1:-1].replace(word[-1] * 2, word[-1]) if word.startswith(("`", '"', "[")) else word
