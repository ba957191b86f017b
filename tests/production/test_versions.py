"""The other tests again, on Spark 3.5 and through Spark Connect."""

import os
import sys
from pathlib import Path

import pyspark
import pytest

from tests.support.catalogs import REQUIREMENTS
from tests.support.processes import ROOT, TEST_JVM, cached_environment, call, free_port, server
from tests.support.scenario import CASES
from zipper_spark.spark.extensions import DELTA, settings_for

BEYOND_CONFORMANCE = [
    "tests/cli/test_commands.py::test_a_week_on_call",
    "tests/storage/test_hive.py::test_superseded_files_and_orphans_go_after_the_grace_period",
    "tests/cli/test_commands.py::test_held_row_and_undo_on_the_command_line",
    "tests/operations/test_start_times.py::test_version_starts_at_its_rows_time_within_its_dates_bounds[(8, 5)]",
    "tests/operations/test_start_times.py::test_snapshots_within_a_day_on_the_command_line",
    "tests/inputs/test_delta_source.py::test_feed_gives_each_dates_rows",
]
RECORDS = [
    "tests/inputs/test_records.py",
    "tests/inputs/test_json.py::test_same_rows",
    "tests/operations/test_busy_logs.py::test_table_equals_the_busy_database[0-debezium]",
    "tests/test_simulated_database.py::test_table_equals_the_database[0-debezium-hive]",
]
JOBS = "tests/cli/test_jobs.py::test_a_failure_stays_with_its_table"


@pytest.mark.ci
def test_oldest_spark():
    """It prints locations as URIs, and the tests' warehouse has a space in its name."""
    folder = cached_environment("spark-3.5.3", "pyspark==3.5.3", "setuptools", *REQUIREMENTS)
    print(call(folder / "pytest", "-q", BEYOND_CONFORMANCE[1], cwd=ROOT).stdout)


@pytest.mark.slow
def test_spark_3_5(table_format):
    """Set ZIPPER_OLDEST_PYTHON to a Python 3.9 to try that too."""
    python = os.environ.get("ZIPPER_OLDEST_PYTHON", sys.executable)
    folder = cached_environment("spark-3.5", "pyspark==3.5.*", "setuptools", *REQUIREMENTS, python=python)
    tests = [f"tests/test_conformance.py::test_case[{table_format}-{case['name']}]" for case in CASES]
    print(call(folder / "pytest", "-q", *tests, *BEYOND_CONFORMANCE * (table_format == "hive"), cwd=ROOT).stdout)


@pytest.mark.slow
def test_writes_by_name_on_spark_3_5():
    """Delta 3 takes other ways for them."""
    folder = cached_environment("spark-3.5.3", "pyspark==3.5.3", "setuptools", *REQUIREMENTS)
    tests = [
        "tests/storage/test_delta_features.py",
        "tests/operations/test_shapes.py",
        "tests/storage/test_delta_ledger.py",
    ]
    print(call(folder / "pytest", "-q", *tests, "-k", "alter_keeps or flag_is_false or its_kind", cwd=ROOT).stdout)


@pytest.mark.slow
def test_change_logs_on_spark_3_5():
    folder = cached_environment("spark-3.5", "pyspark==3.5.*", "setuptools", *REQUIREMENTS)
    print(call(folder / "pytest", "-q", *RECORDS, cwd=ROOT).stdout)


@pytest.mark.slow
def test_spark_connect(tmp_path):
    folder = cached_environment(
        f"connect-{pyspark.__version__}", f"pyspark[connect]=={pyspark.__version__}", *REQUIREMENTS
    )
    home, port = Path(pyspark.__file__).parent, free_port()
    settings = {
        **settings_for([DELTA]),
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.sql.catalogImplementation": "hive",
        "spark.sql.shuffle.partitions": 2,
        "spark.databricks.delta.snapshotPartitions": 1,
        "spark.ui.enabled": "false",
        "spark.driver.extraClassPath": ":".join(jar for jar in DELTA.local_jars() if "io.delta" in jar),
        "spark.driver.extraJavaOptions": TEST_JVM,
    }
    command = [home / "bin" / "spark-submit", *(f"--conf={key}={value}" for key, value in settings.items())]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer", "spark-internal"]
    # The shortest case of each kind on Hive, and three of them on Delta.
    by_kind = {case["kind"]: case["name"] for case in sorted(CASES, key=lambda case: -len(case["steps"]))}
    names = [f"hive-{name}" for name in by_kind.values()] + [
        f"delta-{by_kind[k]}" for k in ("rerun", "order", "changes")
    ]
    tests = [f"tests/test_conformance.py::test_case[{name}]" for name in names] + RECORDS[1:]

    with server(*command, port=port, log=tmp_path / "server.log", SPARK_HOME=home, SPARK_DAEMON_MEMORY="3g"):
        remote = f"sc://127.0.0.1:{port}"
        print(call(folder / "pytest", "-q", *tests, *BEYOND_CONFORMANCE, JOBS, cwd=ROOT, SPARK_REMOTE=remote).stdout)
