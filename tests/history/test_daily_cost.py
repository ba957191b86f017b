"""What a large day costs: how often Spark reads each side, and what it shuffles."""

import datetime as dt
import re

import pytest

from zipper_spark.history import comparison, scale

pytestmark = pytest.mark.usefixtures("as_if_large")
KEYS = 1_000


@pytest.fixture
def snapshots(spark, tmp_path):
    """Two days in Parquet files. On the second, 10 keys change, 10 go and 10 come."""
    days = [spark.range(KEYS), spark.range(10, KEYS + 10)]
    for day, keys in enumerate(days):
        rows = keys.selectExpr("id", f"if(id BETWEEN 10 AND 19, 'day {day}', 'same') AS status", "'wide' AS note")
        rows.coalesce(1).write.parquet(f"{tmp_path}/{day}")
    return [spark.read.parquet(f"{tmp_path}/{day}") for day in range(2)]


@pytest.mark.ci
def test_the_three_sets_share_one_scan_and_one_narrow_shuffle_of_each_side(new_hive_table, snapshots, monkeypatch):
    table, plans, compute = new_hive_table(publish="overwrite"), [], comparison.compute

    def recording(key_sets, stored):
        rows = comparison.together(key_sets)
        rows.collect()
        plans.append((set(key_sets), rows._jdf.queryExecution().executedPlan().toString().split("Initial Plan")[0]))
        return compute(key_sets, stored)

    table.load(snapshots[0], dt.date(2024, 1, 1))
    monkeypatch.setattr(comparison, "compute", recording)
    result = table.load(snapshots[1], dt.date(2024, 1, 2))

    ((kinds, plan),) = plans
    assert (kinds, result.inserted, result.updated, result.deleted) == ({"changed", "deleted", "repeated"}, 10, 10, 10)
    operators = re.findall(r"- (?:\*\(\d+\) )?(FileScan|\w*Exchange) ", plan)
    assert sorted(operators) == sorted(["FileScan"] * 2 + ["Exchange"] * 2 + ["ReusedExchange"] * 3), plan
    shuffled = re.findall(r"ReusedExchange \[(.*?)\]", plan)
    assert {re.sub(r"#\w+", "", columns) for columns in shuffled} == {"k0, n0, fingerprint"}


@pytest.mark.parametrize("value", ["repeat('x', {})", "array(repeat('x', {}))"])
def test_broadcasts_are_limited_by_their_bytes(spark, monkeypatch, value):
    def is_broadcast(length):
        keys = spark.range(100).selectExpr(f"{value.format(length)} AS k0")
        return "broadcast" in scale.Scale().joinable(keys, 100)._jdf.queryExecution().analyzed().toString()

    monkeypatch.setattr(scale, "_MAX_BROADCAST_ROWS", 100)
    monkeypatch.setattr(scale, "broadcast_bytes", lambda spark: 100_000)
    assert (is_broadcast(10), is_broadcast(1000)) == (True, False)
