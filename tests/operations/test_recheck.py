"""source.wait and source.recheck_days."""

import time
from types import SimpleNamespace

import pytest

from tests.support.drops import put
from tests.support.frames import assert_rows
from tests.support.marks import slow
from zipper_spark import ConfigError, NotArrivedError
from zipper_spark.operations import failures

pytestmark = pytest.mark.ci
CURRENT = "id string, status string"


def test_run_waits_for_its_day_and_then_gives_up(new_hive_table, tmp_path, monkeypatch):
    table = new_hive_table(source={"path": f"{tmp_path}/{{date}}.csv", "wait": "2s"})
    with pytest.raises(NotArrivedError):
        table.run("2024-01-01")

    def arrive(seconds):
        put(tmp_path, {"20240101.csv": "id,status\n1,a"})

    # Not `time.sleep` itself: a thread of Py4J sleeps too, and would write the file again while it is read.
    monkeypatch.setattr(failures, "time", SimpleNamespace(monotonic=time.monotonic, sleep=arrive))
    assert table.run("2024-01-01").inserted == 1


def test_repaired_file_is_loaded_again_once_and_not_after_an_undo(new_hive_table, tmp_path):
    put(tmp_path, {f"2024010{n}.csv": "id,status\n1,a" for n in range(1, 7)})
    table = new_hive_table(source={"path": f"{tmp_path}/{{date}}.csv", "recheck_days": 3})
    table.run_backfill("2024-01-01", "2024-01-03")
    assert list(map(str, table.run("2024-01-04").dates)) == ["2024-01-04"]
    put(tmp_path, {"20240101.csv": "id,status\n1,too old", "20240103.csv": "id,status\n1,b"})

    repairing = table.run("2024-01-05")

    assert list(map(str, repairing.dates)) == ["2024-01-03", "2024-01-05"]
    assert_rows(table.as_of("2024-01-03"), [["1", "b"]], CURRENT)
    table.undo(repairing.seq)
    assert list(map(str, table.run("2024-01-05").dates)) == ["2024-01-05"]
    assert_rows(table.history().select("id", "status"), [["1", "a"]], CURRENT)


@pytest.mark.parametrize("storage", ["STORED AS parquet", *slow("STORED AS textfile", "USING delta")])
@pytest.mark.parametrize("is_joined", [False, True])
def test_repaired_partition(storage, is_joined, new_hive_table, spark):
    name = f"{new_hive_table().config.table.partition('.')[2]}_source"
    spark.sql(f"CREATE TABLE {name} (id string, status string, dt string) {storage} PARTITIONED BY (dt)")
    spark.sql(f"CREATE TABLE {name}_other USING parquet AS SELECT 1 AS n")
    query = f"SELECT id, status FROM {name} CROSS JOIN (SELECT max(n) FROM {name}_other) WHERE dt = '{{date}}'"
    source = {"query": query} if is_joined else {"table": name, "date_column": "dt"}
    table = new_hive_table(source={**source, "recheck_days": 7})

    def night(number):
        spark.sql(f"INSERT INTO {name} PARTITION (dt = '2024010{number}') VALUES ('1', 'a')")
        spark.sql(f"INSERT INTO {name}_other VALUES ({number})")
        return list(map(str, table.run(f"2024010{number}").dates))

    assert [night(1), night(2)] == [["2024-01-01"], ["2024-01-02"]]
    spark.sql(f"INSERT OVERWRITE {name} PARTITION (dt = '20240101') VALUES ('1', 'b')")
    assert night(3) == ["2024-01-01", "2024-01-03"]
    assert_rows(table.as_of("2024-01-01"), [["1", "b"]], CURRENT)


def test_query_whose_files_cannot_be_told_is_refused(new_hive_table):
    table = new_hive_table(source={"query": "SELECT 1 AS id, '{date}' AS status", "recheck_days": 7})
    with pytest.raises(ConfigError, match="cannot tell which files"):
        table.run("2024-01-01")


@pytest.mark.parametrize("changes", [{"order_by": "at"}, {"time_column": "at"}], ids=["untimed", "timed"])
def test_repaired_batch_frees_its_held_event(changes, new_hive_table, tmp_path):
    def deliver(number, event):
        put(tmp_path, {f"2024010{number}.csv": f"id,status,op,at\n{event},2024-01-0{number} 01:00:00"})

    source = {"path": f"{tmp_path}/{{date}}.csv", "recheck_days": 7}
    table = new_hive_table(source=source, changes=changes, time_zone="UTC", bad_rows="hold")
    for number, event in enumerate(["1,a,I", "1,b,", "2,a,I", "3,a,I"], 1):
        deliver(number, event)
    assert table.run_backfill("2024-01-01", "2024-01-03").held == 1
    deliver(2, "1,b,U")

    table.run("2024-01-04")

    assert_rows(table.current(), [["1", "b"], ["2", "a"], ["3", "a"]], CURRENT)
    assert table.rejects().isEmpty()
