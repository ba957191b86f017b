import pytest

from tests.support.frames import frame


@pytest.mark.parametrize("table_format", ["hive", pytest.param("delta", marks=pytest.mark.ci)])
def test_each_planted_fault_is_found(new_table, spark):
    table = new_table(source={"query": "VALUES (1, 'a'), (2, 'other'), (9, 'a') AS t(id, status)"})
    table.load(frame(spark, [[key, "a"] for key in (1, 2, 3)]), "2024-01-10")
    found = {fault.kind: fault.sample_keys for fault in table.verify("2024-01-10")}
    assert found == {
        "missing_from_table": [{"id": 9}],
        "missing_from_source": [{"id": 3}],
        "values_differ": [{"id": 2}],
    }

    planted = {
        "99991231": "(1, 'b', '20240111')",
        "20240112": "(2, 'b', '20240111'), (4, 'a', '20240120'), (5, 'a', '2024-1-1')",
        "20240109": "(3, 'a', '20240101')",
    }
    for end, rows in planted.items():
        spark.sql(f"INSERT INTO {table.config.table} PARTITION (edate = '{end}') VALUES {rows}")
    findings = {finding.kind: finding for finding in table.verify(warnings=True)}

    row_count = findings.pop("row_count")
    assert row_count.count == 3 and row_count.sample_keys and "99991231 has 4, not 3" in str(row_count)
    assert {kind: (f.count, f.sample_keys, f.is_fault) for kind, f in findings.items()} == {
        "multiple_open": (1, [{"id": 1}], True),
        "overlap": (1, [{"id": 2}], True),
        "unmerged": (1, [{"id": 3}], False),
        "end_before_start": (1, [{"id": 4}], True),
        "bad_date": (1, [{"id": 5}], True),
    }
