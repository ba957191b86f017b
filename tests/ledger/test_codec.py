"""The stored form, against entries that the release wrote."""

import json

import pytest

from tests.support.processes import ROOT
from zipper_spark import TableStateError
from zipper_spark.config import load_config
from zipper_spark.ledger import codec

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
def test_entry_is_stored_as_the_release_stored_it(stored):
    written = json.dumps(stored, separators=(",", ":"))
    assert codec.encode(codec.decode(written)) == written
    assert codec.is_entry(written)


@released_entries
def test_unknown_fields_are_ignored_at_every_level(stored):
    later = json.dumps(with_unknown_fields(stored))
    assert later.count("from_a_later_release") >= 5
    assert codec.decode(later) == codec.decode(json.dumps(stored))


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
