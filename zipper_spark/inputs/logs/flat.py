"""A flat log: a row for each event, with columns that say what it does and when."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from zipper_spark.errors import SchemaError
from zipper_spark.history import faults
from zipper_spark.history.events.marks import MARKS, has_code
from zipper_spark.history.time_values import time_in
from zipper_spark.inputs.delivery import Delivery
from zipper_spark.inputs.logs import selecting
from zipper_spark.inputs.logs.own_columns import all_marks, mark, order_marks, require_no_marks
from zipper_spark.inputs.misfits import MISFIT
from zipper_spark.model.names import suggestion
from zipper_spark.model.schema import Schema, require_distinct_names
from zipper_spark.model.table_config import ChangesConfig, TableConfig
from zipper_spark.records.debezium import PLACEHOLDERS, UNAVAILABLE
from zipper_spark.spark import sql


@dataclass(frozen=True)
class Steering:
    """The columns of one input that steer its events. They are not stored."""

    op: str | None
    time: str | None
    order_by: list[str]

    @classmethod
    def find(cls, names: Sequence[str], changes: ChangesConfig) -> Steering:
        given = {name.lower(): name for name in names}
        op_column = "" if changes.format else changes.op_column
        for wanted in (op_column, changes.time_column, *changes.order_by):
            if wanted and wanted.lower() not in given and wanted not in changes.optional:
                raise SchemaError(
                    f"The change batch has no column {wanted!r}. {suggestion(wanted, names)} "
                    "Name its op and ordering columns under `changes`."
                )
        order_by = [given[name.lower()] for name in changes.order_by if name.lower() in given]
        return cls(given.get(op_column.lower()), given.get(changes.time_column.lower()), order_by)

    @property
    def names(self) -> list[str]:
        return [name for name in (self.op, self.time, *self.order_by) if name]


def flat_events(delivery: Delivery, config: TableConfig) -> Delivery:
    rows, changes = delivery.rows, config.changes
    assert changes
    if rows is None:
        return delivery
    require_distinct_names(rows.columns)
    misfits = [MISFIT] * delivery.has_misfits
    columns = Schema(rows.schema).without([delivery.date_column, *misfits])
    require_no_marks([*columns.names, *changes.select])
    steering = Steering.find([*changes.select, *columns.names], changes)
    rows, steers = _with_steering(rows, steering, changes)
    marks = {"landed": delivery.date_sql, "day": delivery.date_sql, "kept": _unavailable(columns)}
    found = misfits + [faults.when(f"{steers[name]} IS NULL", "null_steering", name) for name in steering.names]
    if steering.op:
        code = f"trim(CAST({steers[steering.op]} AS string))"
        rows = rows.where(f"NOT coalesce({has_code(code, changes.skips)}, false)")
        is_gone = has_code(code, [*changes.delete_values, *changes.truncate_values])
        marks.update(op=code, present=f"NOT {is_gone}", is_truncate=has_code(code, changes.truncate_values))
    if steering.time:
        time = time_in(rows.schema[steers[steering.time]], config.event_zone)
        rows = rows.selectExpr("*", f"{time} AS {mark('time')}")
        marks.update(time=mark("time"), origin=_origin(columns))
        found.append(faults.when(f"{mark('time')} IS NULL", "event_time", steering.time, steers[steering.time]))
    marks["fault"] = faults.first_of(found)
    values = (F.expr(_value(c, changes, c.name in steering.names)).alias(c.name, metadata=c.metadata) for c in columns)
    order = (f"{steers[name]} AS {slot}" for name, slot in zip(steering.order_by, order_marks(len(steering.order_by))))
    rows = rows.select(*values, *map(F.expr, [*all_marks(**marks), *order]))

    stored = {name.lower() for name in (*config.keys, *changes.select)}
    selected = {name.lower() for name in changes.select}
    return replace(
        delivery,
        rows=_without(selecting.with_selection(rows, config), [n for n in steering.names if n.lower() not in stored]),
        date_column=mark("landed"),
        order_by=steering.order_by,
        has_misfits=False,
        folder_columns=[name for name in delivery.folder_columns if name.lower() not in selected],
        absent={  # a partial update leaves fields out on purpose
            day: frozenset(name for name in names if not config.keeps_when_null(name))
            for day, names in delivery.absent.items()
        },
    )


def _with_steering(rows: DataFrame, steering: Steering, changes: ChangesConfig) -> tuple[DataFrame, dict[str, str]]:
    """Copies the steering values into columns of our own. `select` gives the op, and any that the input lacks."""
    given, selected = Schema(rows.schema), {name.lower(): each for name, each in changes.select.items()}
    values = {}
    for name in steering.names:
        is_computed = name.lower() in selected and (name == steering.op or not given.has(name))
        values[name] = selecting.computed(rows, name, selected[name.lower()]) if is_computed else F.col(sql.name(name))
    slots = {name: mark(f"steer{position}") for position, name in enumerate(values)}
    return rows.select("*", *(value.alias(slots[name]) for name, value in values.items())), slots


def _placeholders(column: T.StructField) -> list[str]:
    """Gives SQL for what an unwrapped Debezium record has in place of a large value that has not changed."""
    if isinstance(column.dataType, T.StringType):
        return [sql.text(placeholder) for placeholder in PLACEHOLDERS if isinstance(placeholder, str)]
    as_bytes, as_text = f"X'{UNAVAILABLE.encode().hex()}'", sql.text(UNAVAILABLE)
    numbers = ", ".join(map(str, UNAVAILABLE.encode()))
    kinds = {"binary": as_bytes, "array<string>": f"array({as_text})", "array<binary>": f"array({as_bytes})"}
    kinds |= {f"array<{kind}>": f"array({numbers})" for kind in ("smallint", "int", "bigint")}
    kind = sql.type_name(column.dataType)
    return [f"CAST({kinds[kind]} AS {kind})"] if kind in kinds else []


def _unavailable(columns: Schema) -> str:
    found = [
        f"if({sql.one_of(sql.name(column.name), placeholders)}, {sql.text(column.name.lower())}, NULL)"
        for column in columns
        if (placeholders := _placeholders(column))
    ]
    return f"array_remove(split(concat_ws(chr(0), {', '.join(found)}), chr(0)), '')" if found else MARKS["kept"]


def _value(column: T.StructField, changes: ChangesConfig, is_steering: bool) -> str:
    name, nulls = sql.name(column.name), _placeholders(column)
    if isinstance(column.dataType, T.StringType):
        nulls += map(sql.text, changes.null_values)
    if is_steering or not nulls:
        return name
    return f"if({sql.one_of(name, nulls)}, NULL, {name})"


def _origin(columns: Schema) -> str:
    """Gives SQL for an event's hash. JSON leaves NULLs out, so the hash stays when the source gains a column."""
    row = ", ".join(map(sql.name, sorted(columns.names, key=str.lower)))
    return f"xxhash64({sql.stable_json(f'struct({row})')})"


def _without(rows: DataFrame, names: Sequence[str]) -> DataFrame:
    return rows.selectExpr(*map(sql.name, Schema(rows.schema).without(names).names))
