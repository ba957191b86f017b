"""Taking over a table in place, or accepting it again after someone else has written to it."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence

from zipper_spark.adoption import stale_columns
from zipper_spark.core.layout import IS_SOUND, Layout, layout_of
from zipper_spark.errors import ConfigError, TableStateError
from zipper_spark.formats.interface import StoredTable
from zipper_spark.ledger.entry import Entry
from zipper_spark.ledger.state import State
from zipper_spark.model.calendar import Day
from zipper_spark.model.dates import ONE_DAY, days_between, to_date
from zipper_spark.model.table_config import TableConfig
from zipper_spark.operations.commit import result_of
from zipper_spark.operations.verify import check_versions
from zipper_spark.results import Finding, RunResult
from zipper_spark.spark import sql

_REFUSED = ("multiple_open", "overlap", "wrong_partition")


def adopt(table: StoredTable, last_date: dt.date, dates: Sequence[dt.date] | None, dry_run: bool) -> RunResult:
    table.require_supported()
    table.require_writable()
    with table.begin(heal=not dry_run, strict=False, needs_ledger=False) as transaction:
        state = transaction.whole_state
        if not state.seq:
            table.require_adoptable()
        layout = layout_of(table.data_columns(), table.config)
        findings = check_versions(table.fresh_rows(), layout)
        _refuse_unsafe(table.config, findings)
        new_dates = _dates_to_record(state, _first_date(table, layout, last_date), last_date, dates)
        loaded = dict.fromkeys(new_dates, Day(layout.columns.lower_names, partial=False))
        entry = Entry(state.seq + 1, "adopt", loaded=loaded, dropped_from=last_date + ONE_DAY)
        rows, warnings = table.partition_rows(), _stale_column_warnings(table, layout)
        if not dry_run:
            table.ledger.create()
            transaction.adopt(entry, rows)
    summary = f"{sum(rows.values()):,} versions in {len(rows):,} partitions, left where they are."
    return result_of(transaction, entry, dry_run, notes=[summary, *map(str, findings), *warnings])


def _dates_to_record(
    state: State, first: dt.date | None, last: dt.date, listed: Sequence[dt.date] | None
) -> list[dt.date]:
    """Dates that the ledger knows keep their record."""
    if listed is None:
        known_until = max((day for day in state.days if day <= last), default=None)
        listed = list(days_between(known_until + ONE_DAY if known_until else first or last, last))
    elif any(day > last for day in listed):
        raise ConfigError(f"--dates lists {max(listed)}, which is after --last-date {last}.")
    return sorted({*listed, last} - state.days.keys())


def _stale_column_warnings(table: StoredTable, layout: Layout) -> list[str]:
    versions = layout.pack_versions(table.rows())
    kinds = dict.fromkeys(stale_columns.version_numbers(versions, layout), "a version number")
    kinds.update(dict.fromkeys(stale_columns.current_flags(versions, layout), "a current flag"))
    return [
        f"Warning: {name!r} looks like {kind}. It is treated as an ordinary column, so it will go stale as versions "
        f"close and open. Have readers use {layout.validity.start.name} and {layout.validity.end.name} instead."
        for name, kind in kinds.items()
    ]


def _refuse_unsafe(config: TableConfig, findings: list[Finding]) -> None:
    validity, partitioning = config.validity, config.partitioning
    keys, table = ", ".join(map(sql.name, config.keys)), config.table
    start, end = validity.start.quoted, validity.end.quoted
    before = "<=" if validity.includes_end else "<"
    listings = {
        "multiple_open": f"SELECT {keys}, count(*) FROM {table} WHERE {partitioning.is_open()} "
        f"GROUP BY {keys} HAVING count(*) > 1",
        "overlap": f"SELECT * FROM (SELECT {keys}, {start}, {end}, max({end}) OVER (PARTITION BY {keys} ORDER BY "
        f"{start}, {end} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS earlier_end FROM {table}) "
        f"WHERE {start} {before} earlier_end",
        "wrong_partition": partitioning.listing_sql(table),
    }
    refusals = [
        f"{finding} To list them: {listings[finding.kind]};" for finding in findings if finding.kind in _REFUSED
    ]
    if refusals:
        raise TableStateError("\n".join([f"{table} cannot be adopted until these are repaired.", *refusals]))


def _first_date(table: StoredTable, layout: Layout, last_date: dt.date) -> dt.date | None:
    """The earliest start. It also checks that the configuration and `last_date` fit the data."""
    is_open = layout.is_open
    first, last, broken_open, open_rows, rows, endless = (
        layout.pack_versions(table.rows())
        .selectExpr(
            f"min(if({IS_SOUND}, since, NULL))",
            f"max({layout.last_change})",
            f"count_if({is_open} AND NOT {IS_SOUND})",
            f"count_if({is_open})",
            "count(*)",
            f"count_if(until IS NULL OR length(until) > 10 OR until > {layout.validity.open_until})",
        )
        .collect()[0]
    )
    if broken_open:
        raise TableStateError(
            f"{broken_open:,} open rows of {table.config.table} have a start date that does not parse. Repair them, "
            "or correct validity.format. `zipper-spark verify CONFIG` gives sample keys."
        )
    if endless and not open_rows:
        raise ConfigError(
            f"No row of {table.config.table} ends on {layout.validity.open_end}, and {endless:,} end later or on no "
            "date. Correct validity.open_end or validity.format."
        )
    if rows and not first:
        raise ConfigError(f"No version of {table.config.table} has dates that fit `validity`. Correct its format.")
    if last and to_date(last) > last_date:
        hint = "" if open_rows else " It has no open rows either: is validity.open_end right?"
        raise ConfigError(f"{table.config.table} has changes as late as {last}, after --last-date {last_date}.{hint}")
    return to_date(first) if first else None
