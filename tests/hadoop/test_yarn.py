"""spark-submit on YARN, with the tables on HDFS and Hive 3.1. The nodes have Python, and no packages."""

import json
import shutil
import sys

import pyspark
import pytest

from tests.support.drops import put
from tests.support.messages import NOON, maxwell
from tests.support.processes import call
from tests.support.submitting import JOB, on_path, pyspark_alone, write_defaults

pytestmark = pytest.mark.hadoop
DELTA = {pyspark.__version__: "io.delta:delta-spark_4.2_2.13:4.4.1", "3.5.7": "io.delta:delta-spark_2.12:3.3.3"}
DEFAULTS = {"vars": {"dw": None}, "keys": ["id"]}


@pytest.fixture
def submit(yarn, hive_3, dist_zip, tmp_path):
    def run(mode, options, *arguments, version=pyspark.__version__, expect=0):
        folder = pyspark_alone(version)
        settings = {
            **hive_3,
            "spark.yarn.jars": f"local:{next(folder.parent.glob('lib/*/site-packages/pyspark/jars'))}/*",
            "spark.yarn.maxAppAttempts": 1,
            "spark.yarn.am.waitTime": "600s",
            "spark.yarn.appMasterEnv.SPARK_LOCAL_IP": "127.0.0.1",
            "spark.executorEnv.SPARK_LOCAL_IP": "127.0.0.1",
            "spark.executor.instances": 1,
            "spark.executor.cores": 2,
            "spark.pyspark.python": sys._base_executable,
            "spark.sql.shuffle.partitions": 2,
        }
        shutil.rmtree(tmp_path / "spark", ignore_errors=True)
        variables = {"HADOOP_CONF_DIR": yarn, "SPARK_CONF_DIR": write_defaults(tmp_path / "spark", settings)}
        command = [folder / "spark-submit", "--master", "yarn", "--deploy-mode", mode, *options, "--py-files", dist_zip]
        return call(*command, JOB, *arguments, cwd=tmp_path, expect=expect, PATH=on_path(folder), **variables).stdout

    return run


def described(name, directory, **more):
    source = {"path": f"{directory}/{{date}}.csv"}
    return json.dumps({"extends": "_defaults.yaml", "table": f"${{dw}}.{name}", "source": source, **more})


@pytest.mark.parametrize("mode", ["client", "cluster"])
@pytest.mark.parametrize("version", DELTA)
def test_a_correction_and_a_refusal(version, mode, submit, hdfs, driver, tmp_path):
    database = f"{mode}_{version[0]}"
    files = {f"conf/{name}.yaml": described(name, f"/{database}", format=name) for name in ("hive", "delta")}
    shipped = {**files, "conf/late.yaml": described("late", "/absent"), "conf/_defaults.yaml": json.dumps(DEFAULTS)}
    put(tmp_path, shipped)
    options = ["--packages", DELTA[version], "--files", ",".join(shipped)]
    shared = ["hive.yaml", "delta.yaml", "--var", f"dw={database}", "--result-file", f"/{database}/result.json"]

    def results(*arguments, expect=0):
        submit(mode, options, *arguments, *shared, version=version, expect=expect)
        return json.loads(hdfs.read(f"/{database}/result.json"))

    hdfs.write(f"/{database}/20240101.csv", "id,city\n1,typo\n")
    hdfs.write(f"/{database}/20240102.csv", "id,city\n1,武汉\n")
    assert [r["status"] for r in results("backfill", "--from", "20240101", "--to", "20240102")] == ["done"] * 2
    hdfs.write(f"/{database}/20240101.csv", "id,city\n1,Xi'an\n")
    reports = results("run", "late.yaml", "--date", "20240101", expect=7 if mode == "client" else 1)

    assert [report["exit_code"] for report in reports] == [7, 0, 0]
    expected = [["1", "Xi'an", "20240101", "20240101"], ["1", "武汉", "20240102", "99991231"]]
    for config in files:
        assert driver.history(tmp_path / config, "--var", f"dw={database}") == expected


@pytest.mark.parametrize("version", DELTA)
def test_records_are_parsed_on_the_nodes(version, submit, hdfs, driver, tmp_path):
    folder, changes = f"/records_{version[0]}", {"format": "maxwell", "columns": "id int, city string"}
    config = {"table": f"dw.records_{version[0]}", "keys": ["id"], "time_zone": "UTC", "changes": changes}
    put(tmp_path, {"t.yaml": json.dumps({**config, "source": {"path": f"{folder}/{{date}}.json"}})})
    quick = maxwell({"id": 1, "city": "Xi'an"}, ts=NOON + 2, position="bin.1:100")
    slow = maxwell({"id": 1, "city": "武汉"}, "update", position="bin.1:200")
    hdfs.write(f"{folder}/20240101.json", f"{json.dumps(quick)}\n{json.dumps(slow)}")

    submit("cluster", ["--files", "t.yaml"], "run", "t.yaml", "--date", "20240101", version=version)

    assert driver.history(tmp_path / "t.yaml") == [[1, "武汉", "20240101", "99991231"]]


def test_twenty_tables_after_two_missed_nights(submit, hdfs, driver, tmp_path):
    names = [f"t{number:02}" for number in range(20)]
    put(tmp_path / "conf", {f"{name}.yaml": described(name, f"/fleet/{name}") for name in names})
    put(tmp_path / "conf", {"_defaults.yaml": json.dumps(DEFAULTS)})
    shutil.make_archive(tmp_path / "tables", "zip", tmp_path / "conf")
    for name in names:
        for day in range(1, 5):
            hdfs.write(f"/fleet/{name}/2024010{day}.csv", f"id,status\n1,{name} on {day}\n")
    driver.run("run", tmp_path / "conf", "--date", "20240101", "--var", "dw=fleet", "--jobs", 2)

    def results(command, *arguments):
        shared = ["conf", "--var", "dw=fleet", "--result-file", "/fleet/result.json"]
        submit("cluster", ["--archives", "tables.zip#conf"], command, *shared, *arguments)
        reports = json.loads(hdfs.read("/fleet/result.json"))
        assert [(report["table"], report["exit_code"]) for report in reports] == [(f"fleet.{n}", 0) for n in names]
        return reports

    results("validate")
    assert {report["updated"] for report in results("run", "--date", "20240104", "--catch-up", "--jobs", 4)} == {3}
    assert {report["loaded_days"] for report in results("status", "--expect", "20240104", "--jobs", 4)} == {4}
    assert {report["sound"] for report in results("verify", "--date", "20240103", "--jobs", 4)} == {True}
