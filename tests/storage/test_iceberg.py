"""What is particular to Iceberg: branches, expired snapshots, compaction, and its own types."""

import datetime as dt
import re
import time
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.catalogs import needs_iceberg
from tests.support.chaos import Chaos, Killed, stop
from tests.support.frames import assert_rows, frame
from tests.support.storage import stored_table
from zipper_spark import ConcurrentRunError, ConfigError, SchemaError, SourceError, TableStateError, ZipperTable
from zipper_spark.spark import catalog
from zipper_spark.spark.settings import temporarily
from zipper_spark.storage.iceberg.branch import Branch
from zipper_spark.storage.iceberg.table import IcebergTable
from zipper_spark.storage.iceberg.transaction import IcebergTransaction

pytestmark = [pytest.mark.slow, needs_iceberg]
HOLDING = {"rules": {"known": {"check": "status != 'z'", "else": "hold"}}}


@pytest.fixture
def new_table(new_hive_table):
    return lambda **config: new_hive_table(format="iceberg", **config)


def call(spark, procedure, name, *arguments):
    spark.sql(f"CALL iceberg.system.{procedure}({', '.join([f'table => {name!r}', *arguments])})").collect()


def compact(spark, name):
    call(spark, "rewrite_data_files", name, "options => map('rewrite-all', 'true')")


def expire_snapshots(spark, name):
    call(spark, "expire_snapshots", name, "older_than => TIMESTAMP '2999-01-01 00:00:00'")


def maintain(spark, name):
    """The snapshots between our run's and the current one are then gone."""
    compact(spark, name)
    compact(spark, name)
    expire_snapshots(spark, name)


def advice(refusal):
    return re.search(r"`(CALL .*\))`", str(refusal.value))[1]


def branches(table):
    return [name for (name,) in table.spark.sql(f"SELECT name FROM {table.config.table}.refs").collect()]


def test_two_days_a_correction_and_its_undo(new_table, spark):
    table = new_table(**HOLDING)
    table.load(frame(spark, [[1, "a"], [2, "a"]]), "2024-01-01")
    table.load(frame(spark, [[1, "b"], [2, "z"]]), "2024-01-02")
    table.undo(table.load(frame(spark, [[1, "wrong"]]), "2024-01-01").seq)

    expected = [[1, "a", "20240101", "20240101"], [1, "b", "20240102", "99991231"], [2, "a", "20240101", "99991231"]]
    assert_rows(table.history(), expected)
    assert_rows(spark.table(table.config.rejects_table).select("id"), [[2]], "id int")
    assert len(branches(table)) == 2


def test_maintenance_is_no_foreign_write(new_table, spark):
    chaos = Chaos(new_table())
    chaos.run(chaos.draw("correction"))
    config = chaos.table.config
    for name in (config.table, config.ledger, config.side_table):
        maintain(spark, name)
    call(spark, "rewrite_manifests", config.table)

    assert chaos.table.history(known_at=1).count() > 0
    chaos.run(chaos.draw("daily"))
    chaos.assert_settled()


@pytest.mark.parametrize("when", ["before", "after"])
def test_stopped_run_is_found_after_its_snapshot_would_have_expired(when, new_table, spark, monkeypatch):
    chaos = Chaos(new_table())
    step = chaos.draw("daily")
    with monkeypatch.context() as patch, pytest.raises(Killed):
        stop(patch, Branch, "publish", when)
        chaos.apply(step)
    maintain(spark, chaos.table.config.table)
    if when == "after":
        chaos.committed(step)

    chaos.run(chaos.draw("correction"))
    chaos.assert_settled()
    assert len(branches(chaos.table)) == 2


@pytest.mark.parametrize("is_hidden", [False, True], ids=["in the log", "expired"])
def test_foreign_update_is_refused_and_the_advice_takes_it_back(is_hidden, new_table, spark):
    chaos = Chaos(new_table())
    name, step = chaos.table.config.table, chaos.draw("daily")
    spark.sql(f"UPDATE {name} SET status = 'by hand' WHERE id = 0 AND edate = '20240101'")
    if is_hidden:
        maintain(spark, name)

    with pytest.raises(TableStateError, match="not as the last run left it") as refusal:
        chaos.apply(step)
    spark.sql(advice(refusal))
    chaos.run(step)
    chaos.assert_settled()


def test_table_that_was_rolled_back_or_lost_a_column_is_refused_until_it_is_adopted(new_table, spark):
    table, wider = new_table(), "id int, status string, tier int"
    name = table.config.table
    table.load(frame(spark, [[1, "a", 1]], wider), "2024-01-01")
    first = stored_table(table).history.look().head
    table.load(frame(spark, [[1, "b", 1]], wider), "2024-01-02")
    call(spark, "rollback_to_snapshot", name, f"snapshot_id => {first}")
    with pytest.raises(TableStateError, match="its rows differ"):
        table.load(frame(spark, [[1, "c", 1]], wider), "2024-01-03")
    table.adopt("2024-01-01")

    spark.sql(f"ALTER TABLE {name} DROP COLUMN tier")
    with pytest.raises(TableStateError, match="'tier' was dropped or renamed"):
        table.load(frame(spark, [[1, "c", 1]], wider), "2024-01-03")
    spark.sql(f"DROP TABLE {table.config.ledger}")
    table.adopt("2024-01-01")
    table.load(frame(spark, [[1, "c"]]), "2024-01-03")

    assert_rows(table.history(), [[1, "a", "20240101", "20240102"], [1, "c", "20240103", "99991231"]])
    assert len(branches(table)) == 2


def once_before(monkeypatch, owner, method, action):
    original = getattr(owner, method)

    def interleaved(*arguments, **options):
        monkeypatch.setattr(owner, method, original)
        action()
        return original(*arguments, **options)

    monkeypatch.setattr(owner, method, interleaved)


@pytest.mark.parametrize(
    "step", [(Branch, "create"), (IcebergTransaction, "_rewrite"), (Branch, "publish")], ids=lambda step: step[1]
)
def test_rival_wins_at_each_step_of_the_commit(step, new_table, monkeypatch):
    chaos = Chaos(new_table())
    once_before(monkeypatch, *step, lambda: chaos.run(chaos.draw("correction")))
    with pytest.raises(ConcurrentRunError):
        chaos.apply(chaos.draw("daily"))
    chaos.assert_settled()
    assert len(branches(chaos.table)) == 2


def test_rival_that_creates_the_table_just_after_it_was_missed_wins(new_table, spark, monkeypatch):
    table = new_table()
    once_before(monkeypatch, IcebergTable, "transaction", lambda: table.load(frame(spark, [[1, "a"]]), "2024-01-01"))
    with pytest.raises(ConcurrentRunError):
        table.load(frame(spark, [[2, "a"]]), "2024-01-02")
    assert_rows(table.history(), [[1, "a", "20240101", "99991231"]])


def test_compaction_during_a_run_costs_at_most_a_retry(new_table, spark, monkeypatch):
    chaos = Chaos(new_table())
    name, step = chaos.table.config.table, chaos.draw("daily")
    once_before(monkeypatch, Branch, "publish", lambda: compact(spark, name))
    with pytest.raises(ConcurrentRunError, match="retry"):
        chaos.apply(step)
    once_before(monkeypatch, IcebergTransaction, "commit", lambda: compact(spark, name))
    chaos.run(step)
    chaos.assert_settled()


def test_run_number_can_be_recorded_once(new_table, spark, monkeypatch):
    table = new_table()
    table.load(frame(spark, [[1, "a"]]), "2024-01-01")
    ledger = stored_table(table).ledger
    ours, theirs = (replace(ledger.entry(1), seq=2, run_id=name) for name in ("ours", "theirs"))
    last_seq = ledger.last_seq

    def overtaken():
        monkeypatch.setattr(ledger, "last_seq", last_seq)
        assert ledger.append(theirs, "")
        return 1

    monkeypatch.setattr(ledger, "last_seq", overtaken)
    assert not ledger.append(ours, "")
    assert [entry.run_id for entry in ledger.entries(2, 2)] == ["theirs"]


@pytest.mark.parametrize("mode", ["copy-on-write", "merge-on-read"])
def test_forget_and_its_advice_leave_the_key_in_no_file(mode, new_table, spark, monkeypatch):
    table, secret, schema = new_table(**HOLDING), "erase-me", "id string, status string"
    config, others = table.config, [[str(key), "a"] for key in range(9)]
    table.load(frame(spark, [[secret, "a"], *others], schema), "2024-01-01")
    spark.sql(f"ALTER TABLE {config.table} SET TBLPROPERTIES ('write.merge.mode' = '{mode}')")
    table.load(frame(spark, [[secret, "b"], *others], schema), "2024-01-01")
    table.load(frame(spark, [[secret, "z"], *others], schema), "2024-01-02")
    table.load(frame(spark, others, schema), "2024-01-03")
    with monkeypatch.context() as patch, pytest.raises(Killed):  # it leaves side rows and a branch
        stop(patch, Branch, "publish", "before")
        table.load(frame(spark, [[secret, "c"], *others], schema), "2024-01-03")
    assert spark.table(f"{config.table}.delete_files").isEmpty() == (mode == "copy-on-write")

    notes = " ".join(table.forget([{"id": secret}]).notes)

    for name in (config.table, config.side_table, config.rejects_table):
        assert name in notes
        expire_snapshots(spark, name)
        files = Path(catalog.describe(spark, name).location.removeprefix("file:")).rglob("*.parquet")
        assert not any(secret in str(spark.read.parquet(str(file)).collect()) for file in files), name
    assert table.load(frame(spark, [[secret, "a"], *others], schema), "2024-01-04").erased_rows == 1


def test_types_that_iceberg_widens_and_those_that_it_lacks(new_table, spark):
    table, given = new_table(), "id tinyint, n array<smallint>, price decimal(5,2), share float"
    table.load(frame(spark, [[1, [2], "1.25", 0.1]], given), "2024-01-01")
    table.load(frame(spark, [[1, [3], "1.25", 0.1]], given), "2024-01-01")
    table.alter({"id": "bigint", "price": "decimal(9,2)", "share": "double"})
    assert table.load(frame(spark, [[1, [3], "1.25", 0.1]], given), "2024-01-02").unchanged == 1
    assert_rows(
        table.current(known_at=1).drop("share"), [[1, [2], "1.25"]], "id bigint, n array<int>, price decimal(9,2)"
    )

    with pytest.raises(SchemaError, match="cannot change the scale"):
        table.alter({"price": "decimal(12,4)"})
    for column in ("INTERVAL '1' DAY AS span", "true AS _deleted"):
        with pytest.raises(SchemaError):
            table.load(frame(spark, [[1, [3], "1.25", 0.1]], given).selectExpr("*", column), "2024-01-03")
    assert table.verify() == []


@pytest.mark.parametrize(
    ("layout", "partition_by"),
    [
        ("PARTITIONED BY (edate, bucket(2, id))", ["edate"]),
        ("PARTITIONED BY (truncate(4, edate)) TBLPROPERTIES ('format-version' = '1')", []),
        ("TBLPROPERTIES ('format-version' = '3', 'write.merge.mode' = 'merge-on-read')", []),
    ],
)
def test_adopted_table_keeps_its_layout(layout, partition_by, new_table, spark):
    table = new_table(partition_by=partition_by)
    name, others = table.config.table, [[key, "a"] for key in range(2, 9)]
    spark.sql("CREATE DATABASE IF NOT EXISTS iceberg.dw")
    spark.sql(
        f"CREATE TABLE {name} (id int NOT NULL, sdate string, edate string, status string) USING iceberg {layout}"
    )
    spark.sql(f"ALTER TABLE {name} WRITE ORDERED BY id")
    spark.sql(f"INSERT INTO {name} SELECT int(id), '20240101', '99991231', 'a' FROM range(1, 9)")
    before = spark.sql(f"DESCRIBE TABLE {name}").collect()

    table.adopt("2024-01-01")
    table.load(frame(spark, [[1, "c"], *others]), "2024-01-03")
    table.load(frame(spark, [[1, "b"], *others]), "2024-01-02")

    expected = [[1, "a", "20240101", "20240101"], [1, "b", "20240102", "20240102"], [1, "c", "20240103", "99991231"]]
    assert_rows(table.history().where("id = 1"), expected)
    assert spark.sql(f"DESCRIBE TABLE {name}").collect() == before
    assert table.verify() == []


def test_files_of_an_earlier_partitioning_are_refused_and_the_advice_helps(new_table, spark):
    table = new_table()
    name = table.config.table
    spark.sql("CREATE DATABASE IF NOT EXISTS iceberg.dw")
    old = [[1, "a", "20240101", "20240101"], [1, "b", "20240102", "99991231"]]
    frame(spark, old, "id int, status string, sdate string, edate string").coalesce(1).writeTo(name).create()
    spark.sql(f"ALTER TABLE {name} ADD PARTITION FIELD edate")
    table.adopt("2024-01-02")

    with pytest.raises(TableStateError, match="earlier partitioning") as refusal:
        table.load(frame(spark, [[1, "c"]]), "2024-01-03")
    spark.sql(advice(refusal))
    assert table.load(frame(spark, [[1, "c"]]), "2024-01-03").updated == 1


def test_convert_from_hive(new_hive_table, new_table, spark):
    old, new = new_hive_table(**HOLDING), new_table(**HOLDING)
    old.load(frame(spark, [[1, "a"], [2, "a"], [3, "a"]]), "2024-01-01")
    old.load(frame(spark, [[1, "b"], [2, "z"], [3, "a"]]), "2024-01-03")
    old.forget([{"id": 3}])

    old.convert(new)
    assert new.load(frame(spark, [[1, "a"], [2, "late"], [3, "a"]]), "2024-01-02").erased_rows == 1

    assert_rows(new.current(), [[1, "b"], [2, "late"]], "id int, status string")
    assert_rows(spark.table(new.config.rejects_table).select("id"), [[2]], "id int")
    assert new.verify() == []


def test_mistakes_in_the_name_the_format_and_the_session_are_named(new_table, spark):
    table, rows = new_table(), frame(spark, [[1, "a"]])
    name = table.config.table

    def load(table_name, table_format):
        ZipperTable.from_config(spark, {"table": table_name, "keys": ["id"], "format": table_format}).load(
            rows, "20240101"
        )

    with pytest.raises(ConfigError, match="no Iceberg catalog"):
        load("dw.no_catalog", "iceberg")
    with pytest.raises(ConfigError, match="outside spark_catalog"):
        load(name, "hive")
    table.load(rows, "2024-01-01")
    with pytest.raises(ConfigError, match="Set `format: iceberg`"):
        load(name, "hive")
    spark.sql(f"ALTER TABLE {name} SET TBLPROPERTIES ('write.wap.enabled' = 'true')")
    with temporarily(spark, {"spark.wap.id": "audit"}), pytest.raises(ConfigError, match="would keep the run from"):
        table.load(rows, "2024-01-02")


def test_location_of_another_table_is_refused(new_table, spark, tmp_path):
    """Removing one table's orphan files would delete the other's."""
    new_table(location=str(tmp_path)).load(frame(spark, [[1, "a"]]), "2024-01-01")
    with pytest.raises(ConfigError, match="holds files already"):
        new_table(location=str(tmp_path)).load(frame(spark, [[1, "a"]]), "2024-01-01")


def test_iceberg_as_the_current_catalog(spark):
    spark.sql("CREATE DATABASE IF NOT EXISTS iceberg.current")
    spark.sql("USE iceberg.current")
    try:
        table = ZipperTable.from_config(spark, {"table": f"t{time.time_ns()}", "keys": ["id"], "format": "iceberg"})
        for status in "ab":
            table.load(frame(spark, [[1, status]]), "2024-01-01")
        assert_rows(table.current(known_at=1), [[1, "a"]], "id int, status string")

        on_hive = ZipperTable.from_config(spark, {"table": f"spark_catalog.dw.{table.config.table}", "keys": ["id"]})
        on_hive.load(frame(spark, [[1, "a"]]), "2024-01-01")
        on_hive.load(frame(spark, [[1, "a", 7]], "id int, status string, tier int"), "2024-01-02")
        on_hive.alter({"tier": "bigint"})
        assert f"dw.{table.config.table}" in catalog.table_locations(spark, "dw")
    finally:
        spark.sql("USE spark_catalog.default")


def test_time_travel(new_hive_table, spark):
    """A snapshot's time cannot be set, so the zone is one in which a day ends between two commits."""
    source = f"iceberg.ods.s{time.time_ns()}"
    spark.sql("CREATE DATABASE IF NOT EXISTS iceberg.ods")
    frame(spark, [[1, "a"]]).writeTo(source).create()
    midnight = dt.datetime.now(dt.timezone.utc).replace(second=0, microsecond=0) + dt.timedelta(minutes=1)
    offset = (-(midnight.hour * 60 + midnight.minute) + 720) % 1440 - 720
    zone = f"{'-' if offset < 0 else '+'}{abs(offset) // 60:02}:{abs(offset) % 60:02}"
    today = (midnight + dt.timedelta(minutes=offset)).date()
    table = new_hive_table(source={"table": source, "time_travel": True}, time_zone=zone)
    time.sleep(max(0, midnight.timestamp() - time.time()) + 0.1)
    spark.sql(f"UPDATE {source} SET status = 'b'")

    with pytest.raises(SourceError, match="was created after"):
        table.run(today - dt.timedelta(days=2))
    table.run_backfill(today - dt.timedelta(days=1), today)

    assert_rows(table.as_of(today - dt.timedelta(days=1)), [[1, "a"]], "id int, status string")
    assert_rows(table.current(), [[1, "b"]], "id int, status string")
    expire_snapshots(spark, source)
    with pytest.raises(SourceError, match="no longer reaches back"):
        table.run(today - dt.timedelta(days=1))


def test_partitioned_iceberg_source_from_init_to_views(zipper, spark, tmp_path):
    source = f"iceberg.ods.s{time.time_ns()}"
    spark.sql("CREATE DATABASE IF NOT EXISTS iceberg.ods")
    rows = frame(spark, [[1, "a", "20240101"], [1, "b", "20240102"]], "id int, status string, dt string")
    rows.writeTo(source).partitionedBy("dt").create()

    zipper(f"init {source} --out t.yaml")
    zipper("backfill t.yaml --from 20240101 --to 20240102")
    zipper("run t.yaml --date 20240103", expect=7)
    for _ in range(2):
        zipper("views t.yaml")
    assert_rows(
        spark.table(f"{source}_history_daily"),
        [[1, "a", "20240101"], [1, "b", "20240102"]],
        "id int, status string, dt string",
    )
    assert "format: iceberg" in zipper(f"init {source}_history").out

    config = tmp_path / "t.yaml"
    config.write_text(config.read_text().replace("source:\n", "source:\n  recheck_days: 2\n"))
    assert "cannot tell a day's files" in zipper("run t.yaml --date 20240102", expect=2).err
