"""Positions and times that arrive as text."""

import pytest

from tests.support.frames import assert_rows, frame
from zipper_spark.history.ordering import OrderColumn, Ordering

# Each list is in rising order, and is one day's column.
RISING = {
    "whole numbers": ["9", "99", "100", "1" + "0" * 45],
    "decimals": ["-10", "-9.5", "1.25", "1.5", "10", "1e3"],
    "close decimals": ["1700000000.000000001", "1700000000.000000002", "1700000000.00000001"],
    "hexadecimal": ["00000025000001900003", "00000025000001a70002", "00000025000001A80002", "00000025000002000000"],
    "hexadecimal of any width": ["0x9", "0xA", "0x10", "0x1e5", "0x200"],
    "postgresql": ["9/FFFFFFFF", "A/9", "A/10", "16/B374D848"],
    "binlog": ["mysql-bin.000009:999", "mysql-bin.000009:1000", "mysql-bin.999999:4", "mysql-bin.1000000:4"],
    "instants": ["2024-01-01T09:00:00+08:00", "2024-01-01T02:00:00Z", "2024-01-01T02:00:00.000000001Z"],
    "local times": ["2024-01-01 9:00:01", "2024-01-01 10:00:01.25", "2024-01-01 10:00:01.5"],
    "ulid": ["01HV9A0000", "01HVA00000", "01HVA0000Z", "01HVAZ0000"],
    "words": ["b", "bad", "c"],
    "one date's times": ["1/2/2024 9:05", "1/2/2024 10:00"],
}
SCHEMA = "day string, n int, position string"
COLUMNS = [OrderColumn("position", "seq", is_text=True)]


def test_each_days_column_gets_the_ordering_that_suits_all_its_values(spark):
    days = dict(enumerate(RISING.values()))
    rows = frame(spark, [[day, n, value] for day, values in days.items() for n, value in enumerate(values, 1)], SCHEMA)
    ranked = rows.selectExpr("*", f"{Ordering.of(rows, COLUMNS).rank()} AS rank")
    places = ranked.selectExpr("day", "n", "position", "rank() OVER (PARTITION BY day ORDER BY rank) AS place")
    assert_rows(places.where("n != place").drop("place"), [], SCHEMA)


@pytest.mark.parametrize(
    "values",
    [
        ["1/2/2024 10:00", "2/1/2024 10:00"],
        ["31.01.2024", "01.02.2024"],
        ["2024-01-01 11:00 AM", "2024-01-01 1:00 PM"],
        ["31-JAN-24", "01-FEB-24"],
        ["Jan 31, 2024", "Feb 1, 2024"],
    ],
    ids=str,
)
def test_text_that_does_not_sort_by_time_decides_nothing(spark, values):
    rows = frame(spark, [["one key", 1, value] for value in values] + [["two", *v] for v in enumerate(values)], SCHEMA)
    assert list(Ordering.of(rows, COLUMNS).undecidable(rows, ["n"])) == ["one key"]


@pytest.mark.ci
@pytest.mark.parametrize("only_last", [True, False])
def test_pair_that_could_be_in_either_order_is_found_whatever_the_other_keys_have(spark, only_last):
    pairs = {
        "decimals or versions": [["1.9", "1.10"]],
        "beside a longer version": [["1.9", "1.10"], ["1.2.3"]],
        "codes or hexadecimal": [["B9", "A10"]],
        "exponent or hexadecimal": [["2e3", "999"]],
        "hexadecimal beside a word": [["1900", "1A80"], ["none yet"]],
    }
    sound = {name: [values] for name, values in RISING.items() if "decimals" not in name and "date" not in name}
    sound["decimals on which both readings agree"] = [["-10", "-9.5", "1.05", "1.5", "2.25"]]
    days = {**pairs, **sound}
    rows = frame(spark, [[day, n, v] for day, keys in days.items() for n, key in enumerate(keys) for v in key], SCHEMA)
    found = []
    while ambiguous := Ordering.of(rows, COLUMNS).ambiguous(rows.where(~rows.day.isin(found)), ["n"], only_last):
        found += ambiguous
    assert found == sorted(pairs)
