"""A few days in the life of a tiny invented table, and six weeks of a larger one."""

from __future__ import annotations

import tempfile
import uuid
from contextlib import ExitStack
from pathlib import Path

import click
from pyspark.sql import DataFrame, SparkSession

from zipper_spark.cli import output
from zipper_spark.cli.demo_data import BUSY_CUSTOMER, MISSING_DAY, customer_snapshots
from zipper_spark.cli.group import FORMAT, command
from zipper_spark.cli.job import Job
from zipper_spark.cli.rows import print_rows
from zipper_spark.model.table_config import TableConfig
from zipper_spark.spark import session, sql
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


@command("demo")
@click.option("--format", "table_format", type=FORMAT, default=TableConfig.format)
@click.option("--report", type=click.Path(dir_okay=False, path_type=Path), help="Also write a report here.")
def demo(job: Job, table_format: str, report: Path | None) -> None:
    """Load a few days of an invented table, correct them, and backfill a larger one."""
    with ExitStack() as cleanup:
        if job.warehouse is None and not session.is_submitted():
            job.warehouse = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="zipper-demo-")))
        spark = job.spark_for(table_format)

        def new_table(name: str) -> ZipperTable:
            config = {"table": f"{name}_{uuid.uuid4().hex[:6]}", "keys": ["id"], "format": table_format}
            table = ZipperTable.from_config(spark, config)
            for created in (table.config.table, table.config.ledger):
                cleanup.callback(spark.sql, f"DROP TABLE IF EXISTS {created}")
            return table

        _tell(new_table("zipper_demo"))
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


def _frame(spark: SparkSession, rows: Rows) -> DataFrame:
    values = ", ".join(f"({key}, {sql.text(name)}, {sql.text(city)})" for key, name, city in rows)
    return spark.sql(f"VALUES {values}").toDF("id", "name", "city")


def _show(title: str, rows: DataFrame) -> None:
    click.echo(f"\n{title}")
    print_rows(rows.orderBy("id", rows.columns[-1]))
