"""The commands that load dates, drop them, or take a run back."""

from __future__ import annotations

import datetime as dt
import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import click
from pyspark.sql import SparkSession

from zipper_spark.cli import output
from zipper_spark.cli.each_table import Outcome, conclude, gather, jobs_option, results
from zipper_spark.cli.fleet import Fleet, Member, configs_argument
from zipper_spark.cli.group import DATE, command, config_argument, dry_run_option, force_option, json_options
from zipper_spark.cli.job import Job
from zipper_spark.inputs.sources import source_of
from zipper_spark.model.dates import require_backfill_range
from zipper_spark.model.instants import time_of_day
from zipper_spark.results import RunResult
from zipper_spark.spark import jvm
from zipper_spark.table import ZipperTable

log = logging.getLogger(__name__)
_SECONDS = 10


@command("run")
@configs_argument
@click.option("--date", type=DATE, required=True, help="The business date: new, already loaded, or older.")
@click.option("--at", metavar="TIME", help="The time of day of this snapshot, if a date has several.")
@click.option("--catch-up", is_flag=True, help="Also load the source's dates between the last loaded one and --date.")
@click.option(
    "--skip", type=DATE, multiple=True, help="A date to go past, such as one without a batch. May be repeated."
)
@click.option("--snapshot", is_flag=True, help="Load the date from `snapshots`, a log's second source.")
@force_option
@dry_run_option
@jobs_option
@json_options
def run(
    job: Job,
    configs: Sequence[str],
    date: dt.date,
    at: str | None,
    catch_up: bool,
    snapshot: bool,
    skip: Sequence[dt.date],
    force: bool,
    dry_run: bool,
    jobs: int,
) -> int:
    """Load one date into each table. One failure does not stop the rest."""
    at = None if at is None else time_of_day(at)
    return _load_each(
        Fleet(job, configs),
        date,
        lambda table: table.run(date, force, catch_up, skip, snapshot=snapshot, at=at, dry_run=dry_run),
        jobs,
        snapshot,
        date=date,
    )


@command("backfill")
@configs_argument
@click.option("--from", "first", type=DATE, required=True, help="The first date.")
@click.option("--to", "last", type=DATE, required=True, help="The last date.")
@click.option("--skip", type=DATE, multiple=True, help="A date to leave as it is. May be repeated.")
@force_option
@dry_run_option
@jobs_option
@json_options
def backfill(
    job: Job,
    configs: Sequence[str],
    first: dt.date,
    last: dt.date,
    skip: Sequence[dt.date],
    force: bool,
    dry_run: bool,
    jobs: int,
) -> int:
    """Load a range of dates into each table, in one pass and one commit."""
    require_backfill_range(first, last)
    fleet = Fleet(job, configs)
    return _load_each(fleet, last, lambda table: table.run_backfill(first, last, skip, force, dry_run=dry_run), jobs)


@command("rollback")
@config_argument
@click.option("--date", type=DATE, required=True, help="The first date to drop.")
@dry_run_option
@json_options
def rollback(job: Job, config: str, date: dt.date, dry_run: bool) -> None:
    """Drop the loaded dates from one date on."""
    job.present(job.table(config).rollback(date, dry_run=dry_run), config)


@command("undo")
@config_argument
@click.option("--run", "seq", type=click.IntRange(1), required=True, help="The run's seq, as `status` shows it.")
@dry_run_option
@json_options
def undo(job: Job, config: str, seq: int, dry_run: bool) -> None:
    """Take one run back. Later dates stay."""
    job.present(job.table(config).undo(seq, dry_run=dry_run), config)


def _load_each(
    fleet: Fleet,
    last: dt.date,
    load: Callable[[ZipperTable], RunResult],
    jobs: int,
    snapshot: bool = False,
    **shared: Any,
) -> int:
    for member, config in fleet.ready():
        with member.keeping_refusal():
            source_of(config.for_snapshots if snapshot else config)
            config.validity.business_date(last)
    fleet.refuse_rivals()

    began = time.monotonic()

    def work(table: ZipperTable) -> RunResult:
        with progress(table.spark):
            return load(_having_waited(table, time.monotonic() - began) if fleet.is_many else table)

    def present(member: Member, result: RunResult) -> Outcome:
        result = output.with_config_in_notes(result, fleet.job.arguments_for(member.path))
        if not fleet.job.as_json:
            output.print_result(result)
        notes = f"; {len(result.notes)} note(s)" if result.notes else ""
        return Outcome(output.result_values(result), output.describe_counts(result) + notes)

    return conclude(fleet, gather(fleet, results(fleet, work, jobs), present), **shared)


def _having_waited(table: ZipperTable, seconds: float) -> ZipperTable:
    """Counts source.wait from the command's start, or the waits of many late tables would add up."""
    source, snapshots = (
        each and replace(each, wait_seconds=max(0, each.wait_seconds - seconds))
        for each in (table.config.source, table.config.snapshots)
    )
    return ZipperTable(table.spark, replace(table.config, source=source, snapshots=snapshots))


@contextmanager
def progress(spark: SparkSession) -> Iterator[None]:
    finished, started = threading.Event(), time.monotonic()

    def report() -> None:
        while not finished.wait(_SECONDS):
            tracker = spark.sparkContext.statusTracker() if jvm.is_available(spark) else None
            stages = [s for s in map(tracker.getStageInfo, tracker.getActiveStageIds()) if s] if tracker else []
            done, total = sum(s.numCompletedTasks for s in stages), sum(s.numTasks for s in stages)
            log.info("  %d s%s", time.monotonic() - started, f": {done} of {total} tasks in this step" if total else "")

    thread = threading.Thread(target=report, name=threading.current_thread().name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
