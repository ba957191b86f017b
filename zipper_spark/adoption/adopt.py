"""Taking over a table in place, or accepting it again after someone else has written to it."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace

from zipper_spark.adoption import stale_columns
from zipper_spark.core.layout import Layout
from zipper_spark.core.splice import IS_SOUND
from zipper_spark.errors import ConfigError, TableStateError
from zipper_spark.formats import placement
from zipper_spark.formats.interface import Store
from zipper_spark.ledger.entry import Entry
from zipper_spark.ledger.state import State
from zipper_spark.model import schema
from zipper_spark.model.calendar import Day
from zipper_spark.model.dates import ONE_DAY, days_between, to_date
from zipper_spark.operations.outcome import result_of
from zipper_spark.operations.verify import check_versions, partition_rows
from zipper_spark.results import Finding, RunResult
from zipper_spark.spark import sql

_REFUSED = ("multiple_open", "overlap", "wrong_partition")


def adopt(store: Store, last_date: dt.date, dates: Sequence[dt.date] | None, dry_run: bool) -> RunResult:
    config = store.config
    store.require_supported()
    placement.require_original_warehouse(store.spark, config)
    has_ledger = store.ledger.position() is not None
    state = store.unfold(store.open(heal=not dry_run, strict=False)) if has_ledger else State()
    if config.format == "hive" and not config.publish and not state.seq:
        raise ConfigError(
            "Adopting a Hive table needs `publish:` in the configuration. Use `repoint` if every reader goes through "
            "the metastore, and `overwrite` if any reads the table's directory."
        )
    columns = store.data_columns()
    schema.require_known_options(columns, config)
    layout = Layout(columns, config)
    findings = check_versions(store.fresh(), layout)
    _refuse_unsafe(store, findings)
    first = _first_date(store, layout, last_date)
    if dates is None:  # dates that the ledger knows keep their record
        known_until = max((day for day in state.days if day <= last_date), default=None)
        dates = list(days_between(known_until + ONE_DAY if known_until else first or last_date, last_date))
    elif any(day > last_date for day in dates):
        raise ConfigError(f"--dates lists {max(dates)}, which is after --last-date {last_date}.")
    loaded = {day: Day(schema.lower_names(columns), partial=False) for day in {*dates, last_date} - state.days.keys()}
    entry = Entry(state.seq + 1, "adopt", loaded=loaded, dropped_from=last_date + ONE_DAY)
    rows, warnings = partition_rows(store), _stale_column_warnings(store, layout)
    if not dry_run:
        store.ledger.create()
        store.adopt(state, entry, rows)
    notes = [f"{sum(rows.values()):,} versions in {len(rows):,} partitions, left where they are.", *map(str, findings)]
    return result_of(store, replace(state, days={}), entry, dry_run, notes=notes + warnings)


def _stale_column_warnings(store: Store, layout: Layout) -> list[str]:
    versions = layout.pack_versions(store.stored())
    kinds = dict.fromkeys(stale_columns.version_numbers(versions, layout), "a version number")
    kinds.update(dict.fromkeys(stale_columns.current_flags(versions, layout), "a current flag"))
    return [
        f"Warning: {name!r} looks like {kind}. It is treated as an ordinary column, so it will go stale as versions "
        f"close and open. Have readers use {store.validity.start.name} and {store.validity.end.name} instead."
        for name, kind in kinds.items()
    ]


def _refuse_unsafe(store: Store, findings: list[Finding]) -> None:
    config, validity = store.config, store.validity
    keys, table = ", ".join(map(sql.name, config.keys)), config.table
    start, end = validity.start.quoted, validity.end.quoted
    before = "<=" if validity.interval == "closed" else "<"
    listings = {
        "multiple_open": f"SELECT {keys}, count(*) FROM {table} WHERE {validity.in_partitions([validity.open_label])} "
        f"GROUP BY {keys} HAVING count(*) > 1",
        "overlap": f"SELECT * FROM (SELECT {keys}, {start}, {end}, max({end}) OVER (PARTITION BY {keys} ORDER BY "
        f"{start}, {end} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS earlier_end FROM {table}) "
        f"WHERE {start} {before} earlier_end",
        "wrong_partition": f"SELECT DISTINCT {validity.partition.quoted}, {end} FROM {table}",
    }
    refusals = [
        f"{finding} To list them: {listings[finding.kind]};" for finding in findings if finding.kind in _REFUSED
    ]
    if refusals:
        raise TableStateError("\n".join([f"{table} cannot be adopted until these are repaired.", *refusals]))


def _first_date(store: Store, layout: Layout, last_date: dt.date) -> dt.date | None:
    """The earliest start. It also checks that the configuration and `last_date` fit the data."""
    is_open = f"until = {store.validity.open_until}"
    first, last, broken_open, open_rows, rows, endless = (
        layout.pack_versions(store.stored())
        .selectExpr(
            f"min(if({IS_SOUND}, since, NULL))",
            f"max(if({IS_SOUND}, if({is_open}, since, until), NULL))",
            f"count_if({is_open} AND NOT {IS_SOUND})",
            f"count_if({is_open})",
            "count(*)",
            f"count_if(until IS NULL OR length(until) > 10 OR until > {store.validity.open_until})",
        )
        .collect()[0]
    )
    if broken_open:
        raise TableStateError(
            f"{broken_open:,} open rows of {store.config.table} have a start date that does not parse. Repair them, "
            "or correct validity.format. `zipper-spark verify CONFIG` gives sample keys."
        )
    if endless and not open_rows:
        raise ConfigError(
            f"No row of {store.config.table} ends on {store.validity.open_end}, and {endless:,} end later or on no "
            "date. Correct validity.open_end or validity.format."
        )
    if rows and not first:
        raise ConfigError(f"No version of {store.config.table} has dates that fit `validity`. Correct its format.")
    if last and to_date(last) > last_date:
        hint = "" if open_rows else " It has no open rows either: is validity.open_end right?"
        raise ConfigError(f"{store.config.table} has changes as late as {last}, after --last-date {last_date}.{hint}")
    return to_date(first) if first else None
