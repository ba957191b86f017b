import tempfile
from dataclasses import replace
from pathlib import Path

import click

from benchmarks import measure
from benchmarks.races import RACES, Bench
from zipper_spark import local_session

SETTINGS = {"spark.driver.memory": "4g", "spark.hadoop.hive.exec.dynamic.partition.mode": "nonstrict"}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(RACES)))
@click.option("--laps", type=click.IntRange(1), default=3, show_default=True)
@click.option("--cache", type=click.Path(path_type=Path), default="build/snapshots", help="Where snapshots are kept.")
@click.option("--profile", is_flag=True, help="Also list the stages of our last lap.")
def main(names, laps, cache, profile):
    """Time zipper-spark against the SQL and the libraries that it replaces."""
    with tempfile.TemporaryDirectory(prefix="zipper-bench-") as warehouse:
        spark = local_session(warehouse, delta=True, settings=SETTINGS)
        bench = Bench(spark, cache.resolve(), Path(warehouse), laps)
        for name in names or RACES:
            RACES[name](replace(bench, laps=1, is_warm_up=True))
            contenders = RACES[name](bench)
            measure.report(RACES[name].__doc__, contenders)
            for contender in contenders if profile else []:
                if contender.name.startswith("zipper-spark") or contender is contenders[0]:
                    measure.profile(spark, contender)
        spark.stop()


main()
