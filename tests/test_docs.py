"""The documentation's examples, run as they are written."""

import datetime as dt
import random
import re

import pytest

import zipper_spark
from tests.support import records
from tests.support.database import COLUMNS, Database
from tests.support.drops import put
from tests.support.frames import assert_rows, frame
from tests.support.processes import ROOT
from zipper_spark import ZipperTable

pytestmark = pytest.mark.ci


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("tool", ["debezium", "canal", "maxwell"])
def test_example_for_each_capture_tool(tool, spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table, draw = ZipperTable.from_config(spark, ROOT / f"conf/account_{tool}.yaml"), random.Random(1)
    database = Database(draw, table.config.time_zone, dt.date(2024, 1, 1), days=1, truncates=False)
    lines = [records.as_json(record) for each in database.log for record in getattr(records, tool)(each, draw)]
    put(tmp_path, {"landing/maxwell/2024-01-01/part-0": "\n".join(lines)})
    spark.sql("CREATE DATABASE IF NOT EXISTS ods")
    rows = [[line, offset, "20240101"] for offset, line in enumerate(lines)]
    frame(spark, rows, "value string, kafka_offset bigint, dt string").write.partitionBy("dt").saveAsTable(
        f"ods.{tool}"
    )

    table.run("2024-01-01")

    expected = [list(row.values())[:-1] for row in database.rows.values()]
    assert_rows(table.current().drop("bio"), expected, COLUMNS.removesuffix(", bio string"))


@pytest.fixture
def no_customer_history(spark):
    for table in ("dw.customer_history", "dw.customer_history__runs"):
        spark.sql(f"DROP TABLE IF EXISTS {table}")


@pytest.mark.usefixtures("no_customer_history")
def test_readme_example(spark, tmp_path, monkeypatch):
    assert blocks("README.md", "(?:yaml|text)") == blocks("README.zh-CN.md", "(?:yaml|text)")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "drops").mkdir()
    (tmp_path / "customer.yaml").write_text(blocks("README.md", "yaml")[0])
    _, titles, *lines = blocks("README.md", "text")[0].splitlines()
    cuts = [found.start() for found in re.finditer("id ", titles)] + [None]
    before, snapshot, after = (
        [cells for line in lines if (cells := line[a:b].split())] for a, b in zip(cuts, cuts[1:])
    )
    table = ZipperTable.from_config(spark, "customer.yaml")
    for date, rows in (("20240101", before), ("20240102", snapshot)):
        (tmp_path / "drops" / f"{date}.csv").write_text("id,city\n" + "".join(f"{r[0]},{r[1]}\n" for r in rows))
        table.run(date)
    assert_rows(table.history(), after, "id string, city string, sdate string, edate string")


@pytest.mark.usefixtures("no_customer_history")
def test_python_examples(spark, monkeypatch):
    monkeypatch.setattr("zipper_spark.local_session", lambda warehouse: spark)
    names = {}
    for block in blocks("docs/python.md", "python"):
        exec(block, names)
    assert names["table"].history().count() == 2


def follow(page, zipper, spark, folder):
    """Saves each file that the page shows, and runs its SQL and its commands. They must give what it shows."""
    found = re.findall(r"(?:`([\w/.]+)`:\n\n)?```(\w+)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    names = {"spark": spark}
    for file, language, block in found:
        if file:
            put(folder, {file: block})
        elif language == "sql":
            for statement in filter(str.strip, re.sub("-- .*", "", block).split(";")):
                result = spark.sql(statement)
        elif language == "python":
            exec(block, names)
        elif language == "text":
            rows = [["NULL" if value is None else str(value) for value in row] for row in result.collect()]
            assert [result.columns, *rows] == [line.split() for line in block.splitlines()]
        else:
            assert language == "console"
            for step in block.split("$ zipper-spark ")[1:]:
                line, *shown = step.splitlines()
                error = re.search(r"^(\w+Error):", step, re.MULTILINE)
                printed = zipper(line, expect=getattr(zipper_spark, error[1]).exit_code if error else 0)
                words = " ".join((printed.out + printed.err).split())
                assert [text for text in shown if " ".join(text.split()) not in words] == [], words
    assert "console" in [language for _, language, _ in found]


@pytest.mark.usefixtures("no_customer_history")
def test_first_week(zipper, spark, tmp_path):
    follow(ROOT / "docs/first-week.md", zipper, spark, tmp_path)


@pytest.mark.parametrize("name", sorted(page.stem for page in ROOT.glob("docs/guides/*.md") if "." not in page.stem))
def test_guide(name, zipper, spark, tmp_path):
    follow(ROOT / f"docs/guides/{name}.md", zipper, spark, tmp_path)


def test_chinese_guide_has_the_same_examples():
    assert blocks("docs/guides/daily-full.zh-CN.md", r"\w+") == blocks("docs/guides/daily-full.md", r"\w+")


def test_links_lead_to_files_and_headings():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE) if anchor else []
            anchors = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
