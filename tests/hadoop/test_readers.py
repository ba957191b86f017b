"""The Hive engine and Trino read our tables and views, and get our rows."""

import json

import pytest

from tests.support.catalogs import VARIABLE, hive_catalog, spark_with_iceberg
from tests.support.driver import Driver

pytestmark = pytest.mark.hadoop
STORAGE = {
    "in_parquet": {},
    "in_orc": {"stored_as": "orc", "validity": {"type": "date", "interval": "half_open"}},
    "by_overwrite": {"publish": "overwrite", "validity": {"type": "int"}},
    "in_delta": {"format": "delta"},
    "unpartitioned": {"partition_by": [], "validity": {"type": "timestamp", "open_end": "none"}, "time_zone": "UTC"},
    "by_flag": {"derived": {"current": "is_current"}, "partition_by": ["is_current"], "stored_as": "orc"},
}
ROW = "{} AS id, CAST({} AS decimal(6,4)) AS price, TIMESTAMP'2023-05-06 07:08:09.123456Z' AS seen, '武汉' AS `order`"
DAYS = {
    "20240101": f"SELECT {ROW.format(1, 1.25)} UNION ALL SELECT {ROW.format(2, -0.0001)}",
    "20240102": f"SELECT {ROW.format(1, 9.99)}",
    "20240104": f"SELECT {ROW.format(1, 1.25)}, DATE'1990-05-06' AS born",
    "20240105": f"SELECT {ROW.format(1, 7.77)}, DATE'1990-05-06' AS born",  # it is rolled back
}
SEEN = "2023-05-06 07:08:09.123456"
FIRST, DELETED = ["1", "1.2500", SEEN, "武汉", None], ["2", "-0.0001", SEEN, "武汉", None]
SECOND, CURRENT = ["1", "9.9900", SEEN, "武汉", None], ["1", "1.2500", SEEN, "武汉", "1990-05-06"]
DAILY = [[*FIRST, "20240101"], [*DELETED, "20240101"], [*SECOND, "20240102"], [*CURRENT, "20240104"]]


@pytest.fixture(scope="module")
def configs(driver, tmp_path_factory):
    folder = tmp_path_factory.mktemp("readers")
    for name, storage in STORAGE.items():
        for date, query in DAYS.items():
            config = {"table": f"readers.{name}", "keys": ["id"], "source": {"query": query}, **storage}
            (folder / f"{name}.yaml").write_text(json.dumps(config))
            driver.run("run", folder / f"{name}.yaml", "--date", date)
        driver.run("rollback", folder / f"{name}.yaml", "--date", "20240105")
        if name != "by_overwrite":
            driver.run("alter", folder / f"{name}.yaml", "--widen", "id=bigint", "--widen", "price=decimal(20,4)")
    return folder


def statements(driver, configs, name, dialect):
    return list(driver.json("views", configs / f"{name}.yaml", "--dialect", dialect)["views"].values())


@pytest.mark.parametrize("name", [name for name in STORAGE if name != "in_delta"])  # Hive has no reader for Delta
def test_hive_engine(name, configs, driver, hive_engine):
    *_, history, current, daily = hive_engine.run(
        *statements(driver, configs, name, "hive"),
        f"SELECT id, price, seen, `order`, born FROM readers.{name}",
        f"SELECT * FROM readers.{name}_current_hive",
        f"SELECT * FROM readers.{name}_daily_hive ORDER BY dt, id",
    )
    assert sorted(history, key=str) == sorted([FIRST, DELETED, SECOND, CURRENT], key=str)
    assert (current, daily) == ([CURRENT], DAILY)


@pytest.mark.parametrize("name", ["unpartitioned", "in_orc"])
def test_values_that_only_a_widened_column_holds(name, configs, driver, hive_engine, trino_client):
    config = {"table": f"readers.wide_{name}", "keys": ["id"], **STORAGE[name]}
    for date, amount in (("20240101", "1"), ("20240102", "2"), ("20240103", f"{2**40}")):
        (configs / "wide.yaml").write_text(json.dumps({**config, "source": {"query": f"SELECT 1 id, {amount} amount"}}))
        if date == "20240103":
            driver.run("alter", configs / "wide.yaml", "--widen", "amount=bigint")
        driver.run("run", configs / "wide.yaml", "--date", date)
    query = f"SELECT count(*), sum(amount) FROM {config['table']}"
    assert hive_engine.run(query)[-1] == [["3", str(2**40 + 3)]]
    assert trino_client.run(query) == [[3, 2**40 + 3]]


def test_files_with_fingerprints(configs, driver, hive_engine, trino_client):
    """Enough rows for the one-pass plan."""
    for date, changed in (("20240101", 0), ("20240102", 10)):
        query = f"SELECT id, int(id < {changed}) AS n FROM range(200000)"
        config = {"table": "readers.large", "keys": ["id"], "source": {"query": query}}
        (configs / "large.yaml").write_text(json.dumps(config))
        driver.run("run", configs / "large.yaml", "--date", date)
    assert trino_client.run("SELECT count(*) FROM readers.large__runs WHERE entry LIKE '%fingerprints%'") == [[1]]
    query = "SELECT * FROM readers.large WHERE id = 7 AND edate = '99991231'"
    assert hive_engine.run(query)[-1] == [["7", "1", "20240102", "99991231"]]
    assert trino_client.run(query) == [[7, 1, "20240102", "99991231"]]


def test_view_of_every_day(configs, driver, hive_engine, trino_client):
    def create(dialect):
        options = ["--dialect", dialect, "--every-day", "--daily", f"readers.every_{dialect}"]
        return driver.json("views", configs / "in_parquet.yaml", *options)["views"][f"readers.every_{dialect}"]

    query = "SELECT id, dt FROM readers.every_{} ORDER BY dt, id".format
    expected = [[1, "20240101"], [2, "20240101"], [1, "20240102"], [1, "20240103"], [1, "20240104"]]
    trino_client.run(create("trino"))
    assert trino_client.run(query("trino")) == expected
    assert hive_engine.run(create("hive"), query("hive"))[-1] == [[str(key), date] for key, date in expected]


def test_trino_reads_iceberg(hive_3, trino_client, tmp_path):
    settings = {**hive_3, **hive_catalog(hive_3["spark.hadoop.hive.metastore.uris"], hive_3["spark.sql.warehouse.dir"])}
    name, path = "iceberg.lake.history", tmp_path / "t.yaml"
    with Driver(tmp_path, settings, False, spark_with_iceberg() / "python", **{VARIABLE: "iceberg-hive"}) as driver:
        for date, query in DAYS.items():
            path.write_text(
                json.dumps({"table": name, "format": "iceberg", "keys": ["id"], "source": {"query": query}})
            )
            driver.run("run", path, "--date", date)
        driver.run("rollback", path, "--date", "20240105")
        driver.run("alter", path, "--widen", "id=bigint", "--widen", "price=decimal(20,4)")
        for statement in driver.json("views", path, "--dialect", "trino")["views"].values():
            trino_client.run(statement)

    def rows(query):
        return [[cell and str(cell).removesuffix(" UTC") for cell in row] for row in trino_client.run(query)]

    assert rows(f'SELECT id, price, seen, "order", born FROM {name} ORDER BY sdate, id') == [
        FIRST,
        DELETED,
        SECOND,
        CURRENT,
    ]
    assert rows(f"SELECT * FROM {name}_daily_trino ORDER BY dt, id") == DAILY


def test_rejects(driver, hive_engine, trino_client, tmp_path):
    rules = {"small": {"check": "id < 2", "else": "hold"}}
    config = {"table": "readers.ruled", "keys": ["id"], "source": {"query": "SELECT id FROM range(3)"}, "rules": rules}
    (tmp_path / "ruled.yaml").write_text(json.dumps(config))
    driver.run("run", tmp_path / "ruled.yaml", "--date", "20240101")
    query = "SELECT * FROM readers.ruled__rejects"
    assert hive_engine.run(query)[-1] == [["small", "2", '{"id":"2"}', "2024-01-01"]]
    assert trino_client.run(query) == [["small", 2, '{"id":"2"}', "2024-01-01"]]


@pytest.mark.parametrize("name", STORAGE)
def test_trino(name, configs, driver, trino_client):
    def rows(query):
        """Trino shows Delta's timestamps with their zone, and to the millisecond."""
        found = [[None if cell is None else str(cell) for cell in row] for row in trino_client.run(query)]
        return [[SEEN if cell == f"{SEEN[:-3]} UTC" and name == "in_delta" else cell for cell in row] for row in found]

    for statement in statements(driver, configs, name, "trino"):
        trino_client.run(statement)

    history = rows(f'SELECT id, price, seen, "order", born FROM readers.{name} ORDER BY sdate, id')
    assert history == [FIRST, DELETED, SECOND, CURRENT]
    assert rows(f"SELECT * FROM readers.{name}_current_trino") == [CURRENT]
    assert rows(f"SELECT * FROM readers.{name}_daily_trino ORDER BY dt, id") == DAILY
