import itertools
import json
import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from pyspark.sql import SparkSession

from tests.support import catalogs
from tests.support.processes import ROOT, SETTINGS_VARIABLE, TEST_JVM, free_port, server
from tests.support.release import first_release, last_release  # noqa: F401 (fixtures)
from tests.support.submitting import bare, dist_zip  # noqa: F401 (fixtures)
from zipper_spark import ZipperTable, local_session
from zipper_spark.cli import cli
from zipper_spark.history import scale

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

TINY_DATA = {
    "spark.driver.memory": "4g",
    "spark.sql.shuffle.partitions": "2",
    "spark.sql.ui.retainedExecutions": "5",
    "spark.ui.retainedJobs": "20",
    "spark.ui.retainedStages": "20",
    "spark.hadoop.hive.hmshandler.retry.interval": "10ms",  # it tries a rejected column ten times
    # Huge pages save about 7% on Linux. Elsewhere, Spark has the JVM ignore the option.
    "spark.driver.defaultJavaOptions": f"{TEST_JVM} -XX:+UseTransparentHugePages",
}
# On a given stack, several test processes use one metastore in turn.
_numbers = itertools.count(os.getpid() * 10_000 if SETTINGS_VARIABLE in os.environ else 0)


def pytest_collection_modifyitems(items):
    """These start servers, and some run other tests."""
    for item in items:
        if item.get_closest_marker("slow") or item.get_closest_marker("hadoop"):
            item.add_marker(pytest.mark.timeout(3600))


@pytest.fixture(scope="session")
def thrift_metastore(tmp_path_factory):
    """The settings with which several drivers share one metastore."""
    if SETTINGS_VARIABLE in os.environ:
        yield json.loads(os.environ[SETTINGS_VARIABLE])
        return
    folder, port = tmp_path_factory.mktemp("metastore"), free_port()
    with server(sys.executable, ROOT / "tests/support/metastore.py", folder, port, port=port, log=folder / "log"):
        yield {
            "spark.hadoop.hive.metastore.uris": f"thrift://127.0.0.1:{port}",
            "spark.sql.warehouse.dir": f"{folder}/tables",
            **catalogs.shared_settings(folder, f"thrift://127.0.0.1:{port}"),
        }


@pytest.fixture(scope="session")
def spark(request, tmp_path_factory):
    """On the embedded metastore, unless some selected test must share its tables with other processes."""
    if "SPARK_REMOTE" in os.environ:
        yield SparkSession.builder.getOrCreate()
        return
    is_shared = any("thrift_metastore" in item.fixturenames for item in request.session.items)
    if is_shared or SETTINGS_VARIABLE in os.environ or catalogs.KIND == "iceberg-hive":
        own = request.getfixturevalue("thrift_metastore")
    else:
        own = catalogs.own_settings(tmp_path_factory.mktemp("catalog"))
    # The space in the name tries every path that goes through a URI.
    folder = tmp_path_factory.mktemp("ware house")
    session = local_session(folder, not catalogs.HAS_ICEBERG, {**TINY_DATA, **own}, iceberg=catalogs.HAS_ICEBERG)
    yield session
    session.stop()


@pytest.fixture(params=["hive", catalogs.LAKE])
def table_format(request):
    return request.param


@pytest.fixture
def new_hive_table(spark):
    def create(**config):
        name = catalogs.in_catalog(f"dw.t{next(_numbers)}", config.get("format"))
        return ZipperTable.from_config(spark, {"table": name, "keys": ["id"], **config})

    return create


@pytest.fixture
def new_table(new_hive_table, table_format):
    return lambda **config: new_hive_table(format=table_format, **config)


@pytest.fixture
def as_if_large(monkeypatch):
    """Tiny inputs take the plans, with their shuffles and broadcasts, that large ones take."""
    monkeypatch.setattr(scale, "SMALL_INPUT_BYTES", 0)
    monkeypatch.setattr(scale, "_MAX_BROADCAST_ROWS", 2)
    monkeypatch.setattr(scale, "_VALUES_PER_TASK", 8)
    monkeypatch.setattr("zipper_spark.history.sieve._LARGEST_SHARE", 1)
    monkeypatch.setattr("zipper_spark.storage.hive.staging.DIRECT_WRITE_ROWS", 0)


@pytest.fixture
def shared_data():
    folder = Path(os.environ.get("ZIPPER_SHARED_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not folder.is_dir():
        pytest.skip("the public snapshots are not here: set ZIPPER_SHARED_DATA")
    return folder


@pytest.fixture
def zipper(spark, tmp_path, monkeypatch, capsys):
    """The command line in this process, on the tests' session. Returns (standard output, standard error)."""
    monkeypatch.setattr("zipper_spark.cli.job.Job.spark", lambda job, *extensions: spark)
    monkeypatch.chdir(tmp_path)

    def invoke(line, expect=0):
        with pytest.raises(SystemExit) as done:
            cli.main(line.split())
        printed = capsys.readouterr()
        assert done.value.code == expect, printed
        assert "Traceback" not in printed.err
        return printed

    return invoke
