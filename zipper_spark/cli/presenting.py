"""The commands that make the history easy to use."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from zipper_spark.cli import output
from zipper_spark.cli.each_table import Outcome, conclude, gather, jobs_option, results
from zipper_spark.cli.fleet import Fleet, Member, configs_argument
from zipper_spark.cli.group import (
    DATE,
    DATE_OR_INSTANT,
    Pairs,
    command,
    config_argument,
    dry_run_option,
    json_options,
    key_option,
    whole_keys,
)
from zipper_spark.cli.job import Job
from zipper_spark.cli.rows import output_options, print_rows
from zipper_spark.history.display import matching
from zipper_spark.report.pages import Failure, render_overview
from zipper_spark.results import Status
from zipper_spark.spark import dialects, sql
from zipper_spark.spark.settings import run_settings
from zipper_spark.table import ZipperTable


@command("diff")
@config_argument
@click.option("--from", "first", type=DATE_OR_INSTANT, required=True, help="The date or instant of the old values.")
@click.option("--to", "second", type=DATE_OR_INSTANT, required=True, help="The date or instant of the new values.")
@key_option("Only this key. May be repeated.")
@output_options
def diff(job: Job, config: str, first: dt.date, second: dt.date, keys: Pairs, **printing: Any) -> None:
    """Print the keys that were added, removed or changed between two dates."""
    table = job.table(config)
    with run_settings(table.spark):
        rows = matching(table.diff(first, second), keys)
        print_rows(rows.orderBy(*map(sql.name, rows.columns[:-2])), **printing)


@command("views")
@config_argument
@click.option("--current", metavar="NAME", help="The view of the current rows.  [default: TABLE_current]")
@click.option("--daily", metavar="NAME", help="The view of every day's snapshot.  [default: TABLE_daily]")
@click.option("--date-column", metavar="NAME", help="The daily view's.  [default: source.date_column, or dt]")
@click.option("--every-day", is_flag=True, help="The daily view also shows the dates between the loaded ones.")
@click.option(
    "--dialect",
    type=click.Choice(list(dialects.BY_ENGINE), case_sensitive=False),
    default=dialects.SPARK.engine,
    help="hive or trino: create nothing, and print the statements to run in that engine.",
)
@dry_run_option
@json_options
def views(job: Job, config: str, dialect: str, every_day: bool, dry_run: bool, **names: str | None) -> None:
    """Create SQL views of the current rows and of each day's snapshot."""
    dry_run = dry_run or dialect != dialects.SPARK.engine
    statements = job.table(config).views(dry_run=dry_run, dialect=dialect, every_day=every_day, **names)
    if not job.as_json:
        for name, statement in statements.items():
            click.echo(f"{statement};" if dry_run else f"Created {name}")
    job.hand_over({"views": statements, "dry_run": dry_run})


@command("report")
@configs_argument
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), default="report.html", show_default=True)
@key_option("One table: draw this key's timeline. May be repeated.")
@click.option("--expect", type=DATE, help="Several tables: the date that all should have.  [default: their latest]")
@jobs_option
def report(job: Job, configs: Sequence[str], out: Path, keys: Pairs, expect: dt.date | None, jobs: int) -> int:
    """Write an HTML page about one table's history, or about the last night of several."""
    fleet = Fleet(job, configs)
    if keys and fleet.is_many:
        raise click.UsageError("--key goes with one configuration file.")
    if expect and not fleet.is_many:
        raise click.UsageError("--expect goes with a directory, or with several configuration files.")
    if fleet.is_many:
        return _overview(fleet, out, expect, jobs)
    chosen = whole_keys(keys) if keys else None

    def present(_: Member, page: str) -> Outcome:
        output.write_file(out, page)
        return Outcome({}, "written")

    return conclude(fleet, gather(fleet, results(fleet, lambda table: table.report(chosen), jobs=1), present))


def _overview(fleet: Fleet, out: Path, expected: dt.date | None, jobs: int) -> int:
    """Writes the page of many tables. A table that cannot be read is on the page too."""
    statuses: dict[Member, Status] = {}

    def keep(member: Member, status: Status) -> Outcome:
        statuses[member] = status
        return Outcome({}, output.describe_last_date(status))

    outcomes = gather(fleet, results(fleet, ZipperTable.status, jobs), keep)
    failures = [Failure(m.path, outcome.values["message"]) for m, outcome in outcomes.items() if m not in statuses]
    exit_code = conclude(fleet, outcomes)
    output.write_file(out, render_overview(list(statuses.values()), failures, expected))
    return exit_code
