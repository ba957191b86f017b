"""What MySQL, MariaDB and their drivers need, so that each value arrives as the database shows it."""

from __future__ import annotations

from dataclasses import replace

from pyspark.sql import types as T

from zipper_spark.model.data_types import is_char
from zipper_spark.model.table_config import JdbcConfig
from zipper_spark.spark import sql

ZERO_DATES = "To load 0000-00-00 as NULL, set source.jdbc.options.zeroDateTimeBehavior to CONVERT_TO_NULL."
_DEFAULTS = {
    "tinyInt1isBit": "false",  # 1 and 2 would both be true
    "yearIsDateType": "false",
    "useCursorFetch": "true",  # without it, fetchsize has no effect
    "useServerPrepStmts": "true",  # as text, a FLOAT has only six digits
}


def is_its(jdbc: JdbcConfig) -> bool:
    return jdbc.url.startswith(("jdbc:mysql:", "jdbc:mariadb:"))


def with_defaults(jdbc: JdbcConfig) -> JdbcConfig:
    url, defaults = jdbc.url, dict(_DEFAULTS)
    if url.startswith("jdbc:mariadb:"):  # Spark would put the columns' names in double quotes, and so read the names
        url = f"{url.replace('mariadb', 'mysql', 1)}{'&' if '?' in url else '?'}permitMysqlScheme"
        defaults["driver"] = "org.mariadb.jdbc.Driver"
    return replace(
        jdbc, url=url, options={**{k: v for k, v in defaults.items() if not _is_set(jdbc, k)}, **jdbc.options}
    )


def projection(jdbc: JdbcConfig, relation: str, schema: T.StructType, fault_column: str) -> str:
    """Selects the relation, and the position of the first column whose value a driver would turn into another."""
    values, faults = [], []
    for position, column in enumerate(schema):
        name = sql.name(column.name)
        is_time = "logical_time_type" in column.metadata or column.metadata.get("jdbcClientType") == "TIME"
        if is_time:  # it may be negative, or days long
            values.append(f"CAST({name} AS char) AS {name}")
        elif "binarylong" in column.metadata and isinstance(column.dataType, T.BinaryType):
            # Spark would spell out the bits of a BIT(n), and drop each byte's leading zeros.
            values.append(f"CAST({name} AS binary) AS {name}")
        else:
            values.append(name)
        if isinstance(column.dataType, T.BooleanType):
            faults.append(f"WHEN {name} NOT IN (0, 1) THEN {position}")
        elif column.dataType.typeName().startswith(("date", "timestamp")) and not is_time:
            is_null_by_choice = f" AND YEAR({name}) != 0" if _is_set(jdbc, "zeroDateTimeBehavior") else ""
            faults.append(f"WHEN MONTH({name}) * DAYOFMONTH({name}) = 0{is_null_by_choice} THEN {position}")
    fault = f"CAST(CASE {' '.join(faults)} END AS signed)" if faults else "CAST(NULL AS signed)"
    return f"(SELECT {', '.join(values)}, {fault} AS {fault_column} FROM {relation}) projected"


def cause_of_fault(column: T.StructField) -> str:
    if isinstance(column.dataType, T.BooleanType):
        return f"{column.name!r} holds more than 0 and 1, so it is no boolean. Remove the option tinyInt1isBit."
    return f"{column.name!r} holds a date with zeros, such as 0000-00-00. {ZERO_DATES}"


def unpadded(column: T.StructField) -> str:
    """Gives SQL for the bare value. Spark fills CHAR, ENUM and SET with spaces, which the database does not keep."""
    value = sql.name(column.name)
    return f"rtrim({value})" if is_char(column) else value


def _is_set(jdbc: JdbcConfig, option: str) -> bool:
    return option.lower() in map(str.lower, jdbc.options) or f"{option.lower()}=" in jdbc.url.lower()
