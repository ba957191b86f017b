"""The commands that change nothing."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from typing import Any

import click

from zipper_spark.cli import output
from zipper_spark.cli.each_table import Outcome, on_each_table
from zipper_spark.cli.fleet import Fleet, configs_argument
from zipper_spark.cli.group import DATE, Job, command, config_argument, json_option
from zipper_spark.cli.keys import Pairs, key_option
from zipper_spark.cli.rows import json_rows, output_options, print_rows
from zipper_spark.core.display import matching
from zipper_spark.errors import TableStateError
from zipper_spark.operations.status import why_behind
from zipper_spark.spark import sql
from zipper_spark.spark.settings import run_settings
from zipper_spark.table import ZipperTable

_BEHIND = 6  # the exit code of `status --expect`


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
@configs_argument
@click.option("--date", type=DATE, help="Also compare this day with the source.")
@click.option("--against", metavar="TABLE", help="Also list the versions in which another zipper table differs.")
@click.option("--from", "since", type=DATE, help="With --against: compare only the days from this one on.")
@click.option("--limit", type=click.IntRange(0, 10**6), default=50, show_default=True, help="The versions to list.")
@json_option
def verify(
    job: Job,
    configs: Sequence[str],
    date: dt.date | None,
    against: str | None,
    since: dt.date | None,
    limit: int,
    as_json: bool,
) -> None:
    """Check each table for faults."""
    if since and not against:
        raise click.UsageError("--from goes with --against.")
    fleet = Fleet(job, configs)
    if against and fleet.is_many:
        raise click.UsageError("--against goes with one configuration file.")

    def check(table: ZipperTable) -> Outcome:
        findings, differing = table.verify(date, warnings=True, against=against, since=since), None
        if against and any(finding.kind.startswith("only_in") for finding in findings):
            differing = table.compare(against, since)
            order = [*table.config.keys, table.config.validity.start.name, differing.columns[-1]]
            differing = differing.orderBy(*map(sql.name, order))
        values = output.findings_values(findings)
        if not as_json:
            output.print_findings(table.config.table, findings)
            if differing:
                print_rows(differing, limit=limit)
        elif against:
            values["differences"] = json_rows(differing, limit) if differing else []
        return Outcome(values, output.verdict(findings), 0 if values["sound"] else TableStateError.exit_code)

    on_each_table(fleet, check, as_json)


@command("status")
@configs_argument
@click.option("--expect", type=DATE, help="Exit with 6 if a table has not loaded this date.")
@json_option
def status(job: Job, configs: Sequence[str], expect: dt.date | None, as_json: bool) -> None:
    """Print each table's loaded dates and last runs."""

    def look(table: ZipperTable) -> Outcome:
        found = table.status()
        summary = f"loaded up to {found.last_date}" if found.last_date else "no date is loaded"
        lack = f"BEHIND: {cause}" if expect and (cause := why_behind(found, expect)) else ""
        if not as_json:
            output.print_status(found)
            click.echo(f"  {lack}\n" if lack else "", nl=False)
        return Outcome(output.plain(found), "; ".join(filter(None, [lack, summary])), _BEHIND if lack else 0)

    on_each_table(Fleet(job, configs), look, as_json)
