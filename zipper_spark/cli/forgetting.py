"""The command that erases keys."""

from __future__ import annotations

import click

from zipper_spark.cli.group import command, config_argument, dry_run_option, json_options
from zipper_spark.cli.job import Job
from zipper_spark.cli.keys import Pairs, key_option, whole_keys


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
