"""Tables and queries as sources: `run` and `backfill` read them alike, and as they are now."""

import shutil

import pytest

from tests.support.drops import assert_delivers, delivered, put
from tests.support.frames import assert_rows, assert_same, frame
from zipper_spark import SourceError
from zipper_spark.spark.settings import temporarily

CURRENT = "id int, status string"


def run_both_ways(new_hive_table, source):
    daily, filled = (new_hive_table(source=source) for _ in range(2))
    daily.run("2024-01-01")
    daily.run("2024-01-02")
    result = filled.run_backfill("2024-01-01", "2024-01-03")
    assert_same(filled.history(), daily.history())
    assert [str(dates) for dates in result.missing_dates] == ["2024-01-03"]
    return filled.history()


@pytest.mark.slow
def test_query_with_a_date_is_filtered_by_the_date_column(new_hive_table):
    rows = "VALUES (1, 'a', '20240101'), (2, 'a', '20240102') AS t(id, status, dt)"
    history = run_both_ways(
        new_hive_table, {"query": f"SELECT * FROM {rows} WHERE dt <= '{{date}}'", "date_column": "dt"}
    )
    assert_rows(history, [[1, "a", "20240101", "20240101"], [2, "a", "20240102", "99991231"]])


@pytest.mark.slow
def test_days_of_a_query_are_matched_by_column_name(new_hive_table, spark):
    spark.sql("SELECT 1 id, 'Ann' name, 'Wuhan' city").createOrReplaceTempView("shard_20240101")
    spark.sql("SELECT 1 id, 'Wuhan' city, 'Ann' name").createOrReplaceTempView("shard_20240102")
    history = run_both_ways(new_hive_table, {"query": "SELECT * FROM shard_{date}"})
    expected = [[1, "Ann", "Wuhan", "20240101", "99991231"]]
    assert_rows(history, expected, "id int, name string, city string, sdate string, edate string")


@pytest.mark.ci
def test_every_spelling_of_a_day_is_that_day(new_hive_table):
    rows = "(1, '20240101'), (2, '2024-01-01'), (3, ' 20240101'), (4, '20240101 '), (1, '2024-01-02')"
    history = run_both_ways(new_hive_table, {"query": f"VALUES {rows} AS t(id, dt)", "date_column": "dt"})
    expected = [[1, "20240101", "99991231"], *([key, "20240101", "20240101"] for key in (2, 3, 4))]
    assert_rows(history, expected, "id int, sdate string, edate string")


@pytest.mark.slow
@pytest.mark.parametrize("through", ["table", "view"])
def test_query_sees_files_that_came_after_its_last_run(new_hive_table, spark, tmp_path, through):
    for key, folder in enumerate(("source", "late")):
        frame(spark, [[key, "a"]]).write.parquet(str(tmp_path / folder))
    name = f"listed_{through}"
    if through == "table":
        spark.sql(f"CREATE TABLE {name} ({CURRENT}) STORED AS PARQUET LOCATION '{tmp_path}/source'")
    else:
        spark.read.parquet(f"{tmp_path}/source").createOrReplaceTempView(name)
    table = new_hive_table(source={"query": f"SELECT s.* FROM range(1), {name} s"})
    table.run("2024-01-01")
    shutil.copy(next((tmp_path / "late").glob("part-*")), tmp_path / "source" / "late.parquet")

    table.run("2024-01-02")

    assert_rows(table.current(), [[0, "a"], [1, "a"]], CURRENT)


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ("timestamp('0000-00-00 00:00:00')", "0000-00-00"),
        ("int(concat(id, 'x'))", "'0x'"),
        ("1 / id", "Division by zero"),
        ("assert_true(id > 0, 'no such account') IS NULL", "no such account"),
    ],
)
def test_value_that_the_query_cannot_compute_is_bad_input(new_hive_table, spark, value, shown):
    table = new_hive_table(source={"query": f"SELECT id, {value} AS v FROM range(1)"})
    with temporarily(spark, {"spark.sql.ansi.enabled": "true"}), pytest.raises(SourceError, match=shown):
        table.run("2024-01-01")


@pytest.mark.slow
def test_source_without_dates_on_an_older_date(new_hive_table):
    source = {"query": "SELECT 1 id"}
    table = new_hive_table(source=source)
    live = new_hive_table(table=table.config.table, source={**source, "live": True})
    assert live.run("2024-01-02").notes == live.run("2024-01-02").notes == []
    with pytest.raises(SourceError, match="`live`"):
        live.run("2024-01-01")
    with pytest.raises(SourceError, match="`live`"):
        live.run("2024-01-01", force=True)
    assert table.run("2024-01-01", force=True).inserted == 1


@pytest.mark.ci
def test_reads_do_not_depend_on_the_sessions_parser(new_hive_table, spark):
    table = new_hive_table()
    table.load(frame(spark, [[1, "a"], [2, "a"]]), "2024-01-01")
    table.load(frame(spark, [[1, "a"]]), "2024-01-02")
    facts = frame(spark, [[1, "20240101"]], "id int, dt string")
    parser = {f"spark.sql.parser.{name}": "true" for name in ("escapedStringLiterals", "quotedRegexColumnNames")}

    with temporarily(spark, parser):
        assert [row.change for row in table.changes("2024-01-02").collect()] == ["delete"]
        assert [row.change for row in table.diff("2024-01-01", "2024-01-02").collect()] == ["removed"]
        assert table.join_as_of(facts).first().status == "a"
        assert table.as_of("2024-01-01").count() == 2


@pytest.mark.ci
def test_query_on_a_path_sees_new_files(new_hive_table, tmp_path):
    table = new_hive_table(source={"query": f"SELECT value AS id FROM text.`{tmp_path}`"})
    for names in (["a"], ["a", "b"]):
        put(tmp_path, {name: name for name in names})
        assert_delivers(delivered(table), [[name] for name in names], "id string")
