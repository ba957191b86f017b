"""The other tests again, on Iceberg's catalogs and on one like Unity Catalog."""

import pytest

from tests.support.catalogs import pytest_in
from tests.support.processes import ROOT, call, virtual_environment
from zipper_spark import ConfigError
from zipper_spark.spark.extensions import ICEBERG

OWN = "tests/storage/test_iceberg.py"
SHORT_CASE = f"{OWN}::test_two_days_a_correction_and_its_undo"
CRASHES, RIVALS = "tests/production/test_crashes.py", "tests/production/test_rivals.py"
CATALOGS = ["iceberg-jdbc", "iceberg-hive"]


@pytest.mark.ci
def test_short_case_on_iceberg():
    pytest_in("iceberg-jdbc", SHORT_CASE)


@pytest.mark.skipif(ICEBERG.suits_this_spark, reason="this Spark has Iceberg")
def test_spark_without_iceberg_says_what_to_install(new_hive_table):
    with pytest.raises(ConfigError, match=r"pip install .pyspark==4\.1"):
        new_hive_table(format="iceberg").status()


@pytest.mark.slow
@pytest.mark.parametrize("kind", CATALOGS)
def test_conformance_on_iceberg(kind):
    pytest_in(kind, "tests/test_conformance.py", "-k", "iceberg")


@pytest.mark.slow
@pytest.mark.parametrize("kind", CATALOGS)
def test_kills_rivals_and_side_rows_on_iceberg(kind):
    names = ("test_convert_from_hive", "test_forget_and_its_advice_leave_the_key_in_no_file[copy-on-write]")
    tests = [f"{CRASHES}::test_ten_kills", f"{RIVALS}::test_two_drivers[iceberg-1]", SHORT_CASE]
    pytest_in(kind, *tests, *(f"{OWN}::{name}" for name in names))


@pytest.mark.slow
@pytest.mark.parametrize(
    "tests",
    [[OWN], ["tests/test_plans_agree.py"], ["tests/operations", "tests/storage/test_what_a_table_takes.py"], [CRASHES]],
    ids=["its own", "random sequences", "operations", "stops"],
)
def test_on_iceberg(tests):
    pytest_in("iceberg-jdbc", *tests, "-k", "iceberg and not kill and not other_partitions")


@pytest.mark.slow
def test_iceberg_on_spark_3_5():
    names = (
        "test_rival_wins_at_each_step_of_the_commit",
        "test_adopted_table_keeps_its_layout",
        "test_maintenance_is_no_foreign_write",
    )
    pytest_in("iceberg-jdbc", SHORT_CASE, *(f"{OWN}::{name}" for name in names), release="3.5")


@pytest.mark.slow
def test_demo_on_iceberg_from_a_clean_install(tmp_path):
    command = virtual_environment(tmp_path / "env", f"{ROOT}[iceberg]") / "zipper-spark"
    printed = call(command, "demo", "--format", "iceberg", cwd=tmp_path, XDG_CACHE_HOME=tmp_path / "cache").stdout
    assert "As of 2024-01-02" in printed and "iceberg.default.zipper_demo_customers" in printed


@pytest.mark.slow
def test_catalog_without_partitions_and_paths():
    stops = f"{CRASHES}::test_stop_at_each_step[delta-correction]"
    pytest_in("lakehouse", "tests/storage/test_delta_ledger.py", stops, "-k", "without_partitions or each_step")
