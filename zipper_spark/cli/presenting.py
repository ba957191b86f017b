"""The commands that make the history easy to use."""

from __future__ import annotations

import datetime as dt
from pathlib import Path
from typing import Any

import click

from zipper_spark.cli import output
from zipper_spark.cli.group import DATE, Job, command, config_argument, dry_run_option, json_option
from zipper_spark.cli.keys import Pairs, key_option, whole_keys
from zipper_spark.cli.rows import output_options, print_rows
from zipper_spark.core.display import matching
from zipper_spark.spark import dialects, sql
from zipper_spark.spark.settings import run_settings


@command("diff")
@config_argument
@click.option("--from", "first", type=DATE, required=True, help="The date of the old values.")
@click.option("--to", "second", type=DATE, required=True, help="The date of the new values.")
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
@click.option(
    "--dialect",
    type=click.Choice(list(dialects.BY_ENGINE), case_sensitive=False),
    default=dialects.SPARK.engine,
    help="hive or trino: create nothing, and print the statements to run in that engine.",
)
@dry_run_option
@json_option
def views(job: Job, config: str, dialect: str, dry_run: bool, as_json: bool, **names: str | None) -> None:
    """Create SQL views of the current rows and of each day's snapshot."""
    dry_run = dry_run or dialect != dialects.SPARK.engine
    statements = job.table(config).views(dry_run=dry_run, dialect=dialect, **names)
    if as_json:
        output.print_json({"views": statements, "dry_run": dry_run})
    else:
        for name, statement in statements.items():
            click.echo(f"{statement};" if dry_run else f"Created {name}")


@command("report")
@config_argument
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), default="report.html", show_default=True)
@key_option("Draw this key's timeline. May be repeated.")
def report(job: Job, config: str, out: Path, keys: Pairs) -> None:
    """Write an HTML page about the table's history."""
    output.write_file(out, job.table(config).report(whole_keys(keys) if keys else None))
