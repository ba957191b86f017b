"""A large input is read twice, and may change in between."""

import itertools

import pytest

from tests.support.frames import assert_rows, frame
from zipper_spark import SourceError

pytestmark = pytest.mark.ci
SCHEMA = "id int, status string"
_numbers = itertools.count()


@pytest.fixture
def changing(spark, tmp_path):
    """A frame of unknown size that gives `first` once, and `later` from then on."""

    def create(first, later, schema=SCHEMA):
        flag = tmp_path / f"read{next(_numbers)}"

        def read(_):
            was_read = flag.exists()
            flag.touch()
            return later if was_read else first

        return spark.createDataFrame(spark.sparkContext.parallelize([0], 1).flatMap(read), schema)

    return create


@pytest.mark.parametrize("date", ["2024-01-03", "2024-01-02"], ids=["new day", "rerun"])
def test_one_read_is_stored_or_none(new_hive_table, spark, changing, date):
    table = new_hive_table(stored_as="orc")
    table.backfill(frame(spark, [[k, "a", f"2024010{d}"] for k in (1, 2) for d in (1, 2)], f"{SCHEMA}, dt string"))

    with pytest.raises(SourceError, match="different rows on two reads"):
        table.load(changing([(1, "b"), (2, "b")], [(1, "b"), (1, "c")]), date)
    result = table.load(changing([(1, "b"), (2, "a")], [(1, "c"), (2, "c")]), date)

    assert_rows(table.current(), [[1, "c"], [2, "c"]], SCHEMA)
    assert "different values on two reads" in result.notes[0]


def test_a_new_day_in_parquet_is_read_once(new_hive_table, spark, changing):
    table = new_hive_table()
    table.load(frame(spark, [[1, "a"], [2, "a"]]), "2024-01-01")
    assert table.load(changing([(1, "b"), (2, "a")], [(1, "c"), (1, "d")]), "2024-01-02").notes == []
    assert_rows(table.current(), [[1, "b"], [2, "a"]], SCHEMA)


def test_backfill_stores_one_read(new_hive_table, changing):
    table = new_hive_table()
    first, later = ([(1, one, "20240101"), (1, other, "20240102")] for one, other in ("aa", "bc"))
    table.backfill(changing(first, later, f"{SCHEMA}, dt string"), dates=["2024-01-01", "2024-01-02"])
    assert_rows(table.history(), [[1, "b", "20240101", "20240101"], [1, "c", "20240102", "99991231"]])


def test_repeated_keys_are_resolved_within_one_read(new_hive_table, changing):
    table = new_hive_table(latest_by=["status"])
    table.load(changing([(1, "a"), (1, "b"), (2, "a")], [(1, "c"), (2, "c"), (2, "d")]), "2024-01-01")
    assert_rows(table.current(), [[1, "b"], [2, "a"]], SCHEMA)
