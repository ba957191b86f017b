"""The commit protocol and the main operations, on each file system and metastore."""

import json

import pytest

from tests.support.processes import pytest_on

pytestmark = pytest.mark.hadoop
INSIDE = "tests/hadoop/inside/test_on_the_stack.py"


def test_short_case_on_hdfs(hive_3):
    pytest_on(hive_3, f"{INSIDE}::test_two_days_and_a_correction")


def test_conformance_sample_on_hdfs(hive_3):
    pytest_on(hive_3, "tests/test_conformance.py", "-m", "not slow")


def test_kills_and_rivals_on_hdfs(hive_3):
    rivals = [f"tests/production/test_rivals.py::test_two_drivers[{name}-1]" for name in ("hive", "delta")]
    pytest_on(hive_3, f"{INSIDE}::test_ten_kills", *rivals)


@pytest.mark.parametrize("stack", ["hive_3", "strict_hive_3", "hive_4", "hive_3_on_s3"])
def test_main_operations(stack, request):
    names = ("test_main_operations", "test_side_rows", "test_a_run_number_can_be_claimed_once")
    tests = [f"{INSIDE}::{name}" for name in names]
    pytest_on(request.getfixturevalue(stack), *tests)


@pytest.mark.parametrize("outage", ["in_safe_mode", "without_data_node"])
def test_storage_outage_says_to_retry(outage, hdfs, driver, tmp_path):
    config, source = tmp_path / "t.yaml", {"path": f"/{outage}/{{date}}.csv"}
    config.write_text(json.dumps({"table": f"outage.{outage}", "keys": ["id"], "source": source}))
    hdfs.write(f"/{outage}/20240101.csv", "id\n1\n")
    hdfs.write(f"/{outage}/20240102.csv", "id\n2\n")
    driver.run("run", config, "--date", "20240101")

    with getattr(hdfs, outage)():
        assert driver.json("run", config, "--date", "20240102", expect=4)["error"] == "OutageError"
    driver.run("run", config, "--date", "20240102")

    assert driver.history(config) == [["1", "20240101", "20240101"], ["2", "20240102", "99991231"]]
