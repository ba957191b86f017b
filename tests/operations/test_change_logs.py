"""Change batches: their ops, missed nights, and replays."""

import pytest

from tests.support.frames import assert_rows, assert_same, frame
from tests.support.marks import slow_on_delta
from zipper_spark import DuplicateKeyError, NotArrivedError, OutOfOrderError, SchemaError, SourceError, ZipperTable

EVENTS = "id int, status string, op string, seq int"
CURRENT = "id int, status string"


@pytest.fixture
def log_table(new_hive_table, spark):
    """A table that is fed from a log of [id, status, day of January]."""

    def create(rows, **config):
        view = new_hive_table().config.table.replace(".", "_")
        dated = [[key, status, f"202401{day:02}"] for key, status, day in rows]
        frame(spark, dated, f"{CURRENT}, dt string").createOrReplaceTempView(view)
        return new_hive_table(**{"source": {"table": view, "date_column": "dt"}, "changes": {}, **config})

    return create


def load_snapshot(table, rows, date):
    config = {"table": table.config.table, "keys": ["id"]}
    return ZipperTable.from_config(table.spark, config).load(frame(table.spark, rows), date)


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        ([1, None, "Delete", 2], "'Delete'.*delete_values"),
        ([None, None, "TRUNCATE", 2], "'TRUNCATE', which `changes` does not list"),
        ([1, "a", "ALTER", 2], "'ALTER', which `changes` does not list"),
        ([1, "a", "X", 2], "'X', which `changes` does not list"),
        ([None, None, "CREATE", 2], "'CREATE', which is not about one key"),
        ([1, "a", None, 2], "'op' is NULL"),
        ([1, "a", "U", None], "'seq' is NULL"),
    ],
    ids=str,
)
def test_event_that_brings_no_row_is_not_stored_as_one(new_hive_table, spark, event, cause):
    with pytest.raises(SourceError, match=cause):
        new_hive_table().load_changes(frame(spark, [[1, "b", "U", 9], event], EVENTS), "2024-01-01")


def test_other_value_of_a_delete_flag_gives_a_row(new_hive_table, spark):
    table = new_hive_table(changes={"op_column": "is_deleted", "delete_values": [1]})
    table.load_changes(frame(spark, [[1, 0], [2, 1]], "id int, is_deleted int"), "2024-01-01")
    assert_rows(table.current(), [[1]], "id int")


def test_truncate_is_no_delete_of_the_null_key(new_hive_table, spark):
    table = new_hive_table(changes={"delete_values": ["D", "TRUNCATE"]})
    with pytest.raises(SourceError, match="not about one key"):
        table.load_changes(frame(spark, [[None, None, "TRUNCATE", 1]], EVENTS), "2024-01-01")


@pytest.mark.ci
def test_days_of_a_backfill_may_differ_in_their_ordering_columns(new_hive_table, tmp_path):
    (tmp_path / "20240101.csv").write_text("id,status,op,seq\n1,new,U,10\n1,old,create,9\n")
    (tmp_path / "20240102.csv").write_text("id,status,op\n1,newer,U\n")
    table = new_hive_table(source={"path": f"{tmp_path}/{{date}}.csv", "schema": ""}, changes={})
    table.run_backfill("2024-01-01", "2024-01-02")
    expected = [["1", "new", "20240101", "20240101"], ["1", "newer", "20240102", "99991231"]]
    assert_rows(table.history(), expected, "id string, status string, sdate string, edate string")


@pytest.mark.ci
def test_latest_by_text_that_does_not_sort_is_refused_where_it_decides(new_hive_table, spark):
    table, schema = new_hive_table(latest_by=["seen"]), "id int, seen string"
    with pytest.raises(SourceError, match=r"'seen'.*'01/02/2024' and '31/01/2024'"):
        table.load(frame(spark, [[1, "31/01/2024"], [1, "01/02/2024"]], schema), "2024-02-01")
    assert table.load(frame(spark, [[1, "31/01/2024"], [2, "01/02/2024"]], schema), "2024-02-01").inserted == 2


@pytest.mark.slow
@pytest.mark.parametrize("table_format", ["delta"])
def test_deletion_vectors_keep_a_row_whose_event_changes_nothing(new_table, spark):
    table = new_table(deletion_vectors=True, changes={})
    rows = [[key, "a"] for key in range(20)]
    table.load(frame(spark, rows), "2024-01-01")
    events = [[99, "x", "I", 1, "20240102"], [1, "a", "U", 2, "20240102"], [99, "x", "D", 3, "20240103"]]

    table.backfill(frame(spark, [*events, [50, "x", "I", 4, "20240103"]], f"{EVENTS}, dt string"))

    assert spark.sql(f"DESCRIBE HISTORY {table.config.table}").first().operation == "MERGE"
    added = [[99, "x", "20240102", "20240102"], [50, "x", "20240103", "99991231"]]
    assert_rows(table.history(), [[*row, "20240101", "99991231"] for row in rows] + added)


def test_run_takes_in_missed_nights_and_waits_for_those_that_the_log_lacks(log_table):
    table = log_table([[1, "a", 1], [2, "b", 2], [1, "c", 5]])
    table.run("2024-01-01")

    with pytest.raises(NotArrivedError, match="lacks the batch of 2024-01-03 to 2024-01-04"):
        table.run("2024-01-05")
    result = table.run("2024-01-05", skip=["2024-01-03", "2024-01-04"])

    expected = [[1, "a", "20240101", "20240104"], [2, "b", "20240102", "99991231"], [1, "c", "20240105", "99991231"]]
    assert_rows(table.history(), expected)
    assert [str(dates) for dates in result.dates] == ["2024-01-02", "2024-01-05"]


@pytest.mark.ci
def test_backfill_takes_in_missed_nights_too(log_table):
    rows = [[1, "a", 1], [2, "b", 2], [3, "skipped", 3], [1, "c", 20]]
    table = log_table(rows)
    table.run("2024-01-01")
    table.run_backfill("2024-01-20", "2024-01-20", skip=range(20240103, 20240120))
    assert_rows(table.current(), [[1, "c"], [2, "b"]], CURRENT)


@pytest.mark.ci
def test_batch_that_is_handed_in_over_a_gap_gets_a_note(new_hive_table, spark):
    table, batch = new_hive_table(changes={}), frame(spark, [[1, "a"]])
    assert table.load_changes(batch, "2024-01-01").notes == []
    assert "No batch was loaded for 2024-01-02" in table.load_changes(batch, "2024-01-03").notes[0]


@pytest.mark.slow
def test_replay_keeps_a_snapshot_among_its_dates_unless_forced(log_table, spark):
    table = log_table([[1, "a", 1], [1, "b", 2], [1, "c", 3]])
    table.run("2024-01-01")
    load_snapshot(table, [[1, "b"], [9, "missed by the log"]], "2024-01-02")
    assert table.run("2024-01-02").seq is None
    table.run("2024-01-03")
    before = table.history().localCheckpoint()

    assert "snapshot of 2024-01-02 stays" in table.run_backfill("2024-01-01", "2024-01-03").notes[0]
    assert_same(table.history(), before)

    assert "state of 2024-01-02 is replaced" in table.run_backfill("2024-01-01", "2024-01-03", force=True).notes[0]
    assert_rows(table.current(), [[1, "c"]], CURRENT)


@pytest.mark.ci
def test_replay_counts_keys_that_only_a_snapshot_among_its_dates_holds(log_table, spark):
    table = log_table([[1, "a", 1], [1, "c", 3]])
    load_snapshot(table, [[1, "b"], [8, "missed by the log"], [9, "missed by the log"]], "2024-01-02")

    last = table.run_backfill("2024-01-01", "2024-01-03").days[-1]

    assert (str(last.date), last.inserted, last.updated, last.deleted, last.unchanged) == ("2024-01-03", 0, 1, 0, 2)


@pytest.mark.slow
def test_corrected_batch_has_no_effect_past_the_next_snapshot(log_table, spark):
    table = log_table([[1, "a", 1], [1, "b", 2], [1, "d", 4]])
    table.run_backfill("2024-01-01", "2024-01-02")
    load_snapshot(table, [[1, "b"]], "2024-01-03")
    table.run("2024-01-04")
    corrected = log_table([[1, "a", 1], [2, "late", 1], [1, "b", 2], [1, "d", 4]], table=table.config.table)

    with pytest.raises(OutOfOrderError, match="backfill CONFIG --from 2024-01-01 --to 2024-01-04"):
        corrected.run("2024-01-01")
    corrected.run_backfill("2024-01-01", "2024-01-04")

    expected = [[1, "a", "20240101", "20240101"], [1, "b", "20240102", "20240103"], [1, "d", "20240104", "99991231"]]
    assert_rows(table.history(), [*expected, [2, "late", "20240101", "20240102"]])


@pytest.mark.slow
def test_json_field_may_be_absent_where_no_value_is_lost(new_hive_table, tmp_path):
    days = ['"id": 1, "status": "a", "op": "I"', '"id": 2, "op": "I"', '"id": 1, "op": "U"', '"no": 1, "op": "U"']
    for day, fields in enumerate(days, 1):
        (tmp_path / f"2024010{day}.jsonl").write_text(f"{{{fields}}}")
    source = {"path": f"{tmp_path}/{{date}}.jsonl", "schema": f"{CURRENT}, op string"}
    table = new_hive_table(source=source, changes={})

    with pytest.raises(SchemaError, match="2024-01-03 has the field 'status'"):
        table.run_backfill("2024-01-01", "2024-01-03")
    assert "has the field 'status'" in table.run_backfill("2024-01-01", "2024-01-02").notes[0]
    with pytest.raises(SchemaError, match="2024-01-03 has the field 'status'"):
        table.run("2024-01-03")
    filling = new_hive_table(table=table.config.table, source=source, changes={}, missing_columns="fill")
    filling.run("2024-01-03")
    assert table.run("2024-01-03").updated == 1
    with pytest.raises(SchemaError, match="has the key 'id'"):
        filling.run("2024-01-04")


@pytest.mark.ci
@slow_on_delta
def test_partial_updates_truncates_and_masks_without_event_times(new_table, spark):
    codes = {"upsert_values": ["I", "U"], "truncate_values": ["T"], "null_values": ["N/A"]}
    table = new_table(changes={**codes, "keep_when_null": "all", "select": {"phone": "concat('*', right(phone, 2))"}})
    columns, first = "id int, status string, phone string", [[1, "a", "5511", "I", 1], [2, "b", "5522", "I", 2]]
    table.load_changes(frame(spark, first, f"{columns}, op string, seq int"), "2024-01-01")
    events = [
        [1, "c", None, "U", 3, 2],
        [1, "N/A", None, "U", 4, 2],
        [2, None, None, "D", 5, 2],
        [2, "d", None, "I", 6, 2],
    ]
    events += [[3, "gone", None, "I", 7, 3], [None, None, None, "T", 8, 3], [1, None, "5533", "I", 9, 3]]

    table.backfill(
        frame(spark, [[*e[:-1], 20240100 + e[-1]] for e in events], f"{columns}, op string, seq int, dt int")
    )

    expected = [[1, "a", "*11", 1], [2, "b", "*22", 1], [1, "c", "*11", 2], [2, "d", None, 2]]
    expected = [[*row[:3], *[f"2024010{row[3]}"] * 2] for row in expected] + [[1, None, "*33", "20240103", "99991231"]]
    assert_rows(table.history(), expected, f"{columns}, sdate string, edate string")
    with pytest.raises(SourceError, match="'X', which `changes` does not list"):
        table.load_changes(frame(spark, [[1, "a", None, "X", 10]], f"{columns}, op string, seq int"), "2024-01-04")
    with pytest.raises(DuplicateKeyError):
        tied = [[1, "a", None, "U", 10], [1, "b", None, "U", 10], [1, None, "5544", "U", 11]]
        table.load_changes(frame(spark, tied, f"{columns}, op string, seq int"), "2024-01-04")
