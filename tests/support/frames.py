"""Small DataFrames as SQL literals. createDataFrame would start Python workers on every read, which is slow."""

import datetime as dt
import json
from decimal import Decimal

from chispa import assert_basic_rows_equality
from pyspark.sql import functions as F

from tests.support.values import parse, split
from zipper_spark.history.equality import comparable
from zipper_spark.spark import sql


def literal(value, type_):
    inner = type_[type_.find("<") + 1 : -1]
    if value is None:
        written = "NULL"
    elif type_.startswith("array"):
        written = f"array({', '.join(literal(item, inner) for item in value)})"
    elif type_.startswith("map"):
        key, item = split(inner)
        written = f"map({', '.join(f'{literal(k, key)}, {literal(v, item)}' for k, v in value.items())})"
    elif type_.startswith("struct"):
        written = f"struct({', '.join(literal(value[name], member) for name, member in parse(inner))})"
    elif isinstance(value, bytes):
        written = f"X'{value.hex()}'"
    else:
        assert isinstance(value, (str, int, float, Decimal, dt.date))
        written = sql.text(str(value))
    return f"CAST({written} AS {type_})"


def frame(spark, rows, schema="id int, status string"):
    columns = parse(schema) if isinstance(schema, str) else schema
    if len(rows) > 200 and all(type_ in ("int", "bigint", "string") for _, type_ in columns):
        return _from_json(spark, rows, columns)
    values = ", ".join(
        "(" + ", ".join(literal(value, type_) for value, (_, type_) in zip(row, columns)) + ")"
        for row in rows or [[None] * len(columns)]
    )
    return spark.sql(f"VALUES {values}" + ("" if rows else " LIMIT 0")).toDF(*(name for name, _ in columns))


def _from_json(spark, rows, columns):
    """Spark is slow to parse thousands of literals."""
    listed = F.explode(F.from_json(F.lit(json.dumps(rows)), "array<array<string>>")).alias("row")
    cells = (F.col("row")[n].cast(type_).alias(name) for n, (name, type_) in enumerate(columns))
    return spark.range(0, 1, 1, 1).select(listed).select(*cells)


def _sortable(rows):
    """Neither Spark nor chispa can sort maps, so nested values become sorted text; -0.0 becomes 0.0."""

    def form(field):
        value, kind = sql.name(field.name), field.dataType.typeName()
        if kind in ("map", "array", "struct"):
            return f"to_json(array({comparable(value, field.dataType)}), map('ignoreNullFields', 'false'))"
        return f"CAST({value} + 0 AS string)" if kind in ("float", "double") else value

    return rows.selectExpr(*(f"{form(field)} AS c{position}" for position, field in enumerate(rows.schema)))


def assert_same(actual, expected):
    assert [(f.name, f.dataType.simpleString()) for f in actual.schema] == [
        (f.name, f.dataType.simpleString()) for f in expected.schema
    ]
    assert_basic_rows_equality(*(sorted(_sortable(rows).collect(), key=repr) for rows in (actual, expected)))


def assert_rows(actual, rows, schema="id int, status string, sdate string, edate string"):
    assert_same(actual, frame(actual.sparkSession, rows, schema))
