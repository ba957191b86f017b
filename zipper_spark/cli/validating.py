"""The command that checks configurations. It needs no Java."""

from __future__ import annotations

from collections.abc import Sequence

import click

from zipper_spark.cli.each_table import Outcome, on_each_config
from zipper_spark.cli.fleet import Fleet, Member, configs_argument, paths_of
from zipper_spark.cli.group import Job, command, json_option
from zipper_spark.config.yaml_file import as_yaml
from zipper_spark.model.table_config import TableConfig


@command("validate")
@configs_argument
@click.option("--show", is_flag=True, help="Print each configuration, with `extends` and `vars` filled in.")
@json_option
def validate(job: Job, configs: Sequence[str], show: bool, as_json: bool) -> None:
    """Check configurations, without starting Spark."""
    fleet = Fleet(job, configs)
    rivals = {member.path: group for group in fleet.rivals() for member in group}

    def describe(member: Member, config: TableConfig) -> Outcome:
        notes = [] if config.source else ["It has no `source`, which `run` and `backfill` need."]
        if member.path in rivals:
            notes.append(f"{paths_of(rivals[member.path])} describe one table, so one `run` cannot take them together.")
        shown = {"yaml": as_yaml(member.document.values)} if show else {}
        if not as_json and (show or notes or not fleet.is_many):  # otherwise the summary says it all
            for line in [f"{member.path}: valid", *(f"  {note}" for note in notes)]:
                click.echo(f"# {line}" if show else line)
            click.echo(shown.get("yaml", ""), nl=False)
        return Outcome({"status": "done", "notes": notes, **shown}, "valid")

    on_each_config(fleet, describe, as_json)
