"""A line every few seconds while Spark works, which also reads well in a scheduler's log."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import SparkSession

from zipper_spark.spark import jvm

log = logging.getLogger(__name__)
_SECONDS = 10


@contextmanager
def progress(spark: SparkSession) -> Iterator[None]:
    finished, started = threading.Event(), time.monotonic()

    def report() -> None:
        while not finished.wait(_SECONDS):
            tracker = spark.sparkContext.statusTracker() if jvm.is_available(spark) else None
            stages = [s for s in map(tracker.getStageInfo, tracker.getActiveStageIds()) if s] if tracker else []
            done, total = sum(s.numCompletedTasks for s in stages), sum(s.numTasks for s in stages)
            log.info("  %d s%s", time.monotonic() - started, f": {done} of {total} tasks in this step" if total else "")

    thread = threading.Thread(target=report, name=threading.current_thread().name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
