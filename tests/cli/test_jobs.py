"""Several tables at a time, their result as a file, and their page."""

import json
import re
import threading

import pytest

from tests.support.chaos import Killed, stop
from tests.support.drops import put
from tests.support.frames import assert_rows
from zipper_spark import ZipperTable
from zipper_spark.operations import load
from zipper_spark.spark.settings import RUN_SETTINGS
from zipper_spark.storage import registry


def described(table, query="SELECT 1 AS id, '{date}' AS status", **more):
    return json.dumps({"table": table, "keys": ["id"], "source": {"query": query}, **more})


def test_a_failure_stays_with_its_table(zipper, spark, tmp_path):
    broken = described("jobs.b", "SELECT 1 AS id, string(raise_error('no luck')) AS status")
    put(
        tmp_path / "conf",
        {"a.yaml": described("jobs.a"), "b.yaml": broken, "c.yaml": "[", "d.yaml": described("jobs.d")},
    )

    reports = json.loads(zipper("run conf conf/a.yaml --date 20240101 --jobs 5 --json", expect=2).out)

    assert [report["exit_code"] for report in reports] == [0, 3, 2, 0, 0]
    for table in ("jobs.a", "jobs.d"):
        assert_rows(spark.table(table), [[1, "20240101", "20240101", "99991231"]])


@pytest.mark.slow
def test_settings_stay_with_their_table(zipper, spark, tmp_path, monkeypatch):
    """Both runs are held in their commit, so that each one's settings are in force while the other's are."""
    put(
        tmp_path / "conf",
        {f"{name}.yaml": described(f"side_by_side.{name}", format=name) for name in ("hive", "delta")},
    )
    both, seen, commit, before = threading.Barrier(2), {}, load.commit, spark.conf.getAll

    def held(transaction, *arguments, **options):
        both.wait(timeout=120)
        seen[transaction.config.format] = transaction.spark.conf.getAll
        assert spark.conf.getAll == before
        both.wait(timeout=120)
        return commit(transaction, *arguments, **options)

    monkeypatch.setattr(load, "commit", held)
    zipper("run conf --date 20240101 --jobs 2")

    hives_own = registry.named("hive").session_settings.items() - before.items()
    assert hives_own and hives_own <= seen["hive"].items() and not hives_own & seen["delta"].items()
    assert RUN_SETTINGS.items() <= seen["delta"].items()


def test_result_file_never_shows_an_earlier_result(zipper, tmp_path, monkeypatch):
    put(tmp_path, {"t.yaml": described("jobs.result")})
    result = tmp_path / "out/result.json"

    def written(line, expect=0):
        printed = zipper(f"{line} --json --result-file {result}", expect).out
        assert result.read_text("utf-8") == printed
        return json.loads(printed)

    assert written("run t.yaml --date 20240101 --dry-run")["inserted"] == 1
    assert written("rollback absent.yaml --date 20240101", expect=2)["status"] == "failed"
    assert "Cannot write --result-file" in zipper(f"run t.yaml --date 20240101 --result-file {tmp_path}", expect=2).err
    assert written("status t.yaml --expect 20240101", expect=6)["exists"] is False

    with monkeypatch.context() as patch, pytest.raises(Killed):
        stop(patch, ZipperTable, "run", "before")
        written("run t.yaml --date 20240101")
    assert json.loads(result.read_text()) == {"status": "running"}


@pytest.mark.slow
def test_report_of_several_tables(zipper, tmp_path):
    put(tmp_path / "conf", {f"{name}.yaml": described(f"overview.{name}") for name in ("early", "late", "never")})
    zipper("run conf/early.yaml conf/late.yaml --date 20240101 --jobs 2")
    zipper("run conf/early.yaml --date 20240102")
    put(tmp_path / "conf", {"<i>.yaml": "keys: [id]"})

    zipper("report conf --jobs 2", expect=2)

    page = (tmp_path / "report.html").read_text("utf-8")
    rows = [" ".join(re.sub("<.*?>", " ", row).split()) for row in re.findall("<tr.*?</tr>", page, re.DOTALL)]
    assert "conf/&lt;i&gt;.yaml" in rows[1] and "<i>" not in page
    assert rows[3:] == [
        "overview.late Behind: 2024-01-02 is not loaded 2024-01-01 2024-01-01 1 0 0 1",
        "overview.never Behind: 2024-01-02 is not loaded none No recent run 0",
        "overview.early Up to date 2024-01-02 2024-01-02 0 1 0 1",
    ]
