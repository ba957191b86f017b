"""Giving each fact the version that held on its date."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping, Sequence
from typing import Union

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from zipper_spark.errors import ConfigError, SchemaError
from zipper_spark.model.data_types import fits
from zipper_spark.model.date_column import DateColumn
from zipper_spark.model.dates import COMPACT, ISO
from zipper_spark.model.names import suggestion
from zipper_spark.model.schema import Schema, require_distinct_names
from zipper_spark.model.table_config import TableConfig
from zipper_spark.model.time_column import InstantColumn, TimeColumn
from zipper_spark.spark import sql

JoinColumns = Union[str, Sequence[str], Mapping[str, str], None]


def join_as_of(
    facts: DataFrame, stored: DataFrame, on: JoinColumns, date_column: str, config: TableConfig, horizon: dt.date | None
) -> DataFrame:
    """Joins the facts, as a left join, on the whole key.

    A key's versions never overlap, so at most one fits each fact.
    """
    require_distinct_names(facts.columns)
    validity = config.validity
    pairs = [(_field(facts, fact), _field(stored, key)) for fact, key in _pairs(on, config).items()]
    attributes = Schema(stored.schema).without([*config.keys, *(c.name for c in config.managed_columns)]).names
    attributes += [config.derived.surrogate_key.name] if config.derived.surrogate_key else []
    versions = stored.selectExpr(
        *(f"{sql.name(key.name)} AS k{position}" for position, (_, key) in enumerate(pairs)),
        *(f"{sql.name(name)} AS c{position}" for position, name in enumerate(attributes)),
        f"{validity.since_sql()} AS since",
        f"{validity.until_sql()} AS until",
    )
    day = sql.unused_name("day", facts.columns)
    when = _moment(_field(facts, date_column), config)
    if horizon:
        message = sql.text(f"The history of {config.table} before {horizon} has expired, and a fact is dated ")
        when = f"if({when} < '{horizon}', raise_error(concat({message}, left({when}, 10))), {when})"
    dated = facts.selectExpr("*", f"{when} AS {day}")
    tests = [_same_value(fact, key, f"v.k{position}") for position, (fact, key) in enumerate(pairs)]
    tests.append(f"v.since <= f.{day} AND (f.{day} < v.until OR v.until = {validity.open_until})")
    names = list(facts.columns)
    for name in attributes:
        is_taken = name.lower() in map(str.lower, names)
        names.append(sql.unused_name(f"{name}_history", [*names, *attributes]) if is_taken else name)
    joined = dated.alias("f").join(versions.alias("v"), F.expr(" AND ".join(tests)), "left")
    values = [*(f"f.{sql.name(name)}" for name in facts.columns), *(f"v.c{n}" for n in range(len(attributes)))]
    return joined.selectExpr(*(f"{value} AS {sql.name(name)}" for value, name in zip(values, names)))


def _pairs(on: JoinColumns, config: TableConfig) -> dict[str, str]:
    """Pairs the facts' columns, each with the key column that it matches."""
    keys = [key.lower() for key in config.keys]
    if isinstance(on, Mapping):
        pairs = dict(on)
    else:
        names = config.keys if on is None else [on] if isinstance(on, str) else on
        is_by_position = len(names) == len(keys) and not any(name.lower() in keys for name in names)
        pairs = dict(zip(names, keys if is_by_position else names))
    if sorted(key.lower() for key in pairs.values()) != sorted(keys):
        raise ConfigError(
            f"`on` must give one column for each key of {config.table} ({', '.join(config.keys)}), or a fact could "
            "match several versions. Where the names differ, pass {'fact column': 'key column'}."
        )
    return pairs


def _field(frame: DataFrame, name: str) -> T.StructField:
    if field := Schema(frame.schema).get(name):
        return field
    raise SchemaError(f"There is no column {name!r} to join on. {suggestion(name, frame.columns)}")


def _same_value(fact: T.StructField, key: T.StructField, stored: str) -> str:
    given, types = f"f.{sql.name(fact.name)}", (fact.dataType, key.dataType)
    if fits(*types) or fits(*reversed(types)):
        return f"{given} <=> {stored}"
    # Spark would compare text with a number as numbers, and 1 would match both '1' and '01'.
    if all(isinstance(type_, (T.StringType, T.IntegralType, T.DateType)) for type_ in types):
        return f"CAST({given} AS string) <=> CAST({stored} AS string)"
    raise SchemaError(
        f"The facts' {fact.name!r} is {fact.dataType.simpleString()}, and the key {key.name!r} is "
        f"{key.dataType.simpleString()}. Cast it first."
    )


def _moment(field: T.StructField, config: TableConfig) -> str:
    """Gives SQL for a fact's moment.

    With times of day, a bare date gets a `~`, which sorts after each time of its day.
    """
    start, value, day = config.validity.start, sql.name(field.name), _iso_date(field, config)
    if not config.time_zone:
        return day
    # A table of dates takes the date of the instant in its own zone, as `as_of` does.
    clock = start if isinstance(start, TimeColumn) else InstantColumn(start.name, "timestamp", config.time_zone)
    if isinstance(field.dataType, T.TimestampType):
        return clock.moment_of(value)
    time = f"regexp_extract(trim(CAST({value} AS string)), '[T ]([0-9]{{2}}:.*)', 1)"
    zone = f"if({time} RLIKE '[^0-9:.]', '', {sql.text(' ' + clock.zone)})"
    message = sql.text(f"The facts' {field.name!r} holds a value that is no time. Cast the column to timestamp: ")
    failure = f"raise_error(concat({message}, CAST({value} AS string)))"
    seconds = f"regexp_replace({time}, '^([0-9]+:[0-9]+)(?![0-9:])', {sql.text('$1:00')})"
    instant = f"coalesce(try_cast(concat({day}, ' ', {seconds}, {zone}) AS timestamp), {failure})"
    return f"if({time} != '', {clock.moment_of(instant)}, concat({day}, '~'))"


def _iso_date(field: T.StructField, config: TableConfig) -> str:
    value = sql.name(field.name)
    if field.dataType.typeName() in ("date", "timestamp", "timestamp_ntz"):
        return f"CAST(CAST({value} AS date) AS string)"
    without_time = f"regexp_replace(trim(CAST({value} AS string)), '[T ][0-9]{{2}}:.*', '')"
    patterns = dict.fromkeys([config.source.date_format if config.source else COMPACT, ISO, COMPACT])
    readings = ", ".join(DateColumn(field.name, pattern=pattern).decode(without_time) for pattern in patterns)
    message = sql.text(f"The facts' {field.name!r} holds a value that is no date. Cast the column to date: ")
    failure = f"if({value} IS NULL, NULL, raise_error(concat({message}, CAST({value} AS string))))"
    return f"CAST(coalesce({readings}, {failure}) AS string)"
