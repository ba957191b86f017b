"""Widening the types of columns."""

from __future__ import annotations

from collections.abc import Mapping

from pyspark.sql import functions as F

from zipper_spark.errors import ConfigError
from zipper_spark.history.change_set import ChangeSet
from zipper_spark.history.layout import layout_of
from zipper_spark.model.data_types import widened
from zipper_spark.model.names import suggestion
from zipper_spark.model.schema import Schema
from zipper_spark.operations.commit import commit
from zipper_spark.results import RunResult
from zipper_spark.storage import reading
from zipper_spark.storage.interface import StoredTable, Use
from zipper_spark.storage.ledger.entry import Entry
from zipper_spark.storage.opening import begin
from zipper_spark.storage.side_rows import SideRowStore


def alter(table: StoredTable, types: Mapping[str, str], dry_run: bool) -> RunResult:
    """Widens columns. It writes every file again: Spark 3.5 and Hive cannot read a narrow file as a wider type."""
    if not types or len({name.lower() for name in types}) < len(types):
        raise ConfigError("Name each column to widen once, with its new type, as in amount=bigint.")
    table.check(Use.OPEN)
    with begin(table, heal=not dry_run) as transaction:
        state, name = transaction.whole_state, table.config.table
        for column in types:
            if not state.columns.has(column):
                raise ConfigError(f"{name} has no data column {column!r}. {suggestion(column, state.columns.names)}")
        columns = [field for column, type_ in types.items() if (field := widened(state.columns[column], type_))]
        if not columns:
            return RunResult(
                name, "alter", notes=[*transaction.notes, "The columns have these types."], dry_run=dry_run
            )

        table.check_columns(added=Schema(), widened=Schema(columns))
        layout = layout_of(state.columns.updated(columns), table.config)
        stored = reading.versions_in(transaction, state, layout, state.filled_labels)
        change_set = ChangeSet(layout, scope=F.lit(False), widened_columns=columns)  # no version changes
        store = SideRowStore(table.ledger, layout_of(state.columns, table.config))
        entry = Entry(state.seq + 1, "alter", side_rows=[] if dry_run else list(store.retyped(state, layout)))
        return commit(transaction, entry, change_set, stored, dry_run)
