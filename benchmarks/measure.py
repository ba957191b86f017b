"""Timing contenders side by side."""

import statistics
import time
from dataclasses import dataclass, field
from typing import Callable, Optional

COLUMNS = ["Contender", "Median s", "Against the first", "Shuffled MB", "Written MB", "Laps"]


@dataclass
class Contender:
    name: str
    run: Callable[[int], object]  # given the lap, from 1
    rows: Optional[Callable] = None  # the history afterwards, if it must equal the others'
    seconds: list = field(default_factory=list)
    shuffled: list = field(default_factory=list)
    written: list = field(default_factory=list)
    last_lap: tuple = ()  # from when to when, in milliseconds

    @property
    def median(self):
        return statistics.median(self.seconds)


def race(spark, contenders, laps):
    """In each lap, every contender takes a turn."""
    for lap in range(1, laps + 1):
        for contender in contenders:
            take_turn(spark, contender, lap)
    sums = {contender.name: checksum(contender.rows()) for contender in contenders if contender.rows}
    if len(set(sums.values())) > 1:
        raise SystemExit(f"The contenders' rows differ: {sums}")
    return contenders


def take_turn(spark, contender, lap):
    spark.catalog.clearCache()
    spark._jvm.System.gc()  # so that nobody pays for another's garbage
    before, started = _totals(spark), time.time()
    contender.run(lap)
    ended, after = time.time(), _totals(spark)
    contender.seconds.append(ended - started)
    contender.shuffled.append(after[0] - before[0])
    contender.written.append(after[1] - before[1])
    contender.last_lap = (started * 1000, ended * 1000)


def checksum(rows):
    """Independent of the product's fingerprint."""
    return tuple(rows.select(sorted(rows.columns)).selectExpr("count(*)", "sum(crc32(to_json(struct(*))))").first())


def report(title, contenders):
    print(f"\n{title}\n\n| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
    for each in contenders:
        megabytes = (f"{statistics.median(values) / 1e6:.1f}" for values in (each.shuffled, each.written))
        laps = ", ".join(f"{seconds:.1f}" for seconds in each.seconds)
        cells = [each.name, f"{each.median:.2f}", f"{each.median / contenders[0].median:.2f}", *megabytes, laps]
        print(f"| {' | '.join(cells)} |", flush=True)


def profile(spark, contender):
    """The stages of the last lap that took a tenth of a second or more."""
    store = spark.sparkContext._jsc.sc().statusStore()
    defaults = [getattr(store, f"stageList$default${number}")() for number in range(2, 6)]
    listed, (started, ended), lines = store.stageList(None, *defaults).iterator(), contender.last_lap, []
    while listed.hasNext():
        stage = listed.next()
        at = stage.submissionTime().get().getTime() if stage.submissionTime().isDefined() else 0
        if started <= at <= ended and stage.executorRunTime() >= 100:
            lines.append(
                f"  at {(at - started) / 1000:5.1f} s: {stage.executorRunTime() / 1000:5.1f} core seconds, "
                f"{stage.numTasks()} tasks, rows read {stage.inputRecords() + stage.shuffleReadRecords():,}, "
                f"shuffled {stage.shuffleWriteRecords():,}, written {stage.outputRecords():,}"
            )
    print(f"\n{contender.name}, {contender.seconds[-1]:.1f} s:", *sorted(lines), sep="\n", flush=True)


def _totals(spark):
    """Bytes shuffled, and bytes that the driver's JVM has written to local tables, since the session started."""
    context = spark.sparkContext._jsc.sc()
    context.listenerBus().waitUntilEmpty()
    executors = context.statusStore().executorList(False)
    shuffled = sum(executors.apply(n).totalShuffleWrite() for n in range(executors.size()))
    statistics_by_scheme = spark._jvm.org.apache.hadoop.fs.FileSystem.getGlobalStorageStatistics()
    return shuffled, statistics_by_scheme.get("file").getLong("bytesWritten")
