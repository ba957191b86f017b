"""The job with Apache DataFusion Comet, which runs Spark's plans in native code. It needs Spark 4.1."""

import datetime as dt

import pytest

from benchmarks.sessions import comet_settings
from tests.support.catalogs import spark_with_iceberg
from tests.support.frames import assert_same
from tests.support.processes import pytest_on
from zipper_spark.spark.settings import temporarily

pytestmark = pytest.mark.slow
VALUES = {
    "double": ["-0.0", "NaN", "1e-300"],
    "float": ["-0.0", "NaN", "Infinity"],
    "tinyint": ["-128"],
    "decimal(10,2)": ["-0.01"],
    "decimal(38,10)": ["-1234567890123456789012345678.5"],
    "string": ["", "西安"],
    "binary": ["", "西安"],
    "boolean": ["false"],
    "date": ["0001-01-01", "1582-10-10", "9999-12-31"],
    "timestamp": ["0001-01-02 00:00:00", "1969-12-31 23:59:59.999999", "9999-12-31 00:00:00"],
}


def test_conformance_sample_and_a_switch_with_comet(capsys):
    switch = f"{__file__}::test_switching_comet_changes_no_row"
    for selection in (["tests/test_conformance.py", "-m", "not slow"], [switch]):
        pytest_on(comet_settings(), *selection, pytest=[spark_with_iceberg() / "python", "-m", "pytest"])
        assert "skipped" not in capsys.readouterr().out


@pytest.mark.usefixtures("as_if_large")
def test_switching_comet_changes_no_row(spark, new_hive_table, tmp_path):
    """The one-pass plan compares a night's fingerprints with those that the night before has stored."""
    if "Comet" not in spark.conf.get("spark.plugins", ""):
        pytest.skip("the test above runs it")
    columns = [
        f"CAST(try_element_at(array({', '.join(map(repr, values))}), int(id)) AS {kind}) AS c{position}"
        for position, (kind, values) in enumerate(VALUES.items())
    ]
    with temporarily(spark, {"spark.comet.enabled": "false"}):
        spark.range(1, 5).selectExpr("id", *columns).write.parquet(f"{tmp_path}/rows")
    table = new_hive_table(publish="repoint")

    for day, is_on in enumerate(["false", "false", "true", "true", "false"], 1):
        with temporarily(spark, {"spark.comet.enabled": is_on}):
            rows = spark.read.parquet(f"{tmp_path}/rows")
            assert ("Comet" in rows._jdf.queryExecution().executedPlan().toString()) == (is_on == "true")
            rows = rows.unionByName(spark.range(100, 100 + day), allowMissingColumns=True)
            result = table.load(rows, dt.date(2024, 1, day))
        assert day == 1 or (result.plan, result.inserted, result.updated) == ("one_pass", 1, 0)
    with temporarily(spark, {"spark.comet.enabled": "false"}):
        assert_same(table.history().select(rows.columns), rows)
