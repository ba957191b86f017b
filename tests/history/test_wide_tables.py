"""With many columns, a careless plan never leaves Spark's planner. See spark/constraints.py."""

import json

import pytest

from tests.support.frames import assert_rows
from tests.support.marks import slow
from tests.support.shapes import ALL_DERIVED

pytestmark = pytest.mark.ci
NAMES = [f"v{number}" for number in range(40)]
DDL = "id bigint, v0 int, " + ", ".join(f"{name} string" for name in NAMES[1:])
TABLES = {
    "hive": {},
    "vectors": {"format": "delta", "deletion_vectors": True},
    "derived": {"format": "delta", "derived": ALL_DERIVED, "partition_by": [], "overwrite": ["v1"]},
}


@pytest.fixture
def with_constraints(monkeypatch):
    """As on Spark Connect, or for an input with a join."""
    monkeypatch.setattr("zipper_spark.spark.jvm.may_have_join", lambda frame: True)


def rows(spark, changed=0, mark=0):
    """20 keys. The first `changed` ones have the `mark`."""
    others = (f"string(id + {number}) AS v{number}" for number in range(1, len(NAMES)))
    return spark.range(20).selectExpr("id", f"if(id < {changed}, {mark}, 0) AS v0", *others).localCheckpoint()


def batch(spark, mark):
    return rows(spark, 2, mark).where("id < 4").selectExpr("*", "'U' AS op", "1 AS seq")


def record(mark):
    return {"id": 1, **dict.fromkeys(NAMES, "x"), "v0": mark}


def assert_marks(table, marks):
    assert_rows(table.history().where("v0 > 0").select("v0"), [(mark,) for mark in marks], "v0 int")


@pytest.mark.parametrize("config", [*list(TABLES.values())[:1], *slow(*list(TABLES.values())[1:])], ids=TABLES)
def test_loads_and_corrections(spark, new_hive_table, as_if_large, with_constraints, config):
    table = new_hive_table(**config)
    table.backfill(rows(spark).selectExpr("*", "'20240101' AS dt").union(rows(spark).selectExpr("*", "'20240102'")))
    table.load(rows(spark, 1, 1), "20240103")
    table.load(rows(spark, 1, 2).union(rows(spark).where("id = 9")), "20240104")
    table.load(rows(spark, 1, 3), "20240103")
    table.load_changes(batch(spark, 4), "20240105")
    table.load_changes(batch(spark, 5), "20240105")
    assert_marks(table, [3, 2, 5, 5])
    table.rollback("20240105")
    table.forget(spark.range(19, 20))
    assert_marks(table, [3, 2])


@pytest.mark.slow
def test_queries_and_copies(spark, new_hive_table, with_constraints, zipper):
    table, copy = new_hive_table(), new_hive_table(derived=ALL_DERIVED)
    table.load(rows(spark), "20240101")
    table.load(rows(spark, 2, 1), "20240102")
    table.convert(copy)
    assert len(table.changes("20240102").where("id >= 0").collect()) == 2
    assert len(table.diff("20240101", "20240102").where("id >= 0").collect()) == 2
    assert table.compare(copy.config.table).collect() == []
    assert table.verify(warnings=True) == []
    assert "v0" in table.report()
    assert "keys: [id]" in zipper(f"init {table.config.table}").out


@pytest.mark.slow
@pytest.mark.parametrize("file_format", ["csv", "json"])
def test_files(new_hive_table, with_constraints, tmp_path, file_format):
    for day in (1, 2, 3):
        lines = ",".join(record(day)), ",".join(map(str, record(day).values()))
        text = "\n".join(lines) if file_format == "csv" else json.dumps(record(day))
        (tmp_path / f"2024010{day}.txt").write_text(text)
    table = new_hive_table(source={"path": f"{tmp_path}/{{date}}.txt", "format": file_format, "schema": DDL})
    table.run_backfill("20240101", "20240102")
    table.run("20240103")
    assert table.verify("20240103") == []
    assert_marks(table, [1, 2, 3])


@pytest.mark.slow
def test_records_with_partial_rows(spark, new_hive_table, with_constraints):
    table = new_hive_table(time_zone="UTC", changes={"format": "maxwell", "columns": DDL})
    for day, kind, data in ((1, "insert", record(1)), (2, "update", {"id": 1, "v0": 2})):
        event = {"database": "a", "table": "b", "type": kind, "ts": 1_704_000_000 + day * 86_400, "data": data}
        table.load_changes(spark.createDataFrame([(json.dumps(event),)], "value string"), f"2024010{day}")
    assert_marks(table, [1, 2])


@pytest.mark.slow
def test_an_input_with_a_hash_and_a_filter_of_all_its_columns(spark, new_hive_table, as_if_large):
    table = new_hive_table()
    for day in (1, 2):
        hashed = rows(spark, 1, day).dropna("all").selectExpr("md5(concat(*)) AS hash", "*")
        table.load(hashed, f"2024010{day}")
    assert_marks(table, [1, 2])


@pytest.mark.slow
def test_a_join_still_prunes_the_partitions_of_both_sides(spark, new_hive_table, tmp_path):
    for side in ("left", "right"):
        spark.range(3).selectExpr("id", f"1 AS {side}_value", "1 AS day").write.parquet(
            str(tmp_path / side), partitionBy="day"
        )
    left, right = (spark.read.schema(f"id bigint, {side}_value int, day int") for side in ("left", "right"))
    (tmp_path / "right/day=2").mkdir()
    (tmp_path / "right/day=2/broken.parquet").write_text("not to be read")
    joined = left.parquet(str(tmp_path / "left")).join(right.parquet(str(tmp_path / "right")), ["id", "day"])
    assert new_hive_table().load(joined.where("day = 1"), "20240101").inserted == 3
