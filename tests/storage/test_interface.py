"""What keeps the formats apart, and lets a new one in."""

import ast

import pytest

from tests.support.frames import assert_rows, frame
from tests.support.memory_format import Memory, memory_format
from tests.support.processes import ROOT
from zipper_spark import ZipperTable
from zipper_spark.spark.settings import run_settings
from zipper_spark.storage import opening, registry

LEGACY_PARQUET = "spark.sql.parquet.writeLegacyFormat"


@pytest.fixture
def memory(monkeypatch):
    memory = Memory()
    monkeypatch.setitem(registry.FORMATS, "memory", memory_format(memory))
    return memory


def test_no_code_outside_the_formats_compares_a_value_with_their_names():
    package, askers = ROOT / "zipper_spark", []
    for path in set(package.rglob("*.py")) - set((package / "storage").rglob("*.py")):
        for comparison in ast.walk(ast.parse(path.read_text("utf-8"))):
            parts = ast.walk(comparison) if isinstance(comparison, ast.Compare) else []
            if any(isinstance(part, ast.Constant) and part.value in registry.names() for part in parts):
                askers.append(f"{path.name}:{comparison.lineno}")
    assert askers == []


@pytest.mark.parametrize("is_by_month", [False, True], ids=["by end date", "by month"])
def test_a_registered_format_gets_every_operation(spark, memory, is_by_month):
    validity = {"partition_format": "yyyyMM"} if is_by_month else {}
    table = ZipperTable.from_config(spark, {"table": "t", "keys": ["id"], "format": "memory", "validity": validity})
    still = [[key, "still"] for key in range(10, 20)]
    for date, status in (("2024-01-01", "a"), ("2024-01-03", "b"), ("2024-01-05", "c"), ("2024-01-02", "late")):
        table.load(frame(spark, [[1, status], [2, status], *still]), date)
    table.forget([{"id": key} for key in [2, *range(10, 20)]])
    table.adopt("2024-01-05")
    result = table.rollback("2024-01-05")

    expected = [[1, "a", "20240101", "20240101"], [1, "late", "20240102", "20240102"], [1, "b", "20240103", "99991231"]]
    assert_rows(table.history(), expected)
    assert_rows(table.changes("2024-01-02"), [[1, "late", "update"]], "id int, status string, change string")
    assert result.partitions == ({"202401": 2, "999912": 1} if is_by_month else {"20240104": 0, "99991231": 1})
    assert table.verify(warnings=True) == []
    assert memory.patches > 0


def test_hives_parquet_settings_apply_to_hive_alone(new_table, table_format, spark, monkeypatch):
    seen, begin = [], opening._open

    def watching(*arguments, **options):
        seen.append(spark.conf.get(LEGACY_PARQUET))
        return begin(*arguments, **options)

    monkeypatch.setattr(opening, "_open", watching)
    new_table().status()
    assert seen == [{"hive": "true", "delta": "false"}[table_format]]


def test_overlapping_runs_each_return_only_their_own_settings(spark):
    of_hive, of_delta = (run_settings(spark, registry.named(name).session_settings) for name in ("hive", "delta"))
    of_hive.__enter__()
    with of_delta:
        of_hive.__exit__(None, None, None)
        assert spark.conf.get(LEGACY_PARQUET) == "false"
        assert spark.conf.get("spark.sql.maxConcurrentOutputFileWriters") == "4"
    assert spark.conf.get("spark.sql.maxConcurrentOutputFileWriters") == "0"
