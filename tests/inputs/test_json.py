"""JSON records follow the rules for columns and values."""

import pytest

from tests.support.drops import DAY, assert_delivers, delivered
from tests.support.frames import assert_rows
from zipper_spark import ConfigError, SourceError

SCHEMA = "id int, city string"
ROWS = [[1, '武汉 "}\\'], [2, None]]
ONE, TWO = '{"id": 1, "city": "武汉 \\"}\\\\"}', '{"id": 2, "city": null}'
NESTED = "id int, home struct<zip:int,rates:array<decimal(30,2)>>, tags map<string,date>"


@pytest.fixture
def read(landed):
    return lambda content, **source: delivered(landed({"a.jsonl": content}, **source))


@pytest.mark.parametrize(
    ("content", "options"),
    [
        pytest.param(f"\ufeff{ONE.replace('id', 'ID')}\r\n\r\n{TWO.replace('city', 'City')}", {}, id="windows"),
        pytest.param(f"{ONE}{TWO}\n", {}, id="one_line"),
        pytest.param(f"[{ONE},\n{TWO}]".encode("utf-16"), {"multiLine": True}, id="array", marks=pytest.mark.ci),
        pytest.param(f"{ONE}\n{TWO}\n".encode("gbk"), {"encoding": "GBK"}, id="gbk", marks=pytest.mark.ci),
        pytest.param(f"{ONE} // a\n{{'id': 2}}", {"allowComments": True}, id="loose", marks=pytest.mark.ci),
    ],
)
def test_same_rows(read, content, options):
    delivery = read(content, schema=SCHEMA, options=options)
    assert_delivers(delivery, ROWS, SCHEMA)
    assert not delivery.notes and not delivery.absent


def test_nested_values_keep_every_digit(read):
    record = '{"id": "1", "HOME": {"Zip": 7, "rates": [12345678901234567890.12, null], "x": 0}, "tags": {"A": null}}'
    delivery = read(record + '\n{"id": 2, "tier": 1}', schema=NESTED + ", fax string")
    rows = [[1, {"zip": 7, "rates": ["12345678901234567890.12", None]}, {"A": None}, None], [2, None, None, None]]
    assert_delivers(delivery, rows, NESTED + ", fax string")
    assert delivery.notes[0].endswith("left out: home.x, tier.")
    assert delivery.absent == {DAY: {"fax"}}


@pytest.mark.ci
def test_numbers_as_text_seconds_and_beside_a_locale(read):
    schema = "id string, at timestamp, a double, b double, data binary"
    delivery = read('{"id":1.10,"at":86400,"a":1.234,"b":"1,5","data":"AQ=="}', schema=schema, options={"locale": "de"})
    assert_delivers(delivery, [["1.10", "1970-01-02 00:00:00Z", 1.234, 1.5, b"\1"]], schema)


@pytest.mark.parametrize(
    ("content", "schema", "message"),
    [
        ('{"id": 1.5}', SCHEMA, r"100%/a.jsonl has a value for 'id' that is no int: '1.5'"),
        ('{"id": 1, "city": "a", "CITY": "b"}', SCHEMA, "two values for 'city'"),
        ('{"id": 1, "home": {"rates": [1, 1.005]}}', NESTED, r"'home.rates\[\]'.*'1.005'"),
        *(
            pytest.param(*case, marks=pytest.mark.ci)
            for case in [
                ('{"id": 1, "tags": {"a": "2024-01-05 junk"}}', NESTED, "junk"),
                ('{"id": 1, "home": 5}', NESTED, "'home' that is no struct"),
                ('{"id": 1, "at": 1700000000000}', "id int, at timestamp", "1700000000000"),
                ('{"id": 1}\n{"id": 2', SCHEMA, "no JSON record"),
                ('{"id": 1 "city": "a"}', SCHEMA, "no JSON record"),
                ('{\n"id": 1\n}', SCHEMA, "multiLine"),
                (ONE.encode("gbk"), SCHEMA, "not UTF-8"),
                (ONE.encode("utf-16"), SCHEMA, "not UTF-8"),
                ('{"id": 1, "rate": 1234567890123456789.12}', None, "1234567890123456789.12.*source.schema"),
            ]
        ),
    ],
    ids=lambda value: str(value)[-16:],
)
def test_refusal_names_the_cause(read, content, schema, message):
    with pytest.raises(SourceError, match=message):
        read(content, schema=schema)


def test_mode_that_would_drop_records_is_refused(read):
    with pytest.raises(ConfigError, match="Remove the option"):
        read('{"id": 1}\n{"id": "x"}', schema="id int", options={"mode": "DROPMALFORMED"})


@pytest.mark.ci
def test_backfill_of_days_that_differ_in_letter_case(landed):
    files = {"20240101.jsonl": '{"id": 1, "city": "a"}', "20240102.jsonl": '{"ID": 1, "City": "b"}'}
    table = landed(files, "{date}.jsonl", schema=SCHEMA)
    table.run_backfill("20240101", "20240102")
    rows = [[1, "a", "20240101", "20240101"], [1, "b", "20240102", "99991231"]]
    assert_rows(table.history(), rows, f"{SCHEMA}, sdate string, edate string")


@pytest.mark.ci
def test_nested_dates_in_a_pattern_of_the_user(read):
    schema, options = "id int, days array<struct<on:date>>, at map<string,date>", {"dateFormat": "dd.MM.yyyy"}
    delivery = read(
        '{"id": 1, "days": [{"on": "05.01.2024"}, null], "at": {"a": null}}', schema=schema, options=options
    )
    assert_delivers(delivery, [[1, [{"on": "2024-01-05"}, None], {"a": None}]], schema)
    with pytest.raises(SourceError, match=r"'days\[\].on' that is no date: '31.02.2024'"):
        read('{"id": 1, "days": [{"on": "31.02.2024"}]}', schema=schema, options=options)


def test_executors_without_python(read, spark, monkeypatch):
    monkeypatch.setattr(spark.sparkContext, "pythonExec", "/no/such/python")
    with pytest.raises(ConfigError, match=r"takes Python on the executors.*/no/such/python"):
        read(ONE, schema=SCHEMA)
