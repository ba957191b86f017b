"""SQL views for analysts."""

from __future__ import annotations

from zipper_spark.errors import ConfigError
from zipper_spark.formats.interface import Store
from zipper_spark.model.names import require_table_name
from zipper_spark.model.table_config import SourceConfig
from zipper_spark.model.validity import DateColumn
from zipper_spark.spark import catalog, sql

_MARK = "zipper.view"


def create_views(
    store: Store, current: str | None, daily: str | None, date_column: str | None, dry_run: bool
) -> dict[str, str]:
    """Each view's name, with the statement that makes it."""
    table, source = store.config.table, store.config.source or SourceConfig()
    day = DateColumn(date_column or source.date_column or "dt", pattern=source.date_format)
    names = [column.name for column in store.open_existing(strict=False).columns]
    if day.name.lower() in map(str.lower, names):
        raise ConfigError(f"{table} has a column {day.name!r} already. Name the view's with --date-column.")
    validity, columns = store.validity, ", ".join(f"t.{sql.name(name)}" for name in names)
    current = require_table_name(current or f"{table}_current", "--current")
    daily = require_table_name(daily or f"{table}_daily", "--daily")
    if current.lower() == daily.lower():
        raise ConfigError("The two views need different names.")
    loaded = sql.unused_name("loaded_date", [*names, *(column.name for column in validity.columns)])
    queries = {
        current: f"SELECT {columns} FROM {store.table} t WHERE {validity.in_partitions([validity.open_label])}",
        daily: f"SELECT /*+ BROADCAST(d) */ {columns}, {day.encode(loaded)} AS {day.quoted}\n"
        f"FROM {store.table} t JOIN ({store.ledger.loaded_dates_sql(loaded)}) d\nON {validity.holds_on_sql(loaded)}",
    }
    statements = {}
    for name, query in queries.items():
        existing = catalog.describe(store.spark, sql.table_name(name))
        if existing and not existing.is_set(_MARK):
            raise ConfigError(f"{name} exists, and `views` did not make it. Rename it, or see --current and --daily.")
        statements[name] = (
            f"CREATE OR REPLACE VIEW {sql.table_name(name)} TBLPROPERTIES ('{_MARK}' = 'true') AS\n{query}"
        )
    if not dry_run:
        for name, statement in statements.items():
            catalog.create_database_of(store.spark, name)
            store.spark.sql(statement)
    return statements
