"""Looking up more keys than a broadcast holds, without shuffling all the rows among which they are sought.

The sieve is a Bloom filter in plain SQL: a key's hash picks one word of 64 bits, and sets four of them. It catches
every row with one of the keys, and a few others. So it decides nothing, and the exact join still follows.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.history import scale
from zipper_spark.history.stored_versions import StoredVersions

_KEYS_PER_WORD = 4  # it then catches under 1% of the other rows
_MOST_KEYS_PER_WORD = 16  # and then about a fifth
_LARGEST_SHARE = 0.25  # of the rows. Beyond it, the sieve costs more than it spares.


class Sifted(NamedTuple):
    caught: DataFrame
    others: DataFrame | None  # None if no sieve is worth its cost, and all rows count as caught


def sift(rows: DataFrame, keys: DataFrame, count: int | None, stored: StoredVersions) -> Sifted:
    """Parts rows, about as many as `stored` has, into those that may have one of the `count` keys, and the others."""
    if not count or stored.scale.is_small or stored.scale.broadcasts(count) or count > _LARGEST_SHARE * stored.count:
        return Sifted(rows, None)
    size = min(math.ceil(count / _KEYS_PER_WORD), scale.most_broadcast_rows(rows.sparkSession, columns=2))
    if count > size * _MOST_KEYS_PER_WORD:
        return Sifted(rows, None)
    hashed = f"xxhash64({', '.join(stored.layout.key)})"
    word = f"shiftrightunsigned({hashed}, 24) % {size}"
    bits = " | ".join(f"shiftleft(1L, int(shiftright({hashed}, {start}) & 63))" for start in range(0, 24, 6))
    words = keys.groupBy(F.expr(word).alias("sieve_word")).agg(F.bit_or(F.expr(bits)).alias("sieve_bits"))
    is_caught = F.expr(f"sieve_word = {word} AND ({bits}) & ~sieve_bits = 0")
    return Sifted(*(rows.join(words.hint("broadcast"), is_caught, how) for how in ("left_semi", "left_anti")))
