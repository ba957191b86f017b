"""The point-in-time join, the views, diff and the report."""

import datetime as dt
import json
import re

import pytest

from tests.support.frames import assert_rows, frame
from tests.support.scenario import CONVENTIONS
from tests.support.storage import live_files
from zipper_spark import ConfigError, ZipperTable
from zipper_spark.model.dates import days_between

SCHEMA = "id int, status string, tier int"
SCRIPT = "<script>alert(1)</script>"
DAYS = {
    "20240101": [[1, "a", 1], [2, "a", None], [None, "a", 1]],
    "20240102": [[1, SCRIPT, 1], [3, "a", 1], [None, "a", 1]],
    "20240105": [[1, "b", None], [2, "a", None], [3, "a", 1], [None, "a", 1]],
}


@pytest.fixture(scope="module", params=["hive", pytest.param("delta", marks=pytest.mark.ci)])
def config(request):
    validity = CONVENTIONS["oracle" if request.param == "delta" else "default"]
    return {"table": f"reading.{request.param}", "format": request.param, "keys": ["id"], "validity": validity}


@pytest.fixture(scope="module")
def table(spark, config):
    table = ZipperTable.from_config(spark, config)
    table.backfill(frame(spark, [[*row, day] for day, rows in DAYS.items() for row in rows], f"{SCHEMA}, dt string"))
    return table


@pytest.fixture
def command(zipper, table, config, tmp_path):
    (tmp_path / "t.yaml").write_text(json.dumps(config))
    return lambda name, options="", **more: zipper(f"{name} t.yaml {options}", **more)


def test_join_keeps_each_fact_once(table, spark):
    expected = [
        [1, "2024-01-01", "paid", "a", 1],
        [1, "2024-01-01", "paid", "a", 1],
        [1, "20240104", "paid", SCRIPT, 1],
        [1, "2024-01-05 10:00:00", "paid", "b", None],
        [1, "2023-12-31", "paid", None, None],
        [1, None, "paid", None, None],
        [2, "2024-01-02", "paid", None, None],
        [9, "2024-01-02", "paid", None, None],
        [None, "2024-01-02", "paid", "a", 1],
    ]
    schema = "buyer bigint, day string, status string"
    facts = frame(spark, [row[:3] for row in expected], schema)
    joined = table.join_as_of(facts, on={"buyer": "id"}, date_column="day")
    assert_rows(joined, expected, f"{schema}, status_history string, tier int")
    with pytest.raises(ConfigError, match="one column for each key"):
        table.join_as_of(facts, on=["buyer", "status"], date_column="day")
    with pytest.raises(Exception, match="no date"):
        table.join_as_of(facts, on="buyer", date_column="status").collect()


def test_views_show_the_loaded_days(command, config, spark):
    command("views")
    expected = [[*row, day] for day, rows in DAYS.items() for row in rows]
    assert_rows(spark.table(f"{config['table']}_daily"), expected, f"{SCHEMA}, dt string")
    assert_rows(spark.table(f"{config['table']}_current"), DAYS["20240105"], SCHEMA)
    assert "did not make it" in command("views", f"--current {config['table']}", expect=2).err


@pytest.mark.slow
def test_views_follow_later_loads_and_rollbacks(new_hive_table, spark):
    table = new_hive_table()
    table.load(frame(spark, [[1, "a"]]), "2024-01-01")
    _, daily = table.views()
    for day in ("2024-01-02", "2024-01-03"):
        table.load(frame(spark, [[1, "a"]]), day)
    table.rollback("2024-01-02")
    table.load(frame(spark, [[1, "b"]]), "2024-01-03")
    assert_rows(spark.table(daily), [[1, "a", "20240101"], [1, "b", "20240103"]], "id int, status string, dt string")


@pytest.mark.ci
def test_daily_view_reads_only_the_months_that_it_needs_and_can_show_every_day(new_hive_table, spark):
    table, this_month = new_hive_table(), dt.date.today().replace(day=1)
    days = [this_month + dt.timedelta(days=offset) for offset in (-100, -70, -40, -2, 0, 40)]
    table.load(frame(spark, [[1, str(days[0])]]), days[0])
    _, daily = table.views()
    _, every_day = table.views(daily=f"{daily}_all", every_day=True)
    table.backfill(frame(spark, [[1, str(day), day] for day in days[1:]], "id int, status string, dt date"), force=True)

    def shown(dates):
        return [[1, str(max(day for day in days if day <= date)), f"{date:%Y%m%d}"] for date in dates]

    assert_rows(spark.table(daily), shown(days), "id int, status string, dt string")
    assert_rows(spark.table(every_day), shown(days_between(days[0], days[-1])), "id int, status string, dt string")
    for file in live_files(table.history().where(f"edate < '{days[2]:%Y%m}'")):
        file.write_text("a read of this file would fail")
    assert_rows(
        spark.table(daily).where(f"dt = '{days[3]:%Y%m%d}'"), shown(days[3:4]), "id int, status string, dt string"
    )


def test_diff(command):
    assert command("diff", "--from 20240101 --to 20240105 --output csv").out.splitlines() == [
        "id,change,column,old,new",
        "1,changed,status,a,b",
        "1,changed,tier,1,",
        "3,added,,,",
    ]
    assert "removed" in command("diff", "--from 20240101 --to 20240102 --key id=2").out


def test_report_is_one_page_with_values_escaped(command, tmp_path):
    command("report", "--out page.html --key id=1")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "&lt;script&gt;alert(1)" in page and "<script" not in page
    assert "2024-01-03 to 2024-01-04" in page
    assert not re.search(r"src=|href=|url\(", page)


@pytest.mark.ci
def test_report_spreads_date_labels_along_its_chart(new_hive_table, spark):
    table = new_hive_table()
    table.backfill(spark.range(20).selectExpr("1 AS id", "id AS tier", "date_add(DATE'2024-01-01', int(id)) AS dt"))
    assert re.findall(r">2024-01-(\d\d)</text>", table.report()) == ["02", "05", "08", "11", "14", "17", "20"]
