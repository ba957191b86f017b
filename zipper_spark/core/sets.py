"""The daily comparison: two anti-joins on (key, fingerprint), so that wide rows stay out of the shuffle.

Spark shuffles each side once only if every use of it has the same columns. So each set mentions `print`, even
where it does not need it.
"""

from __future__ import annotations

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.core.layout import Layout


def fingerprints(rows: DataFrame, layout: Layout) -> DataFrame:
    return rows.selectExpr(*layout.key, f"{layout.fingerprint(layout.compared)} AS print")


def shuffled(prints: DataFrame, layout: Layout) -> DataFrame:
    """By key, in a shuffle that the three sets share."""
    partitions = int(prints.sparkSession.conf.get("spark.sql.shuffle.partitions") or 1)
    # Spark moves no join or filter past a value that it takes for random, so none ends up beneath the shuffle.
    return prints.repartition(partitions, *layout.key).selectExpr(
        *layout.key, "print + 0 * spark_partition_id() AS print"
    )


def changed_set(snapshot: DataFrame, previous: DataFrame, layout: Layout) -> DataFrame:
    """The snapshot's `fingerprints` that are not in the previous state's."""
    # Written with =, the fingerprint would become a join key and force a second shuffle.
    return _anti_join(snapshot, previous, "(a.print ^ b.print) = 0", layout)


def deleted_set(snapshot: DataFrame, previous: DataFrame, layout: Layout) -> DataFrame:
    """The previous state's keys that are not in the snapshot."""
    return _anti_join(previous, snapshot, f"{_one('a.print | b.print')} = 1", layout).drop("print")


def repeated_keys(snapshot: DataFrame, layout: Layout) -> DataFrame:
    counted = snapshot.groupBy(*layout.key).agg(F.expr(f"sum({_one('print')}) AS rows"))
    return counted.where("rows > 1").selectExpr(*layout.key)


def _anti_join(left: DataFrame, right: DataFrame, condition: str, layout: Layout) -> DataFrame:
    matches = F.expr(f"{layout.same_key('a', 'b')} AND {condition}")
    return left.alias("a").join(right.alias("b"), matches, "left_anti")


def _one(bits: str) -> str:
    """1, in a form that Spark does not simplify."""
    return f"(({bits}) & 1 | 1)"
