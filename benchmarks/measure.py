"""Timing contenders side by side."""

import statistics
import time
from dataclasses import dataclass, field
from typing import Callable, Optional

LAPS = 3


@dataclass
class Contender:
    name: str
    run: Callable[[int], object]  # given the lap; lap 0 is the warm-up
    rows: Optional[Callable] = None  # the history afterwards, if it must equal the others'
    seconds: list = field(default_factory=list)
    shuffled: list = field(default_factory=list)
    written: list = field(default_factory=list)

    @property
    def median(self):
        return statistics.median(self.seconds)


def _totals(spark):
    """Bytes shuffled, and bytes written to files by Hadoop's local file system, since the session started."""
    context = spark.sparkContext._jsc.sc()
    context.listenerBus().waitUntilEmpty()
    shuffled = context.statusStore().executorSummary("driver").totalShuffleWrite()
    statistics_by_scheme = spark._jvm.org.apache.hadoop.fs.FileSystem.getGlobalStorageStatistics()
    return shuffled, statistics_by_scheme.get("file").getLong("bytesWritten")


def checksum(rows):
    """Independent of the product's fingerprint."""
    digest = "conv(substr(md5(to_json(struct(*))), 1, 15), 16, 10)"
    return tuple(rows.select(sorted(rows.columns)).selectExpr("count(*)", f"sum(decimal({digest}) % 1e9BD)").first())


def race(spark, title, contenders, laps=LAPS, warm_ups=1):
    for lap in range(warm_ups + laps):
        for contender in contenders:
            spark.catalog.clearCache()
            spark._jvm.System.gc()  # so that nobody pays for another's garbage
            before, started = _totals(spark), time.perf_counter()
            contender.run(lap)
            seconds, after = time.perf_counter() - started, _totals(spark)
            if lap >= warm_ups:
                contender.seconds.append(seconds)
                contender.shuffled.append(after[0] - before[0])
                contender.written.append(after[1] - before[1])
    sums = {contender.name: checksum(contender.rows()) for contender in contenders if contender.rows}
    if len(set(sums.values())) > 1:
        raise SystemExit(f"{title}: the contenders' rows differ: {sums}")
    report(title, contenders)


def report(title, contenders):
    print(f"\n{title}\n\n| Contender | Median s | Against the first | Shuffled MB | Written MB | Laps |\n|---|---|---|---|---|---|")
    for each in contenders:
        megabytes = (f"{statistics.median(values) / 1e6:.1f}" for values in (each.shuffled, each.written))
        laps = ", ".join(f"{seconds:.1f}" for seconds in each.seconds)
        cells = [each.name, f"{each.median:.2f}", f"{each.median / contenders[0].median:.2f}", *megabytes, laps]
        print(f"| {' | '.join(cells)} |", flush=True)
