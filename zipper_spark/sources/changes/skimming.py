"""Reading only those records of an accepted batch that may be about some keys.

A late event makes a run read earlier batches again. Parsing a record in full costs ten times as much as a look at
its key, and most of them are about keys that the run leaves alone.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping, Sequence

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from zipper_spark.model.table_config import TableConfig
from zipper_spark.sources.changes import tools
from zipper_spark.sources.changes.marks import mark
from zipper_spark.sources.changes.reading import Log, read_records
from zipper_spark.sources.changes.record_checks import digest_of
from zipper_spark.sources.changes.records import raw_records
from zipper_spark.sources.changes.selecting import plain_key
from zipper_spark.sources.delivery import Delivery, declared_schema
from zipper_spark.spark import sql

# What Spark's parser may have written anew, and what may be another spelling of a whole number.
_UNSURE = r"^[{\[+0\s]|^-?\d+\.\d|\s$"


def skim(
    spark: SparkSession, deliveries: Sequence[Delivery], digests: Mapping[dt.date, int], new: Log, config: TableConfig
) -> Log | None:
    """At least the events of the keys in `new`. None if it cannot tell them, or if a batch has lost its digest."""
    changes, wanted = config.changes, new.deliveries[0].rows
    assert changes
    key = plain_key(config, declared_schema(spark, changes.columns, "changes.columns"))
    if wanted is None or not key:
        return None
    records = _with_key_text(raw_records(spark, deliveries, changes), key, changes.format).localCheckpoint(eager=False)
    found = records.groupBy("landed").agg(F.expr(digest_of("xxhash64(record)"))).collect()
    if {dt.date.fromisoformat(landed): digest for landed, digest in found} != digests:
        return None
    texts = wanted.selectExpr(f"explode(array({mark('key_text')}, string({sql.name(key)}))) AS key_text")
    marked = records.join(texts.distinct().selectExpr("key_text", "true AS is_wanted"), on="key_text", how="left")
    chosen = marked.where("is_wanted OR key_text IS NULL")
    return read_records(chosen.drop("key_text", "is_wanted"), sorted(digests), config)


def _with_key_text(records: DataFrame, key: str, tool_name: str) -> DataFrame:
    """NULL unless the record surely is about one value of the key column."""
    tool = tools.BY_NAME[tool_name]
    schema = tool.rows_schema.format(row=f"struct<{sql.name(key)}: string>")
    rows = records.selectExpr("*", f"from_json(record, {sql.text(schema)}) AS parsed")
    rows = rows.selectExpr(*records.columns, f"array_distinct(array_compact({tool.rows}.{sql.name(key)})) AS texts")
    is_sure = f"size(texts) = 1 AND NOT texts[0] RLIKE {sql.text(_UNSURE)}"
    return rows.selectExpr(*records.columns, f"if({is_sure}, texts[0], NULL) AS key_text")
