import itertools
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.processes import SHORT_LIVED_JVM
from zipper_spark import ZipperTable, local_session
from zipper_spark.core import sizing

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
    "spark.driver.defaultJavaOptions": SHORT_LIVED_JVM,
}
_numbers = itertools.count()


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    # The space in the name tries every path that goes through a URI.
    session = local_session(tmp_path_factory.mktemp("ware house"), delta=True, settings=TINY_DATA)
    yield session
    session.stop()


@pytest.fixture(params=["hive", "delta"])
def table_format(request):
    return request.param


@pytest.fixture
def new_hive_table(spark):
    def create(**config):
        return ZipperTable.from_config(spark, {"table": f"dw.t{next(_numbers)}", "keys": ["id"], **config})

    return create


@pytest.fixture
def new_table(new_hive_table, table_format):
    return lambda **config: new_hive_table(format=table_format, **config)


@pytest.fixture
def as_if_large(monkeypatch):
    """Tiny inputs take the plans, with their shuffles and broadcasts, that large ones take."""
    monkeypatch.setattr(sizing, "SMALL_INPUT_BYTES", 0)


@pytest.fixture
def shared_data():
    folder = Path(os.environ.get("ZIPPER_SHARED_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not folder.is_dir():
        pytest.skip("the public snapshots are not here: set ZIPPER_SHARED_DATA")
    return folder
