"""`source.rename`: the columns that the source calls by another name than the table does."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from pyspark.sql import types as T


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
