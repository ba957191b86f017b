"""Two runs on one table, and writers that are not runs."""

import pytest

from tests.support.chaos import Chaos
from tests.support.driver import Driver
from tests.support.frames import frame
from tests.support.marks import slow_on_delta
from tests.support.storage import root_of
from zipper_spark import ConcurrentRunError, TableStateError
from zipper_spark.storage.delta.transaction import DeltaTransaction
from zipper_spark.storage.hive import publish
from zipper_spark.storage.hive.transaction import HiveTransaction
from zipper_spark.storage.iceberg.transaction import IcebergTransaction

TRANSACTIONS = {"hive": HiveTransaction, "delta": DeltaTransaction, "iceberg": IcebergTransaction}


@pytest.mark.parametrize("rounds", [pytest.param(1, marks=pytest.mark.ci), pytest.param(5, marks=pytest.mark.slow)])
@slow_on_delta
def test_two_drivers(rounds, new_table, table_format, thrift_metastore, tmp_path):
    """Both plan against the same state and are let go together, so that they always collide."""
    chaos = Chaos(new_table())
    transaction = TRANSACTIONS[table_format]
    commit = f"{transaction.__module__}.{transaction.__name__}.commit"
    drivers = [Driver(tmp_path / name, thrift_metastore, table_format == "delta") for name in "ab"]
    try:
        for driver in drivers:
            driver.read_until("ready")
        for gap in [0] * rounds + [1] * rounds:
            steps = [{"op": "load", "date": chaos.day(offset), "rows": chaos.rows()} for offset in (1, 1 + gap)]
            for number, (driver, step) in enumerate(zip(drivers, steps)):
                driver.send(chaos.command_line(step, tmp_path / f"{number}.yaml"), pause_before=commit)
            for driver in drivers:
                driver.read_until("paused")
            for driver in drivers:
                driver.resume()
            reports = [driver.report() for driver in drivers]
            codes = [code for code, _ in reports]
            assert sorted(codes) == [0, 4], reports
            chaos.committed(steps[codes.index(0)])
            chaos.assert_equal()
    finally:
        for driver in drivers:
            driver.kill()
    chaos.assert_settled()


def before_first_call(monkeypatch, owner, method, action):
    original = getattr(owner, method)

    def interleaved(*arguments):
        monkeypatch.setattr(owner, method, original)
        action()
        return original(*arguments)

    monkeypatch.setattr(owner, method, interleaved)


@pytest.mark.ci
def test_run_that_is_overtaken_before_its_commit_loses(new_table, table_format, monkeypatch):
    chaos = Chaos(new_table())
    slow, rival = chaos.draw("daily"), chaos.draw("correction")
    before_first_call(monkeypatch, TRANSACTIONS[table_format], "commit", lambda: chaos.run(rival))
    with pytest.raises(ConcurrentRunError):
        chaos.apply(slow)
    chaos.assert_settled()


@pytest.mark.ci
def test_run_that_pauses_before_its_publish_does_not_undo_a_later_one(new_hive_table, monkeypatch):
    chaos = Chaos(new_hive_table())
    slow = chaos.draw("daily")
    chaos.committed(slow)
    before_first_call(monkeypatch, publish, "publish", lambda: chaos.run(chaos.draw("daily")))
    chaos.apply(slow)
    chaos.assert_settled()


@pytest.mark.ci
def test_foreign_write_is_refused_until_the_table_is_adopted(new_table, spark):
    table = new_table()
    table.load(frame(spark, [[1, "a"]]), "2024-01-01")
    spark.sql(f"INSERT INTO {table.config.table} VALUES (2, 'by hand', '20240101', '99991231')")

    with pytest.raises(TableStateError, match="adopt CONFIG --last-date"):
        table.load(frame(spark, [[1, "a"]]), "2024-01-02")
    table.adopt("2024-01-01")
    result = table.load(frame(spark, [[1, "a"]]), "2024-01-02")

    assert (result.deleted, result.unchanged) == (1, 1)
    assert table.verify() == []


@pytest.mark.ci
def test_hive_partitions_that_someone_adds_or_moves_are_noticed(new_hive_table, spark, tmp_path):
    table, rows = new_hive_table(), frame(spark, [[1, "a"]])
    table.load(rows, "2024-01-01")
    spark.sql(f"ALTER TABLE {table.config.table} ADD PARTITION (edate = '20231231')")
    with pytest.raises(TableStateError, match=r"added or dropped \(added: 20231231\)"):
        table.load(rows, "2024-01-02")
    spark.sql(f"ALTER TABLE {table.config.table} DROP PARTITION (edate = '20231231')")
    spark.sql(f"ALTER TABLE {table.config.table} PARTITION (edate = '99991231') SET LOCATION '{tmp_path}'")
    with pytest.raises(TableStateError, match="was moved"):
        table.load(rows, "2024-01-02")


@pytest.mark.slow
@pytest.mark.parametrize("table_format", ["delta"])
def test_optimize_and_vacuum_are_no_foreign_writes(new_table, spark):
    table = new_table(deletion_vectors=True)
    rows = [[key, "a"] for key in range(9)]
    table.load(frame(spark, rows), "2024-01-01")
    table.load(frame(spark, [*rows[2:], [1, "b"]]), "2024-01-02")
    spark.sql(f"OPTIMIZE {table.config.table} WHERE edate = '99991231'")
    spark.sql(f"VACUUM {table.config.table}")

    result = table.load(frame(spark, rows), "2024-01-03")

    operations = [row.operation for row in spark.sql(f"DESCRIBE HISTORY {table.config.table}").collect()]
    assert operations[0] == "MERGE" and "OPTIMIZE" in operations and "VACUUM END" in operations
    assert (result.inserted, result.updated, result.unchanged) == (1, 1, 7)
    assert table.verify() == []


@pytest.mark.slow
@pytest.mark.parametrize("table_format", ["delta"])
@pytest.mark.parametrize("keeps_rows", [True, False])
def test_commit_that_has_expired_from_deltas_log(keeps_rows, new_table, spark):
    table, rows = new_table(), frame(spark, [[1, "a"], [2, "a"]])
    name = table.config.table
    table.load(rows, "2024-01-01")
    spark.sql(f"ALTER TABLE {name} SET TBLPROPERTIES ('delta.checkpointInterval' = 1)")
    spark.sql(f"ALTER TABLE {name} SET TBLPROPERTIES ('a' = 1)" if keeps_rows else f"DELETE FROM {name} WHERE id = 2")
    spark.sql(f"ALTER TABLE {name} SET TBLPROPERTIES ('b' = 1)")
    log = sorted((root_of(table) / "_delta_log").glob("0*"))
    for file in log:
        if file.name[:20] != log[-1].name[:20]:  # as Delta's own clean-up would, after 30 days
            file.unlink()

    with pytest.raises(TableStateError, match=r"expired from its log.*adopt CONFIG --last-date 2024-01-01"):
        table.load(rows, "2024-01-02")
    table.adopt("2024-01-01")
    assert table.load(rows, "2024-01-02").inserted == (0 if keeps_rows else 1)


@pytest.mark.ci
def test_run_of_an_earlier_ledger_is_no_rival(new_hive_table, spark, monkeypatch):
    """Its seq is the one that the run after `adopt` takes."""

    def fail(*_):
        raise OSError("the disk is full")

    table = new_hive_table(format="delta")
    for day, status in enumerate("ab", 1):
        table.load(frame(spark, [[1, status]]), f"2024-01-0{day}")
    spark.sql(f"DROP TABLE {table.config.ledger}")
    table.adopt("2024-01-02")
    monkeypatch.setattr("zipper_spark.storage.delta.writing.rewrite", fail)
    monkeypatch.setattr("zipper_spark.storage.delta.writing.merge", fail)

    with pytest.raises(OSError, match="the disk is full"):
        table.load(frame(spark, [[1, "c"]]), "2024-01-03")
