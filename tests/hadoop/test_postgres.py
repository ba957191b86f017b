"""source.jdbc, on a real PostgreSQL."""

import json

import pytest

from tests.hadoop.parts.postgres import PASSWORD, USER
from tests.support.driver import Driver
from tests.support.processes import call
from tests.support.submitting import JOB, on_path, write_defaults

pytestmark = pytest.mark.hadoop
WRONG_PASSWORD = "not-the-one-2"


@pytest.fixture(scope="module")
def driver(database, tmp_path_factory):
    settings, passwords = {"spark.driver.extraClassPath": database.driver}, {"RIGHT": PASSWORD, "WRONG": WRONG_PASSWORD}
    with Driver(tmp_path_factory.mktemp("warehouse"), settings, delta=False, **passwords) as started:
        yield started


@pytest.fixture
def configured(database, tmp_path):
    def write(name, **jdbc):
        source = {"jdbc": {"url": database.url, "user": USER, "password_env": "RIGHT", **jdbc}}
        (tmp_path / "t.yaml").write_text(json.dumps({"table": name, "keys": ["id"], "source": source}))
        return tmp_path / "t.yaml"

    return write


def test_two_nights_and_no_way_back(database, driver, configured):
    database.run("CREATE TABLE account (id int, city text, balance numeric(9,2), born date)")
    database.run("INSERT INTO account VALUES (1, '武汉', 1.25, '1990-05-06'), (2, '', NULL, NULL)")
    config = configured("account", table="account")
    driver.run("run", config, "--date", "20240101")
    database.run("UPDATE account SET balance = 2.50 WHERE id = 1; DELETE FROM account WHERE id = 2")
    driver.run("run", config, "--date", "20240102")

    assert "`live`" in driver.run("run", config, "--date", "20240101", expect=3)
    assert "only the present" in driver.run("backfill", config, "--from", "20240103", "--to", "20240104", expect=2)
    assert driver.history(config) == [
        [1, "武汉", 1.25, "1990-05-06", "20240101", "20240101"],
        [1, "武汉", 2.5, "1990-05-06", "20240102", "99991231"],
        [2, "", None, None, "20240101", "20240101"],
    ]


def test_the_database_is_read_once(database, driver, configured):
    database.run("CREATE SEQUENCE reads")
    config = configured("once", query="SELECT 1 AS id, nextval('reads') AS n, '{date}' AS night -- a comment")
    for date in ("20240101", "20240102"):
        driver.run("run", config, "--date", date)
    assert [row[1:3] for row in driver.history(config)] == [[1, "20240101"], [2, "20240102"]]


def test_number_that_spark_would_round_is_refused(database, driver, configured):
    database.run('CREATE TABLE rate (id int, "Rate" numeric); INSERT INTO rate VALUES (1, 0.5)')
    config = configured("rate", table="rate")
    driver.run("run", config, "--date", "20240101")
    database.run("INSERT INTO rate VALUES (2, 0.1234567890123456789012)")
    assert "would round it" in driver.run("run", config, "--date", "20240102", expect=3)


@pytest.mark.parametrize(
    ("jdbc", "exit_code", "cause"),
    [
        ({"table": "absent"}, 3, "does not exist"),
        ({"query": "SELECT 1 AS id", "password_env": "WRONG"}, 3, "password authentication failed"),
        ({"query": "SELECT 1 AS id, pg_terminate_backend(pg_backend_pid()) AS done"}, 4, "Retry"),
        ({"query": "SELECT 1 AS id", "password_env": "UNSET"}, 2, "is not set"),
        ({"query": "SELECT 1 AS id", "options": {"driver": "no.Such"}}, 2, "--jars"),
        ({"query": "SELECT id, 1 / (3 - id) AS n FROM generate_series(1, 3) id"}, 3, "division by zero"),
    ],
)
def test_failure_is_named_and_shows_no_password(jdbc, exit_code, cause, driver, configured):
    printed = driver.run("run", configured("failing", **jdbc), "--date", "20240101", expect=exit_code)
    assert cause in printed
    assert PASSWORD not in printed and WRONG_PASSWORD not in printed


def test_spark_submit_leaves_the_password_nowhere(database, configured, bare, dist_zip, tmp_path):
    config = configured("submitted", query="SELECT 1 AS id", options={"driver": "org.postgresql.Driver"})
    (tmp_path / "events").mkdir()
    events = {"enabled": "true", "dir": tmp_path / "events", "compress": "false"}
    defaults = write_defaults(tmp_path / "conf", {f"spark.eventLog.{key}": value for key, value in events.items()})
    submit = [bare / "spark-submit", "--jars", database.driver, "--py-files", dist_zip, JOB]
    variables = {"RIGHT": PASSWORD, "ZIPPER_SPARK_LOG_LEVEL": "INFO", "SPARK_CONF_DIR": defaults, "PATH": on_path(bare)}

    done = call(*submit, "run", config, "--date", "20240101", "--warehouse", "warehouse", cwd=tmp_path, **variables)

    assert "1 inserted" in done.stdout and PASSWORD not in done.stdout + done.stderr
    assert [file for file in tmp_path.rglob("*") if file.is_file() and PASSWORD.encode() in file.read_bytes()] == []
