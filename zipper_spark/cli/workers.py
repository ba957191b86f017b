"""Working on a fleet's tables, one at a time or several."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

import click
from pyspark.sql import SparkSession

from zipper_spark.cli.fleet import Fleet, Member
from zipper_spark.model.names import canonical_table_name
from zipper_spark.model.table_config import TableConfig
from zipper_spark.spark import session
from zipper_spark.table import ZipperTable

Result = TypeVar("Result")
jobs_option = click.option(
    "--jobs", type=click.IntRange(1, 64), default=1, metavar="N", help="Work on N tables at a time.  [default: 1]"
)


def results(
    fleet: Fleet, work: Callable[[ZipperTable], Result], jobs: int
) -> Iterator[tuple[Member, Callable[[], Result]]]:
    """Each member, with a function that gives its result or raises its error."""
    yield from fleet.failures()  # mistakes in the files are reported at once, before Spark starts
    ready = fleet.ready()
    if not ready:
        return
    try:
        spark = fleet.job.spark_for(*(config.format for _, config in ready))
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
    """As they finish. Each thread has a session of its own, because a run changes its session's settings."""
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
