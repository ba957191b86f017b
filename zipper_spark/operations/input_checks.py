"""The reasons to refuse a load that show only once its changes are known."""

from __future__ import annotations

from collections.abc import Sequence

from zipper_spark.core import absent_fields, guards
from zipper_spark.errors import SchemaError
from zipper_spark.model.calendar import Calendar
from zipper_spark.model.table_config import TableConfig
from zipper_spark.planning.change_set import ChangeSet
from zipper_spark.planning.loading import Planned
from zipper_spark.planning.stored_versions import StoredVersions
from zipper_spark.results import describe_keys
from zipper_spark.sources.delivery import Delivery


def require_plausible(
    planned: Planned, stored: StoredVersions, config: TableConfig, force: bool, is_backfill: bool
) -> None:
    """Refuses for the earliest date with conflicting rows, or with a snapshot that looks like a broken export."""
    given, counts = planned.given, planned.changes.counts
    is_guarded = not (force or given.is_partial)
    suspects = [day for day in counts if is_guarded and guards.suspicion(day, config)]
    for day, conflict in given.conflicts.items():
        if not suspects or day <= suspects[0].date:
            raise conflict
    if not suspects:
        return
    samples = ""
    if len(counts) == 1 and suspects[0].keys_after and guards.deletes_too_many(suspects[0], config):
        deleted = stored.previous_state().join(given.rows, on=given.layout.key, how="left_anti")
        samples = f" For example: {describe_keys(given.layout.sample_keys(deleted))}."
    raise guards.refusal(suspects, config, is_backfill, samples)


def require_no_lost_values(
    deliveries: Sequence[Delivery], changes: ChangeSet, stored: StoredVersions, calendar: Calendar
) -> None:
    """Refuses if a field that no record has would turn stored values into NULL."""
    layout, absent = stored.layout, {}
    for delivery in deliveries:
        for day, names in delivery.absent.items():
            # A date that was accepted without a column may be run again without it.
            expected = calendar.loaded[day].columns if day in calendar.loaded else names
            if lacking := names & expected & layout.columns.without(layout.names_of(layout.retired)).lower_names:
                absent[day] = lacking
    if not absent or changes.input_rows is None:
        return
    windows = calendar.windows(layout.validity.open_end)
    if lost := absent_fields.first_lost_value(stored.rows, changes.input_rows, absent, windows, layout):
        raise SchemaError(
            f"No record of the input for {lost[0]} has the field {lost[1]!r}, so values that the table has would "
            "become NULL. Nothing was changed. Restore it, follow a new name with source.rename, list it under "
            "`retired`, or set `missing_columns: fill` to load NULLs."
        )
