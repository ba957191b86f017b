"""Public snapshots, loaded from their CSV files as a user would."""

import csv
import gzip
import random

import pytest

from tests.support.frames import assert_same
from tests.support.marks import slow_on_delta
from tests.support.shapes import as_stored
from zipper_spark import GuardError

pytestmark = pytest.mark.ci


def source(folder):
    return {"path": f"{folder}/snapshots/{{date}}.csv.gz"}


def dates_in(folder):
    return sorted(path.name[:8] for path in (folder / "snapshots").iterdir())


def assert_publishers_versions(table, folder):
    with gzip.open(folder / "expected.csv.gz", "rt", encoding="utf-8") as stream:
        expected = as_stored(list(csv.reader(stream))[1:], {})
    assert len(expected) == 6693
    assert sorted(map(list, table.history().collect())) == sorted(expected)
    assert table.verify(warnings=True) == []


@pytest.fixture
def areacodes(shared_data):
    return shared_data / "cn_areacodes"


@pytest.fixture
def regions(shared_data):
    return shared_data / "ourairports_regions"


def test_areacodes_by_one_backfill(new_table, areacodes):
    table = new_table(keys=["代码"], source=source(areacodes))
    result = table.run_backfill("1981-01-01", "2024-12-31")
    assert (len(result.days), len(result.missing_dates), result.updated, result.deleted) == (44, 44, 206, 3274)
    assert_publishers_versions(table, areacodes)
    assert table.verify("19831231") == []


@pytest.mark.slow
def test_areacodes_from_hive_to_delta(new_hive_table, areacodes):
    old, new = (new_hive_table(keys=["代码"], source=source(areacodes), format=name) for name in ("hive", "delta"))
    old.run_backfill("1981-01-01", "2024-12-31")
    old.convert(new)
    assert_publishers_versions(new, areacodes)
    assert (new.status().loaded_days, new.run("19831231").partitions) == (44, {})


@pytest.mark.slow
@slow_on_delta
def test_regions_backfill_is_refused_forced_and_healed(new_table, regions, spark):
    table = new_table(source=source(regions))
    with pytest.raises(GuardError, match=r"2025-01-31 is empty.*--skip 20250131"):
        table.run_backfill("2021-11-02", "2026-08-15")
    assert not spark.catalog.tableExists(table.config.table)

    table.run_backfill("2021-11-02", "2026-08-15", force=True)
    assert table.history().count() == 12625
    assert table.verify() == []

    day_before = spark.read.options(header=True, escape='"', multiLine=True).csv(f"{regions}/snapshots/20250130.csv.gz")
    healed = table.load(day_before, "20250131")
    assert list(map(str, healed.changed_dates)) == ["2025-01-31"]
    assert (table.history().count(), table.current().count()) == (8674, 3987)
    assert table.verify(warnings=True) == []


@pytest.mark.slow
def test_areacodes_one_by_one(new_table, areacodes):
    table = new_table(keys=["代码"], source=source(areacodes))
    for date in dates_in(areacodes):
        table.run(date)
    assert_publishers_versions(table, areacodes)


@pytest.mark.slow
def test_areacodes_in_shuffled_order(new_table, areacodes):
    table = new_table(keys=["代码"], source=source(areacodes), max_deleted=1)
    for date in random.Random(4).sample(dates_in(areacodes), 44):
        table.run(date)
    assert_publishers_versions(table, areacodes)


@pytest.mark.slow
def test_regions_one_by_one(new_table, regions):
    table = new_table(source=source(regions))
    for date in dates_in(regions):
        if date != "20250131":
            table.run(date)
            continue
        before = sorted(table.history().collect(), key=str), table.runs().count()
        with pytest.raises(GuardError) as refusal:
            table.run(date)
        assert refusal.value.exit_code == 3
        assert (sorted(table.history().collect(), key=str), table.runs().count()) == before
    assert (table.history().count(), table.current().count()) == (8674, 3987)
    assert table.current().where("continent = 'NA'").count() == 440
    assert table.current().where("local_code = '02'").count() > 0
    assert table.verify() == []


@slow_on_delta
def test_join_and_daily_view_give_back_every_snapshot(new_table, areacodes, spark):
    table = new_table(keys=["代码"], source=source(areacodes))
    table.run_backfill("1981-01-01", "2024-12-31")
    files = spark.read.csv(f"{areacodes}/snapshots", header=True)
    snapshots = files.selectExpr("*", r"regexp_extract(input_file_name(), '(\\d{8}).csv') AS dt").localCheckpoint()
    assert snapshots.select("dt").distinct().count() == 44
    _, daily = table.views()

    assert_same(table.join_as_of(snapshots.drop("名称"), on="代码").select(snapshots.columns), snapshots)
    assert_same(spark.table(daily), snapshots)
    assert_same(spark.sql(f"SELECT * FROM {daily} WHERE dt = '19831231'"), snapshots.where("dt = '19831231'"))
