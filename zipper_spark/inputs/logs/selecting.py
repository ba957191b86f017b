"""`null_values`, `keep_when_null` and `select`, which apply to flat logs and to parsed records alike."""

from __future__ import annotations

from collections.abc import Sequence

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from zipper_spark.errors import ConfigError
from zipper_spark.history import faults
from zipper_spark.inputs.logs.own_columns import data_columns, mark
from zipper_spark.model.names import suggestion
from zipper_spark.model.schema import Schema
from zipper_spark.model.table_config import TableConfig
from zipper_spark.spark import sql


def key_inputs(config: TableConfig, columns: Sequence[str]) -> list[str]:
    """Lists the columns that are keys, or from which `select` derives one."""
    assert config.changes
    selected = {name.lower(): expression for name, expression in config.changes.select.items()}
    inputs = []
    for key in config.keys:
        found = sql.columns_named_in(selected.get(key.lower(), sql.name(key)), columns)
        if not found and key.lower() not in selected:
            raise ConfigError(f"changes.columns lacks the key {key!r}. {suggestion(key, columns)}")
        inputs += found
    return list(dict.fromkeys(inputs))


def with_selection(events: DataFrame, config: TableConfig) -> DataFrame:
    """Applies `keep_when_null` and `select`."""
    assert config.changes
    events = _keeping_nulls(events, data_columns(events), config)
    if not config.changes.select:
        return events
    return _keeping_nulls(_selected(events, config), list(config.changes.select), config)


def _keeping_nulls(events: DataFrame, columns: Sequence[str], config: TableConfig) -> DataFrame:
    nulls = [f"if({sql.name(n)} IS NULL, {sql.text(n.lower())}, NULL)" for n in columns if config.keeps_when_null(n)]
    if not nulls:
        return events
    more = f"array_union({mark('kept')}, array_compact(array({', '.join(nulls)})))"
    return events.withColumn(mark("kept"), F.expr(f"if({mark('is_update')}, {more}, {mark('kept')})"))


def _selected(events: DataFrame, config: TableConfig) -> DataFrame:
    """Applies `select`.

    A value is kept if its inputs are. The table may hold them masked, so it cannot use only some.
    """
    assert config.changes
    selection, columns, kept = config.changes.select, data_columns(events), mark("kept")
    values = {name.lower(): F.col(sql.name(name)) for name in columns}
    keys = {key.lower() for key in config.keys}
    newly_kept, found = [], [mark("fault")]
    for name, expression in selection.items():
        inputs = [column.lower() for column in sql.columns_named_in(expression, columns)]
        tests = [f"array_contains({kept}, {sql.text(column)})" for column in inputs if column not in keys]
        uses_new_key = mark("is_move") if keys & set(inputs) else "false"
        some, every = " OR ".join(tests or ["false"]), " AND ".join([*tests, f"NOT {uses_new_key}"])
        values[name.lower()] = F.when(~F.expr(some), computed(events, name, expression)).alias(name)
        newly_kept.append(f"if({some}, {sql.text(name.lower())}, NULL)")
        found.append(faults.when(f"({some}) AND NOT ({every})", "partial_inputs", name))
    replaced = ", ".join(sql.text(name.lower()) for name in selection)
    marks = {name: name for name in events.columns if name not in columns}
    marks[kept] = f"concat(array_except({kept}, array({replaced})), array_compact(array({', '.join(newly_kept)})))"
    marks[mark("fault")] = faults.first_of(found)
    return events.select(*values.values(), *(F.expr(value).alias(name) for name, value in marks.items()))


def computed(events: DataFrame, name: str, expression: str) -> Column:
    try:
        value = F.expr(expression)
        if len(Schema(events.select(value).schema)) == 1:
            return value
        cause = "it must give one column"
    except AnalysisException as error:
        cause = str(error).strip().splitlines()[0]
    raise ConfigError(f"changes.select.{name} is not valid SQL on the log's columns: {cause}")
