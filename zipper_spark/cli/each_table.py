"""Doing one command's work on each table of a fleet, and reporting on all of them."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import click

from zipper_spark.cli import output
from zipper_spark.cli.fleet import Fleet, Member
from zipper_spark.cli.rows import print_table
from zipper_spark.errors import ZipperError
from zipper_spark.model.table_config import TableConfig
from zipper_spark.table import ZipperTable

_MOST_SERIOUS_FIRST = [1, 5, 2, 3, 6, 4, 0]  # so that 4 means that a retry can mend everything


@dataclass(frozen=True)
class Outcome:
    values: Mapping[str, Any]  # for JSON
    summary: str  # for its line in the closing table
    exit_code: int = 0


def on_each_table(fleet: Fleet, work: Callable[[ZipperTable], Outcome], as_json: bool, **shared: Any) -> NoReturn:
    """`work` prints its own result for people. `shared` goes into each table's JSON."""
    formats = [config.format for _, config in fleet.ready()]
    on_each_config(fleet, lambda _, config: work(ZipperTable(fleet.job.spark_for(*formats), config)), as_json, **shared)


def on_each_config(
    fleet: Fleet, work: Callable[[Member, TableConfig], Outcome], as_json: bool, **shared: Any
) -> NoReturn:
    def attempt(member: Member) -> Outcome:
        if member.config and not member.error:
            try:
                return work(member, member.config)
            except Exception as error:
                if not isinstance(error, ZipperError) and output.may_use_stderr(as_json):
                    traceback.print_exc()
                member.error = error
        return _failure(fleet, member, as_json)

    # Mistakes in the files are reported at once, before Spark starts.
    in_turn = sorted(enumerate(fleet.members), key=lambda numbered: numbered[1].error is None)
    by_number = {number: attempt(member) for number, member in in_turn}
    outcomes = [(member, by_number[number]) for number, member in enumerate(fleet.members)]
    if as_json:
        reports = [
            {"config": member.path, "table": _table(member), **shared, **outcome.values, "exit_code": outcome.exit_code}
            for member, outcome in outcomes
        ]
        output.print_json(reports if fleet.is_many else reports[0])
    elif fleet.is_many:
        click.echo()
        lines = [[member.path, _table(member) or "", str(done.exit_code), done.summary] for member, done in outcomes]
        print_table(["config", "table", "exit code", "result"], lines)
    sys.exit(min((outcome.exit_code for _, outcome in outcomes), key=_MOST_SERIOUS_FIRST.index))


def _failure(fleet: Fleet, member: Member, as_json: bool) -> Outcome:
    assert member.error is not None
    arguments = fleet.job.arguments_for(member.path)
    output.refusal(member.error, as_json, f"{member.path}: " if fleet.is_many else "", arguments)
    values = output.refusal_values(member.error, arguments)
    return Outcome(values, values["error"], values["exit_code"])


def _table(member: Member) -> str | None:
    return member.config.table if member.config else None
