"""We delete only what we can prove is ours and dead, and write only where nothing else lives."""

import ast
import shutil
import sys
from pathlib import Path

import pytest

import zipper_spark
from tests.support.frames import assert_rows, frame
from tests.support.marks import slow
from tests.support.processes import ROOT, call
from tests.support.storage import data_files, live_files, root_of, stored_table
from zipper_spark import ConfigError, TableStateError, ZipperTable
from zipper_spark.spark import catalog, jvm
from zipper_spark.spark.settings import temporarily

DELETING = (".delete", ".delete_side_rows", "rmtree", ".unlink", "os.remove")
THREE_DAYS = [[1, "a", "20240101"], [2, "secret", "20240101"], [1, "b", "20240102"], [1, "c", "20240103"]]


@pytest.fixture(params=["today", "release"])
def writer(request):
    """The release's directories carry no mark of their table."""
    return zipper_spark if request.param == "today" else request.getfixturevalue("first_release")


def reopened(table, package=zipper_spark, **config):
    return package.ZipperTable.from_config(table.spark, {"table": table.config.table, "keys": ["id"], **config})


def backfill_and_lose_the_ledger(table, writer, publish):
    old = reopened(table, writer, publish=publish)
    old.backfill(frame(table.spark, THREE_DAYS, "id int, status string, dt string"))
    old.load(frame(table.spark, [[1, "a"], [2, "secret"], [3, "late"]]), "2024-01-01")
    table.spark.sql(f"DROP TABLE {table.config.ledger}")
    table.adopt("2024-01-03")


def statuses_on_disk(table):
    return {row.status for row in table.spark.read.parquet(*map(str, data_files(table))).select("status").collect()}


def test_files_are_deleted_only_where_the_proof_is_made():
    callers = set()
    for path in (ROOT / "zipper_spark").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            called = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
            if called.endswith(DELETING) and called != "deleter.delete":
                callers.add(path.name)
    passing_the_call_on = {"files.py", "jvm.py", "parquet.py"}
    assert callers - passing_the_call_on == {"delete.py", "side_commit.py"}


@pytest.mark.ci
def test_sweep_of_side_rows_leaves_what_no_run_wrote(new_hive_table, spark):
    table = new_hive_table()
    table.load(frame(spark, [[1, "a"]]), "2024-01-01")
    folder = Path(stored_table(table).ledger.directory("side").removeprefix("file:"))
    orphan, foreign = folder / f"replaced-1-{'0' * 32}" / "part-0", folder / "my_copy" / "part-0"
    for file in (orphan, foreign):
        file.parent.mkdir(parents=True)
        file.touch()

    table.load(frame(spark, [[1, "b"]]), "2024-01-01")

    assert (orphan.exists(), foreign.exists()) == (False, True)


@pytest.mark.ci
def test_sweep_after_a_lost_ledger_leaves_the_history(new_hive_table, spark, writer):
    table = new_hive_table(publish="repoint", grace_hours=0)
    backfill_and_lose_the_ledger(table, writer, "repoint")

    for day, status in (("2024-01-04", "d"), ("2024-01-05", "e"), ("2024-01-06", "f")):
        table.load(frame(spark, [[1, status]]), day)

    expected = [[1, status, f"2024010{day}", f"2024010{day}"] for day, status in enumerate("abcde", 1)]
    expected += [[1, "f", "20240106", "99991231"], [2, "secret", *["20240101"] * 2], [3, "late", *["20240101"] * 2]]
    assert_rows(table.history(), expected)
    assert table.verify() == []


@pytest.mark.ci
@pytest.mark.parametrize("publish", ["repoint", *slow("overwrite")])
def test_forget_after_a_lost_ledger_reaches_every_file(new_hive_table, writer, publish):
    table = new_hive_table(publish=publish)
    backfill_and_lose_the_ledger(table, writer, publish)
    assert "secret" in statuses_on_disk(table)

    table.forget([{"id": 2}])

    assert statuses_on_disk(table) == {"a", "b", "c", "late"}
    assert table.verify() == []


@pytest.mark.parametrize("storage", [{}, {"publish": "overwrite"}, {"format": "delta"}], ids=str)
def test_first_load_refuses_an_occupied_location(new_hive_table, spark, tmp_path, storage):
    frame(spark, [[9, "old"]]).write.parquet(f"{tmp_path}/edate=99991231")
    table = new_hive_table(location=str(tmp_path), **storage)

    with pytest.raises(ConfigError, match="holds files already"):
        table.load(frame(spark, [[1, "new"]]), "2024-01-01")

    assert_rows(spark.read.parquet(str(tmp_path)), [[9, "old", 99991231]], "id int, status string, edate int")
    assert not table.status().exists


def test_first_load_refuses_an_occupied_directory_in_a_database_with_a_space(new_hive_table, spark, tmp_path):
    spark.sql(f"CREATE DATABASE spaced LOCATION '{tmp_path}/a b'")
    frame(spark, [[9, "old"]]).write.parquet(f"{tmp_path}/a b/t")
    with pytest.raises(ConfigError, match="a b/t"):
        new_hive_table(table="spaced.t").load(frame(spark, [[1, "new"]]), "2024-01-01")


@pytest.mark.ci
def test_sweep_without_a_jvm_where_hives_own_reader_is_chosen(new_hive_table, spark, monkeypatch):
    monkeypatch.setattr(jvm, "is_available", lambda spark: False)
    table = new_hive_table(grace_hours=0)
    with temporarily(spark, {"spark.sql.hive.convertMetastoreParquet": "false"}):
        for day, status in enumerate("ab", 1):
            table.load(frame(spark, [[1, status]]), f"2024-01-0{day}")

    assert_rows(table.history(), [[1, "a", "20240101", "20240101"], [1, "b", "20240102", "99991231"]])
    assert {path for path in data_files(table) if "_zipper" not in path.parts} == live_files(table.history())


@pytest.mark.ci
def test_second_table_in_one_location_is_refused(new_table, spark, tmp_path):
    first, second = (new_table(location=str(tmp_path), grace_hours=0) for _ in range(2))
    first.load(frame(spark, [[1, "a"]]), "2024-01-01")
    with pytest.raises(ConfigError, match="holds files already"):
        second.load(frame(spark, [[2, "b"]]), "2024-01-01")
    assert_rows(first.history(), [[1, "a", "20240101", "99991231"]])


@pytest.mark.slow
def test_tables_that_the_release_put_in_one_location_leave_each_other_alone(
    new_hive_table, spark, tmp_path, first_release
):
    first, second = (new_hive_table(location=str(tmp_path), grace_hours=0) for _ in range(2))
    for table, status in ((first, "a"), (second, "b")):
        reopened(table, first_release, location=str(tmp_path)).load(frame(spark, [[1, status], [2, "x"]]), "2024-01-01")

    second.load(frame(spark, [[1, "c"], [2, "x"]]), "2024-01-02")
    notes = second.forget([{"id": 2}]).notes

    assert_rows(first.current(), [[1, "a"], [2, "x"]], "id int, status string")
    assert_rows(second.current(), [[1, "c"]], "id int, status string")
    assert any(f"{first.config.table} uses the same directory" in note for note in notes)


@pytest.mark.ci
def test_tables_that_may_share_a_directory_are_found_among_thousands(spark, tmp_path, monkeypatch):
    """Creating thousands takes minutes. The metastore gets the same questions about names that it does not have."""
    names = [f"t{number:04}" for number in range(5_000)]
    real = [names[0], names[99], names[100], names[-1]]
    spark.sql("CREATE DATABASE crowded")
    for name in real:
        spark.sql(f"CREATE TABLE crowded.{name} (id int) USING parquet LOCATION '{tmp_path / name}'")
    monkeypatch.setattr(catalog, "_tables_in", lambda _, database: set(names) if database == "crowded" else set())

    assert catalog.table_locations(spark, "crowded") == {f"crowded.{name}": f"file:{tmp_path / name}" for name in real}


@pytest.mark.ci
def test_forget_leaves_what_others_put_in_the_directory_and_says_so(new_hive_table, spark):
    table = new_hive_table()
    table.load(frame(spark, [[1, "a"], [2, "b"]]), "2024-01-01")
    for folder in ("backup", "edate=20200101"):
        frame(spark, [[7, "theirs"]]).write.parquet(str(root_of(table) / folder))
    theirs = {path for path in data_files(table) if "zipper" not in path.parts}

    notes = table.forget([{"id": 2}]).notes

    assert data_files(table).keys() == theirs | live_files(table.history())
    assert sum("this table did not write it" in note for note in notes) == 2


@pytest.mark.ci
def test_publish_overwrite_does_not_replace_files_that_it_did_not_write(new_hive_table, spark):
    table = new_hive_table(publish="overwrite")
    table.load(frame(spark, [[1, "a"]]), "2024-01-01")
    theirs = str(root_of(table) / "edate=20240101")
    frame(spark, [[7, "theirs"]]).write.parquet(theirs)

    with pytest.raises(TableStateError, match="did not write it"):
        table.load(frame(spark, [[1, "b"]]), "2024-01-02")

    assert_rows(spark.read.parquet(theirs), [[7, "theirs"]], "id int, status string")
    assert_rows(table.history(), [[1, "a", "20240101", "99991231"]])


@pytest.mark.slow
def test_renamed_table_goes_on_sweeping_its_own_files(new_hive_table, spark, tmp_path):
    table = new_hive_table(location=str(tmp_path))
    table.load(frame(spark, [[1, "a"]]), "2024-01-01")
    name = f"{table.config.table}_renamed"
    spark.sql(f"ALTER TABLE {table.config.table} RENAME TO {name}")
    renamed = ZipperTable.from_config(spark, {"table": name, "keys": ["id"], "grace_hours": 0, "publish": "repoint"})
    renamed.adopt("2024-01-01")

    renamed.load(frame(spark, [[1, "b"]]), "2024-01-02")

    assert_rows(renamed.history(), [[1, "a", "20240101", "20240101"], [1, "b", "20240102", "99991231"]])
    assert data_files(renamed).keys() == live_files(renamed.history())


@pytest.mark.slow
def test_copied_warehouse_does_not_write_to_the_original(tmp_path):
    (tmp_path / "t.yaml").write_text("{table: dw.t, keys: [id], source: {query: 'select 1 id'}}")

    def run(warehouse, *line, expect=0):
        command = [sys.executable, "-m", "zipper_spark", *line, "--warehouse", tmp_path / warehouse]
        return call(*command, cwd=tmp_path, PYTHONPATH=ROOT, expect=expect)

    run("original", "run", "t.yaml", "--date", "20240101")
    shutil.copytree(tmp_path / "original", tmp_path / "copy")
    before = set(Path(tmp_path, "original").rglob("*"))

    assert "was copied or moved" in run("copy", "forget", "t.yaml", "--key", "id=1", expect=2).stderr
    assert set(Path(tmp_path, "original").rglob("*")) == before
