"""Erased keys stay erased, whatever is loaded afterwards."""

import datetime as dt
from decimal import Decimal

import pytest

from tests.support.drops import put
from tests.support.frames import assert_rows, frame
from tests.support.marks import slow_on_delta
from zipper_spark import TableStateError
from zipper_spark.config.reading import load_config
from zipper_spark.history.erased_keys import hashes_of
from zipper_spark.history.layout import Layout
from zipper_spark.model.schema import Schema

TODAY = dt.date.today()
BOTH = [[1, "a"], [2, "secret"]]


def ids(table):
    return sorted({str(row.id) for row in table.history().collect()})


@pytest.mark.ci
@slow_on_delta
def test_reloads_leave_the_key_out_until_the_day_after(new_table, spark):
    table, rows = new_table(), frame(spark, BOTH)
    table.load(rows, "2024-01-02")
    table.forget([{"id": 2}])

    results = [table.load(rows, date) for date in ("2024-01-01", TODAY)]

    assert ([result.erased_rows for result in results], ids(table)) == ([1, 1], ["1"])
    returned = table.load(rows, TODAY + dt.timedelta(days=1))
    assert (returned.erased_rows, returned.inserted) == (0, 1)


@pytest.mark.ci
def test_for_good_through_alter_convert_and_the_fast_plan(new_hive_table, spark, as_if_large):
    table, copy = new_hive_table(), new_hive_table()
    table.load(frame(spark, BOTH), "2024-01-01")
    table.forget([{"id": 2}], for_good=True)
    table.forget([{"id": 3}])
    table.alter({"id": "bigint"})
    table.convert(copy, types={"id": "string"})

    rows = [[1, "b"], [2, "secret"], [3, "new"]]
    assert table.load(frame(spark, rows), "2024-01-02").erased_rows == 2
    assert copy.load(frame(spark, rows, "id string, status string"), TODAY + dt.timedelta(days=1)).erased_rows == 1
    assert (ids(table), ids(copy)) == (["1"], ["1", "3"])


@pytest.mark.slow
def test_replay_rollback_and_verify_of_a_log(new_hive_table, tmp_path):
    batches = {
        1: ["I,2024-01-01 09:00,1", "I,2024-01-01 09:00,2"],
        2: ["I,2024-01-02 09:00,3", "U,2024-01-02 10:00,2"],
        3: ["D,2024-01-01 23:00,1"],
    }
    put(tmp_path, {f"2024010{day}.csv": "\n".join(["op,at,id", *rows]) for day, rows in batches.items()})
    table = new_hive_table(time_zone="UTC", changes={"time_column": "at"}, source={"path": f"{tmp_path}/{{date}}.csv"})
    table.run_backfill("2024-01-01", "2024-01-03")
    table.forget([{"id": "2"}])

    table.rollback("2024-01-03")
    assert table.run("2024-01-01").erased_rows == 1

    assert ids(table) == ["1", "3"]
    assert table.verify("2024-01-02") == []


@pytest.mark.ci
def test_forget_fails_while_a_former_directory_holds_the_key(new_hive_table, spark, tmp_path):
    table = new_hive_table(publish="repoint")
    name = table.config.table
    spark.sql("CREATE DATABASE IF NOT EXISTS dw")
    spark.sql(
        f"CREATE TABLE {name} (id int, status string, sdate string) PARTITIONED BY (edate string) STORED AS PARQUET"
    )
    frame(spark, BOTH).selectExpr("*", "'20240101' AS sdate").write.parquet(f"{tmp_path}/elsewhere")
    spark.sql(f"ALTER TABLE {name} ADD PARTITION (edate = '99991231') LOCATION '{tmp_path}/elsewhere'")
    table.adopt("2024-01-01")

    with pytest.raises(TableStateError, match=r"still hold them.*elsewhere"):
        table.forget([{"id": 2}])

    assert_rows(table.current(), BOTH[:1], "id int, status string")
    assert any("elsewhere" in note for note in table.forget([{"id": 9}]).notes)


def test_hash_of_a_key_is_pinned_and_survives_widening(spark):
    def hashes(type_, values):
        rows = frame(spark, [[value] for value in values], f"id {type_}")
        layout = Layout(Schema(rows.schema), load_config({"table": "t", "keys": ["id"]}))
        return [row.hash for row in hashes_of(layout.pack(rows), layout, "salt", TODAY).collect()]

    numbers = ["0", "100", "-0.5", "0.00000001", "10.05", None]
    decimals = [number and Decimal(number) for number in numbers]
    assert hashes("decimal(12,8)", decimals) == hashes("decimal(38,20)", decimals) == hashes("string", numbers)
    assert hashes("decimal(2,2)", [Decimal("-0.5"), Decimal(0)]) == hashes("string", ["-0.5", "0"])
    assert hashes("int", [100]) == hashes("string", ["100"]) == ["400e3985c508936b591d8e5bd9c3afa8"]
