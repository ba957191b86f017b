"""Dropping the loaded dates from one date on: a splice with no input."""

from __future__ import annotations

import datetime as dt

from zipper_spark.core import splice
from zipper_spark.core.layout import Layout
from zipper_spark.formats.interface import Store
from zipper_spark.ledger.entry import Entry
from zipper_spark.model import schema
from zipper_spark.model.calendar import Window
from zipper_spark.operations.edit import Edit, Versions
from zipper_spark.operations.outcome import conclude
from zipper_spark.results import RunResult


def rollback(store: Store, day: dt.date, dry_run: bool) -> RunResult:
    state = store.open(heal=not dry_run)
    if all(loaded < day for loaded in state.days):
        notes = [*store.notes, f"No date from {day} on is loaded."]
        return RunResult(store.config.table, "rollback", notes=notes, dry_run=dry_run)
    state = store.unfold(state)
    schema.require_known_options(state.columns, store.config)
    layout, windows = Layout(state.columns, store.config), [Window(day, store.validity.open_end)]
    versions = Versions(store, state, layout, day)
    keys = versions.scale.keep(splice.keys_changing_in(versions.all, windows, layout))
    edit = Edit(versions, None, windows, versions.scale.joinable(keys, keys.count()))
    entry = Entry(state.seq + 1, "rollback", dropped_from=day, partitions=edit.partitions)
    return conclude(store, state, entry, edit, dry_run)
