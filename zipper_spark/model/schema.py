"""Columns in order, found by name in any letter case, as Spark and Hive find them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from pyspark.sql import types as T

from zipper_spark.errors import SchemaError


class Schema:
    def __init__(self, fields: Iterable[T.StructField] = ()) -> None:
        self._fields = tuple(fields)
        self._by_name = {field.name.lower(): field for field in self._fields}

    def __iter__(self) -> Iterator[T.StructField]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __getitem__(self, name: str) -> T.StructField:
        return self._by_name[name.lower()]

    @property
    def names(self) -> list[str]:
        return [field.name for field in self]

    @property
    def lower_names(self) -> frozenset[str]:
        """Gives the names as the ledger records them."""
        return frozenset(self._by_name)

    def has(self, name: str) -> bool:
        return name.lower() in self._by_name

    def get(self, name: str) -> T.StructField | None:
        return self._by_name.get(name.lower())

    def without(self, names: Iterable[str]) -> Schema:
        unwanted = {name.lower() for name in names}
        return Schema(field for field in self if field.name.lower() not in unwanted)

    def extended(self, fields: Iterable[T.StructField]) -> Schema:
        """Appends those of `fields` that it lacks."""
        return Schema([*self, *Schema(fields).without(self.names)])

    def updated(self, fields: Iterable[T.StructField]) -> Schema:
        """Puts those of `fields` that it has in the places of their namesakes."""
        newer = Schema(fields)
        return Schema(newer.get(field.name) or field for field in self)


def require_distinct_names(names: Sequence[str]) -> None:
    for name, count in Counter(name.lower() for name in names).items():
        if count > 1:
            raise SchemaError(f"The input has {count} columns named {name!r} (letter case does not count). Rename one.")
