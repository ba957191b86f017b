"""Every operation on tables of other shapes."""

import datetime as dt

import pytest

from tests.support import model
from tests.support.frames import assert_rows, frame
from tests.support.marks import not_on_iceberg, slow_on_delta
from tests.support.scenario import assert_equals_model
from tests.support.shapes import SHAPES
from tests.support.storage import data_files, live_files
from zipper_spark.spark.settings import temporarily

SCHEMA = [("id", "int"), ("status", "string")]
DAYS = {
    "2024-01-30": [[1, "a"], [2, "a"], [3, "a"]],
    "2024-01-31": [[1, "a"], [2, "typo"], [4, "a"]],
    "2024-02-01": [[1, "b"], [2, "a"], [4, "a"]],
    "2024-02-02": [[1, "b"], [2, "b"], [3, "a"]],
}
CORRECTED = {**DAYS, "2024-01-31": [[1, "a"], [2, "a"], [4, "a"]]}


def cases():
    for name in SHAPES:
        for table_format in ("hive", "delta"):
            is_in_ci = (name, table_format) == ("by_flag_and_end", "hive")
            yield pytest.param(name, table_format, marks=pytest.mark.ci if is_in_ci else pytest.mark.slow)


@pytest.mark.parametrize(("name", "table_format"), list(cases()))
def test_load_correct_read_and_erase(name, table_format, new_table, spark):
    table, reference = new_table(**SHAPES[name], grace_hours=0), model.Table(["id"])
    for day, rows in [*DAYS.items(), ("2024-01-31", CORRECTED["2024-01-31"])]:
        table.load(frame(spark, rows), day)
        reference.load(day, SCHEMA, rows)
    assert_equals_model(table, reference, SHAPES[name])

    _, daily = table.views()
    by_day = [[*row, day.replace("-", "")] for day, rows in CORRECTED.items() for row in rows]
    assert_rows(spark.table(daily), by_day, "id int, status string, dt string")
    assert_rows(spark.table(f"{table.config.table}_current"), DAYS["2024-02-02"], SCHEMA)
    assert_rows(table.as_of("2024-01-31"), CORRECTED["2024-01-31"], SCHEMA)
    assert_rows(table.as_of("2024-02-01 00:00"), DAYS["2024-02-01"], SCHEMA)
    changes = [[2, "b", "update"], [3, "a", "insert"], [4, "a", "delete"]]
    assert_rows(table.changes("2024-02-02"), changes, "id int, status string, change string")
    assert [row.id for row in table.diff("2024-01-31", "2024-02-01").collect()] == [1]
    status = table.status()
    assert (status.versions, status.open_rows, status.last_date) == (7, 3, dt.date(2024, 2, 2))
    assert "<svg" in table.report([{"id": 1}])

    table.rollback("2024-02-02")
    assert table.forget([{"id": 4}]).erased_versions == 1
    reference.rollback("2024-02-02")
    for day in reference.days.values():
        day.state.pop(model.canon([4]), None)
    assert_equals_model(table, reference, SHAPES[name])
    assert table.verify(warnings=True) == []
    if table_format == "hive":
        assert spark.read.parquet(*map(str, data_files(table))).count() == table.history().count()


@slow_on_delta
@pytest.mark.ci
def test_an_order_keeps_each_state_of_its_day_and_facts_get_its_surrogate_key(new_table, spark):
    shape = {**SHAPES["derived"], "validity": {"type": "timestamp", "grain": "event"}, "time_zone": "Asia/Shanghai"}
    table = new_table(**shape, changes={"time_column": "at"})
    states = {"placed": "08:00:00", "paid": "08:00:30.5", "shipped": "17:00:00"}
    events = [[1, state, "U", n, f"2024-01-01 {time}"] for n, (state, time) in enumerate(states.items())]

    result = table.load_changes(
        frame(spark, events, "id int, status string, op string, seq int, at string"), "20240101"
    )

    assert (result.inserted, result.updated) == (1, 0)
    versions = table.history().orderBy("sdate").collect()
    assert [(v.status, v.version_no, v.is_current) for v in versions] == [
        ("placed", 1, False),
        ("paid", 2, False),
        ("shipped", 3, True),
    ]
    asked = ["2024-01-01 07:59", "2024-01-01 08:00:30", "2024-01-01T00:00:30.5Z", "2024-01-01"]
    joined = table.join_as_of(frame(spark, [[1, when] for when in asked], "id int, dt string"))
    assert {row.dt: row.sk for row in joined.collect()} == dict(zip(asked, [None, *(v.sk for v in versions)]))
    assert [[row.status for row in table.as_of(when).collect()] for when in asked] == [[], *([s] for s in states)]
    assert [(row.old, row.new) for row in table.diff(asked[1], asked[2]).collect()] == [("placed", "paid")]


@pytest.mark.slow
@not_on_iceberg
def test_what_a_night_rewrites_without_partitions(new_table, table_format, spark):
    table = new_table(partition_by=[])
    with temporarily(spark, {"spark.sql.files.maxRecordsPerFile": "10"}):
        table.load(spark.range(40, numPartitions=1).selectExpr("id", "'a' AS status"), "2024-01-01")
    before = live_files(table.history())

    result = table.load(spark.range(40).selectExpr("id", "if(id = 7, 'b', 'a') AS status"), "2024-01-02")

    assert (len(before), len(before & live_files(table.history()))) == (4, 3 if table_format == "delta" else 0)
    assert ("rewritten whole" in " ".join(result.notes)) == (table_format == "hive")


@pytest.mark.slow
@pytest.mark.parametrize("partition_by", [["is_current"], ["is_current", "edate"]], ids="-".join)
def test_a_run_that_writes_only_where_a_boolean_flag_is_false(partition_by, new_hive_table, spark):
    table = new_hive_table(format="delta", derived={"current": "is_current"}, partition_by=partition_by)
    table.load(frame(spark, [[1, "a"]]), "2024-01-02")
    table.load(frame(spark, [[2, "a"]]), "2024-01-01")
    assert sorted(table.history().select("id", "is_current").collect()) == [(1, True), (2, False)]
