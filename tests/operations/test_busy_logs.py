"""Logs whose times do not follow their order, shards, and statements that change rows without events."""

import json
import random
from dataclasses import replace

import pytest
import yaml

from tests.operations.test_event_times import OPEN, assert_history, day, plain, records_table
from tests.support import busy_database
from tests.support.busy_database import BusyDatabase
from tests.support.drops import put
from tests.support.frames import assert_rows, assert_same, frame
from tests.support.messages import NOON, canal, debezium, maxwell
from zipper_spark import SchemaError, SourceError, ZipperTable, draft_config
from zipper_spark.model.names import Renaming

pytestmark = pytest.mark.ci
DAY, MIDNIGHT = 86_400, 43_200  # after NOON


def simulations():
    for seed in range(18):
        tool = ["debezium", "maxwell", "canal"][seed % 3]
        yield pytest.param(seed, tool, marks=[pytest.mark.slow] * (seed > 2), id=f"{seed}-{tool}")


@pytest.mark.parametrize(("seed", "tool"), list(simulations()))
def test_table_equals_the_busy_database(seed, tool, new_hive_table, tmp_path, request):
    if seed % 2:
        request.getfixturevalue("as_if_large")
    database = BusyDatabase(random.Random(seed), keys=40, shards=2)
    landings = database.landings(tool, by_stamp=tool == "debezium" and seed % 2 == 0)
    put(tmp_path, {f"{date:%Y%m%d}.json": "\n".join(map(json.dumps, batch)) for date, batch in landings.items()})
    changes = {"format": tool, "columns": busy_database.COLUMNS, "table": "shop_*.account_*"}
    changes["order_by"] = ["file_position"] * (tool != "debezium")
    config = {"source": {"path": f"{tmp_path}/{{date}}.json"}, "time_zone": "UTC", "changes": changes}
    table, at_once = new_hive_table(**config), new_hive_table(**config)

    for date in database.dates:
        table.run(date)

    for date, rows in database.at_midnight().items():
        assert_rows(table.as_of(date), [list(row.values()) for row in rows], busy_database.COLUMNS)
    assert_rows(table.current(), [list(row.values()) for row in database.rows.values()], busy_database.COLUMNS)
    assert table.run(database.dates[1]).changed_dates == []
    at_once.run_backfill(database.dates[0], database.dates[-1])
    assert_same(at_once.history(), table.history())


def change(key, status, second, pos, op="u", **source):
    return debezium({"id": key, "status": status}, op, ts_ms=(NOON + second) * 1000, pos=pos, **source)


@pytest.mark.slow
def test_slow_statement_takes_the_day_of_the_change_that_it_waited_for(new_hive_table, tmp_path):
    """Records land by their times, so the two are in different batches, and neither is late."""
    days = [
        [change(1, "a", 0, 100, "c"), change(1, "slow", MIDNIGHT - 2, 300)],
        [change(1, "quick", MIDNIGHT + 1, 200)],
    ]
    table = records_table(new_hive_table, tmp_path, "debezium", days)
    table.run(day(1))
    table.run(day(2))
    assert_history(table, (1, "a", 1, 1), (1, "slow", 2, OPEN))
    assert table.verify(day(1)) == table.verify(day(2)) == []
    table.rollback(day(2))
    assert_history(table, (1, "slow", 1, OPEN))


def test_truncate_takes_its_place_in_the_log(new_hive_table, tmp_path):
    truncate = debezium(None, "t", ts_ms=(NOON + DAY + 5) * 1000, pos=300)
    days = [
        [change(1, "a", 0, 100, "c")],
        [change(2, "gone", DAY + 7, 200, "c"), truncate, change(3, "b", DAY + 4, 400, "c")],
    ]
    table = records_table(new_hive_table, tmp_path, "debezium", days)
    table.run(day(1))
    table.run(day(2))
    assert_history(table, (1, "a", 1, 1), (3, "b", 2, OPEN))


@pytest.mark.slow
def test_order_in_doubt_is_refused_until_a_snapshot_settles_its_day(new_hive_table, tmp_path, spark):
    table = records_table(new_hive_table, tmp_path, "debezium", [[change(1, "a", 0, 900), change(1, "b", 9000, 100)]])
    with pytest.raises(SourceError, match=r"id=1.*positions and times disagree.*order_by"):
        table.run(day(1))
    plain(table).load(frame(spark, [[1, "b"]]), day(1))
    table.run(day(1))
    assert_history(table, (1, "b", 1, OPEN))


def in_shard(shard, key, status, second, kind="insert"):
    return maxwell({"id": key, "status": status}, kind, table=f"account_{shard}", ts=NOON + second)


@pytest.mark.slow
def test_key_that_is_open_comes_from_another_shard_on_a_later_night(new_hive_table, tmp_path):
    days = [
        [in_shard(0, 1, "a", 0), in_shard(1, 2, "b", 0), in_shard(1, 3, "c", 0)],
        [in_shard(1, 2, "b", DAY, "delete"), in_shard(0, 2, "moved", DAY), in_shard(1, 3, "again", DAY)],
        [in_shard(1, 1, "twin", 2 * DAY)],
    ]
    table = records_table(new_hive_table, tmp_path, "maxwell", days, table=["account_0", "shop.account_1"])
    table.run(day(1))
    table.run(day(2))
    with pytest.raises(SourceError, match=r"shop\.account_1 brings keys as new that are open.*id=1\b"):
        table.run(day(3))
    with pytest.raises(SourceError, match=r"account_0 and in shop\.account_1 at once"):
        table.run_backfill(day(1), day(3))
    assert_rows(table.current(), [[1, "a"], [2, "moved"], [3, "again"]], "id int, status string")


@pytest.mark.slow
def test_truncate_of_one_shard_is_refused_and_force_passes_over_it(new_hive_table, tmp_path):
    emptied = maxwell(None, "truncate", table="account_1", ts=NOON + DAY)
    days = [[in_shard(0, 1, "a", 0)], [emptied, in_shard(0, 2, "b", DAY)], [in_shard(0, 3, "late", DAY)]]
    table = records_table(new_hive_table, tmp_path, "maxwell", days, table="account_*")
    table.run(day(1))
    with pytest.raises(SourceError, match="empties one shard"):
        table.run(day(2))
    table.run(day(2), force=True)
    table.run(day(3))
    assert_history(table, (1, "a", 1, OPEN), (2, "b", 2, OPEN), (3, "late", 2, OPEN))


@pytest.mark.slow
def test_statement_is_settled_by_the_commands_that_its_refusal_gives(zipper, tmp_path, spark):
    added = canal(None, "ALTER", es=(NOON + DAY) * 1000, sql="ALTER TABLE account ADD status char(3) DEFAULT 'new'")
    early = canal([{"id": "2", "status": "b"}], es=(NOON + 2 * DAY) * 1000, id=2)
    config = {"table": "dw.with_default", "keys": ["id"], "time_zone": "Asia/Shanghai"}
    config |= {"source": {"path": "log/{date}.json"}, "snapshots": {"path": "full/{date}.csv", "schema": "id int"}}
    config["changes"] = {"format": "canal", "columns": "id int, status string"}
    batches = [[canal([{"id": "1"}])], [added, early], []]
    put(tmp_path, {f"log/{day(n)}.json": "\n".join(map(json.dumps, each)) for n, each in enumerate(batches, 1)})
    put(tmp_path, {"t.yaml": json.dumps(config), f"full/{day(2)}.csv": "id,status\n1,new\n"})
    zipper(f"run t.yaml --date {day(1)}")

    refusal = zipper(f"run t.yaml --date {day(2)}", expect=3).err
    zipper(refusal.split("`zipper-spark ")[1].split("`")[0])
    zipper(f"run t.yaml --date {day(2)}")
    zipper(f"run t.yaml --date {day(3)}")

    assert_history(ZipperTable.from_config(spark, "t.yaml"), (1, None, 1, 1), (1, "new", 2, OPEN), (2, "b", 3, OPEN))


def test_renamed_table_goes_on_once_both_names_are_listed(new_hive_table, tmp_path):
    renamed = canal(None, "RENAME", id=2, sql="RENAME TABLE account TO customer")
    later = canal([{"id": "1", "status": "b"}], "UPDATE", table="customer", id=3, es=(NOON + 9) * 1000)
    days = [[canal([{"id": "1", "status": "a"}]), renamed, later]]
    table = records_table(new_hive_table, tmp_path, "canal", days, table=["account", "customer"])
    table.run(day(1))
    assert_history(table, (1, "b", 1, OPEN))


def test_column_that_vanishes_without_a_statement(new_hive_table, tmp_path):
    without = debezium({"id": 1}, "u", ts_ms=(NOON + 9) * 1000, pos=9)
    with pytest.raises(SourceError, match="drops the column 'status'"):
        records_table(new_hive_table, tmp_path, "debezium", [[change(1, "a", 0, 4, "c"), without]]).run(day(1))
    next_day = debezium({"id": 1}, "u", ts_ms=(NOON + DAY) * 1000, pos=9)
    table = records_table(new_hive_table, tmp_path, "debezium", [[change(1, "a", 0, 4, "c")], [next_day]])
    table.run(day(1))
    with pytest.raises(SchemaError, match="has the field 'status'"):
        table.run(day(2))


def test_second_snapshot_loads_unless_it_lacks_an_open_key(new_hive_table, tmp_path):
    def bootstrap(second, *keys):
        rows = (maxwell({"id": key, "status": "a"}, "bootstrap-insert", ts=NOON + second + 1) for key in keys)
        return [maxwell({}, "bootstrap-start", ts=NOON + second), *rows]

    gone, new = maxwell({"id": 3}, "delete", ts=NOON + DAY - 900), maxwell({"id": 4}, ts=NOON + DAY)
    days = [bootstrap(0, 1, 2, 3), [gone, *bootstrap(DAY, 1, 2), new], bootstrap(2 * DAY, 1, 4)]
    table = records_table(new_hive_table, tmp_path, "maxwell", days)
    with pytest.raises(SourceError, match=r"2024-01-03 has a snapshot.*example id=2\."):
        table.run_backfill(day(1), day(3))
    table.run(day(1))
    table.run(day(2))
    with pytest.raises(SourceError, match=r"2024-01-03 has a snapshot.*example id=2\."):
        table.run(day(3))


def test_init_drafts_shards_and_debeziums_encodings(spark, tmp_path):
    row = {"id": 1, "balance": "BNI=", "created_at": NOON * 10**6}
    records = [debezium({**row, "id": n}, db=f"shop_{n}", table=f"user_{n:02}") for n in (0, 1)]
    put(tmp_path, {"2024-01-01.json": "\n".join(map(json.dumps, records))})
    draft = yaml.safe_load(draft_config(spark, f"{tmp_path}/2024-01-01.json"))
    assert draft["changes"]["table"] == "shop_*.user_*"

    table = ZipperTable.from_config(spark, {**draft, "table": "dw.drafted_shards"})
    table.run(day(1))

    rows = [[n, "12.34", "2024-01-01 04:00:00Z"] for n in (0, 1)]
    assert_rows(table.current(), rows, "id bigint, balance decimal(38,2), created_at timestamp")


@pytest.mark.slow
def test_init_tells_an_increment_from_a_snapshot_with_the_same_columns(spark):
    rows = [[1, "a", 1, 0, 1], [2, "b", 1, 0, 1], [1, "c", 5, 0, 5], [2, "b", 5, 1, 5]]

    def drafted(name, rows):
        dated = [[key, status, f"2024-01-0{n} 12:00:00", flag, day(dt)] for key, status, n, flag, dt in rows]
        columns = "id int, status string, update_time string, is_deleted int, dt string"
        frame(spark, dated, columns).write.partitionBy("dt").saveAsTable(name, mode="overwrite")
        return yaml.safe_load(draft_config(spark, name))

    assert "changes" not in drafted("daily_full", [*rows, [3, "old", 1, 0, 5]])
    table = ZipperTable.from_config(spark, drafted("daily_increment", rows))
    table.run_backfill(day(1), day(5), skip=[day(2), day(3), day(4)])
    assert_history(table, (1, "a", 1, 4), (2, "b", 1, 4), (1, "c", 5, OPEN))


@pytest.mark.slow
def test_snapshot_that_goes_on_or_is_sent_again_is_no_second_one(new_hive_table, tmp_path):
    def read(key, second, snapshot="true"):
        return change(key, "a", second, 4 + 10 * (second > DAY), "r", snapshot=snapshot)

    first, last = read(2, MIDNIGHT - 9), read(3, MIDNIGHT + 9, "last")
    days = [[read(1, MIDNIGHT - 99), first], [last], [first, last], [read(1, 3 * DAY), read(3, 3 * DAY, "last")]]
    table = records_table(new_hive_table, tmp_path, "debezium", days)
    for number in (1, 2, 3):
        table.run(day(number))
    assert_history(table, (1, "a", 1, OPEN), (2, "a", 1, OPEN), (3, "a", 2, OPEN))
    with pytest.raises(SourceError, match=r"lacks open keys, for example id=2\."):
        table.run(day(4))


def test_statements_before_the_first_row_change_nothing(new_hive_table, tmp_path):
    dropped = canal(None, "ERASE", es=(NOON - 1) * 1000, sql="DROP TABLE IF EXISTS account")
    table = records_table(new_hive_table, tmp_path, "canal", [[dropped, canal([{"id": "1", "status": "a"}])]])
    assert table.run(day(1)).inserted == 1


@pytest.mark.slow
def test_maxwells_whole_rows_that_stop_having_a_column(new_hive_table, tmp_path):
    def update(days, old, **data):
        return maxwell({"id": 1, **data}, "update", ts=NOON + days * DAY, old=old)

    columns, first = "id int, status string, city string, fax string", {"status": "a", "city": "x", "fax": "5"}
    days = [[maxwell({"id": 1, **first})], [update(1, {"status": "a"}, status="minimal")]]
    days.append([update(2, {"status": "minimal"}, status="b", city="x")])
    table = records_table(new_hive_table, tmp_path, "maxwell", days, columns)
    table.run_backfill(day(1), day(2))
    with pytest.raises(SchemaError, match="has the field 'fax'"):
        table.run(day(3))
    ZipperTable(table.spark, replace(table.config, missing_columns="fill")).run(day(3))
    assert_rows(table.current(), [[1, "b", "x", None]], columns)


@pytest.mark.parametrize("is_overnight", [True, False], ids=["overnight", "within a batch"])
def test_column_that_is_renamed_without_a_statement(is_overnight, new_hive_table, tmp_path):
    old, new = maxwell({"id": 1, "status": "a"}, "insert"), maxwell({"id": 2, "state": "b"}, "insert", ts=NOON + DAY)
    days = [[old], [new]] if is_overnight else [[maxwell({"id": 0}, "insert")], [{**old, "ts": NOON + DAY - 9}, new]]
    table = records_table(new_hive_table, tmp_path, "maxwell", days)
    table.run(day(1))
    with pytest.raises(SourceError, match=r"new field 'state', and no longer 'status'.*source\.rename"):
        table.run(day(2))

    table.config = replace(table.config, source=replace(table.config.source, rename=Renaming({"state": "status"})))
    table.run(day(2))
    assert_rows(table.current().where("id > 0"), [[1, "a"], [2, "b"]], "id int, status string")


@pytest.mark.slow
def test_fields_that_come_and_go_with_their_nulls_are_no_rename(new_hive_table, tmp_path):
    rows = [{"id": 1, "status": "a", "memo": "x"}, {"id": 2}, {"id": 3, "memo": "y"}]
    days = [[maxwell(row, "insert", ts=NOON + n * DAY)] for n, row in enumerate(rows)]
    table = records_table(new_hive_table, tmp_path, "maxwell", days)
    for number in (1, 2, 3):
        table.run(day(number))
    assert_rows(table.current(), [[1, "a"], [2, None], [3, None]], "id int, status string")
