"""One fixture for each part of the stack. All listen on 127.0.0.1 alone."""

import pytest

from tests.hadoop.parts import hadoop, hive, postgres, s3, trino
from tests.hadoop.parts.java import for_spark

URIS = "spark.hadoop.hive.metastore.uris"


@pytest.fixture(scope="session")
def hdfs(tmp_path_factory):
    with hadoop.hdfs(tmp_path_factory.mktemp("hdfs")) as settings:
        yield settings


@pytest.fixture(scope="session")
def hive_3(hdfs, tmp_path_factory):
    """Spark's settings for tables on HDFS, like those of the next fixtures."""
    with hive.metastore_3(tmp_path_factory.mktemp("hive_3"), hdfs, f"{hdfs['fs.defaultFS']}/hive3") as settings:
        yield {**settings, **for_spark(hdfs)}


@pytest.fixture
def strict_hive_3(hdfs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("strict")
    with hive.metastore_3(folder, hdfs, f"{hdfs['fs.defaultFS']}/{folder.name}", hive.STRICT) as settings:
        yield {**settings, **for_spark(hdfs)}


@pytest.fixture
def hive_4(hdfs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hive_4")
    with hive.metastore_4(folder, hdfs, f"{hdfs['fs.defaultFS']}/{folder.name}") as settings:
        yield {**settings, **for_spark(hdfs)}


@pytest.fixture
def hive_3_on_s3(tmp_path_factory):
    with (
        s3.s3(tmp_path_factory.mktemp("s3")) as bucket,
        hive.metastore_3(tmp_path_factory.mktemp("hive_3"), bucket, f"{s3.BUCKET}/tables") as settings,
    ):
        yield {**settings, **for_spark(bucket), **s3.connector_for_spark()}


@pytest.fixture(scope="module")
def yarn(hdfs, tmp_path_factory):
    with hadoop.yarn(tmp_path_factory.mktemp("yarn"), hdfs) as folder:
        yield folder


@pytest.fixture(scope="module")
def hive_engine(hdfs, hive_3, tmp_path_factory):
    return hive.Engine(tmp_path_factory.mktemp("hive_engine"), hdfs, hive_3[URIS])


@pytest.fixture(scope="module")
def trino_client(hive_3, tmp_path_factory):
    with trino.trino(tmp_path_factory.mktemp("trino"), hive_3[URIS]) as client:
        yield client


@pytest.fixture(scope="module")
def database():
    with postgres.postgres() as started:
        yield started
