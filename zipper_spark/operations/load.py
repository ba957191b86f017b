"""Loading snapshots and change batches, for one date or many."""

from __future__ import annotations

import datetime as dt
import logging
from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.core import absent_fields, backfill, guards, splice
from zipper_spark.core import sets as diff
from zipper_spark.core.limits import require_within
from zipper_spark.errors import SchemaError, SourceError
from zipper_spark.formats.interface import Store
from zipper_spark.ledger.entry import Entry
from zipper_spark.model.calendar import Calendar, Window
from zipper_spark.model.dates import as_ranges, describe
from zipper_spark.model.schema import lower_names
from zipper_spark.model.table_config import ChangesConfig
from zipper_spark.operations.edit import Edit, Versions
from zipper_spark.operations.new_day import NewDay
from zipper_spark.operations.outcome import conclude
from zipper_spark.planning import scale as sizing
from zipper_spark.planning import two_reads as reads
from zipper_spark.planning.intake import DateRefusedError, Input, deduplicated, take_in
from zipper_spark.results import DayCounts, RunResult, describe_keys
from zipper_spark.sources.delivery import Delivery
from zipper_spark.spark import jvm

log = logging.getLogger(__name__)


class Load:
    def __init__(self, store: Store, operation: str, changes: ChangesConfig | None, force: bool, dry_run: bool) -> None:
        self.store, self.config = store, store.config
        self.operation, self.changes, self.force, self.dry_run = operation, changes, force, dry_run
        self.state = store.open(heal=not dry_run)
        if not self.state.columns:
            store.require_vacant_location()

    @property
    def is_partial(self) -> bool:
        """Each input builds on the day before."""
        return self.changes is not None or self.config.missing_keys == "keep"

    def unfold(self) -> None:
        self.state = self.store.unfold(self.state)

    def run(self, deliveries: Sequence[Delivery], keeps_snapshots: bool = False) -> RunResult:
        dates = [self.config.validity.business_date(day) for delivery in deliveries for day in delivery.dates]
        if any(loaded > min(dates) for loaded in self.state.days):
            self.unfold()
        calendar = Calendar(self.state.days, dates, keeps_snapshots)
        try:
            given, edit, counts = self._plan(deliveries, calendar)
        except DateRefusedError as refused:
            self._refuse_earlier_dates(deliveries, calendar, refused.day)
            raise refused.refusal from None
        self._note_suspicions(deliveries, calendar)
        columns = given.layout.columns
        entry = Entry(
            self.state.seq + 1,
            self.operation,
            loaded=given.days,
            counts=counts,
            partitions=edit.partitions if edit else {},
            added_columns=columns[len(self.state.columns) :] if self.state.columns else [],
            forced=self.force,
        )
        if not self.state.columns and not self.dry_run:
            self.store.create(columns)
        return conclude(self.store, self.state, entry, edit, self.dry_run)

    def _plan(
        self, deliveries: Sequence[Delivery], calendar: Calendar
    ) -> tuple[Input, Edit | NewDay | None, list[DayCounts]]:
        given = take_in(self.store.spark, deliveries, self.state.columns, calendar, self.config, self.changes)
        self.store.require_storable(given.layout.columns[len(self.state.columns) :])
        input_bytes = sum(jvm.input_bytes(delivery.rows) for delivery in deliveries if delivery.rows is not None)
        versions = Versions(self.store, self.state, given.layout, calendar.dates[0], input_bytes)
        if versions.scale.is_small:
            given = given.checkpointed(versions.scale)
        if given.is_events or self.config.latest_by:
            given = self._deduplicated(given, versions)
        edit: Edit | NewDay | None
        if given.is_events:
            edit = self._amend(versions, given.rows, calendar)
        elif len(calendar.dates) == 1:
            given, edit = self._one_snapshot(versions, given, calendar)
        else:
            given, edit = self._many_snapshots(versions, given, calendar)
        duplicates = {day: given.duplicates.get(day, 0) for day in calendar.dates}
        keys_before = versions.keys_on_the_eve()
        if edit is None:
            counts = [DayCounts(day, unchanged=keys_before, duplicates=extra) for day, extra in duplicates.items()]
        else:
            counts = edit.day_counts(duplicates, keys_before)
        self._check(given, counts, versions)
        if edit:
            require_within(edit.fetched.where("present"), self.store.value_limits(given.layout), given.layout)
            self._require_no_lost_values(deliveries, edit, versions, calendar)
        return given, edit, counts

    def _one_snapshot(self, versions: Versions, given: Input, calendar: Calendar) -> tuple[Input, Edit | NewDay | None]:
        """The daily path. A rerun or a correction also revisits the keys that the day's last input changed."""
        layout, windows = given.layout, calendar.windows(self.config.validity.open_end)
        snapshot, previous = diff.fingerprints(given.rows, layout), diff.fingerprints(versions.on_the_eve(), layout)
        if not versions.scale.is_small:
            snapshot, previous = diff.shuffled(snapshot, layout), diff.shuffled(previous, layout)
        sets = {"changed": diff.changed_set(snapshot, versions.scale.joinable(previous), layout)}
        if not given.is_partial:
            sets["deleted"] = diff.deleted_set(versions.scale.joinable(snapshot), previous, layout)
        if not given.is_unique:
            sets["repeated"] = diff.repeated_keys(snapshot, layout)
        if not versions.is_append:
            sets["revisited"] = splice.keys_changing_in(versions.all, windows, layout)
        keys, sizes = _materialized(sets, versions.scale)
        if sizes.get("repeated"):
            return self._one_snapshot(versions, self._deduplicated(given, versions), calendar)
        if not any(sizes.values()):
            return given, None
        affected = versions.scale.joinable(keys.selectExpr(*layout.key), sum(sizes.values()))
        changed = keys.where("kind = 'changed'").selectExpr("*", f"'{windows[0].first}' AS day")
        arrivals = given.rows
        if versions.count:
            arrivals = arrivals.join(versions.scale.joinable(changed, sizes["changed"]), layout.key, "left_semi")
        edit: Edit | NewDay
        if NewDay.suits(versions):
            edit = NewDay(versions, arrivals, affected, sizes.get("deleted", 0))
        else:
            marks = [f"'{windows[0].first}' AS day", f"'{windows[0].resume}' AS until"]
            incoming = arrivals.selectExpr(*layout.key, *layout.slots, *marks, "true AS present")
            if sizes.get("deleted"):
                deleted = keys.where("kind = 'deleted'")
                incoming = incoming.union(deleted.selectExpr(*layout.key, *layout.null_values, *marks, "false"))
            edit = Edit(versions, incoming, windows, affected)
        if not self._reads_agree(given, changed, edit):
            return self._one_snapshot(versions, given.checkpointed(versions.scale), calendar)
        return given, edit

    def _many_snapshots(self, versions: Versions, given: Input, calendar: Calendar) -> tuple[Input, Edit]:
        layout, dates, open_end = given.layout, calendar.dates, self.config.validity.open_end
        log.info("Comparing %d snapshots", len(dates))
        seen = versions.scale.keep(backfill.sightings(given.rows, dates, layout))
        if not given.is_unique and not backfill.repeated_keys(seen, layout).isEmpty():
            return self._many_snapshots(versions, self._deduplicated(given, versions), calendar)
        ends = [min(after, calendar.next_staying(day) or open_end) for day, after in zip(dates, [*dates[1:], open_end])]
        stretches = versions.scale.keep(backfill.stretches(seen, dates, ends, layout))
        count = stretches.count()
        log.info("Building history from %s stretches of unchanged rows", f"{count:,}")
        incoming = given.rows.join(versions.scale.joinable(stretches, count), [*layout.key, "day"], "inner")
        if given.is_partial:
            edit = self._amend(versions, versions.scale.keep(incoming.drop("until")), calendar)
        else:
            edit = Edit(versions, incoming, calendar.windows(open_end), affected=None)
        if not self._reads_agree(given, stretches, edit):
            return self._many_snapshots(versions, given.checkpointed(versions.scale), calendar)
        return given, edit

    def _amend(self, versions: Versions, rows: DataFrame, calendar: Calendar) -> Edit:
        """Apply rows that each hold until further notice, or until a snapshot that stays."""
        layout, windows = versions.layout, calendar.windows(self.config.validity.open_end)
        sets = {"changed": rows.selectExpr(*layout.key)}
        if not versions.is_append:
            # Each date's counts build on the last, so they need the keys that change between the windows too.
            span = Window(windows[0].first, windows[-1].resume)
            sets["revisited"] = splice.keys_changing_in(versions.all, [span], layout)
        keys, sizes = _materialized(sets, versions.scale)
        until = " ".join(f"WHEN day < '{window.resume}' THEN '{window.resume}'" for window in windows)
        incoming = rows.selectExpr("*", f"CASE {until} END AS until")
        return Edit(versions, incoming, windows, versions.scale.joinable(keys.drop("kind"), sum(sizes.values())))

    def _reads_agree(self, given: Input, compared: DataFrame, edit: Edit | NewDay) -> bool:
        """A large input is read twice: for all its fingerprints, and then for the rows that changed."""
        if given.is_checkpointed:
            return True
        first = reads.digest_of_fingerprints(compared, given.layout)
        second = reads.digest_of_rows(edit.fetched.where("present"), given.layout)
        if not first.has_keys_of(second):
            raise SourceError(
                "The source gave different rows on two reads. Nothing was changed. Wait until it is complete, and "
                "keep random values and unordered limits out of its query."
            )
        if first != second:  # as with current_timestamp() in a query
            self.store.notes.append("The source gave different values on two reads. A third read alone was loaded.")
        return first == second

    def _require_no_lost_values(
        self, deliveries: Sequence[Delivery], edit: Edit | NewDay, versions: Versions, calendar: Calendar
    ) -> None:
        absent = {}
        for delivery in deliveries:
            for day, names in delivery.absent.items():
                # A date that was accepted without a column may be run again without it.
                expected = calendar.loaded[day].columns if day in calendar.loaded else names
                if lacking := names & expected & lower_names(versions.layout.columns):
                    absent[day] = lacking
        if not absent or self.config.missing_columns == "fill":
            return
        windows = calendar.windows(self.config.validity.open_end)
        if lost := absent_fields.first_lost_value(versions.all, edit.fetched, absent, windows, versions.layout):
            raise SchemaError(
                f"No record of the input for {lost[0]} has the field {lost[1]!r}, so values that the table has would "
                "become NULL. Nothing was changed. Restore it, or set `missing_columns: fill` to load NULLs."
            )

    def _note_suspicions(self, deliveries: Sequence[Delivery], calendar: Calendar) -> None:
        notes = self.store.notes
        for delivery in deliveries:
            notes += delivery.notes
            for name in sorted(set().union(*delivery.absent.values())):
                days = describe(as_ranges(day for day, names in delivery.absent.items() if name in names))
                notes.append(f"No record for {days} has the field {name!r}, so it is NULL.")
        replaced = [day for day in calendar.dates if day in calendar.loaded and not calendar.loaded[day].partial]
        if self.is_partial and replaced:
            notes.append(f"The whole state of {describe(as_ranges(replaced))} is replaced by that date's batch.")

    def _deduplicated(self, given: Input, versions: Versions) -> Input:
        unique = deduplicated(given, self.config, versions.scale)
        if min(given.days) in unique.conflicts:
            raise unique.conflicts[min(given.days)]
        return unique

    def _check(self, given: Input, counts: list[DayCounts], versions: Versions) -> None:
        """Refuses for the fault on the earliest date."""
        is_guarded = not (self.force or given.is_partial)
        suspects = [day for day in counts if is_guarded and guards.suspicion(day, self.config)]
        for day, conflict in given.conflicts.items():
            if not suspects or day <= suspects[0].date:
                raise conflict
        if not suspects:
            return
        samples = ""
        if len(counts) == 1 and suspects[0].keys_after:
            deleted = versions.on_the_eve().join(given.rows, given.layout.key, "left_anti")
            samples = f" For example: {describe_keys(given.layout.sample_keys(deleted))}."
        raise guards.refusal(suspects, self.config, self.operation == "backfill", samples)

    def _refuse_earlier_dates(self, deliveries: Sequence[Delivery], calendar: Calendar, refused: dt.date) -> None:
        """A backfill among loaded dates fails as loading its dates in turn would: for its earliest fault."""
        windows = [window for window in calendar.windows(self.config.validity.open_end) if window.resume < refused]
        if not windows:
            return
        earlier = [day for day in calendar.dates if day < windows[-1].resume]
        cut = [_only(delivery, set(earlier)) for delivery in deliveries if delivery.dates[0] <= earlier[-1]]
        self._plan(cut, Calendar(self.state.days, earlier, calendar.keeps_snapshots))


def _only(delivery: Delivery, dates: set[dt.date]) -> Delivery:
    kept = [day for day in delivery.dates if day in dates]
    if delivery.rows is None or len(kept) == len(delivery.dates):
        return delivery
    return replace(delivery, rows=delivery.rows.where(F.col(delivery.date_column) <= str(kept[-1])), dates=kept)


def _materialized(sets: dict[str, DataFrame], scale: sizing.Scale) -> tuple[DataFrame, dict[str, int]]:
    """Several sets of keys in one job, as one frame with their `kind`, and their sizes."""
    first, *others = (keys.selectExpr("*", f"'{kind}' AS kind") for kind, keys in sets.items())
    for other in others:
        first = first.unionByName(other, allowMissingColumns=True)
    keys = scale.keep(first)
    sizes = keys.selectExpr(*(f"count_if(kind = '{kind}')" for kind in sets)).collect()[0]
    return keys, dict(zip(sets, sizes))
