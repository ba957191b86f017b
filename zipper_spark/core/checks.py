"""Finding faults in a history."""

from __future__ import annotations

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from zipper_spark.core.layout import IS_SOUND, Layout

MESSAGES = {
    "multiple_open": "Open rows beyond the first for their key",
    "overlap": "Versions that start before an earlier version of their key has ended",
    "end_before_start": "Versions that end before they start",
    "bad_date": "Versions with a date that does not parse, or that lies past the open end",
    "wrong_partition": "Versions whose partition is not their end date",
    "unmerged": "Versions equal to the one just before them (harmless)",
    "missing_from_table": "Keys that the source has on that date and the table lacks",
    "missing_from_source": "Keys that the table has on that date and the source lacks",
    "values_differ": "Keys whose tracked values differ from the source's",
    "only_in_ours": "Versions that the other table lacks",
    "only_in_theirs": "Versions that only the other table has",
}
WARNINGS = {"unmerged"}


def faulty_versions(versions: DataFrame, layout: Layout) -> DataFrame:
    """A row of (key columns, kind) for each fault of each version."""
    since, until, state = F.col("since"), F.col("until"), F.col("state")
    is_open, is_sound = F.expr(layout.is_open), F.expr(IS_SOUND)
    in_order = Window.partitionBy(*layout.key).orderBy("since", "until")
    earlier = in_order.rowsBetween(Window.unboundedPreceding, -1)

    is_past_open_end = (F.length(until) > len("yyyy-MM-dd")) | (until > layout.validity.open_end.isoformat())
    is_bad_date = since.isNull() | until.isNull() | is_past_open_end
    is_extra_open = is_open & (F.count_if(is_open).over(earlier) > 0)
    starts_too_early = is_sound & (since < F.max(F.when(is_sound, until)).over(earlier))
    is_in_its_partition = F.expr(layout.partitioning.value_sql("until")).eqNullSafe(F.col(layout.partition_slot))
    repeats_previous = (since == F.lag(until).over(in_order)) & (state == F.lag(state).over(in_order))
    faults = {
        "multiple_open": is_extra_open,
        "overlap": starts_too_early & ~is_extra_open,
        "end_before_start": (since >= until) & ~is_bad_date,
        "bad_date": is_bad_date,
        "wrong_partition": ~is_in_its_partition & ~is_bad_date,
        "unmerged": is_sound & repeats_previous,
    }

    with_state = versions.withColumn("state", F.expr(layout.fingerprint(layout.tracked)))
    kinds = F.array(*(F.when(applies, kind) for kind, applies in faults.items()))
    flagged = with_state.select(*layout.key_slots, kinds.alias("kinds"))
    return flagged.select(*layout.key_slots, F.explode("kinds").alias("kind")).where(F.col("kind").isNotNull())


def source_differences(state: DataFrame, source: DataFrame, layout: Layout, partial: bool) -> DataFrame:
    """(key columns, kind) where a day's state and its input disagree. It compares values, not fingerprints."""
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
