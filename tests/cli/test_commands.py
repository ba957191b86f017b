import json
import sys

import pytest
from click.testing import CliRunner

from tests.support.processes import ROOT, call
from zipper_spark.cli import cli
from zipper_spark.cli.demo import BUSY_CUSTOMER, customer_snapshots
from zipper_spark.spark.files import lock_file


def write_config(folder, name, source="{date}.csv"):
    (folder / f"{name}.yaml").write_text(f"table: cli.{name}\nkeys: [id]\nsource:\n  path: '{source}'\n")


def test_a_week_on_call(zipper, tmp_path, spark):
    write_config(tmp_path, "week")
    for day, rows in {1: "1,[bold]a\n2,\n", 2: '1,"=b,c"\n3,武汉\n', 3: ""}.items():
        (tmp_path / f"2024010{day}.csv").write_text(f"id,status\n{rows}", "utf-8")

    assert "Not created yet" in zipper("status week.yaml").out
    backfill = zipper("backfill week.yaml --from 20231230 --to 20240103 --skip 20240103")
    assert "left unloaded: 2023-12-30 to 2023-12-31" in backfill.out and "Comparing 2 snapshots" in backfill.err
    assert "is empty" in zipper("run week.yaml --date 2024-01-03", expect=3).err
    forced = json.loads(zipper("run week.yaml --date 2024-01-03 --force --dry-run --json").out)
    assert (forced["deleted"], forced["changed_dates"]) == (2, [{"first": "2024-01-03", "last": None}])

    assert zipper("show week.yaml --output csv").out == 'id,status\n1,"=b,c"\n3,武汉\n'
    assert zipper("show week.yaml --output csv --for-spreadsheet --limit 1").out == '\ufeffid,status\n1,"\'=b,c"\n'
    assert json.loads(zipper("show week.yaml --as-of 20240101 --key ID=2 --output json").out) == [
        {"id": "2", "status": None}
    ]
    assert "[bold]a" in zipper("show week.yaml --history").out
    assert "2,,delete" in zipper("show week.yaml --changes 20240102 --output csv").out

    assert "rollback 2024-01-02" in zipper("rollback week.yaml --date 20240102").out
    status = json.loads(zipper("status week.yaml --json").out)
    assert (status["last_date"], status["open_rows"], len(status["recent_runs"])) == ("2024-01-01", 2, 2)
    spark.sql("INSERT INTO cli.week PARTITION (edate = '99991231') VALUES ('1', 'x', '20240101')")
    assert "FAULT multiple_open" in zipper("verify week.yaml", expect=5).out
    assert "GROUP BY `id`" in zipper("adopt week.yaml --last-date 20240101", expect=5).err


@pytest.mark.slow
def test_held_row_and_undo_on_the_command_line(zipper, tmp_path):
    write_config(tmp_path, "hard")
    with (tmp_path / "hard.yaml").open("a") as config:
        config.write("rules:\n  known: {check: \"status != 'secret'\", else: hold}\n")
    for day, rows in {1: "1,a\n2,a\n", 2: "1,secret\n2,b\n"}.items():
        (tmp_path / f"2024010{day}.csv").write_text(f"id,status\n{rows}")
    zipper("run hard.yaml --date 20240101")

    night = zipper("run hard.yaml --date 20240102 --json")

    assert json.loads(night.out)["held"] == 1 and "secret" not in night.out + night.err
    (reject,) = json.loads(zipper("show hard.yaml --rejects --key id=1 --output json").out)
    assert (reject["date"], reject["rule"], json.loads(reject["row"])["status"]) == ("2024-01-02", "known", "secret")
    assert zipper("explain hard.yaml --date 20240102 --output csv").out.endswith("status,1,0,id=2: a -> b\n")
    assert zipper("changes hard.yaml --since-run 1 --output csv").out == "id,first,last\n2,2024-01-02,\n"
    assert "no such table" in zipper("changes hard.yaml --since-run 1 --known-keys cli.absent", expect=2).err
    assert "has no run 9" in zipper("undo hard.yaml --run 9", expect=2).err
    assert "1 key(s) read differently" in zipper("undo hard.yaml --run 2 --dry-run").out
    status = json.loads(zipper("status hard.yaml --json").out)
    assert (status["undoable_runs"], status["recent_runs"][-1]["held"]) == ([1, 2], 1)
    assert "can be undone" in zipper("status hard.yaml").out

    zipper("undo hard.yaml --run 2")

    assert zipper("show hard.yaml --output csv").out == "id,status\n1,a\n2,a\n"
    assert zipper("show hard.yaml --known-at 2 --output csv").out == "id,status\n1,a\n2,b\n"
    assert json.loads(zipper("show hard.yaml --rejects --output json").out) == []


def test_one_failure_does_not_stop_the_rest(zipper, tmp_path):
    write_config(tmp_path, "late", "absent.csv")
    write_config(tmp_path, "fine")
    (tmp_path / "20240101.csv").write_text("id\n1\n")
    reports = json.loads(zipper("run late.yaml fine.yaml --date 20240101 --json", expect=7).out)
    assert [(r["table"], r["exit_code"], r.get("inserted")) for r in reports] == [
        ("cli.late", 7, None),
        ("cli.fine", 0, 1),
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run absent.yaml --date 20240101", "absent.yaml"),
        ("run t.yaml --date tomorrow", "'tomorrow' is not a date"),
        ("show t.yaml --key id", "--key"),
    ],
)
def test_usage_mistakes_exit_2_before_spark_starts(line, cause, monkeypatch, tmp_path):
    write_config(tmp_path, "t")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr("zipper_spark.cli.job.Job.spark")
    result = CliRunner().invoke(cli, line)
    assert result.exit_code == 2
    assert cause in result.output


def test_busy_warehouse_exits_4_with_one_line(tmp_path):
    write_config(tmp_path, "t")
    with lock_file(tmp_path / "metastore.lock", ""):
        done = call(
            sys.executable,
            "-m",
            "zipper_spark",
            "status",
            tmp_path / "t.yaml",
            "--warehouse",
            tmp_path,
            cwd=ROOT,
            expect=4,
        )
    assert (done.stdout, done.stderr.count("\n")) == ("", 1) and "Another process" in done.stderr


def test_without_java_the_message_says_what_to_install(tmp_path):
    assert (
        "Install Java 17"
        in call(sys.executable, "-m", "zipper_spark", "demo", cwd=ROOT, JAVA_HOME=tmp_path, expect=2).stderr
    )
    assert "Install Java 17" in call("make", "demo", cwd=ROOT, JAVA_HOME=tmp_path, expect=2).stderr


@pytest.mark.slow
def test_demos_larger_table_has_something_to_report(new_hive_table, spark):
    table = new_hive_table()
    result = table.backfill(customer_snapshots(spark))

    assert list(map(str, table.status().missing_dates)) == ["2024-01-17"]
    assert len(result.days) == 41 and result.deleted > 50 and result.inserted > 1_100
    changed = table.diff("2024-01-01", "2024-02-11").select("column").dropna().distinct()
    assert {row.column for row in changed.collect()} == {"city", "phone", "credit_limit", "tier"}
    assert table.history().where(f"id = {BUSY_CUSTOMER}").count() == 4
