"""Rules, held rows and the rejects."""

import datetime as dt
import json
from dataclasses import replace

import pytest

from tests.support.drops import put
from tests.support.frames import assert_rows, assert_same, frame
from tests.support.marks import slow, slow_on_delta
from tests.support.storage import stored_table
from zipper_spark import ConfigError, GuardError, OutOfOrderError, SourceError, ZipperTable
from zipper_spark.spark import sql

HOLD = {"rules": {"no z": {"check": "status != 'z'", "else": "hold"}}}
STATE = "id int, status string"
PRICES = "id int, price decimal(6,2)"
TIMED = {"changes": {"time_column": "at"}, "time_zone": "UTC"}
EVENTS = "id int, status string, op string, at string"


def day(number):
    return dt.date(2024, 1, number)


def assert_rejects(table, rows, key="id int"):
    """In Python, and in the table that shows them."""
    for rejects in (table.rejects(), table.spark.table(table.config.rejects_table)):
        assert_rows(rejects.select("date", "rule", "id"), rows, f"date date, rule string, {key}")


def with_config(table, **changes):
    return ZipperTable(table.spark, replace(table.config, **changes))


@slow_on_delta
def test_held_key_keeps_its_version_until_its_date_is_mended(new_table, spark):
    table = new_table(**HOLD)
    table.load(frame(spark, [[1, "a"], [2, "a"]]), day(1))
    assert_rejects(table, [])

    result = table.load(frame(spark, [[1, "z"], [2, None], [3, "z"]]), day(2))

    assert (result.held, result.inserted, result.updated, result.deleted, result.unchanged) == (2, 0, 1, 0, 1)
    assert_rows(table.current(), [[1, "a"], [2, None]], STATE)
    assert_rejects(table, [[day(2), "no z", 1], [day(2), "no z", 3]])
    assert json.loads(table.rejects().where("id = 1").first().row) == {"id": "1", "status": "z"}
    assert table.load(frame(spark, [[1, "b"], [2, None]]), day(2)).held == 0
    assert_rejects(table, [])


@pytest.mark.ci
@pytest.mark.parametrize(
    "order", [(3, 2, 1, 0), *slow((0, 1, 2, 3), (1, 3, 0, 2), (0, 3, 2, 1), (2, 0, 3, 1))], ids=str
)
def test_hold_follows_the_date_before_in_any_order(order, new_hive_table, spark):
    table, statuses = new_hive_table(**HOLD), ["a", "z", "z", "b"]
    for n in order:
        table.load(frame(spark, [[1, statuses[n]], [2, "still"]]), day(n + 1))
    assert_rows(table.history().where("id = 1"), [[1, "a", "20240101", "20240103"], [1, "b", "20240104", "99991231"]])

    result = table.load(frame(spark, [[1, "b"], [2, "still"]]), day(1))

    assert_rows(table.history().where("id = 1"), [[1, "b", "20240101", "99991231"]])
    assert list(map(str, result.changed_dates)) == ["2024-01-01 to 2024-01-03"]


@pytest.mark.ci
@pytest.mark.usefixtures("as_if_large")
def test_night_with_held_rows_takes_the_fast_plan(new_hive_table, spark):
    table = new_hive_table(**HOLD)
    table.load(spark.range(500).selectExpr("id", "'a' AS status"), day(1))
    result = table.load(spark.range(500).selectExpr("id", "if(id < 3, 'z', if(id < 9, 'b', 'a')) AS status"), day(2))
    assert (result.plan, result.held, result.updated, result.deleted) == ("one_pass", 3, 6, 0)


@pytest.mark.ci
@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("csv", "id,price\n1,1\n2,2", "id,price\n1,12.5元\n2,3"),
        ("json", '{"id":1,"price":1}\n{"id":2,"price":2}', '{"price":"12.5元","id":1}\n{"id":2,"price":3}'),
    ],
)
def test_value_that_does_not_fit(name, good, bad, new_hive_table, tmp_path):
    put(tmp_path, {f"20240101.{name}": good, f"20240102.{name}": bad})
    table = new_hive_table(source={"path": f"{tmp_path}/{{date}}.{name}", "schema": PRICES}, bad_rows="hold")
    table.run(day(1))
    with pytest.raises(SourceError, match=r"12\.5元"):
        with_config(table, holds_bad_rows=False).run(day(2))

    result = table.run(day(2))

    assert "12.5元" not in str(result) + str(table.runs().collect())
    assert_rows(table.current(), [[1, 1], [2, 3]], PRICES)
    assert_rejects(table, [[day(2), "bad_rows: price is no decimal(6,2)", 1]])
    assert json.loads(table.rejects().first().row) == {"id": "1", "price": "12.5元"}
    assert table.verify(day(2)) == []

    put(tmp_path, {f"20240102.{name}": bad.replace("\n1,", "\nx,").replace('"id":1', '"id":"x"')})
    with pytest.raises(SourceError, match="'id' that is no int"):
        table.run(day(2))


@pytest.mark.ci
def test_conflicting_rows_are_held_and_a_row_that_latest_by_drops_is_not(new_hive_table, spark):
    table, columns = new_hive_table(**HOLD, bad_rows="hold", latest_by="n", max_held=1), "id int, status string, n int"
    table.load(frame(spark, [[1, "a", 0], [2, "a", 0]], columns), day(1))
    table.load(frame(spark, [[1, "b", 1], [1, "c", 1], [2, "z", 1], [2, "b", 2]], columns), day(2))
    assert_rows(table.current(), [[1, "a", 0], [2, "b", 2]], columns)
    assert_rejects(table, [[day(2), "bad_rows: conflicting rows", 1]] * 2)


def test_rules_refuse_by_default_and_warn_if_asked(new_hive_table, spark):
    name = "it's'); DROP TABLE t; --"
    table = new_hive_table(rules={"short": "length(status) < 5", name: {"check": "id > 1", "else": "warn"}})
    with pytest.raises(SourceError, match=r"1 row\(s\) break the rule 'short'.*id=2") as refusal:
        table.load(frame(spark, [[1, "a"], [2, "personal"]]), day(1), force=True)
    assert "personal" not in str(refusal.value)

    result = table.load(frame(spark, [[1, "a"], [2, None]]), day(1))

    assert (result.inserted, result.held) == (2, 0)
    assert_rejects(table, [[day(1), name, 1]])


@pytest.mark.parametrize(
    "check", ["status ==", "price > 0", "status", "count(*) > 0", "row_number() OVER (ORDER BY id) = 1"]
)
def test_rule_that_is_no_condition_on_a_row_is_exit_2(check, new_hive_table, spark):
    with pytest.raises(ConfigError, match="The rule 'r' is no condition"):
        new_hive_table(rules={"r": check}).load(frame(spark, [[1, "a"]]), day(1))


@pytest.mark.ci
def test_too_many_held_rows_need_force(new_hive_table, spark):
    table, rows = new_hive_table(**HOLD), spark.range(200).selectExpr("id", "if(id < 3, 'z', 'a') AS status")
    with pytest.raises(GuardError, match=r"3 of its 200 rows held \(1.5%; max_held is 0.01\): no z \(3\)"):
        table.load(rows, day(1))
    assert table.load(rows, day(1), force=True).held == 3


@pytest.mark.ci
def test_held_events_stay_skipped_in_a_replay_whatever_the_rules_say_then(new_hive_table, tmp_path):
    batches = [
        ["1,a,I,2024-01-01 01:00:00", "2,a,I,2024-01-01 01:00:00", "3,a,I,2024-01-01 01:00:00"],
        ["1,z,U,2024-01-02 01:00:00", "2,b,,2024-01-02 01:00:00", "3,b,U,", "x,b,U,2024-01-02 01:00:00"],
        ["1,late,U,2024-01-01 05:00:00"],
    ]
    put(tmp_path, {f"2024010{n}.csv": "\n".join(["id,status,op,at", *rows]) for n, rows in enumerate(batches, 1)})
    source = {"path": f"{tmp_path}/{{date}}.csv", "schema": EVENTS}
    table = new_hive_table(**HOLD, **TIMED, source=source, bad_rows="hold", max_held=1)
    table.run(day(1))
    assert table.run(day(2)).held == 4

    with_config(table, rules=()).run(day(3))

    assert_rows(table.current(), [[1, "late"], [2, "a"], [3, "a"]], STATE)
    reasons = {1: "no z", 2: "bad_rows: op is missing", 3: "bad_rows: at is missing", None: "bad_rows: id is no int"}
    assert_rejects(table, [[day(2), reason, key] for key, reason in reasons.items()])
    table.forget([{"id": 1}])
    assert_rejects(table, [[day(2), reasons[key], key] for key in (2, 3)])


@pytest.mark.ci
def test_record_with_a_value_that_does_not_fit(new_hive_table, spark):
    def batch(number, *rows):
        start = {"database": "d", "table": "t", "type": "insert", "ts": 1704067200 + 86_400 * (number - 1)}
        lines = [[json.dumps({**start, "xid": number, "data": {"id": key, "price": price}})] for key, price in rows]
        return frame(spark, lines, "value string")

    table = new_hive_table(changes={"format": "maxwell", "columns": PRICES}, time_zone="UTC", bad_rows="hold")
    assert table.load_changes(batch(1, (1, "12.5元"), (2, 2)), day(1)).held == 1
    assert_rows(table.current(), [[2, 2]], PRICES)
    assert_rejects(table, [[day(1), "bad_rows: price is no decimal(6,2)", 1]])


@pytest.mark.ci
def test_snapshot_among_batches_holds_keys_too(new_hive_table, tmp_path):
    log = {1: "1,a,I,2024-01-01 01:00:00", 3: "2,c,U,2024-01-03 01:00:00", 4: "1,late,U,2024-01-01 05:00:00"}
    put(tmp_path, {f"log/2024010{n}.csv": f"id,status,op,at\n{row}" for n, row in log.items()})
    put(tmp_path, {"full/20240102.csv": "id,status\n1,z\n2,b"})
    source = {"path": f"{tmp_path}/log/{{date}}.csv", "schema": EVENTS}
    snapshots = {"path": f"{tmp_path}/full/{{date}}.csv", "schema": "id int, status string"}
    table = new_hive_table(**HOLD, **TIMED, source=source, snapshots=snapshots)
    table.run(day(1))
    table.run(day(3), skip=[day(2)])

    table.run(day(2), snapshot=True)

    assert_rows(table.current(), [[1, "a"], [2, "c"]], STATE)
    with pytest.raises(OutOfOrderError, match=r"before 2024-01-02, for example id=1"):
        table.run(day(4))
    put(tmp_path, {"full/20240102.csv": "id,status\n1,late\n2,b"})
    table.run(day(2), snapshot=True)
    table.run(day(4))
    assert_rows(table.current(), [[1, "late"], [2, "c"]], STATE)


@pytest.mark.ci
def test_alter_convert_and_expire_reach_held_keys_and_rejects(new_hive_table, spark):
    table, copy, wide = new_hive_table(**HOLD), new_hive_table(**HOLD), "id bigint, status string"
    for n, status in enumerate("azz", 1):
        table.load(frame(spark, [[1, status], [2, "still"]]), day(n))
    table.alter({"id": "bigint"})
    table.convert(copy)

    for each in (table, copy):
        assert_rejects(each, [[day(2), "no z", 1], [day(3), "no z", 1]], "id bigint")
        each.load(frame(spark, [[1, "b"], [2, "still"]]), day(1))
        assert_rows(each.current(), [[1, "b"], [2, "still"]], wide)
        each.expire(day(3))
        assert_rejects(each, [[day(3), "no z", 1]], "id bigint")


@pytest.mark.ci
def test_rejects_expire_and_the_hold_does_not(new_hive_table, spark):
    table = new_hive_table(**HOLD)
    for n, status in enumerate("az", 1):
        table.load(frame(spark, [[1, status], [2, "still"]]), day(n))

    with_config(table, keep_days=0).load(frame(spark, [[1, "b"], [2, "still"]]), day(1))

    assert_rejects(table, [])
    assert_rows(table.current(), [[1, "b"], [2, "still"]], STATE)
    assert [name.split("-")[0] for name in stored_table(table).ledger.side_row_names("side")] == ["side/held"]


@pytest.mark.ci
@slow_on_delta
def test_keys_with_the_names_of_our_own_columns(new_table, tmp_path):
    keys, header = ["Date", "rule", "day", "客户 号"], "Date;rule;day;客户 号;ROW;金额"
    for n, amount in enumerate(["1", "-1", "12.5元"], 1):
        put(tmp_path, {f"2024010{n}.csv": f"{header}\n2020-01-01;r;1;甲;a;{amount}\n2020-01-01;r;2;乙;a;{n}"})
    schema = "Date date, rule string, day int, `客户 号` string, row string, amount int"
    source = {"path": f"{tmp_path}/{{date}}.csv", "schema": schema, "rename": {"金额": "amount"}}
    table = new_table(keys=keys, source=source, bad_rows="hold", rules={"正": {"check": "amount > 0", "else": "hold"}})

    assert table.run_backfill(day(1), day(3)).held == 2

    assert_rows(table.current().select("day", "amount"), [[1, 1], [2, 3]], "day int, amount int")
    shown = table.spark.table(table.config.rejects_table)
    assert_same(shown.select(*map(sql.name, table.rejects().columns)), table.rejects())
    assert sorted(row[1] for row in table.rejects().collect()) == ["bad_rows: amount is no int", "正"]
    table.forget([dict(zip(keys, ["2020-01-01", "r", 1, "甲"]))])
    assert table.spark.table(table.config.rejects_table).isEmpty()


@pytest.mark.ci
@pytest.mark.parametrize("is_large", [False, True])
def test_table_of_keys_alone(is_large, new_hive_table, spark, request):
    if is_large:
        request.getfixturevalue("as_if_large")
    table = new_hive_table(rules={"small": {"check": "id < 2", "else": "hold"}})
    assert [table.load(spark.range(first, 3), day(n)).held for n, first in ((1, 0), (2, 1), (1, 1))] == [1, 1, 1]
    assert_rows(table.history(), [[1, "20240101", "99991231"]], "id bigint, sdate string, edate string")


@pytest.mark.slow
def test_snapshot_that_is_empty_without_its_held_rows_says_so(new_hive_table, spark):
    table = new_hive_table(rules={"r": {"check": "status != 'z'", "else": "hold"}})
    with pytest.raises(GuardError, match=r"is empty\. That is without its 1 row"):
        table.load(frame(spark, [[1, "z"]]), "2024-01-01")
