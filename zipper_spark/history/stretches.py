"""Many snapshots in one pass: finding the stretches of dates over which a key's row stays the same."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.history.layout import Layout
from zipper_spark.spark import sql

_BITS = 62


def dates_of_rows(rows: DataFrame, dates: Sequence[dt.date], layout: Layout) -> DataFrame:
    """Gives, for each key and fingerprint, the dates that had it, as the bits of `seen`, 62 dates to a `word`.

    It takes `sets.fingerprints`, with `day`.
    Most rows repeat the day before's, so they collapse here, before any shuffle or sort.
    """
    positions = {day.isoformat(): str(position) for position, day in enumerate(dates)}
    bits = sql.lookup(rows.sparkSession, positions, "day", "position").selectExpr(
        "day",
        f"CAST(CAST(position AS int) DIV {_BITS} AS int) AS word",
        f"shiftleft(1L, CAST(position AS int) % {_BITS}) AS bit",
    )
    numbered = rows.join(bits, on="day", how="inner")
    per_row = numbered.groupBy(*layout.key, "fingerprint", "word")
    return per_row.agg(F.bit_or("bit").alias("seen"), F.count("*").alias("rows"))


def repeated_keys(seen: DataFrame, layout: Layout) -> DataFrame:
    """Finds the keys that have more rows than dates."""
    is_repeated = F.sum("rows") > F.bit_count(F.bit_or("seen"))
    per_key = seen.groupBy(*layout.key, "word").agg(is_repeated.alias("is_repeated"))
    return per_key.where("is_repeated").select(*layout.key)


def stretches(seen: DataFrame, dates: Sequence[dt.date], ends: Sequence[dt.date], layout: Layout) -> DataFrame:
    """Gives (key, fingerprint, day, until) for each unbroken run of bits.

    `ends[i]` is the loaded date after `dates[i]`. A run also stops at the end of a word, and before a date that stays
    loaded. The splice joins the parts.
    """
    stops = [0] * (len(dates) // _BITS + 1)
    for position, (end, following) in enumerate(zip(ends, [*dates[1:], None])):
        if end != following:
            stops[position // _BITS] |= 1 << position % _BITS

    def pick(days: Sequence[dt.date], mask: str) -> str:
        # The digits before the nth 1 give that bit's position. Unlike a lambda over the bits, Spark can compile it.
        bit = f"length(substring_index(reverse(bin({mask})), '1', nth))"
        return f"split('{','.join(map(str, days))}', ',')[word * {_BITS} + {bit}]"

    goes_on = f"seen & shiftright(seen, 1) & ~array({', '.join(f'{stop}L' for stop in stops)})[word]"
    edges = seen.selectExpr(
        *layout.key,
        "fingerprint",
        "word",
        f"seen & ~shiftleft({goes_on}, 1) AS firsts",
        f"seen & ~({goes_on}) AS lasts",
    )
    runs = edges.selectExpr("*", "explode(sequence(1, bit_count(firsts))) AS nth")
    return runs.selectExpr(
        *layout.key, "fingerprint", f"{pick(dates, 'firsts')} AS day", f"{pick(ends, 'lasts')} AS until"
    )
