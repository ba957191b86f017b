"""The command that takes over a table."""

from __future__ import annotations

import datetime as dt

import click

from zipper_spark.cli import output
from zipper_spark.cli.group import DATE, Job, command, config_argument, dry_run_option, json_option
from zipper_spark.dates import to_date


@command("adopt")
@config_argument
@click.option("--last-date", type=DATE, required=True, help="The last date that was loaded into the table.")
@click.option("--dates", metavar="D,D,...", help="The loaded dates, if not every day up to the last.")
@dry_run_option
@json_option
def adopt(job: Job, config: str, last_date: dt.date, dates: str | None, dry_run: bool, as_json: bool) -> None:
    """Accept a table as it stands, moving no data."""
    listed = None if dates is None else [to_date(day) for day in dates.replace(",", " ").split()]
    output.print_result(job.table(config).adopt(last_date, listed, dry_run), as_json)
