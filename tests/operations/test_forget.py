"""Erasing keys."""

import json

import pytest

from tests.support.chaos import Killed, stop
from tests.support.frames import assert_rows, frame
from tests.support.marks import slow_on_delta
from tests.support.storage import data_files, live_files, root_of
from zipper_spark import SourceError
from zipper_spark.storage.ledger.parquet import ParquetLedger

SCHEMA = "id string, status string"
DAYS = [[["gone", "a"], ["kept", "a"]], [["gone", "a"], ["kept", "b"]], [["gone", "b"], ["kept", "b"]]]
KEPT = [["kept", "a", "20240101", "20240101"], ["kept", "b", "20240102", "99991231"]]


def load_days(table):
    for day, rows in enumerate(DAYS, 1):
        table.load(frame(table.spark, rows, SCHEMA), f"2024-01-0{day}")


@pytest.mark.parametrize(
    "options", [{}, pytest.param({"publish": "overwrite", "stored_as": "orc"}, marks=pytest.mark.slow)], ids=str
)
def test_no_file_under_a_hive_table_holds_the_key(options, new_hive_table, spark, monkeypatch):
    table = new_hive_table(**options)
    load_days(table)
    with monkeypatch.context() as patch, pytest.raises(Killed):  # leaves orphans
        stop(patch, ParquetLedger, "_claim", "before")
        table.load(frame(spark, [["gone", "c"], ["kept", "b"]], SCHEMA), "2024-01-04")
    untouched = live_files(table.history().where("edate = '20240101'"))
    assert table.forget([{"id": "gone"}], dry_run=True).erased_versions == 2

    result = table.forget([{"id": "gone"}, {"id": "never there"}])

    assert (result.erased_keys, result.erased_versions, result.partitions) == (1, 2, {"20240102": 0, "99991231": 1})
    assert list(map(str, result.changed_dates)) == ["2024-01-01 onwards"]
    assert_rows(table.history(), KEPT, f"{SCHEMA}, sdate string, edate string")
    assert live_files(table.history().where("edate = '20240101'")) == untouched
    files = [str(path) for path in data_files(table)]
    assert_rows(
        spark.read.format(options.get("stored_as", "parquet")).load(files).select("id").distinct(),
        [["kept"]],
        "id string",
    )
    assert not [path for path in root_of(table).rglob("*") if path.is_file() and b"gone" in path.read_bytes()]
    assert not any("gone" in str(run) for run in table.runs().collect())
    assert table.verify() == []
    assert table.load(frame(spark, [["kept", "b"]], SCHEMA), "2024-01-04").unchanged == 1


@slow_on_delta
@pytest.mark.ci
def test_forget_from_the_command_line(new_table, table_format, zipper, tmp_path):
    table = new_table()
    load_days(table)
    (tmp_path / "t.yaml").write_text(json.dumps({"table": table.config.table, "format": table_format, "keys": ["id"]}))
    (tmp_path / "keys.csv").write_bytes(b"\xef\xbb\xbf ID ,reason\r\ngone,asked\r\n")

    assert "0 of 1 key" in zipper("forget t.yaml --key id=x'or'1'='1").out
    printed = zipper("forget t.yaml --keys-file keys.csv").out

    assert ("VACUUM" in printed) == (table_format == "delta")
    assert_rows(table.history(), KEPT, f"{SCHEMA}, sdate string, edate string")
    assert table.verify() == []


@pytest.mark.ci
def test_keys_of_several_columns_with_null_and_a_value_of_another_type(new_hive_table, spark):
    table = new_hive_table(keys=["id", "status"])
    table.load(frame(spark, [[1, None], [1, ""], [2, None]]), "2024-01-01")
    with pytest.raises(SourceError, match="is no int"):
        table.forget([{"id": "one", "status": None}])
    table.forget([{"ID": 1, "status": None}])
    assert_rows(table.current(), [[1, ""], [2, None]], "id int, status string")
