"""The versions that a run replaces, the table as an earlier run left it, and the keys that differ from then."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from zipper_spark.history.layout import Layout
from zipper_spark.history.scale import Scale
from zipper_spark.spark import sql


def replaced(removed: DataFrame, added: DataFrame, layout: Layout, scale: Scale) -> DataFrame:
    """Gives the versions with `is_added`, but for those that the run gives back as they were."""
    identity = [*layout.key, "since", "until", *layout.carried]
    old, new = (
        versions.select(*identity, *layout.slots, F.lit(is_added).alias("is_added"))
        for versions, is_added in ((removed, False), (added, True))
    )
    twins = Window.partitionBy(*identity, layout.fingerprint(layout.slots))
    is_one_sided = F.min("is_added").over(twins) == F.max("is_added").over(twins)
    return scale.fit(old.unionByName(new)).withColumn("is_one_sided", is_one_sided).where("is_one_sided")


def retraced(
    versions: DataFrame, cut: dt.date, records: DataFrame | None, cuts: Mapping[int, dt.date], layout: Layout
) -> DataFrame:
    """Takes today's stored versions back. `records` are what `replaced` gave, in the stored form and with their `run`.

    A version is known by its key and its start. The earliest run that has touched it tells what it was before.
    """
    columns = [*layout.key, *layout.slots, *layout.managed_slots, "since", "until"]
    versions = versions.select(*columns, F.lit(str(cut)).alias("cut"))
    if records is not None:
        in_turn = Window.partitionBy(*layout.key, "since").orderBy("run", "is_added")
        earliest = records.withColumn("turn", F.row_number().over(in_turn)).where("turn = 1 AND NOT is_added")
        own_cut = F.expr("CASE run " + " ".join(f"WHEN {run} THEN '{day}'" for run, day in cuts.items()) + " END")
        is_touched = layout.same_key("now", "record") & F.expr("now.since = record.since AND now.since < now.until")
        untouched = versions.alias("now").join(records.alias("record"), is_touched, "left_anti")
        versions = untouched.unionByName(earliest.select(*columns, own_cut.alias("cut")))
    return _cut(versions, layout)


def _cut(versions: DataFrame, layout: Layout) -> DataFrame:
    """Takes back all that happened after each version's `cut`. No run has touched those that are not sound."""
    validity, is_ours = layout.validity, layout.is_sound & ~layout.has_no_end
    begun = versions.where(~is_ours | (validity.date_of("since") <= F.col("cut")))
    reopens = is_ours & ~layout.is_open & (validity.date_of("until") > F.col("cut"))
    until = F.when(reopens, str(validity.open_end)).otherwise(F.col("until"))
    managed = (f"if(reopens, {value}, {slot}) AS {slot}" for slot, value in layout.managed_values.items())
    return begun.withColumns({"reopens": reopens, "until": until}).selectExpr(
        *layout.key, *layout.slots, *managed, "since", "until"
    )


def differing_keys(
    before: DataFrame, after: DataFrame, first: dt.date, erased: DataFrame | None, layout: Layout
) -> DataFrame:
    """Gives the key columns, with the `first` and `last` date on which each reads differently, from `first` on.

    The `erased` keys do so on every date.
    """
    key, open_until = [*layout.key, *layout.key_slots], layout.validity.open_until
    both = before.unionByName(after).where(layout.is_sound & ~layout.has_no_end & (F.col("until") > str(first)))
    values = F.xxhash64(layout.fingerprint(layout.slots), *layout.carried).alias("values")
    edges = both.select(*key, values, F.expr(f"explode(array(greatest(since, '{first}'), until)) AS moment"))
    # What starts or ends on both sides cancels out, so a moment remains only if the two part or meet there.
    moments = edges.groupBy(*key, "moment").agg(F.bit_xor("values").alias("difference")).where("difference != 0")
    moments = moments.drop("difference")
    if erased is not None:
        moments = moments.unionByName(
            erased.selectExpr(*key, f"explode(array('{dt.date.min}', {open_until})) AS moment")
        )
    spans = moments.groupBy(*key).agg(F.min("moment").alias("since"), F.max("moment").alias("until"))
    first_name, last_name = (sql.unused_name(name, layout.names_of(layout.key_slots)) for name in ("first", "last"))
    last = "date_sub(date(left(until, 10)), int(length(until) = 10))"
    return layout.unpack_keys(
        spans, f"date(left(since, 10)) AS {first_name}", f"if(until = {open_until}, NULL, {last}) AS {last_name}"
    )
