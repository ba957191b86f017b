"""A database as the source, through JDBC."""

from __future__ import annotations

import datetime as dt
import os
import re
from collections.abc import Mapping
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from zipper_spark.errors import ConfigError, OutageError, SourceError, ZipperError
from zipper_spark.history import faults, strict
from zipper_spark.inputs import mysql
from zipper_spark.inputs.delivery import Delivery, declared_schema
from zipper_spark.model.schema import Schema
from zipper_spark.model.table_config import JdbcConfig, SourceConfig
from zipper_spark.spark import catalog, jvm, outages, sql

_DEFAULTS = {"fetchsize": "10000"}  # PostgreSQL's driver would otherwise hold the whole result in memory
_MOST_DIGITS, _USUAL_SCALE = 38, 18  # of Spark's decimals
# The SQLSTATE classes of a lost connection, a deadlock, exhausted resources and a shutdown.
_PASSING_STATES = ("08", "40", "53", "57")
_PASSING = re.compile(
    r"SQL(Recoverable|Transient\w*|Timeout)Exception|CommunicationsException|max_user_connections|Too many connections|"
    r"Query execution was interrupted|Lock wait timeout"
)


def read_database(spark: SparkSession, source: SourceConfig, jdbc: JdbcConfig, day: dt.date) -> Delivery:
    """Reads the database once, because it keeps changing. Every later step sees those rows."""
    password = _password(jdbc)
    query = jdbc.query.replace("{date}", source.date_format.write(day)).strip().rstrip(";")
    relation = jdbc.table or f"({query}\n) source_query"  # the query may end in a comment
    try:
        read = _from_mysql if mysql.is_its(jdbc) else _exact_rows
        return Delivery(read(spark, jdbc, password, relation), [day])
    except ZipperError:
        raise
    except Exception as error:
        refusal = _refusal(error, jdbc, password)
    raise refusal  # outside `except`, so that it does not carry the driver's error, which may show the password


def _password(jdbc: JdbcConfig) -> str:
    if jdbc.password_env and not os.environ.get(jdbc.password_env):
        # The name is left out, in case the password itself was written there.
        raise ConfigError("The environment variable that source.jdbc.password_env names is not set for the driver.")
    return os.environ[jdbc.password_env] if jdbc.password_env else ""


def _read(spark: SparkSession, jdbc: JdbcConfig, password: str, relation: str, **more: str) -> DataFrame:
    account = {name: value for name, value in (("user", jdbc.user), ("password", password)) if value}
    reader = spark.read.format("jdbc").options(**_DEFAULTS).options(**jdbc.options).options(**account, **more)
    return reader.options(url=jdbc.url, dbtable=relation).load()


def _from_mysql(spark: SparkSession, jdbc: JdbcConfig, password: str, relation: str) -> DataFrame:
    jdbc = mysql.with_defaults(jdbc)
    columns = _read(spark, jdbc, password, relation, customSchema="").schema
    fault = sql.unused_name("fault", columns.names)
    rows = _exact_rows(spark, jdbc, password, mysql.projection(jdbc, relation, columns, fault))
    for (position,) in rows.select(fault).dropna().take(1):
        raise SourceError(f"The column {mysql.cause_of_fault(columns[position])} Nothing was changed.")
    return rows.selectExpr(*(f"{mysql.unpadded(c)} AS {sql.name(c.name)}" for c in rows.drop(fault).schema))


def _exact_rows(spark: SparkSession, jdbc: JdbcConfig, password: str, relation: str) -> DataFrame:
    """Reads the rows exactly. Spark rounds to fit a decimal type, so numbers that may not fit come as checked text."""
    options = {name.lower(): value for name, value in jdbc.options.items()}
    chosen = Schema(declared_schema(spark, options.get("customschema", ""), "source.jdbc.options.customSchema"))
    rows = _read(spark, jdbc, password, relation)
    decimals = {
        column.name: column.dataType if chosen.has(column.name) else _with_more_scale(column.dataType, column.metadata)
        for column in rows.schema
        if isinstance(column.dataType, T.DecimalType)
        and (column.dataType.precision == _MOST_DIGITS or chosen.has(column.name))
        and column.name.lower() != options.get("partitioncolumn", "").strip('"`').lower()
    }
    if not decimals:
        return rows.localCheckpoint()
    as_text = [*chosen.without(decimals), *(T.StructField(name, T.StringType()) for name in decimals)]
    rows = _read(spark, jdbc, password, relation, customSchema=sql.column_list(as_text)).localCheckpoint()
    values = {name: strict.from_text(sql.name(name), kind, strict.Spelling()) for name, kind in decimals.items()}
    misfits = [faults.misfit("database_decimal", n, kind, sql.name(n), values[n]) for n, kind in decimals.items()]
    faults.refuse_any(jdbc.table or "source.jdbc.query", rows, misfits)
    return rows.selectExpr(
        *(f"{values[name]} AS {sql.name(name)}" if name in values else sql.name(name) for name in rows.columns)
    )


def _with_more_scale(kind: T.DecimalType, metadata: Mapping[str, Any]) -> T.DecimalType:
    """Keeps more places: Spark 4 makes decimal(38,3) of DECIMAL(65,30), whose values seldom need 35 whole digits."""
    return T.DecimalType(_MOST_DIGITS, max(kind.scale, min(metadata.get("scale", 0), _USUAL_SCALE)))


def _refusal(error: Exception, jdbc: JdbcConfig, password: str) -> ZipperError:
    text = outages.full_text(error)
    text = text.replace(password, "***") if password else text
    if re.search("No suitable driver|ClassNotFoundException", text):
        return ConfigError(
            "Spark has no JDBC driver for source.jdbc.url. Give its JAR to spark-submit with --jars, and name its "
            "class in source.jdbc.options.driver, such as org.postgresql.Driver."
        )
    causes = re.findall(r"^(?:Caused by)?: (.+)", text, re.MULTILINE) or text.strip().splitlines()
    cause = next((line for line in causes if "SQL" in line.partition(":")[0]), causes[0])
    message = f"Cannot read {jdbc.table or 'source.jdbc.query'}: {catalog.cause_of(cause)}. Nothing was changed."
    has_passing_state = any(state.startswith(_PASSING_STATES) for state in jvm.database_states(error))
    if has_passing_state or _PASSING.search(text) or outages.cause_in(text):
        return OutageError(f"{message} Retry.")
    return SourceError(f"{message} {mysql.ZERO_DATES}" if "Zero date" in text else message)
