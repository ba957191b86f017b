"""What a test needs to run the job by spark-submit."""

import os

import pyspark
import pytest

from tests.support.processes import ROOT, SHORT_LIVED_JVM, cached_environment, call

JOB = ROOT / "jobs" / "zipper_job.py"


@pytest.fixture(scope="session")
def dist_zip():
    call("make", "dist", cwd=ROOT)
    return ROOT / "dist" / "zipper_spark.zip"


@pytest.fixture(scope="session")
def bare():
    return pyspark_alone(pyspark.__version__)


def pyspark_alone(version):
    """The bin folder of an environment that has PySpark and nothing else."""
    return cached_environment(f"pyspark-{version}", f"pyspark=={version}")


def on_path(folder):
    return f"{folder}{os.pathsep}{os.environ['PATH']}"


def write_defaults(folder, own_settings):
    """A SPARK_CONF_DIR, as a cluster's administrator would provide it."""
    settings = {
        "spark.ui.enabled": "false",
        "spark.master.rest.enabled": "false",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.driver.extraJavaOptions": SHORT_LIVED_JVM,
        "spark.driver.memory": "2g",
        "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.databricks.delta.snapshotPartitions": "1",
        **own_settings,
    }
    folder.mkdir()
    (folder / "spark-defaults.conf").write_text("".join(f"{key} {value}\n" for key, value in settings.items()))
    return folder
