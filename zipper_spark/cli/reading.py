"""The commands that change nothing."""

from __future__ import annotations

import datetime as dt
import sys
from collections.abc import Sequence
from typing import Any

import click

from zipper_spark import sql
from zipper_spark.cli import output
from zipper_spark.cli.group import DATE, Job, command, config_argument, json_option, key_option
from zipper_spark.cli.rows import output_options, print_rows
from zipper_spark.core.display import matching
from zipper_spark.errors import TableStateError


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
    keys: Sequence[tuple[str, str | None]],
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
    print_rows(matching(rows, keys).orderBy(*map(sql.name, order)), **printing)


@command("verify")
@config_argument
@click.option("--date", type=DATE, help="Also compare this day with the source.")
@json_option
def verify(job: Job, config: str, date: dt.date | None, as_json: bool) -> None:
    """Check the table for faults."""
    table = job.table(config)
    findings = table.verify(date, warnings=True)
    output.print_findings(table.config.table, findings, as_json)
    if any(finding.is_fault for finding in findings):
        sys.exit(TableStateError.exit_code)


@command("status")
@config_argument
@json_option
def status(job: Job, config: str, as_json: bool) -> None:
    """Print the loaded dates and the last runs."""
    output.print_status(job.table(config).status(), as_json)
