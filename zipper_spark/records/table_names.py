"""`changes.table`: which of a log's tables are ours."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any


class TableNames:
    """A name may leave out the database, the schema or both, and `*` stands for any text. With none, all match."""

    def __init__(self, patterns: Sequence[str]) -> None:
        either = "|".join(re.escape(pattern.lower()).replace(r"\*", "[^.]*") for pattern in patterns)
        self._pattern = re.compile(either or ".*")
        self._known: dict[Sequence[Any], tuple[str, bool]] = {}

    def look_up(self, path: Sequence[Any]) -> tuple[str, bool]:
        """Gives the table's full name in lower case, and whether it is ours."""
        if path not in self._known:
            parts = [str(part).lower() for part in path if part]
            spellings = [".".join(parts), *parts[-1:], *(f"{outer}.{parts[-1]}" for outer in parts[:-1])]
            self._known[path] = spellings[0], any(map(self._pattern.fullmatch, spellings))
        return self._known[path]


def pattern_for(tables: Sequence[str], one: str) -> str:
    """Gives `init` a name for `one` and for those of the tables that differ from it only in their numbers."""
    pattern = re.sub(r"\d+(?=\.|$)", "*", one)
    alike = [name.split(".") for name in tables if re.sub(r"\d+(?=\.|$)", "*", name) == pattern]
    parts = zip(one.split("."), pattern.split("."), zip(*alike))
    return ".".join(general if len(set(found)) > 1 else own for own, general, found in parts)
