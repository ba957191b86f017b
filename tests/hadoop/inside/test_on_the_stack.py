"""These run on whichever file system and metastore test_stacks.py gives them."""

from dataclasses import replace

import pytest

from tests.support.frames import assert_rows, frame
from tests.support.kills import kill_and_recover
from tests.support.storage import stored_table
from zipper_spark.spark import jvm

STORAGE = {
    "parquet": {},
    "orc": {"stored_as": "orc"},
    "overwrite": {"publish": "overwrite"},
    "delta": {"format": "delta"},
}
TEXT = "id string, status string, sdate string, edate string"


@pytest.fixture
def landing(spark, tmp_path):
    """A directory beside the tables."""
    return f"{spark.conf.get('spark.sql.warehouse.dir')}/landing/{tmp_path.name}"


def test_two_days_and_a_correction(new_hive_table, spark):
    table = new_hive_table()
    for date, status in (("2024-01-01", "typo"), ("2024-01-02", "b"), ("2024-01-01", "a")):
        table.load(frame(spark, [[1, status]]), date)
    assert_rows(table.history(), [[1, "a", "20240101", "20240101"], [1, "b", "20240102", "99991231"]])


def test_side_rows(new_hive_table, spark):
    table = new_hive_table(rules={"r": {"check": "status != 'z'", "else": "hold"}})
    table.load(frame(spark, [[1, "a"], [2, "z"]]), "2024-01-01")
    table.undo(table.load(frame(spark, [[1, "typo"], [2, "a"]]), "2024-01-01").seq)
    assert_rows(table.history(), [[1, "a", "20240101", "99991231"]])
    assert_rows(spark.table(table.config.rejects_table).select("id"), [[2]], "id int")

    table.forget([{"id": 2}])

    on_disk = spark.read.schema("id int").option("recursiveFileLookup", "true")
    assert_rows(on_disk.parquet(stored_table(table).ledger.directory("side")).distinct(), [[1]], "id int")


@pytest.mark.parametrize("storage", STORAGE)
def test_main_operations(storage, new_hive_table, landing, spark):
    source = {"path": f"{landing}/{{date}}.csv"}
    table, files = new_hive_table(source=source, grace_hours=0, **STORAGE[storage]), jvm.FileSystem(spark)

    def deliver(day, content):
        files.write(f"{landing}/2024010{day}.csv", content.encode())

    for day, rows in enumerate(["1,a\n2,secret", "1,typo\n2,secret", "1,b", "1,c"], 1):
        deliver(day, f"id,status\n{rows}\n")
    table.run_backfill("2024-01-01", "2024-01-02")
    table.run("2024-01-04", catch_up=True)
    deliver(2, "id,status\n1,a\n2,secret\n")
    table.run("2024-01-02")
    table.rollback("2024-01-04")
    kept = [["1", "a", "20240101", "20240102"], ["1", "b", "20240103", "99991231"]]
    assert_rows(table.history(), [*kept, ["2", "secret", "20240101", "20240102"]], TEXT)

    table.forget([{"id": "2"}])
    assert_rows(table.history(), kept, TEXT)
    if storage != "delta":
        stored = stored_table(table)
        on_disk = [
            path
            for path, *_ in files.glob(f"{stored.description.location}/{{_zipper/*,zipper/*,*=*}}")
            if "part-" in path
        ]
        rows = spark.read.format(table.config.format_options.get("stored_as", "parquet")).load(on_disk)
        assert_rows(rows.select("status"), [["a"], ["b"]], "status string")

    deliver(4, "id,status,tier\n1,b,gold\n")
    table.run("2024-01-04")
    table.views()
    daily = spark.table(f"{table.config.table}_daily").where("dt >= '20240103'").select("tier", "dt")
    assert_rows(daily, [[None, "20240103"], ["gold", "20240104"]], "tier string, dt string")
    assert table.verify("2024-01-04", warnings=True) == []


def test_a_run_number_can_be_claimed_once(new_hive_table, spark):
    table = new_hive_table()
    table.load(frame(spark, [[1, "a"]]), "2024-01-01")
    ledger = stored_table(table).ledger
    assert not ledger.append(replace(ledger.entry(1), run_id="rival"), "rival")


def test_ten_kills(new_hive_table, thrift_metastore, tmp_path):
    kill_and_recover(new_hive_table(), 10, thrift_metastore, tmp_path)
