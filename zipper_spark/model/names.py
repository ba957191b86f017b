"""Names of tables, columns and keys, as users write them and as `source.rename` changes them."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from pyspark.sql import types as T

from zipper_spark.errors import ConfigError


def suggestion(wrong: str, known: Iterable[str]) -> str:
    by_lower = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(wrong.lower(), by_lower, n=1)
    return f"Did you mean {by_lower[nearest[0]]!r}?" if nearest else f"Known: {', '.join(by_lower.values())}."


def require_table_name(name: str, key: str) -> str:
    if not re.fullmatch(r"\w+(\.\w+){0,2}", name, re.ASCII):
        raise ConfigError(f"{key} is {name!r}, but must be like dw.customer_history: letters, digits and _.")
    return name


def canonical_table_name(name: str) -> str:
    """Gives one name for all spellings of one table, in a session whose catalog and database are the default ones."""
    left_out = ["spark_catalog", "default"][: 2 - name.count(".")]
    return ".".join([*left_out, name.lower()])


@dataclass(frozen=True)
class Renaming:
    """No name in the table is also a name in the source, so it does no harm to rename twice."""

    names: Mapping[str, str] = field(default_factory=dict, hash=False)  # from the source's, in lower case

    def __bool__(self) -> bool:
        return bool(self.names)

    def in_table(self, name: str) -> str:
        return self.names.get(name.lower(), name)

    def of_fields(self, fields: Iterable[T.StructField]) -> T.StructType:
        return T.StructType([T.StructField(self.in_table(f.name), f.dataType, f.nullable, f.metadata) for f in fields])
