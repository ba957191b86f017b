"""What all commands share: options, and turning refusals into exit codes."""

from __future__ import annotations

import datetime as dt
import functools
import logging
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Optional

import click

from zipper_spark.cli import output
from zipper_spark.cli.job import Job
from zipper_spark.cli.result_file import ResultFile
from zipper_spark.errors import ConfigError, ZipperError
from zipper_spark.model.dates import to_date
from zipper_spark.model.instants import date_or_instant
from zipper_spark.spark import session
from zipper_spark.spark.outages import recognising_outages
from zipper_spark.storage import registry
from zipper_spark.version import VERSION

Function = Callable[..., "int | None"]  # of a command. It may return an exit code.
Pairs = Sequence[tuple[str, Optional[str]]]


class _Date(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    name = "date"

    def __init__(self, read: Callable[[Any], dt.date]) -> None:
        self.read = read

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> dt.date:
        try:
            return self.read(value)
        except ConfigError as error:
            self.fail(str(error), param, ctx)


DATE = _Date(to_date)
DATE_OR_INSTANT = _Date(lambda value: date_or_instant(value, zone=""))
FORMAT = click.Choice(registry.names())
config_argument = click.argument("config")
dry_run_option = click.option("--dry-run", is_flag=True, help="Check and count, but change nothing.")
force_option = click.option("--force", is_flag=True, help="Accept what a guard refuses, such as an empty snapshot.")
_json_option = click.option("--json", "as_json", is_flag=True, help="Print the result, or the refusal, as JSON.")
_result_file_option = click.option(
    "--result-file", metavar="PATH", help="Also write that JSON to a file, on any file system that Spark can write."
)
_warehouse_option = click.option(
    "--warehouse",
    type=click.Path(file_okay=False, path_type=Path),
    help="Local mode: the folder for tables and metastore.  [default: $ZIPPER_WAREHOUSE, or ./warehouse]",
)
_var_option = click.option(
    "--var", "assignments", metavar="NAME=VALUE", multiple=True, help="Replaces a value in `vars`. May be repeated."
)


def json_options(function: Function) -> Function:
    """Adds --json and --result-file. They reach the command through its Job."""
    return _json_option(_result_file_option(function))


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(VERSION)
@_warehouse_option
@_var_option
def cli(warehouse: Path | None, assignments: Sequence[str]) -> None:
    """Keep history in zipper tables (SCD type 2) on Hive and Delta Lake.

    Exit codes: 0 done, 1 unexpected, 2 usage or configuration, 3 input refused, 4 a concurrent run or an outage
    (retry), 5 the table has faults, 6 the table is behind (status --expect), 7 the input has not arrived (retry).
    """


def command(name: str) -> Callable[[Function], click.Command]:
    """Registers a command whose first argument is its Job."""

    def register(function: Function) -> click.Command:
        @functools.wraps(function)
        def invoke(
            warehouse: Path | None,
            assignments: Sequence[str],
            as_json: bool = False,
            result_file: str | None = None,
            **arguments: Any,
        ) -> None:
            _set_up_logging(as_json, names_tables=arguments.get("jobs", 1) > 1)
            before = click.get_current_context().find_root().params  # the options before the command's name
            variables = _variables([*before["assignments"], *assignments])
            file = None if result_file is None else ResultFile(result_file)
            exit_code = _exit_code_of(
                function, Job(warehouse or before["warehouse"], variables, as_json, file), arguments
            )
            sys.exit(exit_code or (file.failure.exit_code if file and file.failure else 0))

        return cli.command(name)(_warehouse_option(_var_option(invoke)))

    return register


def _exit_code_of(function: Function, job: Job, arguments: dict[str, Any]) -> int:
    config = job.arguments_for(arguments["config"]) if "config" in arguments else "CONFIG"
    try:
        with recognising_outages():
            return function(job, **arguments) or 0
    except ZipperError as error:
        output.refusal(error, job.as_json, config=config)
        job.hand_over(output.refusal_values(error, config))
        return error.exit_code
    except Exception as error:
        if job.result_file:
            job.result_file.end(job.spark, output.refusal_values(error, config))
        raise


def _variables(assignments: Sequence[str]) -> dict[str, str]:
    variables: dict[str, str] = {}
    for assignment in assignments:
        name, _, value = assignment.partition("=")
        if not value:  # as when a shell variable is not set: `--var dw=$DW`
            raise click.UsageError(f"--var {assignment} has no value. Write it as NAME=VALUE.")
        if variables.setdefault(name, value) != value:
            raise click.UsageError(f"--var gives {name} two values: {variables[name]!r} and {value!r}.")
    return variables


def _set_up_logging(as_json: bool, names_tables: bool) -> None:
    log = logging.getLogger("zipper_spark")
    log.handlers = [logging.StreamHandler(sys.stderr)]
    log.handlers[0].setFormatter(logging.Formatter("[%(threadName)s] " * names_tables + "%(message)s"))
    click.get_current_context().call_on_close(log.handlers.clear)  # the stream may not outlive the command
    log.setLevel(logging.INFO if output.may_use_stderr(as_json) else logging.CRITICAL)
    log.propagate = False
    session.silence_query_logs()


def key_option(help_text: str) -> Callable[[Function], Function]:
    def split(context: click.Context, parameter: click.Parameter, given: Sequence[str]) -> Pairs:
        if any("=" not in pair for pair in given):
            raise click.BadParameter("write it as COLUMN=VALUE, or COLUMN=\\N for NULL")
        parts = (pair.partition("=") for pair in given)
        return [(name.strip(), None if value == "\\N" else value) for name, _, value in parts]

    return click.option("--key", "keys", metavar="COL=VALUE", multiple=True, callback=split, help=help_text)


def whole_keys(pairs: Pairs) -> list[dict[str, str | None]]:
    """Builds keys from --key options: the first value of each column makes the first key, and so on."""
    values = defaultdict(list)
    for name, value in pairs:
        values[name.lower()].append(value)
    if len(set(map(len, values.values()))) > 1:
        raise ConfigError("Give --key equally often for each column: --key a=1 --key b=1 --key a=1 --key b=2.")
    return [dict(zip(values, key)) for key in zip(*values.values())]
