"""A database as the source, through JDBC."""

from __future__ import annotations

import datetime as dt
import os
import re
from collections.abc import Mapping

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from zipper_spark.errors import ConfigError, OutageError, SourceError, ZipperError
from zipper_spark.model.table_config import JdbcConfig, SourceConfig
from zipper_spark.sources.delivery import Delivery
from zipper_spark.spark import catalog, outages
from zipper_spark.spark.dialects import TRINO as STANDARD_SQL

_DEFAULTS = {"fetchsize": "10000"}  # PostgreSQL's driver would otherwise hold the whole result in memory
# What Spark makes of a number without a declared scale, in PostgreSQL and in Oracle. It rounds to fit.
_GUESSED_DECIMALS = (T.DecimalType(38, 18), T.DecimalType(38, 10))
_SPLITTING = ("partitioncolumn", "lowerbound", "upperbound", "numpartitions", "customschema")


def read_database(spark: SparkSession, source: SourceConfig, jdbc: JdbcConfig, day: dt.date) -> Delivery:
    """The database keeps changing, so it is read once, and every later step sees those rows."""
    password = _password(jdbc)
    query = jdbc.query.replace("{date}", source.date_format.write(day)).strip().rstrip(";")
    relation = jdbc.table or f"({query}\n) source_query"  # the query may end in a comment
    try:
        rows = _read(spark, jdbc, password, relation, jdbc.options)
        _require_exact_decimals(spark, jdbc, password, relation, rows.schema)
        return Delivery(rows.localCheckpoint(), [day])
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


def _read(spark: SparkSession, jdbc: JdbcConfig, password: str, relation: str, options: Mapping[str, str]) -> DataFrame:
    account = {name: value for name, value in (("user", jdbc.user), ("password", password)) if value}
    defaults = {name: value for name, value in _DEFAULTS.items() if name not in map(str.lower, options)}
    return spark.read.format("jdbc").options(**defaults, **options, **account, url=jdbc.url, dbtable=relation).load()


def _require_exact_decimals(
    spark: SparkSession, jdbc: JdbcConfig, password: str, relation: str, schema: T.StructType
) -> None:
    unsplit = {name: value for name, value in jdbc.options.items() if name.lower() not in _SPLITTING}
    for column in schema:
        if isinstance(column.dataType, T.DecimalType) and column.dataType in _GUESSED_DECIMALS:
            name, scale = STANDARD_SQL.name(column.name), column.dataType.scale
            rounded = f"(SELECT count(*) AS n FROM {relation} WHERE {name} <> round({name}, {scale})) rounded"
            if count := _read(spark, jdbc, password, rounded, unsplit).collect()[0][0]:
                raise SourceError(
                    f"{int(count):,} value(s) of {column.name!r} have more than {scale} decimal places, and Spark "
                    "would round them. Nothing was changed. Round the column, or cast it to text, in source.jdbc.query."
                )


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
    return OutageError(f"{message} Retry.") if outages.cause_in(text) else SourceError(message)
