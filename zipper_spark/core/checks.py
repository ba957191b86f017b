"""Finding faults in a history."""

from __future__ import annotations

from pyspark.sql import DataFrame

from zipper_spark.core.layout import Layout
from zipper_spark.core.splice import IS_SOUND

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
    validity = layout.validity
    is_open = f"until = {validity.open_until}"
    narrow = versions.selectExpr(
        *layout.key,
        *layout.key_slots,
        "since",
        "until",
        f"{IS_SOUND} AS is_sound",
        f"{layout.fingerprint(layout.tracked)} AS state",
        f"NOT {validity.stored_sql('since', 'until')[-1]} <=> {layout.validity_slots[-1]} AS is_misplaced",
    )
    ordered = f"PARTITION BY {', '.join(layout.key)} ORDER BY since, until"
    earlier = f"OVER ({ordered} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"
    is_extra_open = f"{is_open} AND count_if({is_open}) {earlier} > 0"
    is_bad_date = f"since IS NULL OR until IS NULL OR length(until) > 10 OR until > {validity.open_until}"
    tests = {
        "multiple_open": is_extra_open,
        "overlap": f"is_sound AND since < max(if(is_sound, until, NULL)) {earlier} AND NOT ({is_extra_open})",
        "end_before_start": f"since >= until AND NOT ({is_bad_date})",
        "bad_date": is_bad_date,
        "wrong_partition": f"is_misplaced AND NOT ({is_bad_date})",
        "unmerged": f"is_sound AND since = lag(until) OVER ({ordered}) AND state = lag(state) OVER ({ordered})",
    }
    kinds = ", ".join(f"if({test}, '{kind}', NULL)" for kind, test in tests.items())
    flagged = narrow.selectExpr(*layout.key_slots, f"array({kinds}) AS kinds")
    return flagged.selectExpr(*layout.key_slots, "explode(kinds) AS kind").where("kind IS NOT NULL")


def source_differences(state: DataFrame, source: DataFrame, layout: Layout, partial: bool) -> DataFrame:
    """(key columns, kind) where a day's state and its input disagree. It compares values, not fingerprints."""
    key, values = f"struct({', '.join(layout.key_slots)})", layout.comparable(layout.tracked)
    ours = state.selectExpr(*layout.key, f"{key} AS our_key", f"{values} AS ours")
    theirs = source.selectExpr(*layout.key, f"{key} AS their_key", f"if(present, {values}, NULL) AS theirs")
    kind = "if(ours IS NULL, 'missing_from_table', if(theirs IS NULL, 'missing_from_source', 'values_differ'))"
    differing = ours.join(theirs, layout.key, "right" if partial else "full").where("NOT ours <=> theirs")
    return differing.selectExpr("coalesce(our_key, their_key) AS key", f"{kind} AS kind").selectExpr("key.*", "kind")
