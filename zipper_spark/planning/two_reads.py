"""Telling whether two reads of a source gave the same rows."""

from __future__ import annotations

from typing import NamedTuple

from pyspark.sql import DataFrame

from zipper_spark.core.layout import Layout


class Digest(NamedTuple):
    """Of rows that are distinct by key and day, in any order."""

    rows: int
    keys: int
    values: int

    def has_keys_of(self, other: Digest) -> bool:
        return (self.rows, self.keys) == (other.rows, other.keys)


def digest_of_fingerprints(fingerprints: DataFrame, layout: Layout) -> Digest:
    """Takes the key, `day` and `fingerprint`."""
    identity = ", ".join([*layout.key, "day"])
    sums = fingerprints.selectExpr(
        "count(*)", f"bit_xor(xxhash64({identity}))", f"bit_xor(xxhash64({identity}, fingerprint))"
    )
    return Digest(*sums.collect()[0])


def digest_of_rows(rows: DataFrame, layout: Layout) -> Digest:
    fingerprints = rows.selectExpr(*layout.key, "day", f"{layout.fingerprint(layout.compared)} AS fingerprint")
    return digest_of_fingerprints(fingerprints, layout)
