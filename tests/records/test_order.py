"""The order of a key's events, from the records on, without Spark."""

import random
from collections import defaultdict

import pytest
from pyspark.sql import types as T

from tests.support.busy_database import DAY, START, BusyDatabase
from tests.support.messages import NOON, canal, debezium, maxwell
from zipper_spark.records.order.event import Event, NoOrderError
from zipper_spark.records.order.key import in_order

COLUMNS = {"id": T.LongType(), "status": T.StringType(), "amount": T.IntegerType()}


def timelines(read, records, has_arrival=False):
    """For each key, its events in order: the second at which each counts, and the row that it leaves."""
    by_key, rows, starts = defaultdict(list), {}, defaultdict(list)
    for arrival, record in enumerate(records):
        for marks in read(record):
            assert marks["action"] != "fault", marks["fault"]
            if marks["action"] == "start":
                starts[marks["shard"]].append(marks["time"])
                continue
            row = rows[len(rows)] = None if marks["action"] == "delete" else {name: marks[name] for name in COLUMNS}
            own = {"id": len(rows) - 1, "effect": hash(str(row)), "origin": hash(str(record))}
            marks, key = {**marks, **own, "arrival": arrival if has_arrival else None}, marks["id"]
            by_key[key].append(Event(**{name: marks[name] for name in Event._fields}))
    return {
        key: [(placed.time // 10**6, rows[placed.id]) for placed in in_order(events[::-1], starts, {})]
        for key, events in by_key.items()
    }


@pytest.mark.parametrize("tool", ["debezium", "maxwell", "canal"])
def test_busy_database(tool, reader):
    read = reader(tool, COLUMNS, tables=["shop_*.account_*"])
    refused = 0
    for seed in range(400):
        database = BusyDatabase(random.Random(seed), keys=4, shards=1 + seed % 2, has_snapshot=seed % 3 > 0)
        records = [record for batch in database.landings(tool).values() for record in batch]

        try:
            found = timelines(read, records, has_arrival=tool == "canal").values()
        except NoOrderError:
            refused += 1
            continue

        for n, expected in enumerate(database.at_midnight().values(), 1):
            rows = ([None, *(row for time, row in events if time < START + n * DAY)][-1] for events in found)
            assert sorted(filter(None, rows), key=str) == sorted(expected, key=str), seed
    # Maxwell names no server here, and each new one begins with binlog.000001.
    assert refused <= (8 if tool == "maxwell" else 0)


def update(status, second, was=None, **source):
    before = was and {"id": 1, "status": was, "amount": 0}
    return debezium({"id": 1, "status": status, "amount": 0}, "u", before, ts_ms=(NOON + second) * 1000, **source)


def read_at(second, status, **source):
    return debezium({"id": 1, "status": status, "amount": 0}, "r", ts_ms=(NOON + second) * 1000, **source)


def postgres(status, second, lsn):
    return update(status, second, connector="postgresql", lsn=lsn)


CASES = {
    "lock wait": [update("a", 5, pos=100), update("z", 3, pos=200)],
    "lock wait over a new file": [update("a", 5, file="bin.000009", pos=900), update("z", 3, file="bin.000010")],
    "file number gains a digit": [update("a", 5, file="bin.999999"), update("z", 3, file="bin.1000000")],
    "statement of hours, by its images": [update("a", 9000, "x", pos=100), update("z", 0, "a", pos=200)],
    "reset in one file, by its images": [update("a", 0, "x", pos=900), update("z", 5, "a", pos=100)],
    "reset a day later": [update("a", 0, pos=900), update("z", DAY, pos=100)],
    "reset to the first file": [update("a", 0, file="bin.000457"), update("z", 5, file="bin.000001")],
    "another server": [update("a", 0, pos=900, server_id=1), update("z", 1, pos=100, server_id=2)],
    "another name of the log": [update("a", 0, file="old.000001"), update("z", 1, file="new.000001")],
    "and back": [update("a", 0, server_id=1), update("b", 1, server_id=2), update("z", 2, pos=9, server_id=1)],
    "one instant, by its images": [update("a", 0, "x", server_id=2), update("z", 0, "a", server_id=1)],
    "lock wait after a failover": [
        update("a", 0, file="bin.000457"),
        update("b", 65, file="bin.000001", pos=100),
        update("z", 63, file="bin.000001", pos=200),
    ],
    "snapshot of a day": [read_at(DAY, "a", pos=100, server_id=0), update("z", 0, pos=200, server_id=1)],
    "snapshot after a reset": [update("a", 0, file="bin.000457"), read_at(60, "z", file="bin.000001")],
    "commit after the snapshot, of a change before it": [
        read_at(0, "a", connector="postgresql", lsn=900),
        postgres("z", 1, 800),
    ],
    "restored PostgreSQL": [postgres("a", 0, 900), postgres("z", 300, 100)],
}


@pytest.mark.parametrize("name", CASES)
def test_last_event(name, reader):
    records = CASES[name]
    for delivered in (records, records[::-1], records + records[:1]):
        time, row = timelines(reader("debezium", COLUMNS), delivered)[1][-1]
        assert (time, row["status"]) == (max(record["source"]["ts_ms"] for record in records) // 1000, "z")


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        ([update("a", 0, pos=900), update("z", 9000, pos=100)], "positions_against_times"),
        ([update("a", 0, server_id=2), update("z", 0, server_id=1)], "two_logs"),
        ([update("a", 5, "x", server_id=1), update("z", 3, "a", server_id=2)], "clocks_against_rows"),
    ],
)
def test_order_that_nothing_shows_takes_the_order_of_delivery(records, cause, reader):
    with pytest.raises(NoOrderError, match=cause):
        timelines(reader("debezium", COLUMNS), records)
    assert timelines(reader("debezium", COLUMNS), records, has_arrival=True)[1][-1][1]["status"] == "z"


def test_canal_row_that_goes_back_and_forth_is_no_copy(reader):
    def flip(was, status):
        return canal([{"id": "1", "status": status, "amount": "0"}], "UPDATE", old=[{"status": was}])

    def last(*records):
        return timelines(reader("canal", COLUMNS), records, has_arrival=True)[1][-1][1]["status"]

    assert last(flip("a", "b"), flip("b", "a"), flip("a", "b")) == "b"
    assert last(flip("a", "b"), flip("b", "c"), flip("a", "b")) == "c"


def test_bootstrap_mends_a_change_that_the_log_lost(reader):
    row = {"id": 1, "status": "a", "amount": 0}
    start = maxwell({}, "bootstrap-start", ts=NOON + 600)
    records = [
        maxwell(row, position="bin.1:4"),
        start,
        maxwell({**row, "status": "z"}, "bootstrap-insert", ts=NOON + 601),
    ]
    assert timelines(reader("maxwell", COLUMNS), records)[1][-1][1]["status"] == "z"


def test_key_may_move_between_shards_and_not_live_in_two(reader):
    read, row = reader("maxwell", COLUMNS, tables=["account_*"]), {"id": 1, "status": "a", "amount": 0}
    first, second = maxwell(row, table="account_2"), maxwell({**row, "status": "z"}, table="account_1", ts=NOON + 5)
    leaving = maxwell(row, "delete", table="account_2", ts=NOON + 5)
    assert timelines(read, [first, second, leaving])[1][-1][1]["status"] == "z"
    with pytest.raises(NoOrderError, match="two_shards"):
        timelines(read, [first, second])
