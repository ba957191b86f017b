"""A JSON object as a row of declared columns. Names match in any letter case."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from pyspark.sql import types as T

from zipper_spark.records import scalars
from zipper_spark.records.faults import MAY_BE_HELD, SHOWN, AmbiguousError, BadRecordError, Fault
from zipper_spark.records.json_text import compact
from zipper_spark.records.scalars import Read, Rules

_MOST_SHAPES = 1000  # JSON that leaves NULLs out may have a new set of names in each record


class Shape(NamedTuple):
    """What follows from an object's names alone."""

    spellings: Sequence[str | None]  # each column's name in the object
    twins: Sequence[tuple[str, str]]  # two names for one column
    lacking: Sequence[str]  # the columns that it does not have, in lower case
    fields: str  # all its names, as the table has them and in lower case, with NUL between them


class Columns:
    """Finds the declared columns in objects."""

    def __init__(self, names: Sequence[str], renaming: Mapping[str, str] | None = None, path: str = "") -> None:
        self.names, self._path = [name.lower() for name in names], path
        self._renaming = {old: new.lower() for old, new in (renaming or {}).items()}
        self._shapes: dict[tuple[str, ...], Shape] = {}

    def in_table(self, name: str) -> str:
        return self._renaming.get(name.lower(), name.lower())

    def find(self, members: Mapping[str, Any]) -> tuple[list[Any], Shape]:
        """Gives each column's value as it was parsed, or None."""
        names = tuple(members)
        shape = self._shapes.get(names) or self._new_shape(names)
        if shape.twins or type(members) is not dict:
            repeated = [one for one, other in shape.twins if members[one] != members[other]]
            for name in filter(shape.spellings.__contains__, [*repeated, *getattr(members, "repeated", ())]):
                raise BadRecordError("two_values", self._path + self.in_table(name))
        return list(map(members.get, shape.spellings)), shape  # type: ignore[arg-type]

    def _new_shape(self, names: tuple[str, ...]) -> Shape:
        found: dict[str, str] = {}
        twins = [(first, name) for name in names if (first := found.setdefault(self.in_table(name), name)) != name]
        lacking = [name for name in self.names if name not in found]
        if len(self._shapes) == _MOST_SHAPES:
            self._shapes.clear()
        self._shapes[names] = shape = Shape(list(map(found.get, self.names)), twins, lacking, "\0".join(found))
        return shape


class Typing:
    """Makes the readers of values of any type. They collect the nested fields that are `unlisted`."""

    def __init__(self, kind_of_misfit: Callable[[T.DataType], str]) -> None:
        self._kind_of_misfit = kind_of_misfit
        self.unlisted: set[str] = set()

    def reader(self, data_type: T.DataType, path: str, leaf: Callable[[T.DataType], Read]) -> Read:
        """Builds a reader from `leaf`, that of scalar types. It raises ValueError only for the value as a whole."""
        if isinstance(data_type, T.StructType):
            return self._struct(data_type, path, leaf)
        if isinstance(data_type, T.ArrayType):
            item = self._checked(data_type.elementType, f"{path}[]", leaf)
            return lambda value: list(map(item, _of_kind(value, list)))
        if isinstance(data_type, T.MapType):
            return self._map(data_type, path, leaf)
        return leaf(data_type)

    def _checked(self, data_type: T.DataType, path: str, leaf: Callable[[T.DataType], Read]) -> Read:
        return self.guarded(self.reader(data_type, path, leaf), data_type, path)

    def guarded(self, read: Read, data_type: T.DataType, path: str) -> Read:
        """Gives a reader that takes None too, and refuses a value that does not fit."""

        def checked(value: Any) -> Any:
            try:
                return None if value is None else read(value)
            except (ValueError, ArithmeticError) as error:
                text = value if isinstance(value, str) else compact(value)
                kind = str(error) if isinstance(error, AmbiguousError) else self._kind_of_misfit(data_type)
                raise BadRecordError(kind, path, text[:SHOWN], data_type.simpleString()[:SHOWN]) from None

        return checked

    def _struct(self, struct: T.StructType, path: str, leaf: Callable[[T.DataType], Read]) -> Read:
        columns = Columns(struct.names, path=f"{path}.")
        readers = [self._checked(field.dataType, f"{path}.{field.name}", leaf) for field in struct]

        def read(value: Any) -> tuple[Any, ...]:
            values, _ = columns.find(_of_kind(value, dict))
            self.unlisted.update(f"{path}.{name.lower()}" for name in value if name.lower() not in columns.names)
            return tuple(read_field(inner) for read_field, inner in zip(readers, values))

        return read

    def _map(self, map_type: T.MapType, path: str, leaf: Callable[[T.DataType], Read]) -> Read:
        key, item = self._checked(map_type.keyType, path, leaf), self._checked(map_type.valueType, f"{path}[]", leaf)

        def read(value: Any) -> dict[Any, Any]:
            for name in getattr(value, "repeated", ()):
                raise BadRecordError("two_values", f"{path}.{name}")
            entries = {key(name): item(inner) for name, inner in _of_kind(value, dict).items()}
            if len(entries) < len(value):
                raise ValueError
            return entries

        return read


class RowReader:
    """Types a row's values in place. This is the inner loop, so text that stays text meets no function at all."""

    def __init__(self, columns: T.StructType, readers: Sequence[Read], typing: Typing) -> None:
        self._columns, self._readers, self._typing = columns, readers, typing
        self._steps: dict[tuple[type, ...], list[tuple[int, Read]]] = {}

    def __call__(self, values: list[Any]) -> list[Any]:
        kinds = tuple(map(type, values))
        steps = self._steps.get(kinds) or self._new_steps(kinds)
        try:
            for n, read in steps:
                values[n] = read(values[n])
        except (ValueError, ArithmeticError):
            self._typing.guarded(read, self._columns[n].dataType, self._columns[n].name)(values[n])
            raise
        return values

    def despite_misfits(self, values: list[Any]) -> tuple[list[Any], dict[int, Fault]]:
        """Gives None for each value that does not fit, and its fault, by its position."""
        with suppress(BadRecordError):
            return self(list(values)), {}
        found = {}
        for n, (column, read) in enumerate(zip(self._columns, self._readers)):
            try:
                values[n] = self._typing.guarded(read, column.dataType, column.name)(values[n])
            except BadRecordError as error:
                if error.fault.kind not in MAY_BE_HELD:
                    raise
                values[n], found[n] = None, error.fault
        return values, found

    def _new_steps(self, kinds: tuple[type, ...]) -> list[tuple[int, Read]]:
        if len(self._steps) == _MOST_SHAPES:
            self._steps.clear()
        self._steps[kinds] = steps = [
            (n, read)
            for n, (kind, read) in enumerate(zip(kinds, self._readers))
            if kind is not type(None) and not (kind is str and read is scalars.as_text)
        ]
        return steps


def is_nested(data_type: T.DataType) -> bool:
    return isinstance(data_type, (T.StructType, T.ArrayType, T.MapType))


def carrier(data_type: T.DataType) -> T.DataType:
    """Gives the type in which a value that was read travels to Spark."""
    if isinstance(data_type, T.StructType):
        return T.StructType([T.StructField(field.name, carrier(field.dataType)) for field in data_type])
    if isinstance(data_type, T.ArrayType):
        return T.ArrayType(carrier(data_type.elementType))
    if isinstance(data_type, T.MapType):
        return T.MapType(carrier(data_type.keyType), carrier(data_type.valueType))
    return scalars.carrier(data_type)


def plain_leaves(rules: Rules) -> Callable[[T.DataType], Read]:
    return lambda data_type: scalars.reader(data_type, rules)


def _of_kind(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise ValueError
    return value
