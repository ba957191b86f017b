"""The stored form, against entries that the release wrote."""

import datetime as dt
import json

import pytest

from tests.support.processes import ROOT
from zipper_spark import TableStateError
from zipper_spark.config.reading import load_config
from zipper_spark.model.batch import Batch, Extent
from zipper_spark.model.calendar import Day, Receipt
from zipper_spark.model.dates import ONE_DAY, DateRange
from zipper_spark.storage.ledger import codec
from zipper_spark.storage.ledger.entry import Entry, Erasure
from zipper_spark.storage.ledger.state import State

RELEASED = [
    entry
    for name in ("hive", "delta")
    for entry in json.loads((ROOT / f"tests/release/ledger_v1_{name}.json").read_text())["entries"]
]
released_entries = pytest.mark.parametrize("stored", RELEASED, ids=lambda entry: entry["operation"])


def with_unknown_fields(value, name=""):
    """The keys of `counts` and `partitions` are dates and labels, and `metadata` is the user's."""
    if isinstance(value, list):
        return [with_unknown_fields(item) for item in value]
    if not isinstance(value, dict) or name == "metadata":
        return value
    if name == "counts":
        return {date: [*counts, 99] for date, counts in value.items()}
    fields = {key: with_unknown_fields(item, key) for key, item in value.items()}
    return fields if name == "partitions" else {**fields, "from_a_later_release": {"rows": [1]}}


@released_entries
def test_entry_is_stored_as_the_release_stored_it_but_for_its_version(stored):
    written = json.dumps(stored, separators=(",", ":"))
    assert codec.encode(codec.decode(written)) == written.replace('_version":1', '_version":2', 1)
    assert codec.is_entry(written)


@released_entries
def test_unknown_fields_are_ignored_at_every_level(stored):
    later = json.dumps(with_unknown_fields(stored))
    assert later.count("from_a_later_release") >= 5
    assert codec.decode(later) == codec.decode(json.dumps(stored))


def test_batches_survive_and_the_head_keeps_those_whose_events_wait():
    first, second, third, far = (dt.date(2024, 1, day) for day in (1, 2, 3, 20))
    batches = {
        first: Batch(
            2,
            (DateRange(first, first), DateRange(far, far)),
            5,
            6,
            True,
            ("shop.account",),
            True,
            (Extent(far, "1", "a", "b", 7, 8),),
            9,
            True,
        ),
        **dict.fromkeys([first - ONE_DAY, second, third], Batch(1, (DateRange(first, first),))),
    }
    loaded = dict.fromkeys(batches, Day(frozenset(["id"]), True, zone="UTC", position=' {"r0":1}'))
    config = load_config({"table": "t", "keys": ["id"]})

    entry = State().with_head(Entry(1, "backfill", loaded, counts=[], added_columns=[], batches=batches), config)

    assert codec.decode(codec.encode(entry)) == entry
    assert sorted(entry.head.batches) == [first, second, third]


def test_later_format_is_refused():
    with pytest.raises(TableStateError, match="Upgrade"):
        codec.decode('{"zipper_format_version": 99}')


@pytest.mark.parametrize(
    ("validity", "stored"),
    [
        ({}, "sdate string yyyyMMdd, edate string yyyyMMdd, closed, open end 9999-12-31"),
        (
            {"start": "FROM_", "type": "date", "interval": "half_open", "open_end": "3000-12-31"}
            | {"partition": "dt", "partition_type": "int", "partition_format": "yyyyMMdd"},
            "from_ date yyyy-MM-dd, edate date yyyy-MM-dd, dt int yyyyMMdd, half_open, open end 3000-12-31",
        ),
    ],
)
def test_spelling_of_the_date_conventions(validity, stored):
    assert codec.conventions_of(load_config({"table": "t", "keys": ["id"], "validity": validity})) == stored


def test_fields_of_format_2_come_back():
    day, erasure = dt.date(2024, 1, 1), Erasure("erased-1", "salt", dt.date.max)
    loaded = {day: Day(frozenset({"id"}), True, receipt=Receipt("0a1b", frozenset({"/a/", "ods.t"}), is_absent=True))}
    config = load_config({"table": "t", "keys": ["id"], "time_zone": "UTC", "validity": {"type": "timestamp"}})
    entry = State().with_head(Entry(1, "convert", loaded, erasure=erasure, clustered_by=("id",)), config)
    decoded = codec.decode(codec.encode(entry))
    assert (decoded.loaded, decoded.erasure, decoded.clustered_by) == (loaded, erasure, ("id",))
    assert (decoded.head.erasure, decoded.head.settings.grain, decoded.format_version) == (erasure, "day", 2)
