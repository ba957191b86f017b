"""Finding faults in a history."""

from __future__ import annotations

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from zipper_spark.history.layout import Layout
from zipper_spark.model.managed_column import ManagedColumn

MESSAGES = {
    "multiple_open": "Open rows beyond the first for their key",
    "overlap": "Versions that start before an earlier version of their key has ended",
    "end_before_start": "Versions that end before they start",
    "bad_date": "Versions with a date that does not parse, or that lies past the open end",
    "wrong_partition": "Versions whose partition is not their end date",
    "wrong_flag": "Versions whose current flag disagrees with their end",
    "wrong_version": "Versions whose number does not follow that of the version before",
    "wrong_surrogate_key": "Versions whose surrogate key is NULL, or is another version's too",
    "unmerged": "Versions equal to the one just before them (harmless)",
    "missing_from_table": "Keys that the source has on that date and the table lacks",
    "missing_from_source": "Keys that the table has on that date and the source lacks",
    "values_differ": "Keys whose tracked values differ from the source's",
    "only_in_ours": "Versions that the other table lacks",
    "only_in_theirs": "Versions that only the other table has",
}
WARNINGS = {"unmerged"}


def faulty_versions(versions: DataFrame, layout: Layout, has_expired: bool = False) -> DataFrame:
    """Gives a row of (key columns, kind) for each fault of each version."""
    since, until, state = F.col("since"), F.col("until"), F.col("state")
    is_open, is_sound = layout.is_open, layout.is_sound
    in_order = Window.partitionBy(*layout.key).orderBy("since", "until")
    earlier = in_order.rowsBetween(Window.unboundedPreceding, -1)

    is_bad_date = since.isNull() | layout.has_no_end
    is_extra_open = is_open & (F.count_if(is_open).over(earlier) > 0)
    starts_too_early = is_sound & (since < F.max(F.when(is_sound, until)).over(earlier))
    is_in_its_partition = F.lit(True) if not layout.validity.copies else _is_right(layout.validity.partition, layout)
    repeats_previous = (since == F.lag(until).over(in_order)) & (state == F.lag(state).over(in_order))
    faults = {
        "multiple_open": is_extra_open,
        "overlap": starts_too_early & ~is_extra_open,
        "end_before_start": (since >= until) & ~is_bad_date,
        "bad_date": is_bad_date,
        "wrong_partition": ~is_bad_date & ~is_in_its_partition,
        **_derived_faults(layout, has_expired),
        "unmerged": is_sound & repeats_previous,
    }

    with_state = versions.withColumn("state", layout.fingerprint(layout.tracked))
    kinds = F.array(*(F.when(applies, kind) for kind, applies in faults.items()))
    flagged = with_state.select(*layout.key_slots, kinds.alias("kinds"))
    return flagged.select(*layout.key_slots, F.explode("kinds").alias("kind")).where(F.col("kind").isNotNull())


def _derived_faults(layout: Layout, has_expired: bool) -> dict[str, Column]:
    derived, faults = layout.derived, {}
    if derived.current:
        faults["wrong_flag"] = ~_is_right(derived.current, layout)
    if derived.version:
        number = F.col(layout.slot_of(derived.version))
        before = F.lag(number).over(Window.partitionBy(*layout.key, layout.is_sound).orderBy("since"))
        expected = F.coalesce(before.cast("bigint") + 1, number if has_expired else F.lit(derived.version.first))
        faults["wrong_version"] = layout.is_sound & (number.isNull() | (number != expected))
    if derived.surrogate_key:
        key = F.col(layout.slot_of(derived.surrogate_key))
        faults["wrong_surrogate_key"] = key.isNull() | (F.count("*").over(Window.partitionBy(key)) > 1)
    return faults


def _is_right(column: ManagedColumn, layout: Layout) -> Column:
    slot = layout.slot_of(column)
    return F.col(slot).eqNullSafe(F.expr(layout.managed_values[slot]))


def source_differences(state: DataFrame, source: DataFrame, layout: Layout, partial: bool) -> DataFrame:
    """Finds (key columns, kind) where a day's state and its input disagree. It compares values, not fingerprints."""
    key, values = F.struct(*layout.key_slots), F.expr(layout.comparable(layout.tracked))
    in_table = state.select(*layout.key, "day", key.alias("our_key"), values.alias("ours"))
    in_source = source.select(
        *layout.key, "day", key.alias("their_key"), F.when(F.col("present"), values).alias("theirs")
    )
    pairs = in_table.join(in_source, on=[*layout.key, "day"], how="right" if partial else "full")

    ours, theirs, either_key = F.col("ours"), F.col("theirs"), F.coalesce("our_key", "their_key")
    kind = F.when(ours.isNull(), "missing_from_table").when(theirs.isNull(), "missing_from_source")
    return pairs.where(~ours.eqNullSafe(theirs)).select(
        *(either_key[slot].alias(slot) for slot in layout.key_slots), kind.otherwise("values_differ").alias("kind")
    )
