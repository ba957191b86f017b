"""The example DAG, under Airflow's own scheduler."""

import contextlib
import datetime as dt
import json
import sqlite3
import time
from zoneinfo import ZoneInfo

import pytest

from tests.support.drops import put
from tests.support.frames import assert_rows
from tests.support.processes import ROOT, cached_environment, call, free_port, refusing_port, running, server
from tests.support.submitting import on_path

pytestmark = pytest.mark.slow
TIME_ZONE = "Asia/Shanghai"  # where the nightly run falls on the day before in UTC


class Airflow:
    def __init__(self, home, **more):
        packages = "apache-airflow==3.3.2", "apache-airflow-providers-apache-spark"
        self.home, self.port, self.command = home, free_port(), cached_environment("airflow", *packages) / "airflow"
        self.variables = {
            "AIRFLOW_HOME": home,
            "AIRFLOW__CORE__DAGS_FOLDER": ROOT / "examples",
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "false",
            "AIRFLOW__CORE__PARALLELISM": 1,
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"http://127.0.0.1:{self.port}/execution/",
            "AIRFLOW_CONN_SPARK_DEFAULT": json.dumps({"conn_type": "spark", "host": "local[2]"}),
            "SCARF_ANALYTICS": "false",
            "DO_NOT_TRACK": "1",
            **more,
        }

    def call(self, *arguments):
        call(self.command, *arguments, **self.variables)

    @contextlib.contextmanager
    def scheduling(self):
        self.call("db", "migrate")
        self.call("dags", "reserialize")
        api = [self.command, "api-server", "--apps", "execution", "--host", "127.0.0.1", "--port", self.port]
        with (
            server(*api, port=self.port, log=self.home / "api.log", **self.variables),
            running(self.command, "scheduler", "--skip-serve-logs", log=self.home / "scheduler.log", **self.variables),
        ):
            yield

    def settled_tasks(self):
        """Each task's state and number of tries, once none is running or about to."""
        deadline = time.monotonic() + 600
        while True:
            with contextlib.closing(sqlite3.connect(self.home / "airflow.db", timeout=60)) as database:
                rows = database.execute("SELECT task_id, state, try_number FROM task_instance").fetchall()
            if rows and all(state in ("success", "failed", "up_for_retry") for _, state, _ in rows):
                return {task: (state, tries) for task, state, tries in rows}
            assert time.monotonic() < deadline, (self.home / "scheduler.log").read_text()[-3000:]
            time.sleep(1)


def test_scheduler_loads_the_day_that_has_ended(bare, dist_zip, cluster_defaults, spark, tmp_path):
    last_night = dt.datetime.now(ZoneInfo(TIME_ZONE)) - dt.timedelta(hours=2, minutes=30)
    day = f"{last_night - dt.timedelta(days=1):%Y%m%d}"
    put(tmp_path, {f"drops/{day}.csv": "id,status\n1,typo\n", f"drops/{last_night:%Y%m%d}.csv": "id,status\n1,early\n"})
    environment = {"ZIPPER_HOME": ROOT, "ZIPPER_CONFIG": tmp_path / "tables", "ZIPPER_TIME_ZONE": TIME_ZONE}
    airflow = Airflow(tmp_path / "airflow", **environment, SPARK_CONF_DIR=cluster_defaults, PATH=on_path(bare))

    with refusing_port() as port:
        places = {"good": tmp_path / "drops", "refused": tmp_path / "empty", "late": tmp_path}
        places["outage"] = f"hdfs://127.0.0.1:{port}"
        put(tmp_path, {f"empty/{day}.csv": "id,status\n"})
        for name, place in places.items():
            own = {"extends": "_defaults.yaml", "table": f"airflow.{name}", "source": {"path": f"{place}/{{date}}.csv"}}
            put(tmp_path / "tables", {f"{name}.yaml": json.dumps(own), "_defaults.yaml": "keys: [id]"})
        with airflow.scheduling():
            tasks = airflow.settled_tasks()
            waiting = ("up_for_retry", 1)
            assert tasks == {"good": ("success", 1), "refused": ("failed", 1), "late": waiting, "outage": waiting}
            put(tmp_path, {f"drops/{day}.csv": "id,status\n1,a\n"})
            airflow.call("tasks", "clear", "zipper_daily", "--task-regex", "good", "--yes")
            assert airflow.settled_tasks()["good"] == ("success", 2)

    expected = [["1", "a", day, "99991231"]]
    assert_rows(spark.table("airflow.good"), expected, "id string, status string, sdate string, edate string")
