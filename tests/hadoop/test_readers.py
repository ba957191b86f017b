"""The Hive engine and Trino read our tables and views, and get our rows."""

import json

import pytest

pytestmark = pytest.mark.hadoop
STORAGE = {
    "in_parquet": {},
    "in_orc": {"stored_as": "orc", "validity": {"type": "date", "interval": "half_open"}},
    "by_overwrite": {"publish": "overwrite", "validity": {"type": "int"}},
    "in_delta": {"format": "delta"},
}
ROW = "{} AS id, CAST({} AS decimal(20,4)) AS price, TIMESTAMP'2023-05-06 07:08:09.123456Z' AS seen, '武汉' AS `order`"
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
