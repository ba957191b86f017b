"""What all commands share: options, the Spark session, and turning refusals into exit codes."""

from __future__ import annotations

import datetime as dt
import functools
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from pyspark import SparkFiles
from pyspark.sql import SparkSession

from zipper_spark.cli import output
from zipper_spark.config import load_config
from zipper_spark.errors import ConfigError, ZipperError
from zipper_spark.formats import registry
from zipper_spark.model.dates import to_date
from zipper_spark.model.table_config import TableConfig
from zipper_spark.spark import session
from zipper_spark.table import ZipperTable
from zipper_spark.version import VERSION


class _Date(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    name = "date"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> dt.date:
        try:
            return to_date(value)
        except ConfigError as error:
            self.fail(str(error), param, ctx)


DATE = _Date()
FORMAT = click.Choice(registry.names())
config_argument = click.argument("config")
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result, or the refusal, as JSON.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Check and count, but change nothing.")
force_option = click.option("--force", is_flag=True, help="Accept an empty snapshot, or one that deletes many keys.")
_warehouse_option = click.option(
    "--warehouse",
    type=click.Path(file_okay=False, path_type=Path),
    help="Local mode: the folder for tables and metastore.  [default: $ZIPPER_WAREHOUSE, or ./warehouse]",
)


class Job:
    """One invocation. Spark starts on first need, so that a mistake in the arguments is reported at once."""

    def __init__(self, warehouse: Path | None) -> None:
        self.warehouse = warehouse
        self._spark: SparkSession | None = None

    def spark(self, delta: bool = False) -> SparkSession:
        if self._spark is None:
            if "SPARK_REMOTE" in os.environ:
                self._spark = SparkSession.builder.getOrCreate()
            elif session.is_submitted():
                self._spark = session.submitted_session(self.warehouse)
                self._spark.sparkContext.setLogLevel(os.environ.get("ZIPPER_SPARK_LOG_LEVEL", "OFF"))
            else:
                folder = self.warehouse or os.environ.get("ZIPPER_WAREHOUSE") or "warehouse"
                self._spark = session.local_session(folder, delta)
        return self._spark

    def spark_for(self, *formats: str) -> SparkSession:
        """A session that can read and write tables of these formats."""
        return self.spark(delta=any(registry.named(name).needs_delta_jars for name in formats))

    def config(self, path: str) -> TableConfig:
        if session.is_submitted() and not os.path.exists(path):  # it may have come by --files
            self.spark()
            shipped = SparkFiles.get(os.path.basename(path))
            path = shipped if os.path.exists(shipped) else path
        return load_config(path)

    def table(self, path: str) -> ZipperTable:
        config = self.config(path)
        return ZipperTable(self.spark_for(config.format), config)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(VERSION)
@_warehouse_option
@click.pass_context
def cli(context: click.Context, warehouse: Path | None) -> None:
    """Keep history in zipper tables (SCD type 2) on Hive and Delta Lake.

    Exit codes: 0 done, 1 unexpected, 2 usage or configuration, 3 input refused, 4 lost to a concurrent run
    (retry), 5 the table has faults.
    """
    context.obj = warehouse


def command(name: str) -> Callable[[Callable[..., None]], click.Command]:
    """Registers a command whose first argument is its Job."""

    def register(function: Callable[..., None]) -> click.Command:
        @functools.wraps(function)
        def invoke(warehouse: Path | None, **arguments: Any) -> None:
            as_json = arguments.get("as_json", False)
            _set_up_logging(as_json)
            try:
                function(Job(warehouse or click.get_current_context().obj), **arguments)
            except ZipperError as error:
                output.refusal(error, as_json)
                if as_json:
                    output.print_json(output.refusal_values(error))
                sys.exit(error.exit_code)

        return cli.command(name)(_warehouse_option(invoke))

    return register


def _set_up_logging(as_json: bool) -> None:
    log = logging.getLogger("zipper_spark")
    log.handlers = [logging.StreamHandler(sys.stderr)]
    click.get_current_context().call_on_close(log.handlers.clear)  # the stream may not outlive the command
    log.setLevel(logging.INFO if output.may_use_stderr(as_json) else logging.CRITICAL)
    log.propagate = False
    session.silence_query_logs()
