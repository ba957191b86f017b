"""Tables that the last release wrote open and go on, and an unchanged row gets no new version."""

import json

import pytest

from tests.support.drops import put
from tests.support.frames import assert_rows, assert_same, frame
from tests.support.marks import slow_on_delta
from tests.support.messages import NOON, maxwell

pytestmark = pytest.mark.ci
FINGERPRINT = "__zipper_fingerprint"  # the column's name in the files
DERIVED = {"current": "is_current", "version": "ver", "surrogate_key": "sk", "start_copy": "updated"}
KEY = "id int, code string, at timestamp, clock timestamp_ntz"
KEY_VALUES = [1, "武汉", "2024-01-01 10:00:00.000001Z", "2024-01-01 10:00:00.123"]
# Facts hold these, for KEY_VALUES on 1, 2 and 3 January 2024.
SURROGATE_KEYS = {
    "string": [
        "d9fe4c6bbe00b371798f940b99c0dadf",
        "7a71d3bbb69cff573563cfa6a4597419",
        "8305165ef43c5c5f2a1bc5a0f72a6000",
    ],
    "bigint": [2287905853361236106, 6786129976742997487, 7622399246073552256],
}


@pytest.fixture
def both(last_release, new_hive_table, spark):
    """One table, through the release and through today's code."""

    def create(**config):
        table = new_hive_table(**config)
        return last_release.ZipperTable.from_config(
            spark, {"table": table.config.table, "keys": ["id"], **config}
        ), table

    return create


@pytest.mark.parametrize("tags", ["'x'", "if(id % 2 = 0, NULL, array('x'))"], ids=["plain", "with NULL arrays"])
def test_table_with_fingerprints_in_its_files(tags, both, last_release, spark, as_if_large, monkeypatch):
    def snapshot(changed):
        return spark.range(6).selectExpr("id", f"if(id < {changed}, 'b', 'a') AS status", f"{tags} AS tags")

    monkeypatch.setattr(last_release.planning.scale, "SMALL_INPUT_BYTES", 0)
    old, table = both()
    old.load(snapshot(0), "2024-01-01")
    old.load(snapshot(1), "2024-01-02")
    assert FINGERPRINT in spark.read.parquet(*old.current().inputFiles()).columns

    result = table.load(snapshot(2), "2024-01-03")

    assert (result.inserted, result.updated, result.unchanged, table.history().count()) == (0, 1, 5, 8)
    for day in range(3):
        assert_same(table.as_of(f"2024-01-0{day + 1}"), snapshot(day))
    assert table.verify(warnings=True) == []


@slow_on_delta
def test_log_with_waiting_events(both, table_format, tmp_path):
    batches = {
        1: ["1,a,I,2024-01-01 09:00", "2,a,I,2024-01-01 09:00", "1,early,U,2024-01-03 00:00:01"],
        2: ["2,b,U,2024-01-02 09:00"],
        3: ["2,late,U,2024-01-02 23:59:59"],
    }
    put(tmp_path, {f"2024010{day}.csv": "\n".join(["id,status,op,at", *rows]) for day, rows in batches.items()})
    source = {"path": f"{tmp_path}/{{date}}.csv", "schema": "id int"}
    old, table = both(format=table_format, time_zone="Asia/Shanghai", source=source, changes={"time_column": "at"})
    assert old.run_backfill("2024-01-01", "2024-01-02").waiting_events == 1

    assert table.run("2024-01-02").changed_dates == []
    assert table.run("2024-01-03").notes == []

    closed = [[1, "a", "20240101", "20240102"], [2, "a", "20240101", "20240101"]]
    assert_rows(table.history(), [*closed, [1, "early", "20240103", "99991231"], [2, "late", "20240102", "99991231"]])
    assert table.verify("2024-01-03") == []


@slow_on_delta
@pytest.mark.parametrize("key_type", SURROGATE_KEYS)
def test_table_with_every_derived_column(key_type, both, table_format, spark):
    def load(table, day, status):
        return table.load(frame(spark, [[*KEY_VALUES, status]], f"{KEY}, status string"), f"2024-01-0{day}")

    derived = {**DERIVED, "surrogate_key": {"column": "sk", "type": key_type}}
    old, table = both(format=table_format, keys=["id", "code", "at", "clock"], derived=derived)
    load(old, 1, "a")
    load(old, 2, "b")

    assert load(table, 2, "b").changed_dates == []
    load(table, 3, "c")

    first, second, third = SURROGATE_KEYS[key_type]
    expected = [["a", "false", 1, first, "20240101"], ["b", "false", 2, second, "20240102"]]
    expected.append(["c", "true", 3, third, "20240103"])
    schema = f"status string, is_current boolean, ver int, sk {key_type}, updated string"
    assert_rows(table.history().select("status", *DERIVED.values()), expected, schema)
    assert table.verify(warnings=True) == []


def test_key_that_a_lock_wait_left_stale_is_mended_by_a_backfill(both, tmp_path):
    def change(key, status, second, position):
        return json.dumps(maxwell({"id": key, "status": status}, ts=NOON + second, position=f"bin.1:{position}"))

    first = [change(1, "stale", 5, 100), change(1, "right", 3, 200), change(2, "a", 5, 300)]
    put(tmp_path, {"20240101.json": "\r\n".join([*first, "", "null"]), "20240102.json": change(2, "late", 9, 400)})
    changes = {"format": "maxwell", "columns": "id int, status string"}
    old, table = both(time_zone="Asia/Shanghai", source={"path": f"{tmp_path}/{{date}}.json"}, changes=changes)
    old.run("2024-01-01")

    table.run("2024-01-02")
    assert_rows(table.current(), [[1, "stale"], [2, "late"]], "id int, status string")
    table.run_backfill("2024-01-01", "2024-01-02")
    assert_rows(table.current(), [[1, "right"], [2, "late"]], "id int, status string")
