"""SQL views for analysts."""

from __future__ import annotations

from zipper_spark.errors import ConfigError
from zipper_spark.formats.interface import StoredTable
from zipper_spark.model.date_column import DateColumn
from zipper_spark.model.names import require_table_name
from zipper_spark.model.table_config import SourceConfig
from zipper_spark.spark import catalog, sql

_MARK = "zipper.view"


def create_views(
    stored: StoredTable, current: str | None, daily: str | None, date_column: str | None, dry_run: bool
) -> dict[str, str]:
    """Each view's name, with the statement that makes it."""
    config = stored.config
    table, quoted, source = config.table, sql.table_name(config.table), config.source or SourceConfig()
    day = DateColumn(date_column or source.date_column or "dt", pattern=source.date_format)
    stored.require_supported()
    with stored.begin(heal=False, strict=False) as transaction:
        data_columns = transaction.state.columns
    if data_columns.has(day.name):
        raise ConfigError(f"{table} has a column {day.name!r} already. Name the view's with --date-column.")
    columns = ", ".join(f"t.{sql.name(name)}" for name in data_columns.names)
    current = require_table_name(current or f"{table}_current", "--current")
    daily = require_table_name(daily or f"{table}_daily", "--daily")
    if current.lower() == daily.lower():
        raise ConfigError("The two views need different names.")
    loaded = sql.unused_name("loaded_date", [*data_columns.names, *(column.name for column in config.managed_columns)])
    queries = {
        current: f"SELECT {columns} FROM {quoted} t WHERE {config.partitioning.is_open()}",
        daily: f"SELECT /*+ BROADCAST(d) */ {columns}, {day.encode(loaded)} AS {day.quoted}\n"
        f"FROM {quoted} t JOIN ({stored.ledger.loaded_dates_sql(loaded)}) d\n"
        f"ON {config.partitioning.holds_on_sql(loaded)}",
    }
    statements = {}
    for name, query in queries.items():
        existing = catalog.describe(stored.spark, sql.table_name(name))
        if existing and not existing.is_set(_MARK):
            raise ConfigError(f"{name} exists, and `views` did not make it. Rename it, or see --current and --daily.")
        statements[name] = (
            f"CREATE OR REPLACE VIEW {sql.table_name(name)} TBLPROPERTIES ('{_MARK}' = 'true') AS\n{query}"
        )
    if not dry_run:
        for name, statement in statements.items():
            catalog.create_database_of(stored.spark, name)
            stored.spark.sql(statement)
    return statements
