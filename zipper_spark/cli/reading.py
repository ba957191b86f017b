"""The commands that change nothing."""

from __future__ import annotations

import datetime as dt
import sys
from typing import Any

import click

from zipper_spark.cli import output
from zipper_spark.cli.group import DATE, Job, command, config_argument, json_option
from zipper_spark.cli.keys import Pairs, key_option
from zipper_spark.cli.rows import json_rows, output_options, print_rows
from zipper_spark.core.display import matching
from zipper_spark.errors import TableStateError
from zipper_spark.spark import sql
from zipper_spark.spark.settings import run_settings


@command("show")
@config_argument
@click.option("--as-of", type=DATE, help="That day's snapshot.")
@click.option("--changes", type=DATE, help="That day's inserts, updates and deletes.")
@click.option("--history", is_flag=True, help="Every version.")
@key_option("Only rows with this value. May be repeated.")
@output_options
def show(
    job: Job,
    config: str,
    as_of: dt.date | None,
    changes: dt.date | None,
    history: bool,
    keys: Pairs,
    **printing: Any,
) -> None:
    """Print the current rows, or others."""
    if sum(map(bool, (as_of, changes, history))) > 1:
        raise click.UsageError("Give only one of --as-of, --changes and --history.")
    table = job.table(config)
    order = [*table.config.keys, *([table.config.validity.start.name] if history else [])]
    if as_of or changes:
        rows = table.as_of(as_of) if as_of else table.changes(str(changes))
    else:
        rows = table.history() if history else table.current()
    with run_settings(table.spark):
        print_rows(matching(rows, keys).orderBy(*map(sql.name, order)), **printing)


@command("verify")
@config_argument
@click.option("--date", type=DATE, help="Also compare this day with the source.")
@click.option("--against", metavar="TABLE", help="Also list the versions in which another zipper table differs.")
@click.option("--from", "since", type=DATE, help="With --against: compare only the days from this one on.")
@click.option("--limit", type=click.IntRange(0, 10**6), default=50, show_default=True, help="The versions to list.")
@json_option
def verify(
    job: Job, config: str, date: dt.date | None, against: str | None, since: dt.date | None, limit: int, as_json: bool
) -> None:
    """Check the table for faults."""
    if since and not against:
        raise click.UsageError("--from goes with --against.")
    table = job.table(config)
    findings, differing = table.verify(date, warnings=True, against=against, since=since), None
    if against and any(finding.kind.startswith("only_in") for finding in findings):
        differing = table.compare(against, since)
        order = [*table.config.keys, table.config.validity.start.name, differing.columns[-1]]
        differing = differing.orderBy(*map(sql.name, order))
    listed = {"differences": json_rows(differing, limit) if differing else []} if against and as_json else {}
    output.print_findings(table.config.table, findings, as_json, **listed)
    if differing and not as_json:
        print_rows(differing, limit=limit)
    if any(finding.is_fault for finding in findings):
        sys.exit(TableStateError.exit_code)


@command("status")
@config_argument
@json_option
def status(job: Job, config: str, as_json: bool) -> None:
    """Print the loaded dates and the last runs."""
    output.print_status(job.table(config).status(), as_json)
