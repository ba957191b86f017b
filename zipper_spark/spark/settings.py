"""The Spark settings that a run needs, lent to the caller's session and then taken back."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from pyspark.sql import SparkSession

RUN_SETTINGS = {
    # A lost or broken file must fail the run, not read as deleted keys.
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.files.ignoreCorruptFiles": "false",
    # Spark 3 refuses to write dates such as 0001-01-01 otherwise.
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
    "spark.sql.parquet.int96RebaseModeInWrite": "CORRECTED",
    # sql.text relies on escapes, and column names are not patterns.
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.parser.quotedRegexColumnNames": "false",
    "spark.sql.caseSensitive": "false",
    # Our SQL uses words such as `left` and `time` without quotes.
    "spark.sql.ansi.enforceReservedKeywords": "false",
    # The word `timestamp` must name one type, in our SQL and in the metastore.
    "spark.sql.timestampType": "TIMESTAMP_LTZ",
    # A join with a side that is known to be empty loses its condition, and would count as a cross join.
    "spark.sql.crossJoin.enabled": "true",
    # The changed set and the deleted set must come from one read of the input.
    "spark.sql.exchange.reuse": "true",
    # Lets the join on key and fingerprint use the shuffle by key, in place of a second one.
    "spark.sql.requireAllClusterKeysForCoPartition": "false",
    # Without it, Spark 4 refuses CSV files in GBK or Windows-1252.
    "spark.sql.legacy.javaCharsets": "true",
    # Sizes closed partitions, and swaps a sort for a hash join once the sides are known to fit.
    "spark.sql.adaptive.enabled": "true",
    "spark.sql.adaptive.maxShuffledHashJoinLocalMapThreshold": "128m",
    # Frames are in one partition only when they are known to be small; Spark's estimate must not undo that.
    "spark.sql.maxSinglePartitionBytes": "1000p",
    # Stages with the same code, as for each day of a backfill, share one class, which the JVM optimises once.
    "spark.sql.codegen.useIdInClassName": "false",
    # Spares a sort of every wide row by its partition before the write.
    "spark.sql.maxConcurrentOutputFileWriters": "4",
}

_lock = threading.Lock()
_borrowers: Counter[tuple[int, str]] = Counter()  # by session and setting
_undo: dict[tuple[int, str], ExitStack] = {}


@contextmanager
def temporarily(spark: SparkSession, settings: Mapping[str, str]) -> Iterator[None]:
    before = {key: spark.conf.get(key, None) for key in settings}
    try:
        for key, value in settings.items():
            spark.conf.set(key, value)
        yield
    finally:
        for key, previous in before.items():
            if previous is None:
                spark.conf.unset(key)
            else:
                spark.conf.set(key, previous)


@contextmanager
def run_settings(spark: SparkSession, more: Mapping[str, str] | None = None) -> Iterator[None]:
    """Holds the settings.

    Among threads that share a session, the first one in sets them, and the last restores them.
    """
    with ExitStack() as borrowed:
        for key, value in {**RUN_SETTINGS, **(more or {})}.items():
            borrowed.enter_context(_borrowed(spark, key, value))
        yield


@contextmanager
def _borrowed(spark: SparkSession, key: str, value: str) -> Iterator[None]:
    loan = id(spark), key
    with _lock:
        if not _borrowers[loan]:
            _undo[loan] = ExitStack()
            _undo[loan].enter_context(temporarily(spark, {key: value}))
        _borrowers[loan] += 1
    try:
        yield
    finally:
        with _lock:
            _borrowers[loan] -= 1
            if not _borrowers[loan]:
                _undo.pop(loan).close()
