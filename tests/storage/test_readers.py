"""Where a Hive table's files lie, for readers that skip hidden folders and for those that go by path."""

import pytest
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException

from tests.support.chaos import Killed, stop
from tests.support.frames import assert_same, frame
from tests.support.marks import slow
from tests.support.storage import data_files, live_files, root_of
from zipper_spark import ZipperTable
from zipper_spark.storage.hive.partitions import Partitions

SHAPES = [{}, pytest.param({"partition_by": []}, marks=pytest.mark.ci)]


def load(table, *statuses, first=1):
    for day, status in enumerate(statuses, first):
        table.load(frame(table.spark, [[1, status], [2, "x"]]), f"2024-01-0{day}")


def hidden_files(table):
    root = root_of(table)
    files = live_files(table.history())
    return [file for file in files if any(part[0] in "_." for part in file.relative_to(root).parts)]


def by_path(table, **options):
    schema = table.history().schema
    return table.spark.read.schema(schema).options(**options).parquet(str(root_of(table))).select(schema.names)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_live_files_are_not_hidden_and_a_reader_by_path_fails(new_hive_table, spark, shape):
    table = new_hive_table(**shape)
    load(table, "a")
    assert hidden_files(table) == []
    load(table, "b", first=2)

    assert hidden_files(table) == []
    for options in ({}, {"recursiveFileLookup": True}):
        with pytest.raises((PySparkException, Py4JJavaError)):
            by_path(table, **options).collect()

    config = {"table": table.config.table, "keys": ["id"], "publish": "overwrite", **shape}
    load(ZipperTable.from_config(spark, config), "b", first=3)
    assert_same(by_path(table), table.history())
    assert by_path(table, recursiveFileLookup=True).count() == 3


@pytest.mark.ci
@pytest.mark.parametrize("shape", [{}, *slow({"partition_by": []}, {"stored_as": "orc"})], ids=str)
def test_next_run_moves_the_files_of_a_released_table(new_hive_table, spark, last_release, monkeypatch, shape):
    table = new_hive_table(grace_hours=0, **shape)
    old = last_release.ZipperTable.from_config(spark, {"table": table.config.table, "keys": ["id"], **shape})
    load(old, "a", "b", "c")
    old.rollback("2024-01-03")  # leaves an empty partition
    before = table.history().localCheckpoint()
    assert hidden_files(table)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        stop(patch, Partitions, "leave_note", "after")
        load(table, "b", first=3)
    assert_same(table.history(), before)
    load(table, "b", first=3)

    assert_same(table.history(), before)
    assert hidden_files(table) == [] and table.verify() == []
    assert not [file for file in data_files(table) if "_zipper" in file.parts]
    with pytest.raises(last_release.TableStateError, match="Upgrade"):
        load(old, "d", first=4)
