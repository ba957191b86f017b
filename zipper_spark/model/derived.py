"""The columns that follow from a key's history."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace

from pyspark.sql import types as T

from zipper_spark.model.managed_column import ManagedColumn
from zipper_spark.model.schema import Schema
from zipper_spark.model.validity import ValidityColumn
from zipper_spark.spark import sql

_NUMBERS = (T.IntegralType, T.DecimalType)
_AS_NUMBER = {"true": "1", "false": "0"}
_AS_BOOLEAN = {number: word for word, number in _AS_NUMBER.items()}


@dataclass(frozen=True)
class Flag(ManagedColumn):
    type: str = "boolean"
    open: str = "true"
    closed: str = "false"

    def written(self, is_open: bool) -> str:
        return self.open if is_open else self.closed

    def value_sql(self, is_open: str) -> str:
        return f"if({is_open}, {self.literal(self.open)}, {self.literal(self.closed)})"

    def typed_as(self, stored: T.DataType) -> Flag:
        """Takes a stored type. True and 1 say the same."""
        spelling = _AS_NUMBER if isinstance(stored, _NUMBERS) else _AS_BOOLEAN if stored == T.BooleanType() else {}
        values = [spelling.get(value, value) for value in (self.open, self.closed)]
        if isinstance(stored, _NUMBERS):
            fits = all(value.lstrip("-").isdigit() for value in values)
        else:
            fits = isinstance(stored, T.StringType) or (stored == T.BooleanType() and set(values) == set(_AS_NUMBER))
        return Flag(self.name, sql.type_name(stored), *values) if fits else self


@dataclass(frozen=True)
class VersionNumber(ManagedColumn):
    type: str = "int"
    first: int = 1


@dataclass(frozen=True)
class SurrogateKey(ManagedColumn):
    is_typed: bool = False  # the configuration spells its type out


@dataclass(frozen=True)
class Derived:
    current: Flag | None = None
    version: VersionNumber | None = None
    surrogate_key: SurrogateKey | None = None
    start_copy: ValidityColumn | None = None

    @property
    def by_role(self) -> dict[str, ManagedColumn]:
        """Gives those that the table has, by their configuration keys."""
        return {role.name: column for role in fields(self) if (column := getattr(self, role.name))}

    @property
    def columns(self) -> list[ManagedColumn]:
        return list(self.by_role.values())

    def typed_as(self, stored: Schema) -> Derived:
        """Takes the types that an existing table has for the columns, where those can hold the values."""

        def stored_type(column: ManagedColumn, kinds: tuple[type[T.DataType], ...]) -> str:
            field = stored.get(column.name)
            return sql.type_name(field.dataType) if field and isinstance(field.dataType, kinds) else column.type

        flag, version, key = self.current, self.version, self.surrogate_key
        return replace(
            self,
            current=flag.typed_as(stored[flag.name].dataType) if flag and stored.has(flag.name) else flag,
            version=version and replace(version, type=stored_type(version, _NUMBERS)),
            surrogate_key=key and replace(key, type=stored_type(key, (*_NUMBERS, T.StringType))),
        )
