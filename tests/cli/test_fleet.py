"""One command for many tables."""

import datetime as dt
import json
import re
import shlex
import sys

import pytest
from click.testing import CliRunner

from tests.support.drops import put
from tests.support.frames import assert_rows
from tests.support.processes import ROOT, call
from zipper_spark.cli import cli
from zipper_spark.config.reading import load_config
from zipper_spark.report.pages import render_overview
from zipper_spark.results import Status

DEFAULTS = "vars: {dw: dev}\nkeys: [id]\n"


def described(name, more=""):
    return f"extends: _defaults.yaml\ntable: ${{dw}}.{name}\nsource:\n  path: {name}/{{date}}.csv\n{more}"


@pytest.fixture
def conf(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put(tmp_path / "conf", {"_defaults.yaml": DEFAULTS, "a.yaml": described("a"), "b.YML": described("b")})
    return tmp_path / "conf"


@pytest.fixture
def without_spark(conf, monkeypatch):
    monkeypatch.delattr("zipper_spark.cli.job.Job.spark")

    def invoke(line, expect=0):
        result = CliRunner().invoke(cli, line)
        assert result.exit_code == expect, result.output
        return result

    return invoke


def test_validate_needs_no_java(conf):
    put(conf, {"c.yaml": described("c", "ignor: [x]"), "notes.txt": "", ".a.yaml": "[", "old/d.yaml": "["})
    command = sys.executable, "-m", "zipper_spark", "validate", conf, "--var", "dw=prod", "--json"
    reports = json.loads(call(*command, cwd=ROOT, JAVA_HOME=conf, expect=2).stdout)
    assert [(report["table"], report["exit_code"]) for report in reports] == [("prod.a", 0), ("prod.b", 0), (None, 2)]
    assert "Did you mean 'ignore'" in reports[2]["message"]


def test_shown_configuration_means_the_same(without_spark, conf):
    own = "  options:\n    nullValue: NULL\n    quote:\n    sep: '|'\nignore: [no, 010, 城市, 'null']\nchanges:\n"
    put(conf, {"a.yaml": described("a", own)})
    put(conf, {"shown.yaml": without_spark("--var dw=prod validate conf/a.yaml --show").stdout})
    assert load_config(conf / "shown.yaml") == load_config(conf / "a.yaml", {"dw": "prod"})


def test_the_manuals_example(without_spark, tmp_path):
    page = (ROOT / "docs/many-tables.md").read_text("utf-8")
    put(tmp_path, dict(re.findall(r"`([\w/.]+)`:\n\n```yaml\n(.*?)```", page, re.DOTALL)))
    line, shown = re.search(r"```console\n\$ zipper-spark (.*?)\n(.*?)```", page, re.DOTALL).groups()
    assert without_spark(line).stdout == shown


def test_one_configuration_that_declares_a_variable_is_enough(without_spark, conf):
    put(conf, {"fixed.yaml": "table: fixed\nkeys: [id]"})
    assert "prod.a" in without_spark("validate conf --var dw=prod").stdout


def test_directory_gives_an_array_even_for_one_table(without_spark, conf):
    (conf / "b.YML").unlink()
    assert [report["config"] for report in json.loads(without_spark("validate conf --json").stdout)] == ["conf/a.yaml"]


@pytest.mark.parametrize("line", ["run conf --date 20240101", "backfill conf --from 20240101 --to 20240102"])
def test_two_configurations_for_one_table_are_refused(without_spark, conf, line):
    put(
        conf,
        {"a.yaml": described("a").replace("${dw}.a", "T"), "b.YML": described("b").replace("${dw}.b", "default.t")},
    )
    reports = json.loads(without_spark(f"{line} --json", expect=2).stdout)
    assert ["conf/a.yaml and conf/b.YML would write" in report["message"] for report in reports] == [True, True]
    assert "describe one table" in without_spark("validate conf").stdout


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run conf --date 20240101 --var db=prod", "no `vars` declares it"),
        ("rollback conf/a.yaml --date 20240101 --var db=prod", "no `vars` declares it"),
        ("status conf --var dw=", "has no value"),
        ("--var dw=a status conf --var dw=b", "two values"),
        ("run . --date 20240101", "has no .yaml"),
        ("verify conf --against t", "one configuration"),
    ],
)
def test_mistakes_exit_2_before_spark_starts(without_spark, line, cause):
    assert cause in without_spark(line, expect=2).output


@pytest.mark.ci
def test_a_night_of_two_tables(zipper, conf, spark):
    put(conf.parent, {"a/20240101.csv": "id\n1\n", "a/20240103.csv": "id\n2\n", "b/20240101.csv": "id\n1\n"})

    def codes(line, expect):
        return [report["exit_code"] for report in json.loads(zipper(f"{line} --var dw=fleet --json", expect).out)]

    assert codes("backfill conf conf/a.yaml --from 20240101 --to 20240101 --dry-run", 0) == [0, 0, 0]
    assert codes("status conf --expect 20240101", 6) == [6, 6]
    assert codes("run conf --date 20240101", 0) == [0, 0]
    summary = " ".join(zipper("run conf --date 20240103 --var dw=fleet", expect=7).out.split())
    assert "conf/a.yaml fleet.a 0 1 inserted, 0 updated, 1 deleted, 0 unchanged conf/b.YML fleet.b 7 NotArr" in summary
    assert codes("status conf --expect 20240103", 6) == [0, 6]
    assert codes("status conf --expect 20240102", 6) == [6, 6]
    spark.sql("INSERT INTO fleet.b PARTITION (edate = '99991231') VALUES ('1', '20240101')")
    assert codes("verify conf", 5) == [0, 5]


@pytest.mark.slow
def test_suggested_command_can_be_pasted(zipper, conf, spark):
    put(conf, {"a.yaml": described("a", "changes:")})
    put(conf.parent, {"a/20240101.csv": "id\n1\n", "a/20240102.csv": "id\n2\n"})
    zipper("backfill conf/a.yaml --from 20240101 --to 20240102 --var dw=pasted")
    put(conf.parent, {"a/20240101.csv": "id\n3\n"})

    refusal = zipper("run conf/a.yaml --date 20240101 --var dw=pasted", expect=3).err
    zipper(" ".join(shlex.split(re.search("`zipper-spark (.*?)`", refusal)[1])))
    assert_rows(
        spark.table("pasted.a").select("id", "sdate"), [["3", "20240101"], ["2", "20240102"]], "id string, sdate string"
    )


def test_page_puts_an_unusual_night_before_the_usual_ones():
    def status(name, last_updated):
        runs = [
            {"seq": n, "operation": "load", "forced": False, "updated": 100 if n < 6 else last_updated, "seconds": 9}
            | dict.fromkeys(["first_date", "last_date"], dt.date(2024, 1, n))
            | dict.fromkeys(["inserted", "deleted", "held"], 0)
            for n in range(1, 7)
        ]
        return Status(name, "hive", True, 6, dt.date(2024, 1, 1), dt.date(2024, 1, 6), recent_runs=runs)

    page = render_overview([status("dw.a_usual", 130), status("dw.b_idle", 0), status("dw.c_busy", 900)], [], None)

    assert page.index("dw.b_idle") < page.index("dw.c_busy") < page.index("dw.a_usual")
    assert "Unusual: 900 updated, usually 100" in page
