"""The commands that change a table's types, its keys, its reach into the past, or its shape."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence

import click

from zipper_spark.cli.group import (
    DATE,
    Pairs,
    command,
    config_argument,
    dry_run_option,
    json_options,
    key_option,
    whole_keys,
)
from zipper_spark.cli.job import Job
from zipper_spark.table import ZipperTable


def _types(context: click.Context, option: click.Parameter, assignments: Sequence[str]) -> dict[str, str]:
    types: dict[str, str] = {}
    for assignment in assignments:
        name, _, type_ = assignment.rpartition("=")
        if not (name and type_) or types.setdefault(name, type_) != type_:
            raise click.BadParameter(f"{assignment!r}: give each column one type, as in amount=bigint.")
    return types


@command("alter")
@config_argument
@click.option(
    "--widen", metavar="COL=TYPE", multiple=True, required=True, callback=_types, help="A wider type. May be repeated."
)
@dry_run_option
@json_options
def alter(job: Job, config: str, widen: dict[str, str], dry_run: bool) -> None:
    """Widen the types of columns. It opens no version."""
    job.present(job.table(config).alter(widen, dry_run=dry_run), config)


@command("expire")
@config_argument
@click.option("--before", type=DATE, required=True, help="The first date that stays.")
@dry_run_option
@json_options
def expire(job: Job, config: str, before: dt.date, dry_run: bool) -> None:
    """Drop the history before a date. It cannot be undone."""
    job.present(job.table(config).expire(before, dry_run=dry_run), config)


@command("convert")
@click.argument("config", metavar="OLD")
@click.argument("new")
@click.option("--last-date", type=DATE, help="If the old table has no ledger: the last date that was loaded into it.")
@click.option(
    "--type", "types", metavar="COL=TYPE", multiple=True, callback=_types, help="Another type. May be repeated."
)
@click.option("--force", is_flag=True, help="Leave out the versions that the new table cannot hold.")
@dry_run_option
@json_options
def convert(
    job: Job, config: str, new: str, last_date: dt.date | None, types: dict[str, str], force: bool, dry_run: bool
) -> None:
    """Copy a history into a new table of another shape or format."""
    old_config, new_config = job.configs(config, new)
    table = ZipperTable(job.spark_for(old_config.format, new_config.format), old_config)
    job.present(table.convert(new_config, last_date, types, force, dry_run=dry_run), new)


@command("forget")
@config_argument
@key_option("A key to erase. May be repeated.")
@click.option("--keys-file", metavar="FILE", help="A UTF-8 CSV file of keys, with the key columns in its header.")
@click.option("--for-good", is_flag=True, help="Leave the keys out of all future dates too.")
@dry_run_option
@json_options
def forget(job: Job, config: str, keys: Pairs, keys_file: str | None, for_good: bool, dry_run: bool) -> None:
    """Erase keys from all history. It cannot be undone."""
    if bool(keys) == bool(keys_file):
        raise click.UsageError("Give either --key or --keys-file.")
    job.present(job.table(config).forget(keys_file or whole_keys(keys), for_good=for_good, dry_run=dry_run), config)
