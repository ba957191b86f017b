"""One fixture for each part of the stack. All listen on 127.0.0.1 alone."""

import os

import pytest

from tests.hadoop.parts import hadoop, hive, postgres, s3, trino
from tests.hadoop.parts.java import for_spark
from tests.support.driver import Driver
from tests.support.processes import SETTINGS_VARIABLE

URIS = "spark.hadoop.hive.metastore.uris"
# A process has one Spark session. So the tests in inside/ run in a second pytest, whose session is on the stack.
collect_ignore = [] if SETTINGS_VARIABLE in os.environ else ["inside"]


@pytest.fixture(scope="session")
def hdfs(tmp_path_factory):
    with hadoop.hdfs(tmp_path_factory.mktemp("hdfs")) as started:
        yield started


@pytest.fixture(scope="session")
def hive_3(hdfs, tmp_path_factory):
    """Spark's settings for tables on HDFS, like those of the next fixtures."""
    with hive.metastore_3(tmp_path_factory.mktemp("hive_3"), hdfs.settings, f"{hdfs.url}/hive3") as settings:
        yield {**settings, **for_spark(hdfs.settings)}


@pytest.fixture
def strict_hive_3(hdfs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("strict")
    with hive.metastore_3(folder, hdfs.settings, f"{hdfs.url}/{folder.name}", hive.STRICT) as settings:
        yield {**settings, **for_spark(hdfs.settings)}


@pytest.fixture
def hive_4(hdfs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hive_4")
    with hive.metastore_4(folder, hdfs.settings, f"{hdfs.url}/{folder.name}") as settings:
        yield {**settings, **for_spark(hdfs.settings)}


@pytest.fixture
def hive_3_on_s3(tmp_path_factory):
    with (
        s3.s3(tmp_path_factory.mktemp("s3")) as bucket,
        hive.metastore_3(tmp_path_factory.mktemp("hive_3"), bucket, f"{s3.BUCKET}/tables") as settings,
    ):
        yield {**settings, **for_spark(bucket), **s3.connector_for_spark()}


@pytest.fixture(scope="module")
def yarn(hdfs, tmp_path_factory):
    with hadoop.yarn(tmp_path_factory.mktemp("yarn"), hdfs.settings) as folder:
        yield folder


@pytest.fixture(scope="module")
def hive_engine(hdfs, hive_3, tmp_path_factory):
    return hive.Engine(tmp_path_factory.mktemp("hive_engine"), hdfs.settings, hive_3[URIS])


@pytest.fixture(scope="module")
def trino_client(hive_3, tmp_path_factory):
    with trino.trino(tmp_path_factory.mktemp("trino"), hive_3[URIS]) as client:
        yield client


@pytest.fixture(scope="module")
def database():
    with postgres.postgres() as started:
        yield started


@pytest.fixture(scope="module")
def driver(hive_3, tmp_path_factory):
    """The command line, on HDFS and Hive 3.1."""
    with Driver(tmp_path_factory.mktemp("driver"), hive_3, delta=True) as started:
        yield started
