"""`init` and `adopt` on tables of other shapes, built with plain SQL."""

import re
from typing import NamedTuple

import pytest
import yaml

from tests.support import model
from tests.support.frames import assert_rows, frame, literal
from tests.support.scenario import assert_equals_model
from tests.support.shapes import STATUS, ZONE, as_stored
from tests.support.values import parse
from zipper_spark import TableStateError, ZipperTable, draft_config
from zipper_spark.spark.settings import temporarily

SCHEMA = [("id", "int"), ("status", "string")]
DAYS = {
    "2024-01-29": [[1, "a"], [2, "a"], [3, "a"]],
    "2024-01-30": [[1, "a"], [2, "typo"], [4, "a"]],
    "2024-01-31": [[1, "b"], [2, "a"], [4, "a"]],
    "2024-02-01": [[1, "b"], [2, "b"], [3, "a"]],
    "2024-02-02": [[1, "b"], [2, "b"], [3, "a"]],
    "2024-02-03": [[1, "c"], [3, "a"], [5, "a"]],
}
CORRECTION = {"2024-01-30": [[1, "a"], [2, "a"], [3, "a"], [4, "a"]]}


class Old(NamedTuple):
    shape: dict  # for the expected rows. `init` never sees it
    columns: str  # after id and status: start, end, flag and number
    storage: str
    is_current: str  # the readers' SQL
    holds: str  # with {iso} or {compact} for the day
    more: dict = {}  # further columns, each with its SQL  # noqa: RUF012


def dates(start="start_date", end="end_date", **validity):
    return {"start": start, "end": end, **validity}


ISO, BETWEEN = "yyyy-MM-dd", "'{iso}' BETWEEN start_date AND end_date"
TEXTS = "start_date string, end_date string"
OLD_TABLES = {
    "unpartitioned": Old({"validity": dates(format=ISO)}, TEXTS, "STORED AS ORC", "end_date = '9999-12-31'", BETWEEN),
    "by_status": Old(
        {"validity": dates(format=ISO), "derived": {"current": STATUS}},
        f"{TEXTS}, dp string",
        "STORED AS PARQUET PARTITIONED BY (dp)",
        "dp = 'ACTIVE'",
        BETWEEN,
    ),
    "by_status_and_end": Old(
        {"validity": dates(open_end="4712-12-31", type="date"), "derived": {"current": STATUS}},
        "start_date date, end_date date, dp string",
        "STORED AS ORC PARTITIONED BY (dp, end_date)",
        "dp = 'ACTIVE' AND end_date = '4712-12-31'",
        BETWEEN,
    ),
    "nines_by_month": Old(
        {"validity": dates(format=ISO, open_end="9999-99-99")},
        TEXTS,
        "STORED AS PARQUET PARTITIONED BY (mon)",
        "mon = '9999-99' AND end_date = '9999-99-99'",
        BETWEEN,
        {"mon": "left(end_date, 7)"},
    ),
    "numbers": Old(
        {
            "validity": dates(type="bigint", open_end="99999999"),
            "derived": {"current": {"column": "is_valid", "open": 1, "closed": 0}, "version": "ver"},
        },
        "start_date bigint, end_date bigint, is_valid tinyint, ver smallint",
        "USING parquet PARTITIONED BY (end_date)",
        "is_valid = 1 AND end_date = 99999999",
        "{compact} BETWEEN start_date AND end_date",
    ),
    "kimball": Old(
        {
            "validity": dates("effective_date", type="date", open_end="none", interval="half_open"),
            "derived": {"current": "is_current", "version": "version", "surrogate_key": "customer_key"},
        },
        "effective_date date, end_date date, is_current boolean, version int",
        "USING delta",
        "is_current",
        "effective_date <= '{iso}' AND (end_date IS NULL OR end_date > '{iso}')",
        {"customer_key": "bigint(row_number() OVER (ORDER BY effective_date, id))"},
    ),
    "dbt": Old(
        {
            "validity": dates("dbt_valid_from", "dbt_valid_to", type="timestamp", open_end="none"),
            "derived": {"surrogate_key": "dbt_scd_id", "start_copy": "dbt_updated_at"},
            "time_zone": ZONE,
        },
        "dbt_valid_from timestamp, dbt_valid_to timestamp",
        "USING delta",
        "dbt_valid_to IS NULL",
        "dbt_valid_from <= '{iso} 12:00' AND coalesce(dbt_valid_to > '{iso} 12:00', true)",
        {"dbt_scd_id": "md5(concat(id, '|', dbt_valid_from))", "dbt_updated_at": "dbt_valid_from"},
    ),
    "timestamps_by_flag": Old(
        {
            "validity": dates("valid_from", "valid_to", type="timestamp"),
            "derived": {"current": {"column": "flag", "open": "Y", "closed": "N"}},
            "time_zone": ZONE,
        },
        "valid_from timestamp, valid_to timestamp, flag string",
        "STORED AS PARQUET PARTITIONED BY (flag)",
        "flag = 'Y' AND valid_to = '9999-12-31 00:00:00'",
        "valid_from <= '{iso} 12:00' AND valid_to > '{iso} 12:00'",
    ),
    "text_times": Old(
        {"validity": dates(format=f"{ISO} HH:mm:ss", open_end="none"), "time_zone": ZONE},
        TEXTS,
        "USING delta PARTITIONED BY (dt)",
        "dt = '99991231' AND end_date IS NULL",
        "start_date <= '{iso} 12' AND coalesce(end_date > '{iso} 12', true)",
        {"dt": "coalesce(replace(left(end_date, 10), '-'), '99991231')"},
    ),
}


@pytest.fixture(autouse=True)
def local_time(spark):
    with temporarily(spark, {"spark.sql.session.timeZone": ZONE}):
        yield


def build(spark, name, old, days=3):
    """Returns the model of what it holds."""
    reference, columns = model.Table(["id"]), [*SCHEMA, *parse(old.columns)]
    for day in list(DAYS)[:days]:
        reference.load(day, SCHEMA, DAYS[day])
    rows = (map(literal, row, (type_ for _, type_ in columns)) for row in as_stored(reference.history(), old.shape))
    values = ", ".join(f"({', '.join(row)})" for row in rows)
    selected = ", ".join(["*", *(f"{value} AS {column}" for column, value in old.more.items())])
    with temporarily(spark, {"hive.exec.dynamic.partition.mode": "nonstrict"}):
        query = f"SELECT {selected} FROM VALUES {values} AS t({', '.join(column for column, _ in columns)})"
        spark.sql(f"CREATE TABLE {name} {old.storage} AS {query}")
    return reference


def cases():
    for name in OLD_TABLES:
        publish = "overwrite" if name in ("unpartitioned", "nines_by_month") else "repoint"
        yield pytest.param(name, publish, marks=pytest.mark.ci if name == "by_status" else pytest.mark.slow)
    yield pytest.param("unpartitioned", "repoint", marks=pytest.mark.slow)
    yield pytest.param("by_status_and_end", "overwrite", marks=pytest.mark.slow)


@pytest.mark.parametrize(("name", "publish"), list(cases()))
def test_init_adopt_load_and_correct(name, publish, spark, zipper, tmp_path):
    old, table_name, config = OLD_TABLES[name], f"{name}_{publish}", tmp_path / "t.yaml"
    reference = build(spark, table_name, old)

    printed = zipper(f"init {table_name} --out t.yaml").out
    config.write_text(config.read_text().replace(f"# publish: {publish}", f"publish: {publish}"))
    assert "Warning" not in zipper(re.search("`zipper-spark (adopt t.yaml --last-date 2024-01-31)`", printed)[1]).out
    table = ZipperTable.from_config(spark, config)
    surrogate = old.shape.get("derived", {}).get("surrogate_key", "0")
    oldest = f"SELECT id, {surrogate} FROM {table_name} WHERE {old.holds.format(iso='2024-01-29', compact=20240129)}"
    before = sorted(spark.sql(oldest).collect())
    for day, rows in [*list(DAYS.items())[3:], *CORRECTION.items()]:
        table.load(frame(spark, rows), day)
        reference.load(day, SCHEMA, rows)

    reader = f"SELECT id, status FROM {table_name} WHERE "
    for day, rows in {**DAYS, **CORRECTION}.items():
        assert_rows(spark.sql(reader + old.holds.format(iso=day, compact=day.replace("-", ""))), rows, SCHEMA)
    assert_rows(spark.sql(reader + old.is_current), DAYS["2024-02-03"], SCHEMA)
    assert sorted(spark.sql(oldest).collect()) == before
    assert_equals_model(table, reference, old.shape)
    assert table.verify(warnings=True) == []
    if publish == "overwrite":
        stored = spark.sql(f"DESCRIBE EXTENDED {table_name}").where("col_name = 'Location'").first().data_type
        by_path = spark.read.format("orc" if "ORC" in old.storage else "parquet").load(stored)
        assert by_path.count() == table.history().count()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dbt", "timestamps_by_flag"])
def test_init_after_the_first_night(name, spark):
    build(spark, f"young_{name}", OLD_TABLES[name], days=1)
    drafted = yaml.safe_load(draft_config(spark, f"young_{name}"))
    assert (drafted["keys"], drafted["derived"].keys()) == (["id"], OLD_TABLES[name].shape["derived"].keys())
    publish = {"publish": "repoint"} if drafted["format"] == "hive" else {}
    assert ZipperTable.from_config(spark, {**drafted, **publish}).adopt("2024-01-29", dry_run=True).dates


@pytest.mark.slow
def test_contracts_with_null_ends_are_a_source(spark):
    rows = [[1, "2023-01-01", "2023-06-30"], [2, "2023-02-01", None]]
    frame(spark, rows, "id int, start_date date, end_date date").write.saveAsTable("contracts")
    assert yaml.safe_load(draft_config(spark, "contracts"))["source"]["table"] == "contracts"


@pytest.mark.slow
def test_a_flag_that_has_gone_stale_is_refused_and_convert_mends_it(spark, new_hive_table):
    old = OLD_TABLES["by_status"]
    reference = build(spark, "stale", old._replace(storage="USING parquet"))
    spark.sql(
        "CREATE TABLE staler USING parquet AS SELECT id, status, start_date, end_date, "
        "if(id = 3, 'ACTIVE', dp) AS current_flag FROM stale"
    )
    drafted = {**yaml.safe_load(draft_config(spark, "staler")), "publish": "repoint"}
    with pytest.raises(TableStateError, match=r"flag disagrees.*convert"):
        ZipperTable.from_config(spark, drafted).adopt("2024-01-31")
    mended = ZipperTable.from_config(spark, {**drafted, "table": "mended"})
    ZipperTable.from_config(spark, drafted).convert(mended, "2024-01-31")
    assert_equals_model(mended, reference, {**old.shape, "derived": {"current": {**STATUS, "column": "current_flag"}}})
