"""The working form of a table's rows.

Data columns go by position (c0, c1, ...), so no user's name can clash with a working column. Each key column
also appears as a pair that is never NULL (k0, n0), so that plain joins and groupings treat NULL as a value
and share one shuffle.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from zipper_spark.core.equality import comparable, fingerprint
from zipper_spark.model.schema import Columns
from zipper_spark.model.table_config import TableConfig
from zipper_spark.spark import sql

SAMPLE_SIZE = 5
_STAND_INS = {"string": "", "binary": "", "date": "1970-01-01", "timestamp": "1970-01-01", "boolean": "false"}


class Layout:
    def __init__(self, columns: Columns, config: TableConfig) -> None:
        self.columns = list(columns)
        self.validity = config.validity
        self.slots = {f"c{position}": column for position, column in enumerate(columns)}
        self._slot_by_name = {column.name.lower(): slot for slot, column in self.slots.items()}
        self.key_slots = self.slots_of(config.keys)
        self.overwritten = self.slots_of(config.overwrite)
        candidates = self.slots if config.track is None else self.slots_of(config.track)
        skipped = {*self.key_slots, *self.overwritten, *self.slots_of(config.ignore)}
        self.tracked = [slot for slot in candidates if slot not in skipped]
        self.key = [f"{part}{position}" for position in range(len(self.key_slots)) for part in "kn"]
        self.validity_slots = [f"v{position}" for position in range(len(self.validity.columns))]

    def slots_of(self, names: Iterable[str]) -> list[str]:
        return [self._slot_by_name[name.lower()] for name in names]

    def names_of(self, slots: Iterable[str]) -> list[str]:
        return [self.slots[slot].name for slot in slots]

    def same_key(self, left: str, right: str) -> str:
        return " AND ".join(f"{left}.{column} = {right}.{column}" for column in self.key)

    def fingerprint(self, slots: Iterable[str]) -> str:
        return fingerprint((slot, self.slots[slot].dataType) for slot in slots)

    def comparable(self, slots: Iterable[str]) -> str:
        return f"struct({', '.join(comparable(slot, self.slots[slot].dataType) for slot in slots) or '0'})"

    def same_value(self, slot: str, left: str, right: str) -> str:
        data_type = self.slots[slot].dataType
        return f"({comparable(left, data_type)} <=> {comparable(right, data_type)})"

    @property
    def compared(self) -> list[str]:
        """The columns in which a difference changes the table."""
        return self.tracked + self.overwritten

    @property
    def null_values(self) -> list[str]:
        return [f"CAST(NULL AS {sql.type_name(column.dataType)}) AS {slot}" for slot, column in self.slots.items()]

    def pack(self, frame: DataFrame, *extra: str, only: Iterable[str] | None = None) -> DataFrame:
        """From users' names to the working form, in the table's types. Absent columns are NULL."""
        given = {name.lower(): sql.name(name) for name in (frame.columns if only is None else only)}
        values = {slot: _cast(given.get(column.name.lower(), "NULL"), column) for slot, column in self.slots.items()}
        key = []
        for position, slot in enumerate(self.key_slots):
            key.append(f"{_never_null(values[slot], self.slots[slot].dataType)} AS k{position}")
            key.append(f"isnull({values[slot]}) AS n{position}")
        return frame.selectExpr(*key, *(f"{value} AS {slot}" for slot, value in values.items()), *extra)

    def pack_versions(self, stored: DataFrame) -> DataFrame:
        """As `pack`, with `since` and `until`, and the validity columns as they are stored."""
        as_stored = (f"{c.quoted} AS {slot}" for c, slot in zip(self.validity.columns, self.validity_slots))
        return self.pack(
            stored, f"{self.validity.since_sql()} AS since", f"{self.validity.until_sql()} AS until", *as_stored
        )

    def unpack(self, frame: DataFrame, *extra: str) -> DataFrame:
        return frame.selectExpr(*(f"{slot} AS {sql.name(column.name)}" for slot, column in self.slots.items()), *extra)

    def unpack_versions(self, frame: DataFrame) -> DataFrame:
        return self.unpack(
            frame, *(f"{slot} AS {c.quoted}" for c, slot in zip(self.validity.columns, self.validity_slots))
        )

    def unpack_keys(self, frame: DataFrame) -> DataFrame:
        return frame.selectExpr(*(f"{slot} AS {sql.name(self.slots[slot].name)}" for slot in self.key_slots))

    def sample_keys(self, frame: DataFrame) -> list[dict[str, Any]]:
        keys = frame.selectExpr(*self.key_slots).distinct().orderBy(*self.key_slots).take(SAMPLE_SIZE)
        return [dict(zip(self.names_of(self.key_slots), key)) for key in keys]


def declared_length(column: T.StructField) -> tuple[str, int] | None:
    """Such as ("varchar", 20)."""
    found = re.fullmatch(r"(char|varchar)\((\d+)\)", column.metadata.get("__CHAR_VARCHAR_TYPE_STRING", ""))
    return (found[1], int(found[2])) if found else None


def _cast(value: str, column: T.StructField) -> str:
    cast, declared = f"CAST({value} AS {sql.type_name(column.dataType)})", declared_length(column)
    if not declared:
        return cast
    # Writing files directly skips the padding that INSERT would apply. A longer value stays whole, to be refused.
    kind, length = declared
    fitted = f"rpad({cast}, {length}, ' ')" if kind == "char" else f"left({cast}, {length})"
    return f"if(length(rtrim({cast})) > {length}, {cast}, {fitted})"


def _never_null(value: str, data_type: T.DataType) -> str:
    stand_in = "0" if isinstance(data_type, T.NumericType) else _STAND_INS.get(data_type.typeName())
    if stand_in is None:
        return f"named_struct('value', {value})"
    return f"coalesce({value}, CAST('{stand_in}' AS {sql.type_name(data_type)}))"
