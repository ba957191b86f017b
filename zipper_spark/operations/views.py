"""SQL views for analysts."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping

from pyspark.sql import SparkSession

from zipper_spark.errors import ConfigError
from zipper_spark.model.date_column import DateColumn
from zipper_spark.model.names import require_table_name
from zipper_spark.model.table_config import SourceConfig, TableConfig
from zipper_spark.spark import catalog, sql
from zipper_spark.spark.dialects import SPARK, Dialect
from zipper_spark.storage.interface import StoredTable, Use
from zipper_spark.storage.ledger.dates_sql import loaded_dates_sql
from zipper_spark.storage.ledger.state import State
from zipper_spark.storage.opening import begin

_MADE_BY_US = "zipper.view"
_LONGEST_PRUNED_DAYS = 7_500  # each date is paired with every later month, and the pairs must fit in a broadcast


def create_views(
    stored: StoredTable,
    current: str | None,
    daily: str | None,
    date_column: str | None,
    dry_run: bool,
    dialect: Dialect,
    every_day: bool,
) -> dict[str, str]:
    """Creates the views, and gives each one's name with its statement. Only Spark's statements are run."""
    config = stored.config
    table, source = config.table, config.source or SourceConfig()
    day = DateColumn(date_column or source.date_column or "dt", pattern=source.date_format)
    stored.check(Use.OPEN)
    with begin(stored, heal=False, strict=False) as transaction:
        state = transaction.whole_state
    if state.columns.has(day.name):
        raise ConfigError(f"{table} has a column {day.name!r} already. Name the view's with --date-column.")
    # The engines share one metastore, and cannot read each other's views. So each has names of its own.
    ending = "" if dialect is SPARK else f"_{dialect.engine}"
    current = require_table_name(current or f"{table}_current{ending}", "--current")
    daily = require_table_name(daily or f"{table}_daily{ending}", "--daily")
    if current.lower() == daily.lower():
        raise ConfigError("The two views need different names.")
    queries = dict(zip((current, daily), _queries(config, state, day, dialect, every_day)))
    if dialect is not SPARK:
        return {name: f"CREATE OR REPLACE VIEW {dialect.table_name(name)} AS\n{q}" for name, q in queries.items()}
    return _create_in_spark(stored.spark, queries, dry_run)


def _queries(config: TableConfig, state: State, day: DateColumn, dialect: Dialect, every_day: bool) -> tuple[str, str]:
    """Gives the queries of the current rows, and of every loaded date's."""
    names, partitioning = state.columns.names, config.partitioning
    table, columns = dialect.table_name(config.table), ", ".join(f"t.{dialect.name(name)}" for name in names)
    taken = [*names, *(column.name for column in config.managed_columns)]
    loaded, month = sql.unused_name("loaded_date", taken), sql.unused_name("end_month", taken)
    dates, holds = (
        loaded_dates_sql(config.ledger, loaded, dialect, every_day),
        partitioning.holds_on_sql(loaded, dialect),
    )
    is_short = not state.days or (dt.date.today() - min(state.days)).days < _LONGEST_PRUNED_DAYS
    if dialect is SPARK and is_short and (by_month := partitioning.month_join_sql(loaded)):
        dates = f"SELECT {loaded}, explode({by_month[1]}) AS {month} FROM ({dates})"
        holds = f"{by_month[0]} = {month} AND {holds}"
    hint = "/*+ BROADCAST(d) */ " if dialect is SPARK else ""
    return (
        f"SELECT {columns} FROM {table} t WHERE {partitioning.is_open_in_view(dialect)}",
        f"SELECT {hint}{columns}, {day.encode(loaded, dialect)} AS {dialect.name(day.name)}\n"
        f"FROM {table} t JOIN ({dates}) d\nON {holds}",
    )


def _create_in_spark(spark: SparkSession, queries: Mapping[str, str], dry_run: bool) -> dict[str, str]:
    statements = {}
    for name, query in queries.items():
        existing = catalog.describe(spark, sql.table_name(name))
        if existing and not existing.is_set(_MADE_BY_US):
            raise ConfigError(f"{name} exists, and `views` did not make it. Rename it, or see --current and --daily.")
        statements[name] = (
            f"CREATE OR REPLACE VIEW {sql.table_name(name)} TBLPROPERTIES ('{_MADE_BY_US}' = 'true') AS\n{query}"
        )
    if not dry_run:
        for name, statement in statements.items():
            catalog.create_database_of(spark, name)
            try:
                spark.sql(statement)
            except Exception as error:
                if catalog.is_in_session_catalog(spark, name):
                    raise
                cause = catalog.cause_of(str(getattr(error, "java_exception", error)))
                raise ConfigError(
                    f"The catalog refused the view {name}: {cause}. With --current and --daily, give "
                    f"the views names in {catalog.SESSION_CATALOG}, such as {catalog.SESSION_CATALOG}.dw.t_current."
                ) from error
    return statements
