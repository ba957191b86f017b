"""Text without an offset that becomes a timestamp."""

import json

import pytest

from tests.support.drops import assert_delivers, delivered, put
from tests.support.frames import assert_rows
from zipper_spark import SourceError

pytestmark = pytest.mark.ci
CONTENT = {"csv": "id,at\n1,%s", "json": '{"id": 1, "at": "%s"}'}
SCHEMA = "id int, at timestamp"


@pytest.fixture(params=CONTENT)
def holding(request, new_hive_table, tmp_path):
    def create(at, options=None, **config):
        put(tmp_path, {f"20240101.{request.param}": CONTENT[request.param] % at})
        source = {"path": f"{tmp_path}/{{date}}.{request.param}", "schema": SCHEMA, "options": options}
        return new_hive_table(**{"time_zone": "Asia/Shanghai", "source": source, **config})

    return create


def test_stored_time_needs_a_zone_unless_the_table_is_in_utc(holding):
    with pytest.raises(SourceError, match=r"'at'.*options\.timeZone"):
        delivered(holding("2024-01-01 20:00:00"))
    for table, stored in (
        (lambda: holding("2024-01-01 20:00:00", {"timeZone": "Asia/Shanghai"}), "12:00:00Z"),
        (lambda: holding("2024-01-01 20:00:00+01:00"), "19:00:00Z"),
        (lambda: holding("2024-01-01 20:00:00", time_zone="Etc/UTC"), "20:00:00Z"),
    ):
        assert_delivers(delivered(table()), [[1, f"2024-01-01 {stored}"]], SCHEMA)


def test_events_time_is_in_the_tables_zone(holding):
    table = holding("2024-01-01 20:00:00", changes={"time_column": "AT"})
    assert_delivers(delivered(table), [[1, "2024-01-01 12:00:00Z"]], SCHEMA)
    table = holding("2024-01-01 20:00:00", changes={"time_column": "at", "timestamp_zone": "UTC"})
    assert_delivers(delivered(table), [[1, "2024-01-01 20:00:00Z"]], SCHEMA)


def test_time_in_a_record_needs_timestamp_zone(new_hive_table, spark):
    record = {
        "database": "d",
        "table": "t",
        "type": "insert",
        "ts": 1704099600,
        "data": {"id": 1, "at": "2024-01-01 20:00:00"},
    }
    batch, changes = spark.sql(f"SELECT '{json.dumps(record)}' AS value"), {"format": "maxwell", "columns": SCHEMA}
    with pytest.raises(SourceError, match=r"changes\.timestamp_zone"):
        new_hive_table(time_zone="Asia/Shanghai", changes=changes).load_changes(batch, "2024-01-01")
    table = new_hive_table(time_zone="Asia/Shanghai", changes={**changes, "timestamp_zone": "Asia/Shanghai"})
    table.load_changes(batch, "2024-01-01")
    assert_rows(table.current(), [[1, "2024-01-01 12:00:00Z"]], SCHEMA)


def test_time_in_a_folders_name_follows_the_same_rule(new_hive_table, tmp_path):
    put(tmp_path, {"at=2024-01-01 20%3A00%3A00/a.csv": "id\n1"})
    source = {"path": str(tmp_path), "format": "csv", "schema": SCHEMA}
    with pytest.raises(SourceError, match=r"options\.timeZone"):
        delivered(new_hive_table(time_zone="Asia/Shanghai", source=source))
    table = new_hive_table(source={**source, "options": {"timeZone": "Asia/Shanghai"}})
    assert_delivers(delivered(table), [[1, "2024-01-01 12:00:00Z"]], SCHEMA)
