"""More changed keys than a broadcast holds: the sieve loses none, and spares the shuffle of whole rows."""

import datetime as dt
from types import SimpleNamespace

import pytest

from tests.support.frames import assert_same
from zipper_spark.history import scale, sieve

KEYS, CHANGED = 4_000, 200


@pytest.fixture(autouse=True)
def small_broadcasts(as_if_large, monkeypatch):
    monkeypatch.setattr(scale, "_MAX_BROADCAST_ROWS", CHANGED // 2)
    monkeypatch.setattr(scale, "_VALUES_PER_TASK", 4 * KEYS)


def sift(rows, keys):
    stored = SimpleNamespace(scale=scale.Scale(), count=KEYS, layout=SimpleNamespace(key=["k0"]))
    return sieve.sift(rows, keys, CHANGED, stored)


@pytest.mark.parametrize(
    ("in_rows", "in_keys"),
    [
        ("id - 100", "id - 100"),
        ("md5(string(id))", "md5(string(id))"),
        ("if(id = 1, double('nan'), -double(id))", "if(id = 1, -double('nan'), 0 - double(id))"),
        ("named_struct('value', array(-float(id)))", "named_struct('value', array(float(0) - float(id)))"),
    ],
    ids=["numbers", "texts", "equal numbers with other bits", "nested"],
)
def test_sieve_catches_every_row_that_the_join_finds_and_few_others(spark, in_rows, in_keys):
    rows = spark.range(KEYS).selectExpr("id", f"{in_rows} AS k0")
    caught, others = sift(rows, spark.range(CHANGED).selectExpr(f"{in_keys} AS k0"))

    caught, others = ({row.id for row in part.collect()} for part in (caught, others))
    assert set(range(CHANGED)) <= caught
    assert len(caught) < CHANGED + KEYS / 100
    assert others == set(range(KEYS)) - caught


def shuffled_bytes(spark):
    context = spark.sparkContext._jsc.sc()
    context.listenerBus().waitUntilEmpty()
    return context.statusStore().executorSummary("driver").totalShuffleWrite()


@pytest.mark.ci
def test_day_and_its_rerun_shuffle_whole_rows_only_of_the_changed_keys(spark, new_hive_table, tmp_path):
    table, row_bytes = new_hive_table(publish="overwrite"), 16 * 128
    text = ", ".join(f"sha2(string(id * 16 + {part}), 512)" for part in range(16))

    def snapshot(status):
        changing = f"if(id % {KEYS // CHANGED} = 0, '{status}', 'same') AS status"
        spark.range(KEYS).selectExpr("id", changing, f"concat({text}) AS wide").write.parquet(f"{tmp_path}/{status}")
        return spark.read.parquet(f"{tmp_path}/{status}")

    table.load(snapshot("first"), dt.date(2024, 1, 1))
    for plan in ("append", "splice"):
        rows, before = snapshot(plan), shuffled_bytes(spark)
        result = table.load(rows, dt.date(2024, 1, 2))
        assert shuffled_bytes(spark) - before < KEYS * row_bytes / 2
        assert (result.plan, result.updated) == (plan, CHANGED)
        assert_same(table.as_of(dt.date(2024, 1, 2)).select(*rows.columns), rows)


@pytest.mark.ci
def test_keys_of_a_narrower_type_than_the_stored_ones_are_found(spark, new_table):
    """An int and a bigint of one value have different hashes."""
    table = new_table()

    def snapshot(status, kind):
        changing = f"if(id % {KEYS // CHANGED} = 0, '{status}', 'same') AS status"
        return spark.range(KEYS).selectExpr(f"CAST(id AS {kind}) AS id", changing)

    table.load(snapshot("first", "bigint"), dt.date(2024, 1, 1))
    for status in ("second", "corrected"):
        assert table.load(snapshot(status, "int"), dt.date(2024, 1, 2)).updated == CHANGED
        assert_same(table.as_of(dt.date(2024, 1, 2)).select("id", "status"), snapshot(status, "bigint"))
