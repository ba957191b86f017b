"""Invented snapshots for the demo. Every value is a function of the key and the day, so each run gives the same."""

from __future__ import annotations

from pyspark.sql import DataFrame, SparkSession

FIRST_DAY, MISSING_DAY, DAYS = "2024-01-01", "2024-01-17", 42  # the first is a Monday
CUSTOMERS = 1_200
BUSY_CUSTOMER = 119  # has four versions


def customer_snapshots(spark: SparkSession) -> DataFrame:
    """Six weeks of customers, with the date in `dt`. Nothing changes at weekends, and tiers are reviewed monthly."""

    def draw(what: str, limit: int, *more: str) -> str:
        return f"pmod(xxhash64({', '.join(['id', repr(what), *more])}), {limit})"

    def changing(what: str, every_workdays: int, limit: int) -> str:
        return draw(what, limit, f"(workday + {draw(f'{what} phase', every_workdays)}) DIV {every_workdays}")

    days = spark.range(DAYS).selectExpr(
        f"date_add(DATE'{FIRST_DAY}', int(id)) AS dt", "id DIV 7 * 5 + least(id % 7, 4) AS workday"
    )
    has_joined = f"id <= 1000 OR workday > {draw('joins', 30)}"
    has_left = f"workday > {draw('leaves', 300)}"
    everyone = spark.range(1, CUSTOMERS + 1, numPartitions=1).crossJoin(days.hint("broadcast"))
    return everyone.where(f"({has_joined}) AND NOT {has_left} AND dt != DATE'{MISSING_DAY}'").selectExpr(
        "int(id) AS id",
        f"array('Wuhan', 'Suzhou', 'Dalian', 'Harbin', 'Chengdu', 'Xiamen')[{changing('city', 150, 6)}] AS city",
        f"concat('555-01', lpad({changing('phone', 90, 100)}, 2, '0')) AS phone",
        f"int(500 * (1 + {changing('credit', 45, 20)})) AS credit_limit",
        f"if({draw('tier', 20)} < 2 + month(dt), 'gold', 'standard') AS tier",
        "dt",
    )
