"""The working form of a table's rows, on which all of `history` works.

- `c0`, `c1`, ...: the data columns, or *slots*. They go by position, so no user's name can clash with ours.
- `k0`, `n0`, `k1`, `n1`, ...: each key column again, as a value that is never NULL and a flag for NULL. With them,
  plain joins and groupings treat NULL as a value.
- In a version, `since` and `until`: it holds on `since`, and no longer on `until`. Both are ISO text.
- In a stored version, `v0`, `v1`, ...: the managed columns (start, end, derived ones, partition) as the table has
  them. A new version has only the *carried* ones, which its own `since` and `until` do not decide.
- In an input row, `day`: the date that it is for, and `present`: false if it deletes its key.

Conditions and values are Columns. What is built once for each column of the table is SQL text, which takes one call
to the JVM where a Column takes a dozen.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from zipper_spark.history.equality import comparable, fingerprint
from zipper_spark.model.column_rules import require_known_options
from zipper_spark.model.data_types import declared_length
from zipper_spark.model.managed_column import ManagedColumn
from zipper_spark.model.schema import Schema
from zipper_spark.model.table_config import TableConfig
from zipper_spark.spark import sql

SAMPLE_SIZE = 5
_STAND_INS = {"string": "", "binary": "", "date": "1970-01-01", "timestamp": "1970-01-01", "boolean": "false"}


class Layout:
    def __init__(self, columns: Schema, config: TableConfig) -> None:
        self.columns, self.validity, self.partitioning = columns, config.validity, config.partitioning
        self.slots = {f"c{position}": column for position, column in enumerate(columns)}
        self._slot_by_name = {column.name: slot for slot, column in self.slots.items()}
        self.key_slots = self.slots_of(config.keys)
        self.overwritten = self.slots_of(config.overwrite)
        self.retired = self.slots_of(filter(columns.has, config.retired))
        candidates = self.slots if config.track is None else self.slots_of(config.track)
        skipped = {
            *self.key_slots,
            *self.overwritten,
            *self.retired,
            *self.slots_of(filter(columns.has, config.ignore)),
        }
        self.tracked = [slot for slot in candidates if slot not in skipped]
        self.key = [f"{part}{position}" for position in range(len(self.key_slots)) for part in "kn"]
        self.managed_slots = {f"v{position}": column for position, column in enumerate(config.managed_columns)}
        self.derived = config.derived
        self.carried = [self.slot_of(column) for column in (self.derived.version, self.derived.surrogate_key) if column]

    def without_carried(self) -> Layout:
        """Gives the layout for a step that leaves version numbers and surrogate keys to a later one."""
        layout = copy.copy(self)
        layout.carried = []
        return layout

    def slot_of(self, managed: ManagedColumn) -> str:
        return next(slot for slot, column in self.managed_slots.items() if column.name == managed.name)

    def slots_of(self, names: Iterable[str]) -> list[str]:
        return [self._slot_by_name[self.columns[name].name] for name in names]

    def names_of(self, slots: Iterable[str]) -> list[str]:
        return [self.slots[slot].name for slot in slots]

    def same_key(self, left: str, right: str) -> Column:
        """Gives the condition that joins two frames with these aliases."""
        return F.expr(" AND ".join(f"{left}.{column} = {right}.{column}" for column in self.key))

    def fingerprint(self, slots: Iterable[str]) -> Column:
        return F.expr(self.fingerprint_sql(slots))

    def fingerprint_sql(self, slots: Iterable[str]) -> str:
        return fingerprint((slot, self.slots[slot].dataType) for slot in slots)

    def comparable(self, slots: Iterable[str]) -> str:
        return f"struct({', '.join(comparable(slot, self.slots[slot].dataType) for slot in slots) or '0'})"

    def same_value(self, slot: str, left: str, right: str) -> str:
        data_type = self.slots[slot].dataType
        return f"({comparable(left, data_type)} <=> {comparable(right, data_type)})"

    @property
    def compared(self) -> list[str]:
        """Lists the columns in which a difference changes the table."""
        return self.tracked + self.overwritten

    @property
    def is_open(self) -> Column:
        return F.col("until") == str(self.validity.open_end)

    @property
    def is_sound(self) -> Column:
        """Tests whether a version's dates parse, and it ends after it starts. Loads leave the others alone."""
        return F.coalesce(F.col("since") < F.col("until"), F.lit(False))

    @property
    def last_change(self) -> Column:
        """Gives the last date on which a version opened or closed, or NULL if it is not sound."""
        since, until = map(self.validity.date_of, ("since", "until"))
        return F.when(self.is_sound, F.when(self.is_open, since).otherwise(until))

    @property
    def has_no_end(self) -> Column:
        """Tests whether the end does not parse, or lies past the open end. A year above 9999 starts with a plus."""
        until = F.col("until")
        return until.isNull() | until.startswith("+") | (until > str(self.validity.open_end))

    @property
    def spans_a_midnight(self) -> Column:
        """Tests whether a version holds at the end of some day. Only with times of day may it not."""
        return self.validity.date_of("since") < self.validity.date_of("until")

    def holds_at_end_of(self, day: Column | str) -> Column:
        return (self.validity.date_of("since") <= day) & (self.validity.date_of("until") > day)

    @property
    def managed_values(self) -> dict[str, str]:
        """Gives SQL for each managed slot of a new version."""
        validity, flag, start_copy = self.validity, self.derived.current, self.derived.start_copy
        values = {slot: slot for slot in self.managed_slots}
        values.update({self.slot_of(start): start.encode("since") for start in (validity.start, start_copy) if start})
        values.update({self.slot_of(end): validity.end_sql(end, "until") for end in (validity.end, *validity.copies)})
        return {**values, self.slot_of(flag): flag.value_sql(f"until = {validity.open_until}")} if flag else values

    @property
    def null_values(self) -> list[str]:
        return [f"CAST(NULL AS {sql.type_name(column.dataType)}) AS {slot}" for slot, column in self.slots.items()]

    def pack(self, frame: DataFrame, *extra: str, only: Iterable[str] | None = None) -> DataFrame:
        """Translates from users' names to the working form, in the table's types. Absent columns are NULL."""
        given = {name.lower(): sql.name(name) for name in (frame.columns if only is None else only)}
        values = {slot: _cast(given.get(column.name.lower(), "NULL"), column) for slot, column in self.slots.items()}
        key = []
        for position, slot in enumerate(self.key_slots):
            key.append(f"{_never_null(values[slot], self.slots[slot].dataType)} AS k{position}")
            key.append(f"isnull({values[slot]}) AS n{position}")
        return frame.selectExpr(*key, *(f"{value} AS {slot}" for slot, value in values.items()), *extra)

    def pack_versions(self, stored: DataFrame, *extra: str) -> DataFrame:
        """Does what `pack` does, for the table's own rows."""
        since, until = f"{self.validity.since_sql()} AS since", f"{self.validity.until_sql()} AS until"
        managed = (f"{column.quoted} AS {slot}" for slot, column in self.managed_slots.items())
        return self.pack(stored, since, until, *managed, *extra)

    def no_versions(self, spark: SparkSession) -> DataFrame:
        nulls = (f"{column.null()} AS {column.quoted}" for column in self.managed_slots.values())
        return self.pack_versions(spark.range(0).selectExpr(*nulls))

    def as_stored(self, versions: DataFrame) -> DataFrame:
        """Gives the slots of new versions, and the managed slots that follow from their `since` and `until`."""
        return versions.selectExpr(*self.slots, *(f"{value} AS {slot}" for slot, value in self.managed_values.items()))

    def unpack(self, frame: DataFrame, *extra: str) -> DataFrame:
        """Gives the data columns, in the user's names."""
        return frame.selectExpr(*(f"{slot} AS {sql.name(column.name)}" for slot, column in self.slots.items()), *extra)

    def unpack_versions(self, frame: DataFrame) -> DataFrame:
        return self.unpack(frame, *(f"{slot} AS {column.quoted}" for slot, column in self.managed_slots.items()))

    def unpack_keys(self, frame: DataFrame, *extra: str) -> DataFrame:
        return frame.selectExpr(*(f"{slot} AS {sql.name(self.slots[slot].name)}" for slot in self.key_slots), *extra)

    def sample_keys(self, frame: DataFrame) -> list[dict[str, Any]]:
        keys = frame.selectExpr(*self.key_slots).distinct().orderBy(*self.key_slots).take(SAMPLE_SIZE)
        return [dict(zip(self.names_of(self.key_slots), key)) for key in keys]


def layout_of(columns: Schema, config: TableConfig) -> Layout:
    """Refuses a configuration that names a column which is not among these."""
    require_known_options(columns, config)
    return Layout(columns, config)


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
