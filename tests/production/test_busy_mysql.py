"""Concurrent writers on a real MySQL, with lock waits and a snapshot under writes, through each real capture tool."""

import contextlib
import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.hadoop.parts import capture, mysql
from tests.production.test_capture_tools import Nights
from tests.support.frames import assert_rows

pytestmark = pytest.mark.slow
COLUMNS = "id bigint, tier string, tags string, visits int, balance decimal(9,2)"
ROWS = "SELECT json_array(id, tier, tags, visits, concat(balance)) FROM shop.account"
BUSY_KEYS, KEYS = 40, 5000
TOOLS = {
    "debezium": (capture.debezium_on_mysql, "8.4"),
    "maxwell": (capture.maxwell, "5.7"),
    "canal": (capture.canal, "5.7"),
}


def fill(database):
    values = ", ".join(f"({key}, 'basic', 'a,c', 0, 1.25)" for key in range(KEYS // 2))
    database.run(f"INSERT INTO shop.account VALUES {values}")
    database.run(f"INSERT INTO shop.account SELECT id + {KEYS // 2}, tier, '', visits, balance FROM shop.account")


def write(database, seed, stop):
    draw = random.Random(seed)
    while not stop.is_set():
        key = draw.randrange(BUSY_KEYS)
        statements = [
            f"UPDATE account SET visits = visits + 1, balance = balance + 0.01 WHERE id = {key}",
            f"UPDATE account SET tier = if(tier = 'gold', 'basic', 'gold') WHERE id = {key}",
            f"BEGIN; UPDATE account SET tags = 'b' WHERE id = {key}; DO sleep(0.3); COMMIT",
            f"DELETE FROM account WHERE id = {key}",
            f"INSERT IGNORE INTO account VALUES ({key}, 'gold', 'c', {draw.randrange(999)}, 0)",
            f"UPDATE account SET visits = visits + 1 WHERE id = {draw.randrange(KEYS)}",
        ]
        database.run(f"USE shop; {draw.choice(statements)}")


@contextlib.contextmanager
def writers(database):
    stop = threading.Event()
    with ThreadPoolExecutor(3) as pool:
        running = [pool.submit(write, database, seed, stop) for seed in range(3)]
        try:
            yield
        finally:
            stop.set()
        for writer in running:
            writer.result()


def wait_for_a_lock(database, key):
    """The second update begins two seconds before the one that it must wait for."""
    holder = (
        f"USE shop; BEGIN; SELECT id FROM account WHERE id = {key} FOR UPDATE; DO sleep(3); "
        f"UPDATE account SET visits = 111111 WHERE id = {key}; COMMIT"
    )
    with ThreadPoolExecutor(1) as pool:
        holding = pool.submit(database.run, holder)
        time.sleep(1)
        database.run(f"UPDATE shop.account SET visits = 222222 WHERE id = {key}")
        holding.result()


def stamps_of_the_last_two(records, tool):
    stamps = {}
    for record in map(json.loads, records.read_text("utf-8").splitlines()):
        body = (record or {}).get("payload", record) or {}
        rows = body.get("after") or body.get("data") or {}
        stamp = {"debezium": body.get("source", {}).get("ts_ms"), "maxwell": body.get("ts"), "canal": body.get("es")}
        stamps[str((rows[0] if isinstance(rows, list) else rows).get("visits"))] = stamp[tool]
    return stamps["111111"], stamps["222222"]


@pytest.mark.parametrize("tool", TOOLS)
def test_current_rows_equal_the_databases(tool, new_hive_table, tmp_path):
    changes = {"format": tool, "table": "shop.account", "columns": COLUMNS}
    if tool == "maxwell":  # it sends a SET as an array
        changes |= {
            "columns": COLUMNS.replace("tags string", "tags array<string>"),
            "select": {"tags": "array_join(tags, ',')"},
        }
    nights = Nights(tmp_path, new_hive_table, {**changes, "order_by": ["file_position"] * (tool == "canal")})
    start, version = TOOLS[tool]
    with mysql.mysql(tmp_path, version) as database, contextlib.ExitStack() as capturing:
        database.run("""
            CREATE DATABASE shop; USE shop; CREATE TABLE other (id int PRIMARY KEY);
            CREATE TABLE account (id bigint PRIMARY KEY, tier enum('basic', 'gold'), tags set('a', 'b', 'c'),
                                  visits int, balance decimal(9,2))""")
        if tool == "canal":  # it takes no snapshot, so the rows come through the log
            wait_for = capturing.enter_context(start(database, nights.records))
            wait_for("find start position successfully", nights.records.with_suffix(".log"))
        fill(database)
        with writers(database):
            if tool != "canal":
                wait_for = capturing.enter_context(start(database, nights.records))
            if tool == "maxwell":
                wait_for("Binlog connected", nights.records.with_suffix(".log"))
                database.run("INSERT INTO maxwell.bootstrap (database_name, table_name) VALUES ('shop', 'account')")
            wait_for({"debezium": '"snapshot":"last', "maxwell": "bootstrap-complete", "canal": '"UPDATE"'}[tool])
            time.sleep(5)
        wait_for_a_lock(database, KEYS - 1)
        database.run("ALTER TABLE shop.account ADD INDEX (visits); INSERT INTO shop.other VALUES (777000001)")
        wait_for("777000001")

        first, second = stamps_of_the_last_two(nights.records, tool)
        assert second < first
        assert_rows(nights.load(), [json.loads(line) for line in database.run(ROWS).splitlines()], COLUMNS)
