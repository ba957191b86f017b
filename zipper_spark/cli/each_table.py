"""Reporting on one command's work on each table of a fleet."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import click

from zipper_spark.cli import output
from zipper_spark.cli.fleet import Fleet, Member
from zipper_spark.cli.rows import print_table
from zipper_spark.cli.workers import Result
from zipper_spark.errors import ZipperError
from zipper_spark.spark.outages import recognising_outages

_MOST_SERIOUS_FIRST = [1, 5, 2, 3, 6, 7, 4, 0]  # so that 7 and 4 mean that a retry can mend everything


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
    """`present` prints a result for people. It runs in this thread, so two tables' lines do not mix."""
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
