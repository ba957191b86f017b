"""Doing one command's work on each table of a fleet, and reporting on it."""

from __future__ import annotations

import functools
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from typing import Any, TypeVar

import click
from pyspark.sql import SparkSession

from zipper_spark.cli import output
from zipper_spark.cli.fleet import Fleet, Member
from zipper_spark.cli.rows import print_table
from zipper_spark.errors import ZipperError
from zipper_spark.model.names import canonical_table_name
from zipper_spark.model.table_config import TableConfig
from zipper_spark.spark import session
from zipper_spark.spark.outages import recognising_outages
from zipper_spark.table import ZipperTable

_MOST_SERIOUS_FIRST = [1, 5, 2, 3, 6, 7, 4, 0]  # so that 7 and 4 mean that a retry can mend everything


Result = TypeVar("Result")
jobs_option = click.option(
    "--jobs", type=click.IntRange(1, 64), default=1, metavar="N", help="Work on N tables at a time.  [default: 1]"
)


def results(
    fleet: Fleet, work: Callable[[ZipperTable], Result], jobs: int
) -> Iterator[tuple[Member, Callable[[], Result]]]:
    """Yields each member, with a function that gives its result or raises its error."""
    yield from fleet.failures()  # mistakes in the files are reported at once, before Spark starts
    ready = fleet.ready()
    if not ready:
        return
    try:
        spark = fleet.job.spark_for(*(name for _, config in ready for name in config.formats))
    except Exception as error:
        for member, _ in ready:
            member.error = error
            yield member, member.fail
        return
    if jobs > 1:
        yield from _in_threads(spark, ready, work, jobs)
    else:
        yield from ((member, functools.partial(work, ZipperTable(spark, config))) for member, config in ready)


def _in_threads(
    spark: SparkSession, ready: list[tuple[Member, TableConfig]], work: Callable[[ZipperTable], Result], jobs: int
) -> Iterator[tuple[Member, Callable[[], Result]]]:
    """Yields the tables as they finish.

    Each thread has a session of its own, because a run changes its session's settings.
    """
    own = threading.local()
    turns = {canonical_table_name(config.table): threading.Lock() for _, config in ready}  # a table may come twice

    def task(config: TableConfig) -> Result:
        threading.current_thread().name = config.table  # for the log
        if not hasattr(own, "spark"):
            own.spark = session.for_this_thread(spark)
        with turns[canonical_table_name(config.table)]:
            return work(ZipperTable(own.spark, config))

    pool = ThreadPoolExecutor(jobs)
    try:
        members = {pool.submit(task, config): member for member, config in ready}
        yield from ((members[future], future.result) for future in as_completed(members))
    finally:
        pool.shutdown(cancel_futures=True)  # after Ctrl-C, no further table is begun


@dataclass(frozen=True)
class Outcome:
    values: Mapping[str, Any]  # for JSON
    summary: str  # for its line in the closing table
    exit_code: int = 0


def gather(
    fleet: Fleet,
    results: Iterable[tuple[Member, Callable[[], Result]]],
    present: Callable[[Member, Result], Outcome],
) -> dict[Member, Outcome]:
    """Collects the outcomes. `present` prints each in this thread, so that two tables' lines do not mix."""
    outcomes = {}
    for member, result in results:
        try:
            with recognising_outages():
                outcomes[member] = present(member, result())
        except Exception as error:
            outcomes[member] = _failure(fleet, member, error)
    return {member: outcomes[member] for member in fleet.members}


def conclude(fleet: Fleet, outcomes: Mapping[Member, Outcome], **shared: Any) -> int:
    """Returns the exit code. `shared` goes into each table's JSON."""
    reports = [
        {"config": member.path, "table": member.table, **shared, **outcome.values, "exit_code": outcome.exit_code}
        for member, outcome in outcomes.items()
    ]
    if fleet.is_many and not fleet.job.as_json:
        click.echo()
        lines = [[m.path, m.table or "", str(outcome.exit_code), outcome.summary] for m, outcome in outcomes.items()]
        print_table(["config", "table", "exit code", "result"], lines)
    fleet.job.hand_over(reports if fleet.is_many else reports[0])
    return min((outcome.exit_code for outcome in outcomes.values()), key=_MOST_SERIOUS_FIRST.index)


def _failure(fleet: Fleet, member: Member, error: Exception) -> Outcome:
    as_json = fleet.job.as_json
    if not isinstance(error, ZipperError) and output.may_use_stderr(as_json):
        traceback.print_exc()
    arguments = fleet.job.arguments_for(member.path)
    output.refusal(error, as_json, f"{member.path}: " if fleet.is_many else "", arguments)
    values = output.refusal_values(error, arguments)
    return Outcome(values, values["error"], values["exit_code"])
