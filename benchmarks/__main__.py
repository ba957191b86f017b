import tempfile
from dataclasses import replace
from pathlib import Path

import click

from benchmarks import measure, sessions
from benchmarks.races import RACES, Bench
from benchmarks.sessions import OWN_SESSIONS


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(RACES)))
@click.option("--laps", type=click.IntRange(1), default=3, show_default=True)
@click.option("--cache", type=click.Path(path_type=Path), default="build/snapshots", help="Where snapshots are kept.")
@click.option("--profile", is_flag=True, help="Also list the stages of our last lap.")
def main(names, laps, cache, profile):
    """Time zipper-spark against the SQL and the libraries that it replaces."""
    names = names or [name for name in RACES if name not in OWN_SESSIONS]
    if len(names) > 1 and (apart := OWN_SESSIONS.keys() & names):
        raise click.UsageError(f"Run {min(apart)} alone: it needs a Spark session of its own.")
    with tempfile.TemporaryDirectory(prefix="zipper-bench-") as warehouse:
        spark = OWN_SESSIONS.get(names[0], sessions.shared)(warehouse)
        bench = Bench(spark, cache.resolve(), Path(warehouse), laps)
        for name in names:
            RACES[name](replace(bench, laps=1, is_warm_up=True))
            contenders = RACES[name](bench)
            measure.report(RACES[name].__doc__, contenders)
            for contender in contenders if profile else []:
                if contender.name.startswith("zipper-spark") or contender is contenders[0]:
                    measure.profile(spark, contender)
        spark.stop()


main()
