"""Runs that are stopped at each step of their commit, or killed."""

from contextlib import contextmanager
from functools import partial
from itertools import cycle

import pytest

from tests.support.catalogs import CATALOG, HAS_ICEBERG, LAKE, needs_iceberg
from tests.support.chaos import OPERATIONS, Chaos, Killed, stop
from tests.support.frames import assert_rows, frame
from tests.support.kills import kill_and_recover
from tests.support.marks import slow, slow_on_delta
from tests.support.shapes import PARTITIONINGS, SHAPES
from zipper_spark.spark import jvm
from zipper_spark.spark.settings import temporarily
from zipper_spark.storage.delta.transaction import DeltaTransaction
from zipper_spark.storage.hive import overwrite, staging
from zipper_spark.storage.hive.partitions import Partitions, WholeTable
from zipper_spark.storage.iceberg.branch import Branch
from zipper_spark.storage.lake.ledger import LakeLedger
from zipper_spark.storage.ledger.parquet import ParquetLedger
from zipper_spark.storage.rejects_table import CopyingTable, PointingTable, RejectsTable

# (class, method, before or after it, whether the run has committed and is unfinished)
STEPS = {
    "hive": [
        (staging, "write_files", "after", False),
        (ParquetLedger, "_claim", "before", False),
        (ParquetLedger, "_claim", "after", True),
        (Partitions, "_add", "after", True),
        (ParquetLedger, "mark_done", "before", True),
        (ParquetLedger, "mark_done", "after", False),
    ],
    "sql_only": [(ParquetLedger, "_claim", "after", True), (Partitions, "_set_location", "after", True)],
    "overwrite": [
        (jvm.FileSystem, "delete", "after", True),
        (jvm.FileSystem, "move", "after", True),
        (Partitions, "point", "before", True),
    ],
    "delta": [
        (DeltaTransaction, "_write", "before", False),
        (DeltaTransaction, "_write", "after", True),
        (ParquetLedger, "_claim", "before", True),
    ],
}
if CATALOG:
    STEPS["delta"][-1] = (LakeLedger, "append", "before", True)
if HAS_ICEBERG:
    del STEPS["delta"]
    STEPS["iceberg"] = [
        (Branch, "create", "after", False),
        (Branch, "publish", "before", False),
        (Branch, "publish", "after", True),
        (Branch, "drop", "after", True),
        (LakeLedger, "append", "after", False),
    ]
CONFIGS = {"overwrite": {"publish": "overwrite"}, LAKE: {"format": LAKE}}


@pytest.mark.parametrize(
    "operation", [pytest.param(o, marks=pytest.mark.ci if o == "daily" else pytest.mark.slow) for o in OPERATIONS]
)
@pytest.mark.parametrize("protocol", STEPS)
def test_stop_at_each_step(protocol, operation, new_hive_table, monkeypatch):
    if protocol == "sql_only":
        monkeypatch.setattr(jvm, "is_available", lambda spark: False)
    chaos = Chaos(new_hive_table(**CONFIGS.get(protocol, {})))
    for owner, method, when, is_unfinished in STEPS[protocol]:
        step = chaos.draw(operation)
        with monkeypatch.context() as patch, pytest.raises(Killed):
            stop(patch, owner, method, when)
            chaos.apply(step)
        status = chaos.recover_from(step, open_rows_stay=protocol != "overwrite")
        assert bool(status.unfinished_run) == is_unfinished, (method, when)
    chaos.assert_settled()


def stops(protocol, monkeypatch, repoints_table=False):
    """For each step of the protocol, a block in which a run stops there."""

    @contextmanager
    def stopping(owner, method, when):
        with monkeypatch.context() as patch, pytest.raises(Killed):
            stop(patch, owner, method, when)
            yield

    for owner, method, when, _ in STEPS[protocol]:
        if owner is Partitions:  # not every run adds a partition
            owner, method = WholeTable if repoints_table else Partitions, "point"
        yield stopping(owner, method, when)


@pytest.mark.slow
@pytest.mark.parametrize("shape", PARTITIONINGS)
@pytest.mark.parametrize("protocol", ["hive", "overwrite", LAKE])
def test_stop_at_each_step_with_other_partitions(protocol, shape, new_hive_table, monkeypatch):
    chaos = Chaos(new_hive_table(**SHAPES[shape], **CONFIGS.get(protocol, {})), shape=SHAPES[shape])
    for stopped, operation in zip(stops(protocol, monkeypatch, shape == "unpartitioned"), cycle(OPERATIONS)):
        step = chaos.draw(operation)
        with stopped:
            chaos.apply(step)
        chaos.recover_from(step, open_rows_stay=protocol != "overwrite")
    chaos.assert_settled()


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["hive", "overwrite", LAKE])
def test_expire_that_stops_at_each_step(protocol, new_hive_table, monkeypatch):
    chaos = Chaos(new_hive_table(**CONFIGS.get(protocol, {})))
    for stopped in stops(protocol, monkeypatch):
        step = {"op": "expire", "date": chaos.day(-1)}
        with stopped:
            chaos.apply(step)
        if str(chaos.table.status().expired_before) == step["date"]:
            chaos.committed(step)
        assert chaos.table.as_of(step["date"]).count() == len(chaos.reference.days[step["date"]].state)
        chaos.run(chaos.draw("daily"))
        chaos.assert_equal()
    assert chaos.table.verify() == []


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["hive", "overwrite", LAKE])
def test_alter_that_stops_at_each_step(protocol, new_hive_table, spark, monkeypatch):
    table, expected = new_hive_table(**CONFIGS.get(protocol, {})), []

    def load_a_day():
        day = len(expected) + 1
        table.load(frame(spark, [[1, day]], "id int, price decimal(5,2)"), f"202401{day:02}")
        expected.append([day, f"202401{day:02}"])

    load_a_day()
    load_a_day()
    for digits, stopped in enumerate(stops(protocol, monkeypatch), start=1):
        wider = f"decimal({5 + 4 * digits},{2 + digits * (protocol != 'iceberg')})"  # Iceberg keeps the scale
        with stopped:
            table.alter({"price": wider})
        load_a_day()
        table.alter({"price": wider})
        assert_rows(table.history().select("price", "sdate"), expected, f"price {wider}, sdate string")
    assert table.verify() == []


@pytest.mark.ci
def test_overwrite_that_stops_between_two_files_of_a_partition(new_hive_table, spark, monkeypatch):
    table, rows, moved = new_hive_table(publish="overwrite"), [[key, "a"] for key in range(4)], []
    table.load(frame(spark, rows[:1]), "2024-01-01")
    move = jvm.FileSystem.move

    def move_only_one(system, source, target):
        if moved:
            raise Killed
        moved.append(move(system, source, target))

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(overwrite, "_MOVES_AT_ONCE", 1)
        patch.setattr(jvm.FileSystem, "move", move_only_one)
        with temporarily(spark, {"spark.sql.files.maxRecordsPerFile": "1"}):
            table.load(frame(spark, rows), "2024-01-02")

    assert table.history().count() == 1
    assert table.load(frame(spark, rows), "2024-01-03", dry_run=True).unchanged == 4
    assert table.load(frame(spark, rows), "2024-01-03").unchanged == 4
    assert_rows(table.history(), [[key, "a", "20240102" if key else "20240101", "99991231"] for key in range(4)])
    assert table.verify() == []


@pytest.mark.ci
def test_next_run_adds_the_columns_of_a_stopped_one_and_a_dry_run_does_not(new_hive_table, spark, monkeypatch):
    table, wider = new_hive_table(), "id int, status string, tier int"
    table.load(frame(spark, [[1, "a"]]), "2024-01-01")
    with monkeypatch.context() as patch, pytest.raises(Killed):
        stop(patch, ParquetLedger, "_claim", "after")
        table.load(frame(spark, [[1, "a", 7]], wider), "2024-01-02")

    assert table.load(frame(spark, [[1, "a", 7]], wider), "2024-01-03", dry_run=True).unchanged == 1
    assert [fault.kind for fault in table.verify()] == ["unfinished_run"]
    table.load(frame(spark, [[1, "a", 7]], wider), "2024-01-03")

    expected = [[1, "a", None, "20240101", "20240101"], [1, "a", 7, "20240102", "99991231"]]
    assert_rows(table.history(), expected, f"{wider}, sdate string, edate string")


@pytest.mark.parametrize("kills", [pytest.param(1, marks=pytest.mark.ci), pytest.param(20, marks=pytest.mark.slow)])
@slow_on_delta
def test_kill_9(kills, new_table, thrift_metastore, tmp_path):
    kill_and_recover(new_table(), kills, thrift_metastore, tmp_path)


@pytest.mark.slow
@needs_iceberg
def test_ten_kills(new_hive_table, thrift_metastore, tmp_path):
    kill_and_recover(new_hive_table(format="iceberg"), 10, thrift_metastore, tmp_path)


@pytest.mark.parametrize(
    "protocol", [pytest.param("own_steps", marks=pytest.mark.ci), *slow("hive", "sql_only", "overwrite", LAKE)]
)
def test_side_rows_and_an_undo_that_stop_at_each_step(protocol, new_hive_table, spark, monkeypatch):
    """`own_steps` are those on Hive that only a run with side rows takes."""
    if protocol == "sql_only":
        monkeypatch.setattr(jvm, "is_available", lambda spark: False)
    table = new_hive_table(**CONFIGS.get(protocol, {}), rules={"r": {"check": "status != 'z'", "else": "hold"}})
    right, wrong = frame(spark, [[1, "a"], [2, "a"]]), frame(spark, [[1, "wrong"], [2, "z"]])
    table.load(right, "2024-01-01")
    ledger, shown = (LakeLedger, CopyingTable) if CATALOG and protocol == LAKE else (ParquetLedger, PointingTable)
    steps = [
        (ledger, "write_side_rows", "after"),
        *(
            (Partitions, "point", when) if owner is Partitions else (owner, method, when)
            for owner, method, when, _ in STEPS.get(protocol, ())
        ),
        (RejectsTable, "show", "before"),
        (shown, "_replace", "after"),
    ]

    def stopped(operation, step):
        """A later day heals the table, which then has all of the run or none. Tells whether the wrong day stands."""
        with monkeypatch.context() as patch, pytest.raises(Killed):
            stop(patch, *step)
            operation()
        table.load(right, "2024-01-02")
        is_wrong = table.runs().where("first_date = DATE'2024-01-01'").tail(1)[0].held == 1
        assert_rows(
            table.as_of("2024-01-01"), [[1, "wrong"]] if is_wrong else [[1, "a"], [2, "a"]], "id int, status string"
        )
        for rejects in (table.rejects(), spark.table(table.config.rejects_table)):
            assert_rows(rejects.select("id"), [[2]] * is_wrong, "id int")
        assert_rows(table.history(known_at=1), [[key, "a", "20240101", "99991231"] for key in (1, 2)])
        return is_wrong

    for step in steps:
        if not stopped(partial(table.load, wrong, "2024-01-01"), step):
            table.load(wrong, "2024-01-01")
        seq = table.runs().where("held = 1").tail(1)[0].seq
        if stopped(partial(table.undo, seq), step):
            table.undo(seq)
    assert table.verify() == []
