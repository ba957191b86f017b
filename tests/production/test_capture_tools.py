"""Real databases under the real Debezium and Maxwell: our current rows equal the database's."""

import datetime as dt
import json

import pytest
import yaml

from tests.hadoop.parts import capture, mysql, postgres
from tests.support.frames import assert_rows
from tests.support.records import PLACEHOLDER
from zipper_spark import draft_config

pytestmark = pytest.mark.slow
COLUMNS = "id bigint, name string, balance decimal(20,2), born date, seen timestamp, ok boolean, bio string"
FIRST_ROWS = (
    "(1, 'ana', 12.34, '1969-12-31', '2024-03-10 02:30:00.123456', true, {large}), "
    "(2, 'bo', NULL, NULL, NULL, NULL, '')"
)
LATER_ROWS = (
    "(3, '博 \"x\" }}', -123456789012345678.05, '0999-02-28', '9999-12-31 23:59:59', false, {large}), "
    "(4, 'di', 0, '2000-02-29', '1950-06-01 00:00:00.000001', true, {large}), (5, 'ed', 1, NULL, NULL, NULL, 'short')"
)
CHANGES = """
    UPDATE account SET name = 'anne', balance = balance + 0.01 WHERE id = 1;
    UPDATE account SET ok = NOT ok WHERE id IN (3, 4);
    UPDATE account SET id = 14 WHERE id = 4;
    UPDATE account SET id = 24, name = 'moved twice' WHERE id = 14;
    UPDATE account SET balance = NULL WHERE id = 5;
    DELETE FROM account WHERE id = 2;
    INSERT INTO other VALUES (1); DELETE FROM other;
"""


class Nights:
    """Loads what has been captured so far. A second date takes the events that wait, if midnight has passed."""

    def __init__(self, folder, new_table, changes):
        self.records, today = folder / "records", dt.datetime.now(dt.timezone.utc).date()
        self.dates = [today, today + dt.timedelta(1)]
        self.first = folder / f"{today:%Y%m%d}.txt"
        (folder / f"{self.dates[1]:%Y%m%d}.txt").touch()
        source = {"path": f"{folder}/{{date}}.txt", "format": "text"}
        self.table = new_table(source=source, time_zone="UTC", changes={"columns": COLUMNS, **changes})

    def load(self):
        self.first.write_text(self.records.read_text("utf-8").rpartition("\n")[0], "utf-8")
        self.table.run_backfill(*self.dates)
        return self.table.current()

    def assert_current(self, json_lines):
        assert_rows(self.load(), [json.loads(line) for line in json_lines.splitlines()], COLUMNS)


@pytest.fixture(scope="module")
def database():
    with postgres.postgres() as started:
        yield started


@pytest.mark.parametrize(
    ("table_format", "settings"),
    [
        ("hive", {}),
        ("delta", {"converter.schemas.enable": "false"}),
        ("hive", {"converter.schemas.enable": "false", "decimal.handling.mode": "string"}),
    ],
    ids=["schema", "bare", "text"],
)
def test_debezium_on_postgres(settings, database, new_table, spark, tmp_path):
    name, large = tmp_path.name.lower(), "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 1000) n)"
    database.run(f"""
        DROP TABLE IF EXISTS account, other; CREATE TABLE other (id int PRIMARY KEY);
        CREATE TABLE account (id bigint PRIMARY KEY, name text, balance numeric(20,2), born date, seen timestamp,
                              ok boolean, bio text);
        INSERT INTO account VALUES {FIRST_ROWS.format(large=large)}""")
    encodings = {
        "decimals": "text" if "decimal.handling.mode" in settings else "base64",
        "time_unit": {"seen": "micros"},
    }
    nights = Nights(
        tmp_path, new_table, {"format": "debezium", "table": "public.account", **(encodings if settings else {})}
    )
    rows = "SELECT json_build_array(id, name, balance::text, born, seen::text || 'Z', ok, bio) FROM account"

    with capture.debezium(database, nights.records, name, **settings) as wait_for:
        wait_for('"bo"')
        database.run(f"INSERT INTO account VALUES {LATER_ROWS.format(large=large)}")
        database.run(f"{CHANGES} INSERT INTO other VALUES (777000001)")
        wait_for('"id":777000001')
        assert PLACEHOLDER in nights.records.read_text("utf-8")
        nights.assert_current(database.run(rows))

        database.run("TRUNCATE account; INSERT INTO account (id) VALUES (3); INSERT INTO other VALUES (777000002)")
        wait_for('"id":777000002')
        nights.assert_current(database.run(rows))
    if not settings:
        assert yaml.safe_load(draft_config(spark, str(nights.first)))["changes"]["columns"] == COLUMNS


def test_maxwell_on_mysql(new_hive_table, tmp_path):
    large = "repeat('long text ', 5000)"
    nights = Nights(tmp_path, new_hive_table, {"format": "maxwell", "table": "shop.account"})
    rows = "SELECT json_array(id, name, concat(balance), born, concat(seen, 'Z'), ok, bio) FROM shop.account"
    with mysql.mysql(tmp_path) as database:
        database.run(f"""
            CREATE DATABASE shop; USE shop; CREATE TABLE other (id int PRIMARY KEY);
            CREATE TABLE account (id bigint PRIMARY KEY, name text, balance decimal(20,2), born date, seen datetime(6),
                                  ok boolean, bio mediumtext);
            INSERT INTO account VALUES {FIRST_ROWS.format(large=large)}""")
        with capture.maxwell(database, nights.records) as wait_for:
            wait_for("Binlog connected", nights.records.with_suffix(".log"))
            database.run("INSERT INTO maxwell.bootstrap (database_name, table_name) VALUES ('shop', 'account')")
            wait_for("bootstrap-complete")
            database.run(f"""
                USE shop; ALTER TABLE other ADD more int; ALTER TABLE other DROP more;
                INSERT INTO account VALUES {LATER_ROWS.format(large=large)}; SET binlog_row_image = MINIMAL;
                BEGIN; {CHANGES} COMMIT; INSERT INTO other VALUES (777000001)""")
            wait_for('"id":777000001')
            nights.assert_current(database.run(rows))

            database.run("USE shop; TRUNCATE account; INSERT INTO other VALUES (777000002)")
            wait_for('"id":777000002')
            assert "truncate" not in nights.records.read_text("utf-8").lower()  # as the manual says
