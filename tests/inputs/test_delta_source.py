"""A Delta table as the source: its change data feed, and time travel."""

import datetime as dt
import os
import uuid
from pathlib import Path

import pytest

from tests.support.frames import assert_rows
from zipper_spark import ConfigError, DuplicateKeyError, NotArrivedError, OutOfOrderError, SourceError
from zipper_spark.config.reading import load_config
from zipper_spark.spark import catalog
from zipper_spark.spark.settings import temporarily

# A zone in which it is about noon, so that no test runs over midnight.
ZONE_HOURS = 12 - dt.datetime.now(dt.timezone.utc).hour
ZONE, OFFSET = f"{ZONE_HOURS:+03}:00", dt.timezone(dt.timedelta(hours=ZONE_HOURS))
FEED_ON = "TBLPROPERTIES ('delta.enableChangeDataFeed' = 'true')"
ROWS = "id int, status string"


def day(number):
    """Day 5 is today. Delta refuses to travel back more than a week."""
    return dt.datetime.now(OFFSET).date() + dt.timedelta(days=number - 5)


class Source:
    """A Delta table whose commits are dated back. Their files' times are what Delta goes by."""

    def __init__(self, spark):
        self.spark, self.name = spark, f"source_{uuid.uuid4().hex}"

    def commit(self, number, hour, statement):
        self.spark.sql(statement.format(t=self.name))
        log = Path(catalog.describe(self.spark, self.name).location.removeprefix("file:")) / "_delta_log"
        time = dt.datetime.combine(day(number), dt.time(hour), OFFSET).timestamp()
        os.utime(max(log.glob("*.json")), (time, time))

    def create(self, number, rows, properties=FEED_ON):
        self.commit(
            number, 8, f"CREATE TABLE {{t}} USING delta {properties} AS SELECT * FROM VALUES {rows} AS v(id, status)"
        )


@pytest.fixture
def source(spark):
    return Source(spark)


@pytest.fixture
def from_feed(new_hive_table, source):
    return lambda **more: new_hive_table(
        source={"table": source.name}, changes={"format": "delta"}, time_zone=ZONE, **more
    )


def assert_days(table, days):
    for number, rows in days.items():
        assert_rows(table.as_of(day(number)), rows, ROWS)


@pytest.mark.ci
def test_feed_gives_each_dates_rows(source, from_feed):
    source.create(0, "(1, 'a'), (2, 'a'), (3, 'a')")
    source.commit(2, 9, "UPDATE {t} SET id = if(id = 2, 20, id), status = 'b' WHERE id < 3")
    source.commit(5, 1, "INSERT OVERWRITE {t} VALUES (1, 'b'), (20, 'c')")
    table = from_feed()

    table.run(day(1))
    table.run(day(4))
    table.run(day(5))
    source.commit(5, 2, "DELETE FROM {t} WHERE id = 1")
    assert "loaded before it was over" in " ".join(table.run(day(4)).notes)

    second = [[1, "b"], [20, "b"], [3, "a"]]
    assert_days(table, {1: [[1, "a"], [2, "a"], [3, "a"]], 2: second, 4: second, 5: [[20, "c"]]})
    with pytest.raises(NotArrivedError, match="has not begun"):
        table.run(day(6))
    with pytest.raises(OutOfOrderError, match=f"--from {day(0)} --to {day(1)}"):
        table.run(day(0))


@pytest.mark.slow
def test_feed_and_time_travel_agree_and_the_feed_keeps_times(source, from_feed, new_hive_table):
    source.create(0, "(1, 'a'), (2, 'a')")
    source.commit(1, 9, "UPDATE {t} SET status = 'b' WHERE id = 1")
    source.commit(1, 15, "UPDATE {t} SET status = 'c' WHERE id = 1")
    source.commit(3, 9, "RESTORE TABLE {t} TO VERSION AS OF 0")
    by_feed = from_feed(validity={"type": "timestamp", "grain": "event"})
    by_travel = new_hive_table(source={"table": source.name, "time_travel": True}, time_zone=ZONE)

    by_feed.run(day(2))
    for table in (by_feed, by_travel):
        table.run_backfill(day(0), day(4))
        first, changed = [[1, "a"], [2, "a"]], [[1, "c"], [2, "a"]]
        assert_days(table, {0: first, 1: changed, 2: changed, 3: first})
        assert table.verify(day(0)) == table.verify(day(1)) == []

    assert_rows(by_feed.as_of(f"{day(1)} 10:00"), [[1, "b"], [2, "a"]], ROWS)
    with pytest.raises(SourceError, match="was created after"):
        by_travel.run(day(-1))


@pytest.mark.slow
def test_next_night_finishes_a_date_that_was_not_over(source, new_hive_table, monkeypatch):
    source.create(1, "(1, 'a')", properties="")
    table = new_hive_table(source={"table": source.name, "time_travel": True}, time_zone=ZONE)
    with monkeypatch.context() as patch:
        patch.setattr("zipper_spark.operations.receiving.is_over", lambda date, zone: False)
        table.run(day(1))
    source.commit(1, 23, "UPDATE {t} SET status = 'b'")

    table.run(day(2))

    assert_days(table, {1: [[1, "b"]], 2: [[1, "b"]]})
    assert len(table.run(day(3)).days) == 1


@pytest.mark.slow
def test_feed_that_was_off_is_refused_and_a_snapshot_goes_past_it(source, from_feed):
    source.create(0, "(1, 'a')", properties="")
    source.commit(1, 9, "UPDATE {t} SET status = 'b'")
    source.commit(2, 9, f"ALTER TABLE {{t}} SET {FEED_ON}")
    source.commit(3, 9, "UPDATE {t} SET status = 'c'")
    table = from_feed(snapshots={"table": source.name, "time_travel": True})
    table.run(day(0))

    with pytest.raises(SourceError, match=r"feed was off.*--snapshot"):
        table.run(day(3))
    with pytest.raises(NotArrivedError, match="not over"):
        table.run(day(5), snapshot=True)
    table.run(day(2), snapshot=True)
    table.run(day(3))

    assert_days(table, {0: [[1, "a"]], 2: [[1, "b"]], 3: [[1, "c"]]})


@pytest.mark.slow
def test_vacuumed_versions_are_refused(source, from_feed, spark):
    source.create(0, "(1, 'a')")
    table = from_feed()
    table.run(day(0))
    source.commit(1, 9, "UPDATE {t} SET status = 'b'")
    with temporarily(spark, {"spark.databricks.delta.retentionDurationCheck.enabled": "false"}):
        spark.sql(f"VACUUM {source.name} RETAIN 0 HOURS")

    with pytest.raises(SourceError, match="vacuumed"):
        table.run(day(1))
    with pytest.raises(SourceError, match="Cannot read"):
        table.run(day(0))
    assert_rows(table.current(), [[1, "a"]], ROWS)


@pytest.mark.slow
def test_table_that_was_created_again_loses_its_old_rows(source, from_feed, spark):
    source.create(0, "(1, 'a'), (2, 'a')")
    table = from_feed()
    table.run(day(0))
    spark.sql(f"DROP TABLE {source.name}")
    source.create(1, "(2, 'a'), (3, 'a')")

    result = table.run(day(1))

    assert (result.inserted, result.deleted, result.unchanged) == (1, 1, 1)


@pytest.mark.slow
def test_delete_of_one_of_a_keys_two_rows_is_refused(source, from_feed):
    source.create(0, "(1, 'old')")
    source.commit(1, 9, "INSERT INTO {t} VALUES (1, 'new')")
    source.commit(1, 10, "DELETE FROM {t} WHERE status = 'old'")
    table = from_feed()
    table.run(day(0))
    with pytest.raises(DuplicateKeyError, match="id=1"):
        table.run(day(1))


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"source": {"query": "SELECT 1"}, "changes": {"format": "delta"}}, "needs source.table"),
        ({"source": {"table": "s", "date_column": "dt"}, "changes": {"format": "delta"}}, "date_column does not go"),
        ({"source": {"table": "s"}, "changes": {"format": "delta", "order_by": "seq"}}, "order_by does not go"),
        ({"source": {"table": "s", "time_travel": True}, "changes": {}}, "under `snapshots`"),
        ({"source": {"table": "s", "time_travel": True}, "time_zone": None}, "needs `time_zone`"),
    ],
)
def test_setting_that_could_have_no_effect_is_refused(config, cause):
    with pytest.raises(ConfigError, match=cause):
        load_config({"table": "t", "keys": ["id"], "time_zone": "UTC", **config})
