"""Copying a history into a new table of another shape, format or types."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import reduce

from pyspark.sql import DataFrame

from zipper_spark.adoption import adopt
from zipper_spark.errors import ConfigError, GuardError, SchemaError, TableStateError
from zipper_spark.history import conversion
from zipper_spark.history.change_set import ChangeSet
from zipper_spark.history.erased_keys import ErasedKeys, keeps_hash
from zipper_spark.history.guards import require_no_future
from zipper_spark.history.layout import Layout, layout_of
from zipper_spark.history.limits import require_within
from zipper_spark.history.scale import Scale
from zipper_spark.history.stored_versions import StoredVersions
from zipper_spark.history.tally import Turnover
from zipper_spark.model.calendar import Day
from zipper_spark.model.data_types import with_type
from zipper_spark.model.dates import ONE_DAY, days_between
from zipper_spark.model.instants import today
from zipper_spark.model.names import suggestion
from zipper_spark.model.schema import Schema
from zipper_spark.model.timing import Timing
from zipper_spark.operations.commit import commit, result_of
from zipper_spark.operations.held import held_events, held_keys
from zipper_spark.operations.verify import check_versions
from zipper_spark.results import RunResult, describe_keys
from zipper_spark.storage import reading
from zipper_spark.storage.interface import StoredTable, Use
from zipper_spark.storage.ledger.entry import Entry, Erasure, Kind, SideRows
from zipper_spark.storage.opening import begin
from zipper_spark.storage.reading import data_columns, fresh_rows
from zipper_spark.storage.side_rows import SideRowStore


def convert(
    old: StoredTable, new: StoredTable, last_date: dt.date | None, types: Mapping[str, str], force: bool, dry_run: bool
) -> RunResult:
    """Copies a history. The old table is only read. Run again, it only checks the copy."""
    _require_compatible(old, new)
    old.check(Use.READ)
    old_layout = layout_of(data_columns(old), old.config)
    adopt.refuse_unsafe(
        old.config, [f for f in check_versions(fresh_rows(old), old_layout) if f.kind != "wrong_partition"]
    )
    if last_date and not force:
        require_no_future([last_date], today(old.config.time_zone) + ONE_DAY)
    entry, erased = _first_entry(old, old_layout, last_date, dry_run)
    if not new.config.validity.has_times:
        entry = replace(entry, loaded={date: _without_times(day) for date, day in entry.loaded.items()})
    has_expired = entry.expired_before is not None
    new.inherit_storage(old)
    new.config = replace(new.config, derived=conversion.derived_for(new.config, old.rows().schema, new.exists()))

    with begin(new, heal=not dry_run, needs_ledger=False) as transaction:
        state = transaction.state
        if state.last and (state.last.operation != "convert" or dict(state.last.loaded) != entry.loaded):
            raise TableStateError(f"{new.config.table} has a history of its own. Choose another `table`, or drop it.")
        layout = layout_of(_columns(old_layout, new, types), new.config)
        if erased:
            _require_same_hashes(old_layout, layout)
        versions, notes = _versions(old, old_layout, layout, force, has_expired)
        if state.last:
            result = result_of(transaction, state.last, dry_run, ["The copy was made before."])
        else:
            _require_empty(new, layout)
            if not old.ledger.last_seq():
                adopt.require_origin_of_starts(versions, new.config)
            if limits := new.value_limits(layout):
                require_within(versions.selectExpr("*", "left(since, 10) AS day"), limits, layout)
            if not dry_run:
                new.create(layout.columns)
            if entry.erasure and erased and not dry_run:
                new.ledger.write_side_rows(entry.erasure.name, erased.hashes)
            has_bad_rows = any(day.bad_rows for day in entry.loaded.values())
            if not dry_run and (has_bad_rows or any(batch.bad_rows for batch in entry.batches.values())):
                entry = replace(
                    entry, side_rows=list(_copied_bad_rows(old, old_layout, SideRowStore(new.ledger, layout)))
                )
            stored = reading.versions_in(transaction, state, layout, labels=[])
            entry = replace(entry, forced=force)
            result = commit(transaction, entry, _copying(stored, versions), stored, dry_run)
    if not dry_run:
        notes.append(_checked(new, layout, versions, has_expired))
    return replace(result, notes=[*result.notes, *notes])


def _require_compatible(old: StoredTable, new: StoredTable) -> None:
    before, after = old.config, new.config
    if before.table.lower() == after.table.lower():
        raise ConfigError(f"Both configurations name {before.table}. Give the new one another `table`.")
    if sorted(map(str.lower, before.keys)) != sorted(map(str.lower, after.keys)):
        raise ConfigError("The two configurations must have the same `keys`.")
    if before.validity.has_times and after.time_zone not in ("", before.time_zone):
        raise ConfigError("The two configurations must have the same `time_zone`, or the loaded dates would shift.")


def _first_entry(
    old: StoredTable, layout: Layout, last_date: dt.date | None, dry_run: bool
) -> tuple[Entry, ErasedKeys | None]:
    """Gives the copy's first entry, with all that the old ledger knows of the loaded dates, and of erased keys."""
    if (position := old.ledger.position()) and position.seq:
        with begin(old, heal=not dry_run) as transaction:
            state, erased = transaction.whole_state, transaction.erased_keys()
        if last_date not in (None, max(state.days, default=None)):
            raise ConfigError(f"The ledger of {old.config.table} does not end on {last_date}. Leave --last-date out.")
        horizon, erasure = state.head.expired_before, state.head.erasure
        return Entry(
            1,
            "convert",
            loaded={date: day._replace(bad_rows=min(day.bad_rows, 1)) for date, day in state.days.items()},
            batches={date: replace(batch, bad_rows=min(batch.bad_rows, 1)) for date, batch in state.batches.items()},
            adopted=state.adopted,
            taken_over=state.taken_over - state.adopted,
            expired_before=horizon,
            erasure=erasure and Erasure.new(erasure.salt, erasure.until),
        ), erased
    if last_date is None:
        raise TableStateError(
            f"{old.config.table} has no ledger of runs, so name the last date that was loaded into it: "
            "`zipper-spark convert CONFIG new.yaml --last-date D`."
        )
    dates = frozenset(days_between(adopt.first_date(old, layout, last_date) or last_date, last_date))
    return Entry(
        1, "convert", loaded=dict.fromkeys(sorted(dates), Day(layout.columns.lower_names, False)), adopted=dates
    ), None


def _without_times(day: Day) -> Day:
    """Gives a date of a copy that has dates only. The keys that a later snapshot held have a state of that date."""
    return day._replace(timing=Timing(), bad_rows=0 if day.timing.has_several else day.bad_rows)


def _copied_bad_rows(old: StoredTable, layout: Layout, store: SideRowStore) -> Iterator[SideRows]:
    """Copies the held keys and the rejects that are in force, as those of the copy's first run."""
    with begin(old, heal=False) as transaction:
        state, into = transaction.whole_state, store.layout
        held = [
            held_keys(transaction, state.days, layout, into),
            held_events(transaction, state, {*state.days, *state.batches}, layout, into),
        ]
        rejects = SideRowStore(old.ledger, layout).rejects(state, old.config.keep_days, into)
    for kind, frames in ((Kind.HELD, held), (Kind.REJECTS, [rejects])):
        if found := [frame for frame in frames if frame is not None]:
            rows = reduce(DataFrame.unionByName, found)
            if dates := [dt.date.fromisoformat(day) for (day,) in rows.select("day").distinct().collect()]:
                yield store.write(kind, 1, rows, dates)


def _columns(old: Layout, new: StoredTable, types: Mapping[str, str]) -> Schema:
    """Gives the copy's data columns.

    A column that the new table derives is no data there. A table that exists has chosen the types itself.
    """
    columns = old.columns.without(column.name for column in new.config.derived.columns)
    for name in filter(new.config.is_managed, columns.names):
        raise ConfigError(f"{name!r} is a data column, so the new table needs another name under `validity`.")
    for name in types:
        if not columns.has(name):
            raise ConfigError(f"--type names {name!r}, which is no data column. {suggestion(name, columns.names)}")
    columns = columns.updated(with_type(columns[name], type_) for name, type_ in types.items())
    if not new.exists():
        return columns
    if lacking := columns.without(data_columns(new).names):
        raise SchemaError(f"{new.config.table} exists, and lacks the columns {', '.join(lacking.names)}.")
    return data_columns(new)


def _require_same_hashes(old: Layout, new: Layout) -> None:
    for key in old.names_of(old.key_slots):
        if not keeps_hash(old.columns[key].dataType, new.columns[key].dataType):
            raise SchemaError(
                f"With another kind of type for the key {key!r}, the copy could not tell the keys that `forget` has "
                "erased. Nothing was changed. Keep its type."
            )


def _require_empty(new: StoredTable, layout: Layout) -> None:
    if not new.exists():
        new.config.validity.require_plain_open_end()
        new.check(Use.CREATE)
        new.check_columns(added=layout.columns, widened=Schema())
    elif not fresh_rows(new).isEmpty():
        raise TableStateError(f"{new.config.table} has rows already. Choose another `table`, or drop it.")


def _versions(
    old: StoredTable, before: Layout, after: Layout, force: bool, has_expired: bool
) -> tuple[DataFrame, list[str]]:
    """Gives the old versions in the new table's working form, with the notes on those that are left out."""
    rows = conversion.without_padding(fresh_rows(old), after)
    for name, type_, value in conversion.misfits(rows, after).take(1):
        raise SchemaError(f"{name} has the value {value!r}, which {type_} cannot hold exactly. Nothing was changed.")
    translated = Scale().checkpoint(conversion.translated(rows, before, after))
    lost, notes = translated.where("NOT is_kept"), []
    if count := lost.count():
        notes.append(
            f"{count:,} version(s) hold at no time that the new table can tell, or have a date that does not parse. "
            f"For example: {describe_keys(after.sample_keys(lost))}."
        )
        if not force:
            raise GuardError(f"{notes[0]} Nothing was changed. Pass --force to leave them out.")
    return Scale().checkpoint(conversion.with_carried_values(translated.where("is_kept"), after, has_expired)), notes


def _checked(new: StoredTable, layout: Layout, expected: DataFrame, has_expired: bool) -> str:
    stored = fresh_rows(new)
    differing = layout.sample_keys(conversion.differing(layout.pack_versions(stored), expected, layout))
    faults = [str(finding) for finding in check_versions(stored, layout, has_expired) if finding.is_fault]
    if differing or faults:
        cause = f"It differs for {describe_keys(differing)}." if differing else " ".join(faults)
        raise TableStateError(
            f"{new.config.table} is not a true copy. {cause} Stop whatever writes to the old table, drop the new "
            f"one and {new.config.ledger}, and convert again."
        )
    return f"All {stored.count():,} versions were read back from the copy, and are equal. The old table is unchanged."


def _copying(stored: StoredVersions, versions: DataFrame) -> ChangeSet:
    """Gives the change that puts the versions into an empty table."""
    ends = versions.groupBy(stored.layout.validity.date_of("until")).count().collect()
    turnover = {dt.date.fromisoformat(date): Turnover(0, count) for date, count in ends}
    return ChangeSet(stored.layout, added=versions, turnover=turnover)
