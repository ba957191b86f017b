"""The positions of a log without event times, which fall back after a replayed topic or on a new server.

A batch's highest rank is kept in the ledger as text, and compared with the next batch's lowest.
"""

from __future__ import annotations

import json
import re
from decimal import Decimal

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.history.layout import Layout
from zipper_spark.spark import sql


def position(rank: str, kinds: str) -> str:
    """Encodes a rank for the ledger. `kinds` says how the rank's text columns were ordered."""
    return f"{kinds} {rank}"


def falls_back(lowest: str, highest_before: str) -> bool:
    """Tells whether a position is lower than an earlier one. It is false if the two cannot be compared."""
    if not (lowest and highest_before):
        return False
    (kinds, terms), (kinds_before, terms_before) = _parts(lowest), _parts(highest_before)
    if kinds != kinds_before:  # bin.01:99 and bin.01:98 have one width, until there is a bin.01:100
        if kinds.replace("fixed_width", "numbered") != kinds_before.replace("fixed_width", "numbered"):
            return False
        terms, terms_before = list(map(_padded, terms)), list(map(_padded, terms_before))
    is_alike = list(map(type, terms)) == list(map(type, terms_before))
    return is_alike and all(isinstance(term, (str, Decimal)) for term in terms) and terms < terms_before


def is_of_kinds(written: str, kinds: str) -> bool:
    return written.partition(" ")[0] == kinds


def with_staleness(events: DataFrame, floor: str, layout: Layout) -> DataFrame:
    """Adds `is_stale`: an earlier batch has a later event of the key, or a later truncate, or reached the `floor`."""
    earlier = "ORDER BY unix_date(to_date(day)) RANGE BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING"
    truncates = events.where("is_truncate").select(F.collect_list(F.struct("day", "rank")).alias("truncates"))
    passed = [
        f"max(rank) OVER (PARTITION BY {', '.join(layout.key)}, is_truncate {earlier})",
        "array_max(filter(truncates, truncate -> truncate.day < day).rank)",
    ]
    if floor:
        rank_type, written = sql.type_name(events.schema["rank"].dataType), floor.partition(" ")[2]
        passed.append(sql.from_stable_json(sql.text(written), rank_type))
    is_stale = F.expr(f"coalesce(rank <= greatest({', '.join(passed)}), false)")
    return events.crossJoin(truncates.hint("broadcast")).withColumn("is_stale", is_stale).drop("truncates")


def _parts(written: str) -> tuple[str, list[object]]:
    kinds, _, rank = written.partition(" ")
    return kinds, list(json.loads(rank, parse_float=Decimal, parse_int=Decimal).values())


def _padded(term: object) -> object:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(64), term) if isinstance(term, str) else term
