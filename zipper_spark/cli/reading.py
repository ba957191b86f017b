"""The commands that change nothing."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import click
from pyspark.sql import DataFrame

from zipper_spark.cli import output
from zipper_spark.cli.each_table import Outcome, conclude, gather, jobs_option, results
from zipper_spark.cli.fleet import Fleet, Member, configs_argument, paths_of
from zipper_spark.cli.group import DATE, DATE_OR_INSTANT, Pairs, command, config_argument, json_options, key_option
from zipper_spark.cli.job import Job
from zipper_spark.cli.rows import json_rows, output_options, print_rows
from zipper_spark.config.yaml_file import as_yaml
from zipper_spark.errors import ConfigError, TableStateError
from zipper_spark.history.display import matching
from zipper_spark.model.names import require_table_name
from zipper_spark.operations.status import why_behind
from zipper_spark.results import Finding, Status
from zipper_spark.spark import session, sql
from zipper_spark.spark.settings import run_settings
from zipper_spark.table import ZipperTable

_BEHIND = 6  # the exit code of `status --expect`


@command("show")
@config_argument
@click.option("--as-of", type=DATE_OR_INSTANT, help="That day's snapshot, or the rows at an instant.")
@click.option("--changes", type=DATE, help="That day's inserts, updates and deletes.")
@click.option("--history", is_flag=True, help="Every version.")
@click.option("--rejects", is_flag=True, help="The rows that were held, or warned of.")
@click.option("--known-at", metavar="RUN|INSTANT", help="As the table was after that run, or at that instant.")
@key_option("Only rows with this value. May be repeated.")
@output_options
def show(
    job: Job,
    config: str,
    as_of: dt.date | None,
    changes: dt.date | None,
    history: bool,
    rejects: bool,
    known_at: str | None,
    keys: Pairs,
    **printing: Any,
) -> None:
    """Print the current rows, or others."""
    if sum(map(bool, (as_of, changes, history, rejects))) > 1:
        raise click.UsageError("Give only one of --as-of, --changes, --history and --rejects.")
    if known_at is not None and (changes or rejects):
        raise click.UsageError("--known-at goes with the current rows, --as-of and --history.")
    table = job.table(config)
    order = [*table.config.keys, *([table.config.validity.start.name] if history else [])]
    if rejects:
        rows = table.rejects()
        order = rows.columns
    elif as_of or changes:
        rows = table.as_of(as_of, known_at=known_at) if as_of else table.changes(str(changes))
    else:
        rows = table.history(known_at=known_at) if history else table.current(known_at=known_at)
    with run_settings(table.spark):
        print_rows(matching(rows, keys).orderBy(*map(sql.name, order)), **printing)


@command("explain")
@config_argument
@click.option("--date", type=DATE, required=True, help="The date whose input is compared with the state before it.")
@output_options
def explain(job: Job, config: str, date: dt.date, **printing: Any) -> None:
    """Print the columns that a date's input changes, accepted or not."""
    table = job.table(config)
    with run_settings(table.spark):
        print_rows(table.explain(date), **printing)


@command("changes")
@config_argument
@click.option(
    "--since-run", type=click.IntRange(0), required=True, help="The last run that the downstream job has seen."
)
@click.option("--known-keys", metavar="TABLE", help="The downstream table, among whose keys erased ones are found.")
@output_options
def changes(job: Job, config: str, since_run: int, known_keys: str | None, **printing: Any) -> None:
    """Print the keys that read differently than after a run, with the dates."""
    table = job.table(config)
    with run_settings(table.spark):
        name = known_keys and sql.table_name(require_table_name(known_keys, "--known-keys"))
        if name and not table.spark.catalog.tableExists(name):
            raise ConfigError(f"--known-keys names {known_keys}, and there is no such table.")
        rows = table.changes_since(since_run, table.spark.table(name) if name else None)
        print_rows(rows.orderBy(*map(sql.name, table.config.keys)), **printing)


@command("verify")
@configs_argument
@click.option("--date", type=DATE, help="Also compare this day with the source.")
@click.option("--against", metavar="TABLE", help="Also list the versions in which another zipper table differs.")
@click.option("--from", "since", type=DATE, help="With --against: compare only the days from this one on.")
@click.option("--limit", type=click.IntRange(0, 10**6), default=50, show_default=True, help="The versions to list.")
@jobs_option
@json_options
def verify(
    job: Job,
    configs: Sequence[str],
    date: dt.date | None,
    against: str | None,
    since: dt.date | None,
    limit: int,
    jobs: int,
) -> int:
    """Check each table for faults."""
    if since and not against:
        raise click.UsageError("--from goes with --against.")
    fleet = Fleet(job, configs)
    if against and fleet.is_many:
        raise click.UsageError("--against goes with one configuration file.")

    def check(table: ZipperTable) -> tuple[list[Finding], DataFrame | None]:
        findings = table.verify(date, warnings=True, against=against, since=since)
        if not against or not any(finding.kind.startswith("only_in") for finding in findings):
            return findings, None
        differing = table.compare(against, since)
        order = [*table.config.keys, table.config.validity.start.name, differing.columns[-1]]
        return findings, differing.orderBy(*map(sql.name, order))

    def present(member: Member, checked: tuple[list[Finding], DataFrame | None]) -> Outcome:
        found, differing = checked
        findings = [replace(f, message=output.with_config(f.message, job.arguments_for(member.path))) for f in found]
        values = output.findings_values(findings)
        if against and (job.as_json or job.result_file):
            values["differences"] = json_rows(differing, limit) if differing else []
        if not job.as_json:
            output.print_findings(str(member.table), findings)
            if differing:
                print_rows(differing, limit=limit)
        return Outcome(values, output.verdict(findings), 0 if values["sound"] else TableStateError.exit_code)

    return conclude(fleet, gather(fleet, results(fleet, check, jobs), present))


@command("status")
@configs_argument
@click.option("--expect", type=DATE, help="Exit with 6 if a table has not loaded this date.")
@jobs_option
@json_options
def status(job: Job, configs: Sequence[str], expect: dt.date | None, jobs: int) -> int:
    """Print each table's loaded dates and last runs."""

    def present(_: Member, found: Status) -> Outcome:
        lack = f"BEHIND: {cause}" if expect and (cause := why_behind(found, expect)) else ""
        if not job.as_json:
            output.print_status(found)
            click.echo(f"  {lack}\n" if lack else "", nl=False)
        summary = "; ".join(filter(None, [lack, output.describe_last_date(found)]))
        return Outcome(output.plain(found), summary, _BEHIND if lack else 0)

    fleet = Fleet(job, configs)
    return conclude(fleet, gather(fleet, results(fleet, ZipperTable.status, jobs), present))


@command("validate")
@configs_argument
@click.option("--show", is_flag=True, help="Print each configuration, with `extends` and `vars` filled in.")
@json_options
def validate(job: Job, configs: Sequence[str], show: bool) -> int:
    """Check configurations, without starting Spark."""
    fleet = Fleet(job, configs)
    rivals = {member.path: group for group in fleet.rivals() for member in group}

    def describe(member: Member, _: None) -> Outcome:
        notes = (
            [] if member.config and member.config.source else ["It has no `source`, which `run` and `backfill` need."]
        )
        if member.path in rivals:
            notes.append(f"{paths_of(rivals[member.path])} describe one table, so one `run` cannot take them together.")
        shown = {"yaml": as_yaml(member.document.values)} if show else {}
        if not job.as_json and (show or notes or not fleet.is_many):  # otherwise the summary says it all
            for line in [f"{member.path}: valid", *(f"  {note}" for note in notes)]:
                click.echo(f"# {line}" if show else line)
            click.echo(shown.get("yaml", ""), nl=False)
        return Outcome({"status": "done", "notes": notes, **shown}, "valid")

    if session.is_cluster_mode():
        job.spark()  # YARN fails an application that starts no session
    valid = [(member, lambda: None) for member, _ in fleet.ready()]
    return conclude(fleet, gather(fleet, [*fleet.failures(), *valid], describe))
