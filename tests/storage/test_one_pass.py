"""A large Hive day, whose snapshot is written before it is compared."""

import pytest

from tests.support.chaos import Chaos, Killed, stop
from tests.support.frames import assert_rows, assert_same, frame
from tests.support.storage import live_files, root_of
from zipper_spark import DuplicateKeyError, GuardError, SourceError
from zipper_spark.history import scale
from zipper_spark.storage.hive import one_pass, staging
from zipper_spark.storage.ledger.parquet import ParquetLedger

pytestmark = [pytest.mark.ci, pytest.mark.usefixtures("as_if_large")]
FIRST, SECOND = [[1, "a"], [2, "a"], [3, "a"]], [[1, "a"], [2, "b"], [None, "a"]]


@pytest.fixture
def table(new_hive_table, spark):
    table = new_hive_table(max_deleted_min_keys=1)
    table.load(frame(spark, FIRST), "2024-01-01")
    result = table.load(frame(spark, SECOND), "2024-01-02")
    assert (result.inserted, result.updated, result.deleted, result.unchanged) == (1, 1, 1, 1)
    assert has_fingerprints(table)
    return table


def has_fingerprints(table):
    files = map(str, live_files(table.history()))
    return one_pass.FINGERPRINT in table.spark.read.option("mergeSchema", True).parquet(*files).columns


def test_refused_and_unchanged_days_leave_the_files_as_they_were(table, spark):
    files = set(root_of(table).rglob("*"))
    for rows, refusal in (
        (frame(spark, [[1, "a"]]), GuardError),
        (frame(spark, [*SECOND, [1, "b"]]), DuplicateKeyError),
        (frame(spark, [[1, "b"], [1, "c"], *SECOND[1:]]), DuplicateKeyError),
        (spark.range(2).selectExpr("int(id) AS id", "if(id = 1, raise_error('no'), 'a') AS status"), SourceError),
    ):
        with pytest.raises(refusal):
            table.load(rows, "2024-01-03")
    assert table.load(frame(spark, SECOND), "2024-01-03").unchanged == 3
    assert set(root_of(table).rglob("*")) == files
    assert table.verify() == []


def test_version_that_stays_keeps_its_untracked_values_and_its_surrogate_key(new_hive_table, spark):
    config = {"ignore": ["loaded", "tags"], "derived": {"surrogate_key": {"column": "sk", "type": "bigint"}}}
    in_one_pass, spliced = new_hive_table(**config), new_hive_table(**config)
    schema = "id string, loaded int, status string, tags map<string,int>"
    days = {
        "2024-01-01": [["a", None, "x", {"n": 1}], ["b", 1, "x", None], ["c", 1, "x", None]],
        "2024-01-02": [["a", 2, "x", None], ["b", 2, "y", {"n": 2}], [None, 2, "x", None]],
        "2024-01-03": [["a", 3, "x", {"n": 3}], ["b", None, "y", None], [None, 3, "y", None]],
    }
    plans = [in_one_pass.load(frame(spark, rows, schema), day).plan for day, rows in days.items()]
    spliced.backfill(frame(spark, [[*row, day] for day, rows in days.items() for row in rows], f"{schema}, dt string"))

    assert plans == ["append", "one_pass", "one_pass"]
    assert_same(in_one_pass.history(), spliced.history())
    assert_rows(
        in_one_pass.current().select("id", "loaded"), [["a", None], ["b", 2], [None, 3]], "id string, loaded int"
    )


def test_a_repeated_row_does_not_hide_a_deleted_key(table, spark):
    result = table.load(frame(spark, [[1, "a"], [1, "a"], [2, "b"]]), "2024-01-03")
    assert (result.deleted, result.duplicates) == (1, 1)
    assert_rows(table.current(), [[1, "a"], [2, "b"]], "id int, status string")


@pytest.mark.slow
def test_fingerprints_of_another_recipe_cost_only_time(table, spark):
    wider = frame(spark, [[1, "a", None], [2, "b", 7], [None, "a", None]], "id int, status string, tier int")
    assert (table.load(wider, "2024-01-03").updated, has_fingerprints(table)) == (1, True)
    table.alter({"id": "bigint"})
    assert table.load(wider.where("id IS NOT NULL"), "2024-01-04").unchanged == 2
    assert table.history().columns == ["id", "status", "tier", "sdate", "edate"]
    assert table.verify(warnings=True) == []


@pytest.mark.slow
@pytest.mark.parametrize("cause", ["new column", "readers by path"])
def test_fingerprints_go_where_a_reader_could_see_them(cause, table, spark, new_hive_table):
    rows = frame(spark, SECOND)
    if cause == "new column":
        rows = rows.selectExpr("*", "bigint(NULL) AS tier")
    else:
        table = new_hive_table(table=table.config.table, publish="overwrite")
    assert table.load(rows, "2024-01-03").unchanged == 3
    assert not has_fingerprints(table)
    assert (table.history().count(), table.verify()) == (5, [])


@pytest.mark.slow
def test_open_rows_that_do_not_fit_in_a_broadcast(table, spark, monkeypatch):
    monkeypatch.setattr(scale, "_MAX_BROADCAST_BYTES", 100)
    assert (table.load(frame(spark, [[1, "b"], *SECOND[1:]]), "2024-01-03").updated, has_fingerprints(table)) == (
        1,
        False,
    )


@pytest.mark.slow
def test_stop_at_each_step(new_hive_table, monkeypatch):
    chaos = Chaos(new_hive_table(grace_hours=0))
    for owner, method, when in (
        (staging, "stage_open_rows", "after"),
        (ParquetLedger, "_claim", "before"),
        (ParquetLedger, "_claim", "after"),
    ):
        step = chaos.draw("daily")
        with monkeypatch.context() as patch, pytest.raises(Killed):
            stop(patch, owner, method, when)
            chaos.apply(step)
        chaos.recover_from(step)
    chaos.assert_settled()
    assert set(root_of(chaos.table).rglob("*=99991231/*.parquet")) == live_files(chaos.table.current())


@pytest.mark.ci
@pytest.mark.parametrize(
    "shape",
    [
        {"validity": {"partition_format": "yyyyMM"}},
        {"derived": {"current": "is_current"}, "partition_by": ["is_current"]},
    ],
    ids=["by month", "by flag"],
)
def test_closed_rows_do_not_hide_a_repeated_one(new_hive_table, spark, as_if_large, shape):
    def snapshot(changed):
        return spark.range(9).selectExpr("id", f"id < {changed} AS status")

    table = new_hive_table(**shape)
    for day in (0, 1):
        table.load(snapshot(day), f"2024-01-1{day}")
    result = table.load(snapshot(2).union(snapshot(2).where("id = 7")), "2024-01-12")
    assert (result.duplicates, table.current().count()) == (1, 9)
