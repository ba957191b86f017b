"""Taking over a table in place, or accepting it again after someone else has written to it."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.adoption import stale_columns
from zipper_spark.errors import ConfigError, TableStateError
from zipper_spark.history.carried import SURROGATE_TYPES
from zipper_spark.history.guards import require_no_future
from zipper_spark.history.layout import Layout, layout_of
from zipper_spark.model.calendar import Day
from zipper_spark.model.dates import ONE_DAY, days_between, to_date
from zipper_spark.model.instants import today
from zipper_spark.model.managed_column import NULL
from zipper_spark.model.table_config import TableConfig
from zipper_spark.model.time_column import TimeColumn
from zipper_spark.operations.commit import result_of
from zipper_spark.operations.verify import check_versions
from zipper_spark.results import Finding, RunResult
from zipper_spark.spark import sql
from zipper_spark.storage import refusals
from zipper_spark.storage.interface import StoredTable, Use
from zipper_spark.storage.ledger.entry import Entry
from zipper_spark.storage.ledger.state import State
from zipper_spark.storage.opening import begin, expired_before
from zipper_spark.storage.reading import data_columns, fresh_rows, partition_rows

_REFUSED = ("multiple_open", "overlap", "wrong_partition")
_WRONGLY_DERIVED = ("wrong_flag", "wrong_version", "wrong_surrogate_key")


def adopt(
    table: StoredTable, last_date: dt.date, dates: Sequence[dt.date] | None, force: bool, dry_run: bool
) -> RunResult:
    table.check(Use.OPEN)
    table.check(Use.WRITE)
    with begin(table, heal=not dry_run, strict=False, needs_ledger=False) as transaction:
        state = transaction.whole_state
        if not state.seq:
            table.check(Use.ADOPT)
        layout = layout_of(data_columns(table), table.config)
        horizon = expired_before(table)
        findings = check_versions(fresh_rows(table), layout, has_expired=horizon is not None)
        refuse_unsafe(table.config, findings)
        if not (force or last_date in state.days):
            require_no_future([last_date], today(table.config.time_zone) + ONE_DAY)
        new_dates = _dates_to_record(state, first_date(table, layout, last_date), last_date, dates)
        _refuse_wrongly_derived(table.config, findings)
        if not state.seq:
            require_origin_of_starts(layout.pack_versions(table.rows()).where(layout.is_sound), table.config)
        notes = [] if force or state.seq else stale_columns.require_none(table.rows(), layout, table.config)
        loaded = dict.fromkeys(new_dates, Day(layout.columns.lower_names, partial=False))
        entry = Entry(
            state.seq + 1,
            "adopt",
            loaded=loaded,
            dropped_from=last_date + ONE_DAY,
            expired_before=horizon,
            forced=force,
        )
        rows = partition_rows(table)
        if not dry_run:
            table.ledger.create()
            transaction.adopt(entry, rows)
    summary = f"{sum(rows.values()):,} versions in {len(rows):,} partitions, left where they are."
    return result_of(transaction, entry, dry_run, notes=[summary, *map(str, findings), *notes])


def require_origin_of_starts(versions: DataFrame, config: TableConfig) -> None:
    """Refuses starts with times of day, unless the configuration says where the new ones come from."""
    if config.validity.names_grain or config.updated_at or not config.validity.has_times:
        return
    for (start,) in versions.where("length(since) > 10").select("since").take(1):
        raise ConfigError(
            f"Versions start at times of day, such as {start[:19]} in {config.time_zone}, and new ones of "
            f"{config.table} would start at midnight. Nothing was changed. Name the column with each row's time in "
            "`updated_at`, or set validity.grain: `event` for the times of a log or of `run --at`, or `day` to accept "
            "midnight."
        )


def _dates_to_record(
    state: State, first: dt.date | None, last: dt.date, listed: Sequence[dt.date] | None
) -> list[dt.date]:
    """Lists the dates to adopt. Dates that the ledger knows keep their record."""
    if listed is None:
        known_until = max((day for day in state.days if day <= last), default=None)
        listed = list(days_between(known_until + ONE_DAY if known_until else first or last, last))
    elif any(day > last for day in listed):
        raise ConfigError(f"--dates lists {max(listed)}, which is after --last-date {last}.")
    return sorted({*listed, last} - state.days.keys())


def _refuse_wrongly_derived(config: TableConfig, findings: list[Finding]) -> None:
    faults = [str(finding) for finding in findings if finding.kind in _WRONGLY_DERIVED]
    if (key := config.derived.surrogate_key) and key.type not in SURROGATE_TYPES:
        faults.append(f"{key.name} is of type {key.type}, and new surrogate keys need a bigint or a string.")
    if faults:
        raise TableStateError(
            f"{config.table} cannot be adopted with these derived columns. {' '.join(faults)} Correct `derived` or, "
            f"to have them worked out anew, {refusals.conversion(config)}"
        )


def refuse_unsafe(config: TableConfig, findings: list[Finding]) -> None:
    validity = config.validity
    keys, table = ", ".join(map(sql.name, config.keys)), config.table
    start, end = validity.start.quoted, validity.end.quoted
    before = "<=" if validity.includes_end else "<"
    last = f"coalesce({end}, {validity.end.literal(validity.end.write(validity.open_end))})"
    listings = {
        "multiple_open": f"SELECT {keys}, count(*) FROM {table} WHERE {validity.is_open_sql(validity.end)} "
        f"GROUP BY {keys} HAVING count(*) > 1",
        "overlap": f"SELECT * FROM (SELECT {keys}, {start}, {end}, max({last}) OVER (PARTITION BY {keys} ORDER BY "
        f"{start}, {end} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS earlier_end FROM {table}) "
        f"WHERE {start} {before} earlier_end",
        "wrong_partition": f"SELECT DISTINCT {validity.partition.quoted}, {end} FROM {table}",
    }
    causes = [f"{finding} To list them: {listings[finding.kind]};" for finding in findings if finding.kind in _REFUSED]
    if causes:
        raise TableStateError("\n".join([f"{table} cannot be adopted until these are repaired.", *causes]))


def first_date(table: StoredTable, layout: Layout, last_date: dt.date) -> dt.date | None:
    """Finds the earliest start. It also checks that the configuration and `last_date` fit the data."""
    is_open, validity = layout.is_open, layout.validity
    open_end = validity.end.open_as.replace(NULL, "NULL") or validity.open_end
    first, last, broken_open, open_rows, rows, endless = (
        layout.pack_versions(table.rows())
        .select(
            F.min(F.when(layout.is_sound, validity.date_of("since"))),
            F.max(layout.last_change),
            F.count_if(is_open & ~layout.is_sound),
            F.count_if(is_open),
            F.count("*"),
            F.count_if(layout.has_no_end),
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
            f"No row of {table.config.table} ends on {open_end}, and {endless:,} end later or on no "
            "date. Correct validity.open_end or validity.format."
        )
    if endless and (validity.end.open_as or validity.has_times or not layout.partitioning.is_by_end_date):
        raise TableStateError(
            f"{open_rows:,} rows of {table.config.table} end on {open_end}, and {endless:,} end later or on no date. "
            "Readers may take those for open too, so give them one end. `zipper-spark verify CONFIG` has sample keys."
        )
    if validity.has_times and _ends_just_before_next(table, layout):
        raise TableStateError(
            f"The versions of {table.config.table} end a moment before the next ones start, as at 23:59:59. With times "
            "of day, an end must equal the next start. Make a view that adds that moment to each closed end, and "
            "copy it with `zipper-spark convert`."
        )
    if rows and not first:
        raise ConfigError(f"No version of {table.config.table} has dates that fit `validity`. Correct its format.")
    if last and to_date(last) > last_date:
        hint = "" if open_rows else " It has no open rows either: is validity.open_end right?"
        raise ConfigError(f"{table.config.table} has changes as late as {last}, after --last-date {last_date}.{hint}")
    return to_date(first) if first else None


def _ends_just_before_next(table: StoredTable, layout: Layout) -> bool:
    """Spots ends such as 23:59:59. Read as half-open, such a table would lose each changed key for the end of a day."""
    start = layout.validity.start
    assert isinstance(start, TimeColumn)
    sound = layout.pack_versions(table.rows()).where(layout.is_sound)
    pairs = sound.selectExpr(
        "since", f"lag(until) OVER (PARTITION BY {', '.join(layout.key)} ORDER BY since) AS before"
    )
    gap = f"unix_micros({start.instant_of('since')}) - unix_micros({start.instant_of('before')})"
    return bool(pairs.selectExpr(f"count_if({gap} BETWEEN 1 AND 1000000) > count_if(since = before)").collect()[0][0])
