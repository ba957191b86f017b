"""The snapshots and the tables that contenders work on."""

import datetime as dt
import itertools
import json
from functools import reduce
from unittest.mock import patch

from click.testing import CliRunner
from pyspark.sql import DataFrame

from benchmarks import workload
from benchmarks.measure import Contender
from zipper_spark import ZipperTable
from zipper_spark.cli import cli
from zipper_spark.cli.job import Job
from zipper_spark.spark.settings import temporarily

OPEN = "99991231"
_numbers = itertools.count()


def date(day):
    return f"{dt.date(2024, 1, 1) + dt.timedelta(day):%Y%m%d}"


def new_name():
    return f"bench{next(_numbers)}"


def parquet_bytes(folder):
    return sum(file.stat().st_size for file in folder.rglob("*.parquet"))


class Snapshots:
    """The workload's first days as Parquet files. They are kept for the next run."""

    def __init__(self, spark, folder, keys, days, variant=workload.plain):
        self.spark, self.folder, self.keys = spark, folder / f"{keys}-keys-{variant.__name__}", keys
        for day in range(days):
            if not (self.path(day) / "_SUCCESS").exists():
                parts = max(4, keys // 500_000) if keys > 10_000 else 1
                rows = variant(workload.snapshot(spark, keys, day, parts), day)
                rows.write.mode("overwrite").parquet(str(self.path(day)))

    def path(self, day):
        return self.folder / f"dt={date(day)}"

    def read(self, day):
        return self.spark.read.parquet(str(self.path(day)))

    def read_many(self, days):
        return self.spark.read.option("basePath", str(self.folder)).parquet(*(str(self.path(day)) for day in days))


def new_table(spark, **config):
    return ZipperTable.from_config(spark, {"table": new_name(), "keys": ["id"], **config})


def ours(snapshots, name="zipper-spark", **config):
    """Holds day 0, and loads day N in lap N."""
    table = new_table(snapshots.spark, **config)
    table.load(snapshots.read(0), date(0))
    return Contender(name, lambda day: table.load(snapshots.read(day), date(day)), lambda: table.history().drop("sk"))


def with_settings(spark, contender, ending, settings):
    """The same contender, which takes its turns under these settings."""

    def run(day):
        with temporarily(spark, settings):
            contender.run(day)

    return Contender(contender.name + ending, run, contender.rows)


def by_command_line(snapshots, folder, count, jobs):
    """As `ours`, for `count` tables in one `run`. It works in this session, so no lap pays for Spark's start."""
    configs, names = folder / f"conf_{new_name()}", [new_name() for _ in range(count)]
    configs.mkdir()
    for name in names:
        source = {"path": f"{snapshots.folder}/dt={{date}}", "format": "parquet"}
        (configs / f"{name}.yaml").write_text(json.dumps({"table": name, "keys": ["id"], "source": source}))

    def run(day):
        with patch.object(Job, "spark", return_value=snapshots.spark):
            done = CliRunner().invoke(cli, ["run", str(configs), "--date", date(day), "--jobs", str(jobs)])
        if done.exit_code:
            raise SystemExit(done.output)

    run(0)
    return Contender(f"--jobs {jobs}", run, lambda: reduce(DataFrame.union, map(snapshots.spark.table, names)))
