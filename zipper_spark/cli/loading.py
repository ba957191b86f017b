"""The commands that load dates or drop them."""

from __future__ import annotations

import datetime as dt
import sys
import traceback
from collections.abc import Sequence
from typing import Any

import click

from zipper_spark.cli import output
from zipper_spark.cli.group import DATE, Job, command, config_argument, dry_run_option, force_option, json_option
from zipper_spark.cli.progress import progress
from zipper_spark.errors import ZipperError
from zipper_spark.model.dates import require_backfill_range
from zipper_spark.model.table_config import TableConfig
from zipper_spark.sources import source_of
from zipper_spark.table import ZipperTable

_MOST_SERIOUS_FIRST = [1, 5, 2, 3, 4, 0]  # so that 4 means that a retry can mend everything


@command("run")
@click.argument("configs", metavar="CONFIG...", nargs=-1, required=True)
@click.option("--date", type=DATE, required=True, help="The business date: new, already loaded, or older.")
@force_option
@dry_run_option
@json_option
def run(job: Job, configs: Sequence[str], date: dt.date, force: bool, dry_run: bool, as_json: bool) -> None:
    """Load one date into each table. One failure does not stop the rest."""
    reports: dict[int, dict[str, Any]] = {}
    parsed: dict[int, TableConfig] = {}

    def fail(number: int, error: Exception) -> None:
        if not isinstance(error, ZipperError) and output.may_use_stderr(as_json):
            traceback.print_exc()
        output.refusal(error, as_json, f"{configs[number]}: " if len(configs) > 1 else "")
        reports[number] = {**output.refusal_values(error), "table": parsed[number].table if number in parsed else None}

    for number, path in enumerate(configs):
        try:
            parsed[number] = job.config(path)
            source_of(parsed[number])
            parsed[number].validity.business_date(date)
        except ZipperError as error:
            fail(number, error)
    runnable = {number: config for number, config in parsed.items() if number not in reports}
    for number, config in runnable.items():
        try:
            spark = job.spark_for(*(other.format for other in runnable.values()))
            with progress(spark):
                result = ZipperTable(spark, config).run(date, force, dry_run)
        except Exception as error:
            fail(number, error)
        else:
            reports[number] = output.result_values(result)
            if not as_json:
                output.print_result(result)
    listed = [{"config": path, "date": date, **reports[number]} for number, path in enumerate(configs)]
    if as_json:
        output.print_json(listed if len(listed) > 1 else listed[0])
    sys.exit(min((report["exit_code"] for report in listed), key=_MOST_SERIOUS_FIRST.index))


@command("backfill")
@config_argument
@click.option("--from", "first", type=DATE, required=True, help="The first date.")
@click.option("--to", "last", type=DATE, required=True, help="The last date.")
@click.option("--skip", type=DATE, multiple=True, help="A date to leave as it is. May be repeated.")
@force_option
@dry_run_option
@json_option
def backfill(
    job: Job,
    config: str,
    first: dt.date,
    last: dt.date,
    skip: Sequence[dt.date],
    force: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Load a range of dates in one pass and one commit."""
    require_backfill_range(first, last)
    table = job.table(config)
    with progress(table.spark):
        result = table.run_backfill(first, last, skip, force, dry_run)
    output.print_result(result, as_json)


@command("rollback")
@config_argument
@click.option("--date", type=DATE, required=True, help="The first date to drop.")
@dry_run_option
@json_option
def rollback(job: Job, config: str, date: dt.date, dry_run: bool, as_json: bool) -> None:
    """Drop the loaded dates from one date on."""
    output.print_result(job.table(config).rollback(date, dry_run), as_json)
