"""The product where users run it: installed, submitted, and on a cluster."""

import json
import sys
from pathlib import Path

import pyspark
import pytest

from tests.support.drops import put
from tests.support.frames import assert_rows
from tests.support.processes import ROOT, call, free_port, server, virtual_environment
from tests.support.submitting import JOB, on_path, write_defaults
from zipper_spark.spark.extensions import DELTA

SPARK_HOME = Path(pyspark.__file__).parent


def write_config(path, table, source, table_format="hive", key="id"):
    path.write_text(json.dumps({"table": table, "format": table_format, "keys": [key], "source": {"path": source}}))
    return path


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_outside_the_checkout(origin, tmp_path):
    if origin == "wheel":
        call(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
    requirement = next(tmp_path.glob("*.whl")) if origin == "wheel" else f"git+{ROOT.as_uri()}"
    command = virtual_environment(tmp_path / "env", requirement) / "zipper-spark"
    (tmp_path / "20240101.csv").write_text("id,city\n1,Wuhan\n")
    write_config(tmp_path / "t.yaml", "dw.t", "{date}.csv", "delta" if origin == "git" else "hive")

    assert "As of 2024-01-02" in call(command, "demo", cwd=tmp_path).stdout
    done = call(command, "run", "t.yaml", "--date", "2024-01-01", "--json", cwd=tmp_path)

    assert json.loads(done.stdout)["inserted"] == 1
    assert "WARN" not in done.stderr
    assert {path.name for path in tmp_path.iterdir()} >= {"warehouse"} and not (tmp_path / "derby.log").exists()


@pytest.mark.ci
def test_spark_submit_with_pyspark_alone(bare, dist_zip, cluster_defaults, spark, tmp_path):
    (tmp_path / "20240101.csv").write_text("id,status\n1,a\n2,武汉\n", "utf-8")
    (tmp_path / "20240102.csv").write_text("id,status\n1,b\n", "utf-8")
    configs = [write_config(tmp_path / f"{f}.yaml", f"alone.{f}", "{date}.csv", f) for f in ("hive", "delta")]
    submit = [bare / "spark-submit", "--jars", ",".join(DELTA.local_jars()), "--py-files", dist_zip, JOB]
    for date in ("20240102", "20240101"):
        call(
            *submit, "run", *configs, "--date", date, cwd=tmp_path, PATH=on_path(bare), SPARK_CONF_DIR=cluster_defaults
        )

    expected = [["1", "a", *["20240101"] * 2], ["2", "武汉", *["20240101"] * 2], ["1", "b", "20240102", "99991231"]]
    for table in ("alone.hive", "alone.delta"):
        assert_rows(spark.table(table), expected, "id string, status string, sdate string, edate string")


@pytest.mark.slow
def test_spark_submit_on_public_snapshots(bare, dist_zip, cluster_defaults, shared_data, spark, tmp_path):
    source = f"{shared_data}/cn_areacodes/snapshots/{{date}}.csv.gz"
    configs = [write_config(tmp_path / f"{f}.yaml", f"submitted.{f}", source, f, "代码") for f in ("hive", "delta")]
    for date in ("19821231", "19831231"):
        submit = [bare / "spark-submit", "--packages", DELTA.package(), "--py-files", dist_zip, JOB]
        call(
            *submit, "run", *configs, "--date", date, cwd=tmp_path, PATH=on_path(bare), SPARK_CONF_DIR=cluster_defaults
        )

    old, new = (
        set(spark.read.csv(source.format(date=date), header=True).collect()) for date in ("19821231", "19831231")
    )
    for table in ("submitted.hive", "submitted.delta"):
        for condition, expected in {
            "edate = '99991231'": new,
            "'19830601' between sdate and edate": old,
            "sdate = '19831231'": new - old,
        }.items():
            assert sorted(spark.sql(f"SELECT `代码`, `名称` FROM {table} WHERE {condition}").collect()) == sorted(
                expected
            )


@pytest.mark.slow
def test_standalone_cluster(bare, dist_zip, cluster_defaults, spark, tmp_path):
    port, worker_port = free_port(), free_port()
    url, local = f"spark://127.0.0.1:{port}", ["--host", "127.0.0.1", "--webui-port", 0]
    variables = {"SPARK_HOME": SPARK_HOME, "SPARK_CONF_DIR": cluster_defaults, "PATH": on_path(bare)}
    launch = SPARK_HOME / "bin" / "spark-class"
    master = [launch, "org.apache.spark.deploy.master.Master", *local, "--port", port]
    worker = [launch, "org.apache.spark.deploy.worker.Worker", *local, "--port", worker_port, "--cores", 2]
    worker += ["--memory", "1g", "--work-dir", tmp_path / "work", url]
    (tmp_path / "20240101.csv").write_text("id,status\n1,a\n2,a\n")
    (tmp_path / "20240102.csv").write_text("id,status\n1,b\n")
    configs = [write_config(cluster_defaults / f"{f}.yaml", f"cluster.{f}", "{date}.csv", f) for f in ("hive", "delta")]
    submit = [bare / "spark-submit", "--master", url, "--jars", ",".join(DELTA.local_jars())]
    submit += ["--files", ",".join(map(str, configs)), "--py-files", dist_zip, JOB, "run", "hive.yaml", "delta.yaml"]

    with (
        server(*master, port=port, log=tmp_path / "master.log", **variables),
        server(*worker, port=worker_port, log=tmp_path / "worker.log", **variables),
    ):
        for date in ("20240101", "20240102"):
            done = call(*submit, "--date", date, "--json", cwd=tmp_path, **variables)

    assert [report["deleted"] for report in json.loads(done.stdout)] == [1, 1]
    assert len(list((tmp_path / "work").iterdir())) == 2  # the worker ran both applications
    expected = [
        ["1", "a", "20240101", "20240101"],
        ["2", "a", "20240101", "20240101"],
        ["1", "b", "20240102", "99991231"],
    ]
    for table in ("cluster.hive", "cluster.delta"):
        assert_rows(spark.table(table), expected, "id string, status string, sdate string, edate string")


@pytest.mark.slow
def test_extended_file_comes_by_files(bare, dist_zip, cluster_defaults, spark, tmp_path):
    shared = {"vars": {"dw": "dev"}, "keys": ["id"], "source": {"query": "SELECT 1 AS id"}}
    own = {"extends": "../_defaults.yaml", "table": "${dw}.t"}
    put(tmp_path, {"conf/_defaults.yaml": json.dumps(shared), "conf/sales/t.yaml": json.dumps(own)})
    submit = [bare / "spark-submit", "--py-files", dist_zip]
    submit += ["--files", "conf/_defaults.yaml,conf/sales/t.yaml", JOB]
    run = ["run", "t.yaml", "--date", "20240101", "--var", "dw=shipped"]
    call(*submit, *run, cwd=tmp_path, PATH=on_path(bare), SPARK_CONF_DIR=cluster_defaults)
    assert_rows(spark.table("shipped.t"), [[1, "20240101", "99991231"]], "id int, sdate string, edate string")


@pytest.mark.slow
def test_connect_mode_is_refused_with_advice_that_works(bare, dist_zip, tmp_path):
    config = write_config(tmp_path / "t.yaml", "dw.t", f"{tmp_path}/{{date}}.csv")
    defaults = write_defaults(tmp_path / "conf", {"spark.api.mode": "connect"})

    def status(mode, expect):
        submit = [bare / "spark-submit", "--conf", f"spark.api.mode={mode}", "--py-files", dist_zip, JOB]
        variables = {"PATH": on_path(bare), "SPARK_CONF_DIR": defaults}
        return call(*submit, "status", config, "--warehouse", "w", cwd=tmp_path, expect=expect, **variables).stdout

    assert "--conf spark.api.mode=classic" in status("connect", expect=2)
    assert "dw.t" in status("classic", expect=0)
