"""A batch for the next day is appended. Its rerun is spliced, and both must agree on keys of any type."""

import pytest

from tests.support.frames import assert_rows

pytestmark = pytest.mark.slow
KEYS = {
    "text": "concat('it''s \\\\ $', id)",
    "chinese": "concat('键', id)",
    "decimal": "CAST(id / 8 AS decimal(20, 3))",
    "date": "date_add(DATE '1582-10-01', int(id) * 5)",
    "double": "CASE id WHEN 1 THEN double('NaN') ELSE double(id) END",
    "null": "nullif(id, 1)",
}


@pytest.mark.parametrize("key", KEYS.values(), ids=KEYS)
def test_counts_and_rows_on_delta(key, spark, new_hive_table, as_if_large):
    """The columns have the names that the plan uses for its own."""

    def rows(values):
        given = spark.createDataFrame(values, "id bigint, state string, op string")
        return given.selectExpr(f"{key} AS `the key`", "state", "true AS stays", "op", "1 AS seq")

    table = new_hive_table(format="delta", keys=["the key"])
    table.load(rows([(number, "old", None) for number in range(20)]).drop("op", "seq"), "20240101")
    batch = rows([(0, "old", "U"), (1, "new", "U"), (2, None, "D"), (3, None, "U"), (20, "new", "I"), (21, None, "D")])
    for _ in ("next day", "rerun"):
        day = table.load_changes(batch, "20240102").days[0]
        assert (day.inserted, day.updated, day.deleted, day.unchanged) == (1, 2, 1, 17)
        assert_rows(
            table.history().groupBy("state", "sdate", "edate").count(),
            [
                ("old", "20240101", "99991231", 17),
                ("old", "20240101", "20240101", 3),
                ("new", "20240102", "99991231", 2),
                (None, "20240102", "99991231", 1),
            ],
            "state string, sdate string, edate string, count bigint",
        )
    assert table.verify() == []
