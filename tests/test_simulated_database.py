"""With event times, the table depends only on the events: it equals the database at each midnight."""

import datetime as dt
import random

import pytest

from tests.support import records
from tests.support.database import COLUMNS, LONGEST_DELAY, Database
from tests.support.drops import put
from tests.support.frames import assert_rows, assert_same, frame
from tests.support.memory_format import Memory, memory_format
from tests.support.shapes import ALL_DERIVED
from tests.support.values import parse
from zipper_spark import SourceError
from zipper_spark.spark.settings import temporarily
from zipper_spark.storage import registry

# The clocks go forward in the first, and back in the second.
PLACES = [
    ("America/New_York", dt.date(2024, 3, 8)),
    ("Europe/Berlin", dt.date(2024, 10, 25)),
    ("Asia/Shanghai", dt.date(2023, 12, 30)),
]
FLAT = {"time_column": "at", "upsert_values": ["U"], "truncate_values": ["T"], "keep_when_null": ["bio"]}
CHANGES = {
    "debezium": {"format": "debezium", "columns": COLUMNS, "decimals": "base64"},
    "canal": {"format": "canal", "columns": COLUMNS, "table": "shop.account"},
    "maxwell": {"format": "maxwell", "columns": COLUMNS},
    "flat": FLAT,
}
STORAGE = [{"format": "hive"}, {"format": "delta"}, {"format": "delta", "deletion_vectors": True}]


def simulations():
    """The first twelve pair each tool with each real storage. The others are in memory."""
    for seed in range(24):
        storage = STORAGE[seed // 4] if seed < 12 else {"format": "memory"}
        marks = pytest.mark.ci if seed == 0 else pytest.mark.slow
        tool = list(CHANGES)[seed % 4]
        yield pytest.param(seed, tool, storage, marks=marks, id=f"{seed}-{tool}-{storage['format']}")


def assert_equals_database(table, database, dates):
    expected = [[*row.values(), f"{date:%Y%m%d}"] for date in dates for row in database.at_midnight[date].values()]
    listed = ", ".join(f"'{date:%Y%m%d}'" for date in dates)
    daily = table.history().selectExpr("*", f"explode(array({listed})) AS dt").where("dt BETWEEN sdate AND edate")
    assert_rows(daily.drop("sdate", "edate"), expected, f"{COLUMNS}, dt string")


def night_of(table, date):
    """A partial update may land before the insert of its key. The user then goes on, and the insert mends it."""
    try:
        return table.run(date)
    except SourceError as refusal:
        assert "had no row before" in str(refusal)
        return table.run(date, force=True)


@pytest.fixture
def simulate(new_hive_table, tmp_path, monkeypatch, request):
    """Gives the random source, the database, and a way to make tables that read its log."""

    def start(seed, tool, storage):
        draw, (zone, first) = random.Random(seed), PLACES[seed % 3]
        if seed % 5 == 4:
            request.getfixturevalue("as_if_large")
        database = Database(draw, zone, first, days=5, truncates=tool != "maxwell", is_calm=seed % 5 == 1)
        write = getattr(records, tool)
        landings = database.delivered((each.day, record) for each in database.log for record in write(each, draw))
        put(tmp_path, {f"{d:%Y%m%d}.jsonl": "\n".join(map(records.as_json, batch)) for d, batch in landings.items()})
        source = {"path": f"{tmp_path}/{{date}}.jsonl"}
        if tool == "flat":
            source["schema"] = f"{COLUMNS}, op string, at string, seq int"

        def new_table(**shape):
            monkeypatch.setitem(registry.FORMATS, "memory", memory_format(Memory()))
            return new_hive_table(source=source, changes=CHANGES[tool], time_zone=zone, **storage, **shape)

        return draw, database, new_table

    return start


@pytest.mark.parametrize(("seed", "tool", "storage"), list(simulations()))
def test_table_equals_the_database(seed, tool, storage, simulate, spark):
    draw, database, new_table = simulate(seed, tool, storage)
    with temporarily(spark, {"spark.sql.session.timeZone": "Pacific/Auckland"}):
        table, dates = new_table(), database.dates
        snapshot = draw.choice(dates[:-1]) if seed % 7 in (2, 5) else None
        for night, date in enumerate(dates):
            if date == snapshot:
                rows = [list(row.values()) for row in database.at_midnight[date].values()]
                table.load(frame(spark, rows, COLUMNS), date, force=True)
                table.run(date)
                continue
            result = night_of(table, date)
            assert result.days[-1].keys_after == table.current().count()
            if night >= LONGEST_DELAY:
                assert_equals_database(table, database, dates[: night + 1 - LONGEST_DELAY])
        assert_equals_database(table, database, dates)
        history = table.history().localCheckpoint()

        assert table.run(draw.choice(dates)).partitions == {}
        assert table.verify(draw.choice(dates), warnings=True) == []
        table.rollback(again := draw.choice(dates[2:]))
        night_of(table, again if draw.random() < 0.5 else dates[-1])
        night_of(table, dates[-1])
        assert_same(table.history(), history)

        at_once = new_table()
        at_once.run_backfill(dates[0], dates[-1])
        assert_same(at_once.history(), history)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_event_grain_equals_the_database_at_every_instant(seed, simulate, spark):
    storage = STORAGE[seed] if seed < len(STORAGE) else {"format": "memory"}
    draw, database, new_table = simulate(seed, list(CHANGES)[seed % 4], storage)
    shape = {
        "validity": {"type": "timestamp", "grain": "event", "open_end": "none"},
        **draw.choice([{}, {"partition_by": []}, {"derived": ALL_DERIVED}]),
    }

    def assert_equal(table):
        versions = table.history().selectExpr(
            *(name for name, _ in parse(COLUMNS)), "unix_seconds(sdate) AS since", "unix_seconds(edate) AS until"
        )
        assert_rows(versions, database.versions(), f"{COLUMNS}, since bigint, until bigint")

    with temporarily(spark, {"spark.sql.session.timeZone": "Pacific/Auckland"}):
        table, dates = new_table(**shape), database.dates
        for date in dates:
            assert night_of(table, date).days[-1].keys_after == table.current().count()
        assert_equal(table)
        second = draw.choice(list(database.at_second))
        rows = [list(row.values()) for row in database.at_second[second].values()]
        assert_rows(table.as_of(dt.datetime.fromtimestamp(second, dt.timezone.utc)), rows, COLUMNS)

        assert table.run(draw.choice(dates)).partitions == {}
        table.rollback(draw.choice(dates[2:]))
        table.run(dates[-1])
        assert_equal(table)
        assert table.verify(draw.choice(dates), warnings=True) == []

        at_once = new_table(**shape)
        at_once.run_backfill(dates[0], dates[-1])
        assert_equal(at_once)
