"""Executors that die in the middle of a run, as spot machines do."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pyspark
import pytest

from tests.support.driver import Driver
from tests.support.frames import assert_rows

pytestmark = pytest.mark.slow
COMMIT = "zipper_spark.storage.{0}.transaction.{1}Transaction.commit"
SOURCES = {
    "snapshot": {"source": {"query": "SELECT int(id), if(id = 0, '{date}', 'a') AS status FROM range(0, 3, 1, 2)"}},
    "change_log": {
        "source": {"query": "SELECT int(id), if(id = 0, '{date}', 'a') AS status, 'U' AS op FROM range(0, 3, 1, 2)"},
        "changes": {},
    },
}


def kill_executors(driver):
    """They are in the driver's process group. The workers start new ones."""
    search = ["pgrep", "-g", str(driver.process.pid), "-f", "CoarseGrainedExecutorBackend"]
    for pid in subprocess.check_output(search).split():
        os.kill(int(pid), signal.SIGKILL)


@pytest.mark.parametrize("kind", SOURCES)
def test_run_survives_the_loss_of_all_executors(kind, table_format, thrift_metastore, spark, tmp_path):
    table, config = f"spot.{table_format}_{kind}", tmp_path / "t.yaml"
    config.write_text(json.dumps({"table": table, "format": table_format, "keys": ["id"], **SOURCES[kind]}))
    cluster = {
        "spark.master": "local-cluster[2,1,1024]",
        "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.master.rest.enabled": "false",
    }
    home = {"SPARK_HOME": Path(pyspark.__file__).parent, "SPARK_SCALA_VERSION": "2.13"}
    with Driver(tmp_path / "driver", {**thrift_metastore, **cluster}, table_format == "delta", **home) as driver:
        driver.run("run", config, "--date", "20240101")
        driver.send(
            ["run", str(config), "--date", "20240102"], pause_before=COMMIT.format(table_format, table_format.title())
        )
        driver.read_until("paused")
        kill_executors(driver)
        driver.resume()
        printed = driver.read_until("paused", "exit ")
        if printed[-1] == "paused\n":  # in its second attempt
            driver.resume()
            printed += driver.read_until("exit ")
        assert printed[-1] == "exit 0\n", "".join(printed)
        assert kind == "snapshot" or "An executor was lost in attempt 1" in "".join(printed)

    changed = [[0, "20240101", "20240101", "20240101"], [0, "20240102", "20240102", "99991231"]]
    assert_rows(spark.table(table), [*changed, *([key, "a", "20240101", "99991231"] for key in (1, 2))])
    assert spark.table(f"{table}__runs").count() == 2
