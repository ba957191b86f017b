"""Results for people and for programs."""

from __future__ import annotations

import dataclasses
import json
import re
from pathlib import Path
from typing import Any

import click

from zipper_spark.cli.rows import print_table
from zipper_spark.errors import ConfigError
from zipper_spark.model.dates import DateRange, describe
from zipper_spark.results import COUNTS, Finding, RunResult, Status
from zipper_spark.spark import session

_RANGES_SHOWN = 50


def may_use_stderr(as_json: bool) -> bool:
    """Tells whether to log. spark-submit merges standard error into standard output, where it would spoil the JSON."""
    return not (as_json and session.is_submitted())


def plain(value: Any) -> Any:
    if isinstance(value, DateRange):
        return value._asdict()
    if dataclasses.is_dataclass(value):
        return plain(vars(value))
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list) else value


def as_json(value: Any) -> str:
    return json.dumps(plain(value), ensure_ascii=False, default=str)


def write_file(path: Path, content: str) -> None:
    try:
        path.write_text(content, "utf-8")
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}.") from None
    click.echo(f"Wrote {path}")


def result_values(result: RunResult) -> dict[str, Any]:
    return {"status": "done", "exit_code": 0, **plain(result)}


def refusal_values(error: Exception, config: str) -> dict[str, Any]:
    code = getattr(error, "exit_code", 1)
    message = with_config(str(error), config)
    return {"status": "failed", "exit_code": code, "error": type(error).__name__, "message": message}


def refusal(error: Exception, as_json: bool, subject: str = "", config: str = "CONFIG") -> None:
    if may_use_stderr(as_json):
        click.echo(f"{subject}{type(error).__name__}: {with_config(str(error), config)}", err=True)


def with_config(message: str, config: str) -> str:
    """Puts the real arguments into the commands that a message suggests, so that they can be pasted."""
    return re.sub(r"(`zipper-spark \w+) CONFIG\b", lambda found: f"{found[1]} {config}", message)


def with_config_in_notes(result: RunResult, config: str) -> RunResult:
    return dataclasses.replace(result, notes=[with_config(note, config) for note in result.notes])


def describe_counts(result: RunResult) -> str:
    """Words the counts. In a change log, several events for one key are no duplicates."""
    shown = [count for count in COUNTS if count != "duplicates" or (result.duplicates and not result.events)]
    return ", ".join(f"{getattr(result, count):,} {count}" for count in shown)


def describe_events(result: RunResult) -> str:
    details = {
        "late": result.late_events,
        "waiting for their day": result.waiting_events,
        "other record(s) skipped": result.skipped_records,
    }
    return ", ".join([f"{result.events:,} event(s)", *(f"{n:,} {what}" for what, n in details.items() if n)])


def print_result(result: RunResult) -> None:
    dates = _ranges(result.dates) if len(result.dates) < 4 else f"{result.dates[0].first} to {result.dates[-1].last}"
    title = " ".join(filter(None, [result.table + ":", result.operation, dates]))
    title += f" ({len(result.days):,} dates)" if len(result.days) > 1 else ""
    lines = []
    if result.days:
        lines.append(describe_counts(result))
    if result.events or result.skipped_records:
        lines.append(describe_events(result))
    if result.erased_rows:
        lines.append(f"{result.erased_rows:,} row(s) of erased keys left out")
    if result.added_columns:
        lines.append(f"New columns: {', '.join(result.added_columns)}")
    if result.widened_columns:
        lines.append(f"Widened: {', '.join(f'{name} to {type_}' for name, type_ in result.widened_columns.items())}")
    if result.partitions:
        names = ", ".join(result.partitions) if len(result.partitions) < 7 else f"{len(result.partitions):,}"
        lines.append(f"Partitions {'to rewrite' if result.dry_run else 'rewritten'}: {names}")
    elif result.days:
        lines.append("No row changes, so no data is rewritten")
    if result.changed_dates:
        lines.append(f"Answers change for: {_ranges(result.changed_dates)}")
    if result.missing_dates:
        lines.append(f"Not in the source, left unloaded: {_ranges(result.missing_dates)}")
    click.echo(title + " (forced)" * result.forced + " (dry run: nothing was changed)" * result.dry_run)
    for line in lines + result.notes:
        click.echo(f"  {line}")


def findings_values(findings: list[Finding]) -> dict[str, Any]:
    faults, warnings = ([f for f in findings if f.is_fault == wanted] for wanted in (True, False))
    return {"sound": not faults, "faults": faults, "warnings": warnings}


def verdict(findings: list[Finding]) -> str:
    faults = sum(finding.is_fault for finding in findings)
    return f"{faults} kind(s) of fault" if faults else "sound"


def print_findings(table: str, findings: list[Finding]) -> None:
    click.echo(f"{table}: {verdict(findings)}")
    for finding in sorted(findings, key=lambda finding: not finding.is_fault):
        click.echo(f"  {'FAULT' if finding.is_fault else 'warning'} {finding.kind}: {finding}")


def describe_last_date(status: Status) -> str:
    return f"loaded up to {status.last_date}" if status.last_date else "no date is loaded"


def print_status(status: Status) -> None:
    click.echo(f"{status.table} ({status.format})")
    if status.loaded_days:
        click.echo(f"  Loaded: {status.loaded_days:,} date(s), from {status.first_date} to {status.last_date}")
        click.echo(f"  {status.versions:,} versions in {status.partitions:,} partition(s); {status.open_rows:,} open")
    else:
        click.echo("  No date is loaded" if status.exists else "  Not created yet: the first load creates it")
    if status.expired_before:
        click.echo(f"  The history before {status.expired_before} has expired")
    if status.missing_dates:
        click.echo(f"  Not loaded: {_ranges(status.missing_dates)}")
    if status.unfinished_run:
        click.echo(f"  Run {status.unfinished_run} is unfinished: it has committed, and the next run completes it")
    if status.recent_runs:
        names = ["seq", "operation", "first_date", "last_date", *COUNTS[:4], "held", "forced", "committed_at"]
        lines = [
            [
                *(str(run[n] if run[n] is not None else "")[:19] for n in names),
                "yes" * (run["seq"] in status.undoable_runs),
            ]
            for run in status.recent_runs
        ]
        print_table([*names, "can be undone"], lines)


def _ranges(ranges: list[DateRange]) -> str:
    more = len(ranges) - _RANGES_SHOWN
    return describe(ranges[:_RANGES_SHOWN]) + (f" and {more:,} more (--json lists all)" if more > 0 else "")
