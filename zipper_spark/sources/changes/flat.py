"""A flat log: a row for each event, with columns that say what it does and when."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from zipper_spark.core import strict
from zipper_spark.core.events import has_code
from zipper_spark.errors import SchemaError
from zipper_spark.model.names import suggestion
from zipper_spark.model.schema import Schema, require_distinct_names
from zipper_spark.model.table_config import ChangesConfig, TableConfig
from zipper_spark.sources.changes import selecting, times
from zipper_spark.sources.changes.marks import NO_TEXT, as_marks, mark, require_no_marks
from zipper_spark.sources.delivery import Delivery
from zipper_spark.sources.json_values import NOTHING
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
    require_no_marks([*rows.columns, *changes.select])
    steering, columns = Steering.find(rows.columns, changes), Schema(rows.schema).without([delivery.date_column])
    marks = [
        *as_marks(landed=delivery.date_sql, kept=NOTHING, is_update="true"),
        *_op_marks(steering, changes),
        *as_marks(**{f"order{position}": sql.name(name) for position, name in enumerate(steering.order_by)}),
    ]
    faults = list(map(_null_fault, steering.names))
    values = (_value(column, changes, is_steering=column.name in steering.names) for column in columns)
    if steering.time:
        time = times.from_column(columns[steering.time], config.event_zone)
        rows = rows.selectExpr("*", *as_marks(time=time, origin=_origin(columns)))
        marks += [mark("time"), mark("origin"), *as_marks(part="0")]
        faults.append(_unreadable_time(steering.time))
    rows = rows.selectExpr(*values, *marks, *as_marks(fault=f"coalesce({', '.join([*faults, NO_TEXT])})"))

    stored = {name.lower() for name in (*config.keys, *changes.select)}
    selected = {name.lower() for name in changes.select}
    return replace(
        delivery,
        rows=_without(selecting.with_selection(rows, config), [n for n in steering.names if n.lower() not in stored]),
        date_column=mark("landed"),
        order_by=steering.order_by,
        folder_columns=[name for name in delivery.folder_columns if name.lower() not in selected],
        absent={  # a partial update leaves fields out on purpose
            day: frozenset(name for name in names if not config.keeps_when_null(name))
            for day, names in delivery.absent.items()
        },
    )


def _op_marks(steering: Steering, changes: ChangesConfig) -> list[str]:
    """A log without ops has only upserts."""
    if not steering.op:
        return as_marks(op=NO_TEXT, present="true", is_truncate="false")
    code = f"trim(CAST({sql.name(steering.op)} AS string))"
    is_gone = has_code(code, [*changes.delete_values, *changes.truncate_values])
    return as_marks(op=code, present=f"NOT {is_gone}", is_truncate=has_code(code, changes.truncate_values))


def _value(column: T.StructField, changes: ChangesConfig, is_steering: bool) -> str:
    name = sql.name(column.name)
    if is_steering or not changes.null_values or not isinstance(column.dataType, T.StringType):
        return name
    return f"{selecting.unless_null(name, changes)} AS {name}"


def _origin(columns: Schema) -> str:
    """JSON leaves NULLs out, so the hash stays when the source gains a column."""
    row = ", ".join(map(sql.name, sorted(columns.names, key=str.lower)))
    return f"xxhash64({sql.stable_json(f'struct({row})')})"


def _null_fault(name: str) -> str:
    cause = f"an event whose {name!r} is NULL. Fill it in, or filter it out"
    return f"if({sql.name(name)} IS NULL, {sql.text(cause)}, NULL)"


def _unreadable_time(name: str) -> str:
    before = sql.text(f"an event whose {name!r} is no time: '")
    after = sql.text("'. Write it as 2024-01-31 23:59:59 or as a number since 1970, or convert it in source.query")
    return (
        f"if({mark('time')} IS NULL, concat({before}, left(string({sql.name(name)}), {strict.SHOWN}), {after}), NULL)"
    )


def _without(rows: DataFrame, names: Sequence[str]) -> DataFrame:
    return rows.selectExpr(*map(sql.name, Schema(rows.schema).without(names).names))
