"""The command that checks configurations. It needs no Java."""

from __future__ import annotations

from collections.abc import Sequence

import click

from zipper_spark.cli.each_table import Outcome, conclude, gather
from zipper_spark.cli.fleet import Fleet, Member, configs_argument, paths_of
from zipper_spark.cli.group import command, json_options
from zipper_spark.cli.job import Job
from zipper_spark.config.yaml_file import as_yaml
from zipper_spark.spark import session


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
