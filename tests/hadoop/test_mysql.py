"""source.jdbc, on a real MySQL 8.4, through its own driver and MariaDB's."""

import json
import threading
import time

import pytest

from tests.hadoop.parts.downloads import class_path, jars
from tests.hadoop.parts.mysql import mysql
from tests.support.driver import Driver

pytestmark = pytest.mark.hadoop
# Each type with a value, and with that value as `show --output json` prints it.
TYPES = [
    ("tinyint(1)", "2", 2),
    ("tinyint", "-128", -128),
    ("tinyint unsigned", "255", 255),
    ("smallint unsigned", "65535", 65535),
    ("mediumint unsigned", "16777215", 16777215),
    ("int unsigned", "4294967295", 4294967295),
    ("bigint", "-9223372036854775808", -(2**63)),
    ("bigint unsigned", "18446744073709551615", 2**64 - 1),
    ("decimal(65,30)", "0.000412", 0.000412),
    ("decimal(9,2)", "1.25", 1.25),
    ("float", "1.2345678", 1.2345678),
    ("double", "0.12345678901234568", 0.12345678901234568),
    ("bit(1)", "1", True),
    ("bit(9)", "257", "AQE="),
    ("char(8)", "'ab'", "ab"),
    ("varchar(8)", "'ab '", "ab "),
    ("enum('basic','platinum')", "'basic'", "basic"),
    ("set('a','bbb','c')", "'a,c'", "a,c"),
    ("longtext", "'武汉'", "武汉"),
    ("json", "'[1]'", "[1]"),
    ("binary(3)", "'a'", "YQAA"),
    ("blob", "'a'", "YQ=="),
    ("date", "'1000-01-01'", "1000-01-01"),
    ("datetime(6)", "'2024-01-01 10:00:00.123456'", "2024-01-01T10:00:00.123456Z"),
    ("timestamp(6)", "'2024-01-01 10:00:00.123456'", "2024-01-01T10:00:00.123456Z"),
    ("time(1)", "'-838:59:58.5'", "-838:59:58.5"),
    ("year", "2024", 2024),
    ("point", "point(0, 0)", "AAAAAAEBAAAAAAAAAAAAAAAAAAAAAAAAAA=="),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with mysql(tmp_path_factory.mktemp("mysql"), "8.4") as started:
        started.run("SET GLOBAL time_zone = '+00:00'; SET GLOBAL sql_mode = ''")
        yield started


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    drivers = jars("com.mysql:mysql-connector-j:9.1.0"), jars("org.mariadb.jdbc:mariadb-java-client:3.5.3")
    settings = {"spark.driver.extraClassPath": class_path(*drivers)}
    with Driver(tmp_path_factory.mktemp("warehouse"), settings, delta=False, TZ="UTC") as started:
        yield started


@pytest.fixture(params=[pytest.param("mysql", marks=pytest.mark.ci), "mariadb"])
def configured(request, server, tmp_path):
    """It runs statements in a new database, and writes the configuration of its table t."""
    name = f"{request.param}_{tmp_path.name}"
    server.run(f"CREATE DATABASE {name}")

    def write(statements="DO 0", **jdbc):
        server.run(f"USE {name}; {statements}")
        jdbc = {
            "url": f"jdbc:{request.param}://127.0.0.1:{server.port}/{name}",
            "user": "root",
            **(jdbc or {"table": "t"}),
        }
        (tmp_path / "t.yaml").write_text(json.dumps({"table": name, "keys": ["id"], "source": {"jdbc": jdbc}}))
        return tmp_path / "t.yaml"

    return write


def test_every_type_arrives_as_it_is(driver, configured):
    columns = ", ".join(f"c{n} {type_}" for n, (type_, _, _) in enumerate(TYPES))
    values = ", ".join(value for _, value, _ in TYPES)
    config = configured(f"CREATE TABLE t (id int, {columns}); INSERT t VALUES (1, {values}); INSERT t (id) VALUES (2)")
    driver.run("run", config, "--date", "20240101")
    assert [row[1:-2] for row in driver.history(config)] == [[shown for _, _, shown in TYPES], [None] * len(TYPES)]

    configured("ALTER TABLE t MODIFY c16 enum('basic', 'platinum', 'a much longer label')")
    assert driver.json("run", config, "--date", "20240102")["unchanged"] == 2


@pytest.mark.parametrize(
    ("column", "value", "options", "cause", "way_out"),
    [
        ("decimal(65,30)", "1e-25", {}, "would round it", {"customSchema": "v decimal(38,30)"}),
        ("date", "'0000-00-00'", {}, "zeroDateTimeBehavior", {"zeroDateTimeBehavior": "CONVERT_TO_NULL"}),
        ("tinyint(1)", "2", {"tinyInt1isBit": True}, "no boolean", {}),
    ],
    ids=["decimal", "zero date", "boolean"],
)
def test_value_that_would_change_is_refused(driver, configured, column, value, options, cause, way_out):
    config = configured(
        f"CREATE TABLE t (id int, v {column}); INSERT t VALUES (1, {value})", table="t", options=options
    )
    assert cause in driver.run("run", config, "--date", "20240101", expect=3)
    assert driver.json("run", configured(table="t", options=way_out), "--date", "20240101")["inserted"] == 1


def test_lost_connection_can_be_retried(server, driver, configured):
    def cut():
        while not (found := server.run("SELECT id FROM information_schema.processlist WHERE state = 'User sleep'")):
            time.sleep(0.2)
        server.run(f"KILL {found.split()[0]}")

    config = configured("CREATE TABLE t (id int); INSERT t VALUES (1)", query="SELECT id, sleep(60) AS n FROM t")
    threading.Thread(target=cut, daemon=True).start()
    assert "Retry" in driver.run("run", config, "--date", "20240101", expect=4)


@pytest.mark.parametrize("configured", ["mysql"], indirect=True)
def test_rows_are_fetched_in_portions(server, driver, configured):
    def fetches():
        return int(server.run("SHOW GLOBAL STATUS LIKE 'Com_stmt_fetch'").split()[1])

    config = configured("CREATE TABLE t (id int); INSERT t VALUES (1), (2), (3)", table="t", options={"fetchsize": 1})
    before = fetches()
    driver.run("run", config, "--date", "20240101")
    assert fetches() - before >= 3
