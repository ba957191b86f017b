"""Reading a change log's op and ordering columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.core.layout import Layout
from zipper_spark.errors import SchemaError, SourceError
from zipper_spark.model.names import suggestion
from zipper_spark.model.table_config import ChangesConfig
from zipper_spark.spark import sql

# Ops that never bring a row, as the usual capture tools and exports spell them.
_DELETES = ("d", "-d", "del", "delete", "deleted", "remove", "removed", "删除")
_NOT_ABOUT_A_KEY = (
    r"^(truncate|alter|drop|rename|ddl|erase|[cd]index|heartbeat|begin|commit|rollback)([ _-].*)?$|"
    r"^(table|database|schema)[ _-](create|alter|drop|change)$|^create[ _-](table|database|index)|"
    r"^bootstrap-(start|complete)$"
)
# Debezium's truncate and message, and Canal's DDL. With a key, they are some other log's word for a row.
_NOT_A_ROW_WITHOUT_A_KEY = ("t", "m", "create", "query")


@dataclass(frozen=True)
class EventColumns:
    """The columns of one input that steer its events and are not stored."""

    op: str | None
    order_by: list[str]
    delete_values: tuple[str, ...]

    @classmethod
    def find(cls, names: Sequence[str], changes: ChangesConfig) -> EventColumns:
        given = {name.lower(): name for name in names}
        for wanted in (changes.op_column, *changes.order_by):
            if wanted and wanted.lower() not in given and wanted not in changes.optional:
                raise SchemaError(
                    f"The change batch has no column {wanted!r}. {suggestion(wanted, names)} "
                    "Name its op and ordering columns under `changes`."
                )
        order_by = [given[name.lower()] for name in changes.order_by if name.lower() in given]
        return cls(given.get(changes.op_column.lower()), order_by, changes.delete_values)

    @property
    def names(self) -> list[str]:
        return [*([self.op] if self.op else []), *self.order_by]

    def code(self) -> str:
        """SQL: the op as text. A log without ops has only upserts."""
        return f"trim(CAST({sql.name(self.op)} AS string))" if self.op else "''"

    def is_present(self) -> str:
        """SQL: does the key exist after this event?"""
        deletes = (sql.text(value.strip().lower()) for value in self.delete_values)
        return "NOT " + sql.one_of(f"lower({self.code()})", deletes) if self.op else "true"

    def first_null(self) -> str:
        """SQL: the name of an op or ordering column that is NULL, if there is one."""
        names = (f"if({sql.name(name)} IS NULL, {sql.text(name)}, NULL)" for name in self.names)
        return f"coalesce({', '.join([*names, 'CAST(NULL AS string)'])})"


def faults(events: DataFrame, layout: Layout) -> dict[str, SourceError]:
    """The days with an event that cannot be applied. `events` have `op`, `present` and `first_null`."""
    has_no_key = " AND ".join(f"{slot} IS NULL" for slot in layout.key_slots)
    is_delete = sql.one_of("lower(op)", map(sql.text, _DELETES))
    is_not_about_a_key = (
        f"lower(op) RLIKE {sql.text(_NOT_ABOUT_A_KEY)} AND (present OR {has_no_key}) "
        f"OR {sql.one_of('lower(op)', map(sql.text, _NOT_A_ROW_WITHOUT_A_KEY))} AND {has_no_key}"
    )
    days = events.groupBy("day").agg(
        F.min("first_null"),
        F.expr(f"min(if(present AND {is_delete}, op, NULL))"),
        F.expr(f"min(if({is_not_about_a_key}, op, NULL))"),
    )
    found = {}
    for day, null_column, unlisted_delete, other_op in days.collect():
        if null_column:
            cause, fix = f"an event whose {null_column!r} is NULL", "Fill it in, or filter it out."
        elif unlisted_delete:
            cause = f"the op {unlisted_delete!r}, which would be stored as a row"
            fix = "Add it to changes.delete_values."
        elif other_op:
            cause = f"the op {other_op[:100]!r}, which is not about one key"
            fix = (
                "Filter it out in source.query, and after a truncate load that day from a snapshot. If it does delete "
                "one key, add it to changes.delete_values."
            )
        else:
            continue
        found[day] = SourceError(f"The change batch for {day} has {cause}. Nothing was changed. {fix}")
    return found
