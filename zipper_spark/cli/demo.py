"""A few days in the life of a tiny invented table, and six weeks of a larger one."""

from __future__ import annotations

import tempfile
import uuid
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import click
from pyspark.sql import DataFrame, SparkSession

from zipper_spark.cli import output
from zipper_spark.cli.group import FORMAT, command
from zipper_spark.cli.job import Job
from zipper_spark.cli.rows import print_rows
from zipper_spark.model.table_config import Rule, TableConfig
from zipper_spark.spark import session, sql
from zipper_spark.storage import registry
from zipper_spark.table import ZipperTable

Rows = list[tuple[int, str, str]]
_STORY: list[tuple[str, str, Rows]] = [
    ("The first load", "2024-01-01", [(1, "Ada", "Wuhan"), (2, "Bo", "Xi'an"), (3, "Cy", "Dalian")]),
    ("Bo moves, Cy leaves, Di joins", "2024-01-02", [(1, "Ada", "Wuhan"), (2, "Bo", "Suzhou"), (4, "Di", "Harbin")]),
    ("Ada moves, it seems", "2024-01-03", [(1, "Ada", "Wuhu"), (2, "Bo", "Suzhou"), (4, "Di", "Harbin")]),
    ("A corrected rerun: it was Di", "2024-01-03", [(1, "Ada", "Wuhan"), (2, "Bo", "Suzhou"), (4, "Di", "Wuhu")]),
    (
        "An older day corrected: Cy left a day later",
        "2024-01-02",
        [(1, "Ada", "Wuhan"), (2, "Bo", "Suzhou"), (3, "Cy", "Dalian"), (4, "Di", "Harbin")],
    ),
]
FIRST_DAY, MISSING_DAY, DAYS = "2024-01-01", "2024-01-17", 42  # the first is a Monday
CUSTOMERS = 1_200
BUSY_CUSTOMER = 119  # has four versions


@command("demo")
@click.option("--format", "table_format", type=FORMAT, default=TableConfig.format)
@click.option("--report", type=click.Path(dir_okay=False, path_type=Path), help="Also write a report here.")
def demo(job: Job, table_format: str, report: Path | None) -> None:
    """Load a few days of an invented table, correct them, undo a run, and backfill a larger one."""
    with ExitStack() as cleanup:
        if job.warehouse is None and not session.is_submitted():
            job.warehouse = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="zipper-demo-")))
        spark = job.spark_for(table_format)

        def new_table(name: str) -> ZipperTable:
            name = registry.named(table_format).name_for(f"{name}_{uuid.uuid4().hex[:6]}")
            table = ZipperTable.from_config(spark, {"table": name, "keys": ["id"], "format": table_format})
            for created in (name, table.config.ledger, table.config.side_table, table.config.rejects_table):
                cleanup.callback(spark.sql, f"DROP TABLE IF EXISTS {created}")
            return table

        small = new_table("zipper_demo")
        _tell(small)
        _hold_and_undo(ZipperTable(spark, replace(small.config, rules=(Rule("has_city", "city != ''", "hold"),))))
        customers = new_table("zipper_demo_customers")
        click.secho(f"\n== Six weeks of a larger table in one backfill; {MISSING_DAY} is missing ==\n", bold=True)
        output.print_result(customers.backfill(customer_snapshots(spark)))
        if report:
            output.write_file(report, customers.report([{"id": BUSY_CUSTOMER}]))


def _tell(table: ZipperTable) -> None:
    for number, (title, date, rows) in enumerate(_STORY):
        click.secho(f"\n== {date}: {title} ==", bold=True)
        snapshot = _frame(table.spark, rows)
        if number:
            _show("Before", table.history())
        _show("Snapshot", snapshot)
        click.echo()
        output.print_result(table.load(snapshot, date))
        _show("After", table.history())
    click.secho("\n== Any day's snapshot comes back ==", bold=True)
    _show("As of 2024-01-02", table.as_of("2024-01-02"))


def _hold_and_undo(table: ZipperTable) -> None:
    click.secho("\n== 2024-01-04: Ada's city is blank, so a rule holds her row ==\n", bold=True)
    snapshot = _frame(table.spark, [(1, "Ada", ""), (2, "Bo", "Ningbo"), (4, "Di", "Wuhu")])
    output.print_result(table.load(snapshot, "2024-01-04"))
    _show("Rejects", table.rejects())
    _show("After", table.history())
    click.secho("\n== 2024-01-02: A wrong file is loaded, and that run is undone ==\n", bold=True)
    wrong = table.load(_frame(table.spark, [(1, "Ada", "Lhasa")]), "2024-01-02")
    output.print_result(wrong)
    assert wrong.seq
    output.print_result(table.undo(wrong.seq))
    _show("After", table.history())


def _frame(spark: SparkSession, rows: Rows) -> DataFrame:
    values = ", ".join(f"({key}, {sql.text(name)}, {sql.text(city)})" for key, name, city in rows)
    return spark.sql(f"VALUES {values}").toDF("id", "name", "city")


def _show(title: str, rows: DataFrame) -> None:
    click.echo(f"\n{title}")
    print_rows(rows.orderBy("id", rows.columns[-1]))


def customer_snapshots(spark: SparkSession) -> DataFrame:
    """Invents six weeks of customers, with the date in `dt`.

    Nothing changes at weekends, and tiers are reviewed monthly.
    """

    def draw(what: str, limit: int, *more: str) -> str:
        return f"pmod(xxhash64({', '.join(['id', repr(what), *more])}), {limit})"

    def changing(what: str, every_workdays: int, limit: int) -> str:
        return draw(what, limit, f"(workday + {draw(f'{what} phase', every_workdays)}) DIV {every_workdays}")

    days = spark.range(DAYS).selectExpr(
        f"date_add(DATE'{FIRST_DAY}', int(id)) AS dt", "id DIV 7 * 5 + least(id % 7, 4) AS workday"
    )
    has_joined = f"id <= 1000 OR workday > {draw('joins', 30)}"
    has_left = f"workday > {draw('leaves', 300)}"
    everyone = spark.range(1, CUSTOMERS + 1, numPartitions=1).crossJoin(days.hint("broadcast"))
    return everyone.where(f"({has_joined}) AND NOT {has_left} AND dt != DATE'{MISSING_DAY}'").selectExpr(
        "int(id) AS id",
        f"array('Wuhan', 'Suzhou', 'Dalian', 'Harbin', 'Chengdu', 'Xiamen')[{changing('city', 150, 6)}] AS city",
        f"concat('555-01', lpad({changing('phone', 90, 100)}, 2, '0')) AS phone",
        f"int(500 * (1 + {changing('credit', 45, 20)})) AS credit_limit",
        f"if({draw('tier', 20)} < 2 + month(dt), 'gold', 'standard') AS tier",
        "dt",
    )
