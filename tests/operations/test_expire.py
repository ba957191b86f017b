"""Dropping the history before a date."""

import datetime as dt

import pytest

from tests.support.chaos import Chaos
from tests.support.frames import assert_rows, frame
from tests.support.shapes import SHAPES
from zipper_spark import ConfigError, ExpiredError


@pytest.mark.parametrize(
    ("shape", "storage"),
    [
        pytest.param("derived", {}, marks=pytest.mark.ci),
        pytest.param("derived", {"format": "delta"}, marks=pytest.mark.slow),
        pytest.param("by_month", {"publish": "overwrite"}, marks=pytest.mark.slow),
        pytest.param("dbt", {"format": "delta"}, marks=pytest.mark.slow),
        pytest.param("by_flag", {}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_the_days_that_stay_are_whole_and_the_others_are_refused(shape, storage, new_hive_table, spark):
    table = new_hive_table(**SHAPES[shape], **storage)
    chaos, facts = Chaos(table, shape=SHAPES[shape]), frame(spark, [[0, "20240102"]], "id int, dt string")
    versions = table.history().count()
    with pytest.raises(ConfigError, match="would leave no day"):
        table.expire("2024-01-06")
    planned = table.expire("2024-01-03", dry_run=True)
    assert table.as_of("2024-01-01").count()

    result = chaos.run({"op": "expire", "date": "2024-01-03"})

    assert 0 < result.expired_versions == planned.expired_versions == versions - table.history().count()
    assert table.status().expired_before == dt.date(2024, 1, 3)
    for refused in (
        lambda: table.as_of("2024-01-02"),
        lambda: table.changes("2024-01-03"),
        lambda: table.diff("2024-01-01", "2024-01-04"),
        lambda: table.load(frame(spark, [[0, "a"]]), "2024-01-02", force=True),
        lambda: table.rollback("2024-01-03"),
    ):
        with pytest.raises(ExpiredError, match="before 2024-01-03 has expired"):
            refused()
    with pytest.raises(Exception, match="has expired"):
        table.join_as_of(facts).collect()
    _, daily = table.views()
    assert_rows(spark.table(daily).selectExpr("min(dt) AS dt"), [["20240103"]], "dt string")
    for date in ("2024-01-06", "2024-01-04"):
        chaos.run({"op": "load", "date": date, "rows": [*chaos.rows()[:1], [1, "a"], [2, "b"], [3, "a"], [4, "a"]]})
    chaos.assert_equal()
    assert table.verify() == []
