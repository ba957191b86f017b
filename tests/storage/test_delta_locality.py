"""On Delta, a day rewrites what it touches."""

import pytest

from tests.support.storage import live_files
from zipper_spark.history import scale

pytestmark = pytest.mark.ci


@pytest.fixture
def rows(spark, monkeypatch):
    """Ten files' worth. The texts differ in length, and so do the files."""
    monkeypatch.setattr(scale, "_VALUES_PER_TASK", 300)
    return spark.range(1000).selectExpr("id", "repeat(md5(string(id)), int(id DIV 100) + 1) AS status")


def change(table, rows, keys, date):
    """Returns how many of the open rows' files are gone."""
    before = live_files(table.current())
    batch = rows.where(keys).selectExpr("id", f"'{date}' AS status", "'U' AS op", "1 AS seq")
    assert table.load_changes(batch, date).updated == batch.count()
    assert (table.current().count(), table.verify()) == (1000, [])
    return len(before - live_files(table.current()))


def test_few_files_are_merged_and_many_are_rewritten(new_hive_table, rows):
    table = new_hive_table(format="delta")
    table.load(rows, "20240101")
    assert len(live_files(table.current())) == 10
    assert change(table, rows, "id IN (3, 997)", "20240102") == 2
    assert change(table, rows, "id IN (3, 997)", "20240102") <= 2
    change(table, rows, "id % 10 = 0", "20240103")
    assert table.spark.sql(f"DESCRIBE HISTORY {table.config.table}").first().operation != "MERGE"


@pytest.mark.slow
def test_scattered_rows_are_sorted_once(new_hive_table, rows):
    table = new_hive_table(format="delta", table="scattered")
    opened = rows.selectExpr("*", "'20240101' AS sdate", "'99991231' AS edate")
    opened.repartition(10).write.format("delta").partitionBy("edate").saveAsTable("scattered")
    table.adopt("20240101")
    assert change(table, rows, "id >= 950", "20240102") == 10
    assert change(table, rows, "id >= 950", "20240103") == 1
