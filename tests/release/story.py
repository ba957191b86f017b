"""What the release does to a table, and what today's code must then make of it. Public calls only."""

from tests.support.frames import assert_rows, frame

WIDE = "id int, status string, tier int"
HISTORY = f"{WIDE}, sdate string, edate string"


def write_with_release(table):
    """An entry of each kind, ending with a load that adds a column."""
    spark = table.spark
    days = [
        [1, "a", "20240101"],
        [2, "a", "20240101"],
        [9, "a", "20240101"],
        [1, "b", "20240102"],
        [2, "a", "20240102"],
    ]
    table.backfill(frame(spark, days, "id int, status string, dt string"))
    table.load_changes(frame(spark, [[2, "x", "U", 1]], "id int, status string, op string, seq int"), "2024-01-03")
    table.rollback("2024-01-03")
    table.forget([{"id": 9}])
    table.adopt("2024-01-02")
    table.load(frame(spark, [[1, "b", None], [2, "a", 7]], WIDE), "2024-01-04")


def carry_on(table, is_finished=True):
    spark, status = table.spark, table.status()
    assert (status.loaded_days, str(status.last_date), status.versions, status.open_rows) == (3, "2024-01-04", 4, 2)
    assert status.unfinished_run == (None if is_finished else 6)
    assert [fault.kind for fault in table.verify()] == ([] if is_finished else ["unfinished_run"])

    new_day = table.load(frame(spark, [[1, "c", None], [2, "a", 7]], WIDE), "2024-01-05")
    correction = table.load(frame(spark, [[1, "a"], [3, "a"]]), "2024-01-02")

    assert (new_day.seq, new_day.updated, new_day.unchanged) == (7, 1, 1)
    assert list(map(str, correction.changed_dates)) == ["2024-01-02 to 2024-01-03"]
    expected = [
        [1, "a", None, "20240101", "20240103"],
        [1, "b", None, "20240104", "20240104"],
        [1, "c", None, "20240105", "99991231"],
        [2, "a", None, "20240101", "20240101"],
        [2, "a", 7, "20240104", "99991231"],
        [3, "a", None, "20240102", "20240103"],
    ]
    assert_rows(table.history(), expected, HISTORY)
    assert table.verify(warnings=True) == []
    operations = ["backfill", "load_changes", "rollback", "forget", "adopt", "load", "load", "load"]
    assert [run.operation for run in table.runs().collect()] == operations
