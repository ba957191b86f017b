"""A record's values, without Spark."""

from decimal import Decimal

import pytest
from pyspark.sql import types as T

from tests.support.messages import canal, debezium, maxwell
from tests.support.records import with_schema
from zipper_spark.history import faults
from zipper_spark.records.json_text import standardised
from zipper_spark.records.message import Settings
from zipper_spark.records.table_names import TableNames, pattern_for

TEXT = T.StringType()


@pytest.fixture
def value(reader):
    """The value of the column v, or the fault."""

    def read(tool, kind, record, **settings):
        (event,) = reader(tool, {"id": T.LongType(), "v": kind}, Settings(**settings))(record)
        return str(faults.refusal("It", event["fault"])) if event["action"] == "fault" else event["v"]

    return read


@pytest.mark.parametrize(
    ("mysql", "sent", "stored"),
    [
        ("enum('basic','it''s, ok')", "2", "it's, ok"),
        ("enum('2','1')", "1", "2"),
        ("ENUM('a')", "0", ""),
        ("enum('basic','gold')", "gold", "gold"),
        ("set('a','b','c')", "6", "b,c"),
        ("set('a')", "0", ""),
    ],
)
def test_canal_enum_and_set(value, mysql, sent, stored):
    assert value("canal", TEXT, canal([{"id": "1", "v": sent}], mysqlType={"v": mysql})) == stored


def test_canal_enum_without_its_word(value):
    record = canal([{"id": "1", "v": "3"}], mysqlType={"v": "enum('a','b')"})
    assert "no word for it" in value("canal", TEXT, record)
    assert value("canal", T.IntegerType(), record) == 3


@pytest.mark.parametrize(
    ("logical_type", "sent", "stored"),
    [
        ("MicroTime", -3_020_399_000_000, "-838:59:59"),
        ("MicroTime", 90_000_500_000, "25:00:00.5"),
        ("Timestamp", -1, "1969-12-31 23:59:59.999"),
        ("NanoTimestamp", -(2**63), "-infinity"),
        ("Date", -1, "1969-12-31"),
    ],
)
def test_debezium_values_as_text(value, logical_type, sent, stored):
    record = with_schema(debezium({"id": 1, "v": sent}), {"v": {"name": f"io.debezium.time.{logical_type}"}})
    assert value("debezium", TEXT, record) == stored


def test_debezium_guesses_no_unit_and_no_scale(value):
    time, amount = debezium({"id": 1, "v": 2_678_400_000_000}), debezium({"id": 1, "v": "AehI"})
    assert "changes.time_unit: {v: millis}" in value("debezium", T.TimestampNTZType(), time)
    assert value("debezium", T.TimestampNTZType(), time, time_units={"v": "micros"}) == "1970-02-01T00:00:00"
    assert "changes.decimals" in value("debezium", T.DecimalType(12, 4), amount)
    assert value("debezium", T.DecimalType(12, 4), amount, decimals="base64") == "12.5000"
    assert value("debezium", T.DecimalType(12, 4), debezium({"id": 1, "v": "12.5"})) == "12.5"


def test_connector_that_was_not_checked_is_refused_for_our_table_only(value, reader):
    record = debezium({"id": 1}, connector="vitess")
    assert "'vitess', which is not read" in value("debezium", TEXT, record)
    assert reader("debezium", {"id": TEXT}, tables=["orders"])(record)[0]["action"] == "other"


def test_json_in_a_text_column_stays_as_it_is_written(value):
    assert value("maxwell", TEXT, maxwell({"id": 1, "v": {"a": [Decimal("1.10"), {}]}})) == '{"a": [1.10, {}]}'


@pytest.mark.parametrize("record", [[], 5, {"type": "insert", "table": []}, {"op": "c", "source": 1}, {"payload": 1}])
@pytest.mark.parametrize("tool", ["debezium", "canal", "maxwell"])
def test_record_of_any_other_shape_is_a_fault(tool, record, reader):
    assert reader(tool, {"id": TEXT})(record)[0]["action"] == "fault"


def test_liberties_of_sparks_reader():
    loose = """{a: 'it\\'s "x"', /* no */ "b": 007, "c": "// 007 'stays'"} // end"""
    allowed = ["allowsinglequotes", "allowcomments", "allowunquotedfieldnames", "allownumericleadingzeros"]
    assert standardised(loose, allowed) == """{"a": "it's \\"x\\"",  "b": 7, "c": "// 007 'stays'"} """
    assert standardised(loose, []) == loose


def test_table_names():
    def matches(pattern, *path):
        return TableNames([pattern]).look_up(path)[1]

    assert matches("shop_*.user_*", "Shop_1", "user_07") and matches("user", "any", "user")
    assert matches("public.user_*", "db", "public", "user_2024") and matches("db.user", "db", "public", "user")
    assert not (matches("user_*", "user_db", "orders") or matches("user", "shop", "users") or matches("a.b", "axb"))
    tables = ["shop_0.user_00", "shop_0.user_01", "shop_1.user_02", "shop_0.orders_1"]
    assert [pattern_for(tables[:n], tables[0]) for n in (1, 2, 4)] == [tables[0], "shop_0.user_*", "shop_*.user_*"]


def test_event_with_a_value_that_does_not_fit_keeps_its_key_if_it_is_to_be_held(reader):
    read = reader("maxwell", {"id": T.IntegerType(), "n": T.IntegerType(), "m": T.IntegerType()}, holds_misfits=True)
    start = {"database": "d", "table": "t", "type": "insert", "ts": 1704067200}

    (misfit,), (keyless,), (sound,) = (
        read({**start, "data": {"id": key, "n": n, "m": "3"}}) for key, n in ((1, "x"), ("y", 2), (1, 2))
    )

    assert [misfit[name] for name in ("action", "id", "n", "m")] == ["insert", 1, None, 3]
    assert misfit["fault"][:3] == ["record_value", "n", "x"]
    assert (keyless["id"], keyless["fault"][1], sound["fault"]) == (None, "id", None)
    assert read({**start, "data": {"n": "x"}})[0]["fault"][0] == "no_key"
