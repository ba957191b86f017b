import pyspark
import pytest

from tests.support.processes import ROOT, SHORT_LIVED_JVM, cached_environment, call


@pytest.fixture(scope="session")
def dist_zip():
    call("make", "dist", cwd=ROOT)
    return ROOT / "dist" / "zipper_spark.zip"


@pytest.fixture(scope="session")
def bare():
    """The bin folder of an environment that has PySpark and nothing else."""
    return cached_environment(f"pyspark-{pyspark.__version__}", f"pyspark=={pyspark.__version__}")


@pytest.fixture
def cluster_defaults(tmp_path, thrift_metastore):
    """A SPARK_CONF_DIR, as a cluster's administrator would provide it."""
    settings = {
        **thrift_metastore,
        "spark.ui.enabled": "false",
        "spark.master.rest.enabled": "false",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.driver.extraJavaOptions": SHORT_LIVED_JVM,
        "spark.driver.memory": "2g",
        "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.databricks.delta.snapshotPartitions": "1",
    }
    folder = tmp_path / "conf"
    folder.mkdir()
    (folder / "spark-defaults.conf").write_text("".join(f"{key} {value}\n" for key, value in settings.items()))
    return folder
