"""What all commands share: options, the Spark session, and turning refusals into exit codes."""

from __future__ import annotations

import datetime as dt
import functools
import logging
import os
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import click
from pyspark import SparkFiles
from pyspark.sql import SparkSession

from zipper_spark.cli import output
from zipper_spark.config.document import read_document
from zipper_spark.config.reading import from_document
from zipper_spark.errors import ConfigError, ZipperError
from zipper_spark.formats import registry
from zipper_spark.model.dates import to_date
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
force_option = click.option("--force", is_flag=True, help="Accept what a guard refuses, such as an empty snapshot.")
_warehouse_option = click.option(
    "--warehouse",
    type=click.Path(file_okay=False, path_type=Path),
    help="Local mode: the folder for tables and metastore.  [default: $ZIPPER_WAREHOUSE, or ./warehouse]",
)
_var_option = click.option(
    "--var", "assignments", metavar="NAME=VALUE", multiple=True, help="Replaces a value in `vars`. May be repeated."
)


class Job:
    """One invocation. Spark starts on first need, so that a mistake in the arguments is reported at once."""

    def __init__(self, warehouse: Path | None, variables: Mapping[str, str]) -> None:
        self.warehouse, self.variables = warehouse, variables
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

    def locate(self, path: str) -> str:
        if session.is_submitted() and not os.path.exists(path):  # it may have come by --files
            self.spark()
            shipped = SparkFiles.get(os.path.basename(path))
            path = shipped if os.path.exists(shipped) else path
        return path

    def table(self, path: str) -> ZipperTable:
        config = from_document(read_document(path, self.locate), self.variables)
        return ZipperTable(self.spark_for(config.format), config)

    def arguments_for(self, path: str) -> str:
        """With which another command reaches the same table."""
        options = [word for name, value in self.variables.items() for word in ("--var", f"{name}={value}")]
        return shlex.join([path, *options, *(["--warehouse", str(self.warehouse)] if self.warehouse else [])])


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(VERSION)
@_warehouse_option
@_var_option
def cli(warehouse: Path | None, assignments: Sequence[str]) -> None:
    """Keep history in zipper tables (SCD type 2) on Hive and Delta Lake.

    Exit codes: 0 done, 1 unexpected, 2 usage or configuration, 3 input refused, 4 lost to a concurrent run
    (retry), 5 the table has faults, 6 the table is behind (status --expect).
    """


def command(name: str) -> Callable[[Callable[..., None]], click.Command]:
    """Registers a command whose first argument is its Job."""

    def register(function: Callable[..., None]) -> click.Command:
        @functools.wraps(function)
        def invoke(warehouse: Path | None, assignments: Sequence[str], **arguments: Any) -> None:
            as_json = arguments.get("as_json", False)
            _set_up_logging(as_json)
            before = click.get_current_context().find_root().params  # the options before the command's name
            job = Job(warehouse or before["warehouse"], _variables([*before["assignments"], *assignments]))
            try:
                function(job, **arguments)
            except ZipperError as error:
                config = job.arguments_for(arguments["config"]) if "config" in arguments else "CONFIG"
                output.refusal(error, as_json, config=config)
                if as_json:
                    output.print_json(output.refusal_values(error, config))
                sys.exit(error.exit_code)

        return cli.command(name)(_warehouse_option(_var_option(invoke)))

    return register


def _variables(assignments: Sequence[str]) -> dict[str, str]:
    variables: dict[str, str] = {}
    for assignment in assignments:
        name, _, value = assignment.partition("=")
        if not value:  # as when a shell variable is not set: `--var dw=$DW`
            raise click.UsageError(f"--var {assignment} has no value. Write it as NAME=VALUE.")
        if variables.setdefault(name, value) != value:
            raise click.UsageError(f"--var gives {name} two values: {variables[name]!r} and {value!r}.")
    return variables


def _set_up_logging(as_json: bool) -> None:
    log = logging.getLogger("zipper_spark")
    log.handlers = [logging.StreamHandler(sys.stderr)]
    click.get_current_context().call_on_close(log.handlers.clear)  # the stream may not outlive the command
    log.setLevel(logging.INFO if output.may_use_stderr(as_json) else logging.CRITICAL)
    log.propagate = False
    session.silence_query_logs()
