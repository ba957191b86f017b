"""Debezium's, Canal's and Maxwell's records, as far as the flat events that they give."""

import base64
import datetime as dt
import json
from decimal import Decimal

import pytest

from tests.support.frames import assert_rows, frame
from tests.support.messages import NOON, canal, debezium, maxwell
from tests.support.records import PLACEHOLDER, as_json, decimal_bytes, with_schema
from zipper_spark import ConfigError, SourceError
from zipper_spark.inputs.delivery import Delivery
from zipper_spark.inputs.logs.batches import read_log
from zipper_spark.inputs.logs.own_columns import data_columns, mark
from zipper_spark.spark.settings import temporarily

pytestmark = pytest.mark.ci
DAY = dt.date(2024, 1, 1)


@pytest.fixture
def read(new_hive_table, spark):
    def read(tool, columns, records, **changes):
        table = new_hive_table(time_zone="Asia/Shanghai", changes={"format": tool, "columns": columns, **changes})
        texts = [[r if r is None or isinstance(r, str) else as_json(r)] for r in records]
        with table._operation(), temporarily(spark, {"spark.sql.session.timeZone": "America/Denver"}):
            return read_log(spark, [Delivery(frame(spark, texts, "value string"), [DAY])], table.config)

    return read


def assert_values(log, rows, schema, *more):
    events = log.deliveries[0].rows
    assert_rows(events.selectExpr(*data_columns(events), *(f"{mark(name)} AS {name}" for name in more)), rows, schema)


def test_debezium_decimals(read):
    numbers = [0, 1, -1, 127, 128, -128, -129, 2**63, -(2**64), 10**38 - 1, 1 - 10**38]
    declared = {"n": {"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "4"}}}
    records = [with_schema(debezium({"id": 1, "n": decimal_bytes(number)}), declared) for number in numbers]
    others = [
        {"scale": 1, "value": decimal_bytes(-15)},
        {"scale": -2, "value": "Bw=="},
        "12.5",
        Decimal("0.0001"),
        "BNI=",
    ]
    log = read(
        "debezium",
        "id int, n decimal(38,4)",
        records + [debezium({"id": 2, "n": n}) for n in others],
        decimals="base64",
    )

    expected = [[1, f"{number}E-4"] for number in numbers] + [[2, n] for n in ("-1.5", 700, "12.5", "0.0001", "0.1234")]
    assert_values(log, expected, "id int, n decimal(38,4)")


@pytest.mark.parametrize(("decimals", "value"), [("text", "1234"), ("base64", "-2658824")])
def test_digits_that_may_be_base64_need_the_users_word(read, decimals, value):
    columns, records = "id int, n decimal(9,0)", [debezium({"id": 1, "n": "1234"})]
    assert_values(read("debezium", columns, records, decimals=decimals), [[1, value]], columns)


def test_debezium_dates_and_times(read):
    names = {"d": "Date", "ms": "Timestamp", "us": "MicroTimestamp", "ns": "NanoTimestamp", "t": "MicroTime"}
    declared = {column: {"name": f"io.debezium.time.{name}"} for column, name in names.items()}
    near_1970 = {"id": 1, "d": -1, "ms": 1500, "us": 1500, "ns": 15_000, "t": 3_600_500_000}
    recent = {"id": 2, "d": "2024-01-01", "ms": NOON * 10**3, "us": NOON * 10**6, "ns": NOON * 10**9, "t": None}
    far = {"id": 3, "d": 2_932_896, "ms": 253_402_300_799_000, "us": "2024-01-01T12:00:00.5+08:00", "ns": None}
    columns = "id int, d date, ms timestamp_ntz, us timestamp, ns timestamp, t string"

    log = read(
        "debezium",
        columns,
        [with_schema(debezium(near_1970), declared), debezium(recent), debezium(far)],
        time_unit={"ms": "millis", "US": "micros"},
    )

    epoch, noon = "1970-01-01 00:00:", "2024-01-01 04:00:00"
    expected = [
        [1, "1969-12-31", f"{epoch}01.5", f"{epoch}00.0015Z", f"{epoch}00.000015Z", "01:00:00.5"],
        [2, "2024-01-01", noon, f"{noon}Z", f"{noon}Z", None],
        [3, "9999-12-31", "9999-12-31 23:59:59", f"{noon}.5Z", None, None],
    ]
    assert_values(log, expected, columns)


@pytest.mark.parametrize(
    ("tool", "column", "record", "cause"),
    [
        ("debezium", "n decimal(9,0)", debezium({"id": 1, "n": "1234"}), "'1234'.*changes.decimals"),
        ("debezium", "n decimal(9,1)", debezium({"id": 1, "n": {"scale": 2, "value": "BNI="}}), "BNI="),
        ("debezium", "n timestamp", debezium({"id": 1, "n": NOON * 1000}), "time_unit"),
        ("debezium", "n int", {"id": 1, "n": 2, "__op": "c"}, "not one of Debezium's"),
        ("debezium", "n int", debezium(None, "d"), "without its key 'id'"),
        ("maxwell", "n int", as_json(maxwell({"id": 1})) * 2, "not one JSON record"),
        ("maxwell", "n int", maxwell({"id": 1, "n": 1, "N": 2}), "two values for 'n'"),
        ("maxwell", "n int", maxwell({"id": 1}, "upsert"), "not one of Maxwell's"),
        ("maxwell", "n int", maxwell({"id": 1}, ts=None), "without a time"),
        ("canal", "n decimal(9,1)", canal([{"id": "1", "n": "1"}, {"id": "2", "n": "0.25"}]), "'0.25'"),
        ("canal", "n int", canal(None, "DELETE"), "without its key"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_refusal_shows_the_record(read, tool, column, record, cause):
    with pytest.raises(SourceError, match=f'{cause}.* The record: {{"'):
        read(tool, f"id int, {column}", [record])


def test_debezium_records_without_an_event_are_counted(read):
    source = debezium()["source"]
    others = [
        *(None, "", "null", {"schema": None, "payload": None}, {"ts_ms": 1}, {"schema": {}, "payload": {"ts_ms": 1}}),
        {"status": "BEGIN", "id": "571", "event_count": None, "data_collections": None},
        {"source": source, "databaseName": "shop", "ddl": "DROP TABLE account", "tableChanges": []},
        {"op": "m", "source": {**source, "table": ""}, "message": {"prefix": "a", "content": "Yg=="}},
        debezium({"id": "no number"}, table="orders"),
    ]
    snapshot = {**debezium({"ID": 1, "more": 2}, "r", ts_ms=0), "ts_ms": NOON * 1000 + 700}

    log = read("debezium", "id int, bio string", [*others, snapshot], table="Shop.Account")

    assert_values(log, [[1, None, "2024-01-01 04:00:00Z"]], "id int, bio string, time timestamp", "time")
    assert log.records.skipped == len(others)
    assert "left out: more" in log.deliveries[0].notes[0] and log.deliveries[0].absent == {DAY: {"bio"}}
    assert [statement.text for statement in log.records.statements] == ["drops the table: 'DROP TABLE account'"]


def test_placeholders_of_each_type_keep_the_value(read):
    large = {"a": PLACEHOLDER, "b": base64.b64encode(PLACEHOLDER.encode()).decode(), "c": [PLACEHOLDER]}
    columns = "id int, a string, b binary, c array<string>, d array<int>"
    log = read("debezium", columns, [debezium({"id": 1, **large, "d": list(PLACEHOLDER.encode())}, "u")])
    assert_values(log, [[1, None, None, None, None, list("abcd")]], f"{columns}, kept array<string>", "kept")


def test_maxwell_values(read):
    row = {"id": 2**63 - 1, "n": Decimal("12345678901234567890.12"), "b": "AP8=", "j": {"x": [1.10]}, "s": ["a", "b"]}
    rows = [{**row, "ok": 1, "at": "2024-01-01 04:00:00.25"}, {"id": 2, "at": "0000-00-00 00:00:00"}]
    columns = "id bigint, n decimal(22,2), b binary, j string, s array<string>, ok boolean, at timestamp"

    log = read("maxwell", columns, map(maxwell, rows), null_values=["0000-00-00 00:00:00"], timestamp_zone="UTC")

    first = [row["id"], row["n"], b"\x00\xff", json.dumps(row["j"]), ["a", "b"], True, "2024-01-01 04:00:00.25Z"]
    assert_values(log, [first, [2, *[None] * 6]], columns)


def test_omitted_field_is_kept_unless_old_says_that_it_changed(read):
    log = read("maxwell", "id int, a int, b int", [maxwell({"id": 1}, "update", old={"a": 5})])
    assert_values(log, [[1, None, None, ["b"]]], "id int, a int, b int, kept array<string>", "kept")


@pytest.mark.parametrize(("zone", "hour"), [({}, "04"), ({"timestamp_zone": "UTC"}, "12")])
def test_canal_values(read, zone, hour):
    row = {"id": "1", "b": "\x00\xff", "j": '["a"]', "at": "2024-01-01 12:00:00"}
    columns = "id int, b binary, j array<string>, at timestamp"
    log = read(
        "canal", columns, [canal([row]), canal(None, "ALTER", isDdl=True, sql="ALTER TABLE account ADD x int")], **zone
    )
    assert_values(log, [[1, b"\x00\xff", ["a"], f"2024-01-01 {hour}:00:00Z"]], columns)


def test_select_masks_the_former_key_too(read):
    moved = maxwell({"email": "b@x", "phone": None}, "update", old={"email": "a@x"})
    del moved["data"]["phone"]
    select = {"id": "upper(email)", "email": "string(NULL)", "phone": "concat('phone ', coalesce(phone, ''))"}

    log = read("maxwell", "email string, phone string", [moved], select=select)

    expected = [[None, "phone ", "A@X", False, []], [None, None, "B@X", True, ["phone"]]]
    schema = "email string, phone string, id string, present boolean, kept array<string>"
    assert_values(log, expected, schema, "present", "kept")


def test_select_that_cannot_be_computed(read):
    update = [maxwell({"id": 1, "a": 1}, "update")]
    with pytest.raises(SourceError, match=r"only some of the values .* for 'total'"):
        read("maxwell", "id int, a int, b int", update, select={"total": "a + b"})
    with pytest.raises(ConfigError, match=r"changes\.select\.total is not valid SQL"):
        read("maxwell", "id int, a int", update, select={"total": "a + b"})


def test_two_tables_need_a_name_that_tells_them_apart(read):
    records = [maxwell({"id": 1}), maxwell({"id": 1}, database="test")]
    with pytest.raises(SourceError, match=r"shop\.account, test\.account.*changes\.table"):
        read("maxwell", "id int", records)
    assert read("maxwell", "id int", records, table="account").batches[DAY].tables == ("shop.account", "test.account")
