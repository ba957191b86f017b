"""The commands that take over a table."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from pathlib import Path

import click

from zipper_spark.adoption.draft import draft_config
from zipper_spark.cli import output
from zipper_spark.cli.group import DATE, FORMAT, command, config_argument, dry_run_option, force_option, json_options
from zipper_spark.cli.job import Job
from zipper_spark.config.yaml_file import INSTALLED_SCHEMA, schema_line, schema_text
from zipper_spark.errors import ConfigError
from zipper_spark.model.dates import to_date
from zipper_spark.model.table_config import TableConfig

_SCHEMA_COPY = Path("zipper-spark.schema.json")


@command("init")
@click.argument("table")
@click.option("--key", "keys", metavar="COL", multiple=True, help="A key column, if you know it. May be repeated.")
@click.option("--format", "table_format", type=FORMAT, help="delta: to read or make one.")
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="A new file.  [default: print it]")
def init(job: Job, table: str, keys: Sequence[str], table_format: str | None, out: Path | None) -> None:
    """Write a configuration for a source table, a change log's table or file, or an existing zipper table."""
    if out and out.exists():
        raise ConfigError(f"{out} exists. Remove it, or choose another name.")
    drafted = draft_config(job.spark_for(table_format or TableConfig.format), table, keys, table_format)
    if out is None:
        click.echo(drafted, nl=False)
        return
    drafted = output.with_config(drafted, job.arguments_for(str(out).replace("\n", " ")))  # it stands in a comment
    # A copy beside the file serves everyone who checks the folder out.
    output.write_file(out, drafted.replace(schema_line(INSTALLED_SCHEMA), schema_line(_SCHEMA_COPY)))
    output.write_file(out.parent / _SCHEMA_COPY, schema_text())
    for line in drafted.splitlines():
        if line.startswith(("# CHECK", "#   ", "# Next")):
            click.echo(f"  {line[2:]}")


@command("adopt")
@config_argument
@click.option("--last-date", type=DATE, required=True, help="The last date that was loaded into the table.")
@click.option("--dates", metavar="D,D,...", help="The loaded dates, if not every day up to the last.")
@force_option
@dry_run_option
@json_options
def adopt(job: Job, config: str, last_date: dt.date, dates: str | None, force: bool, dry_run: bool) -> None:
    """Accept a table as it stands, moving no data."""
    listed = None if dates is None else [to_date(day) for day in dates.replace(",", " ").split()]
    job.present(job.table(config).adopt(last_date, listed, force=force, dry_run=dry_run), config)
