"""The comparisons. Each takes a `Bench`, and returns its contenders with their times."""

from dataclasses import dataclass
from functools import reduce
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from benchmarks import baselines, change_log, reading, workload
from benchmarks.measure import Contender, race
from benchmarks.stage import Snapshots, by_command_line, date, new_name, new_table, ours, parquet_bytes, with_settings


@dataclass
class Bench:
    spark: SparkSession
    cache: Path
    warehouse: Path
    laps: int
    is_warm_up: bool = False

    def snapshots(self, keys, days=None, variant=workload.plain):
        """A warm-up has a tenth of the keys."""
        return Snapshots(
            self.spark, self.cache, keys // 10 if self.is_warm_up else keys, days or self.laps + 1, variant
        )

    def race(self, *contenders, laps=None):
        return race(self.spark, contenders, laps or self.laps)


def hive(bench):
    """A day on Hive, 2M keys"""
    days = bench.snapshots(2_000_000)
    floor = baselines.floor(days, bench.warehouse)
    return bench.race(ours(days), floor, baselines.whole_row_sets(days), baselines.full_outer_join(days))


def load_time(bench):
    """A day on Hive, 2M keys, with a load time under `ignore`"""
    days = bench.snapshots(2_000_000, variant=workload.with_load_time)
    return bench.race(ours(days, ignore=["etl_time"]), baselines.full_outer_join(days, ["etl_time"]))


def dimension(bench):
    """That day with a text key, a current flag and a surrogate key"""
    days = bench.snapshots(2_000_000, variant=workload.with_load_time_and_text_key)
    derived = {"current": "is_current", "surrogate_key": {"column": "sk", "type": "bigint"}}
    join = baselines.full_outer_join(days, ["etl_time"], has_derived=True)
    return bench.race(ours(days, ignore=["etl_time"], derived=derived), join)


def view(bench):
    """One recent day of 200k keys, with two years of partitions"""
    return [] if bench.is_warm_up else bench.race(*reading.one_day(bench.spark), laps=7)


def iceberg(bench):
    """A day on Iceberg, 2M keys"""
    days, database = bench.snapshots(2_000_000), "iceberg.bench"
    we = ours(days, format="iceberg", table=f"{database}.{new_name()}")
    return bench.race(we, baselines.staged_merge(days, "iceberg", database))


def delta(bench):
    """A day on Delta, 2M keys"""
    days = bench.snapshots(2_000_000)
    with_vectors = ours(days, "zipper-spark, deletion vectors", format="delta", deletion_vectors=True)
    return bench.race(
        ours(days, format="delta"), with_vectors, baselines.staged_merge(days), baselines.mack_upsert(days)
    )


def recent(bench):
    """A batch on Delta: 1% of 2M keys, all among the newest 5%"""
    days, folder = bench.snapshots(2_000_000, 1), bench.warehouse / new_name()
    for day in range(1, bench.laps + 1):
        newest = days.read(0).where(f"id >= {days.keys * 95 // 100} AND id % 5 = {day % 5}")
        newest.withColumn("status", F.lit(f"day{day}")).coalesce(1).write.parquet(str(folder / str(day)))

    def batch(day):
        return bench.spark.read.parquet(str(folder / str(day)))

    def load(day):
        table.load_changes(batch(day).selectExpr("*", "'U' AS op", "1 AS seq"), date(day))

    table = new_table(bench.spark, format="delta")
    table.load(days.read(0), date(0))
    return bench.race(Contender("zipper-spark", load, table.history), baselines.staged_merge_of_batches(days, batch))


def union(bench):
    """One backfill of 60 days, 200k keys, given as a union of frames. It has no warm-up"""
    if bench.is_warm_up:
        return []
    days, table = bench.snapshots(200_000, 60), new_table(bench.spark)
    frames = reduce(DataFrame.union, (days.read(day).withColumn("dt", F.lit(date(day))) for day in range(60)))
    return bench.race(Contender("One backfill of a union", lambda _: table.backfill(frames)), laps=1)


def large(bench):
    """A day on Hive, 20M keys"""
    days = bench.snapshots(20_000_000, 2)
    return bench.race(ours(days), baselines.full_outer_join(days), laps=1)


def cluster(bench):
    """A day on Hive, 5 columns, on two executors of 2 GB and a driver of 1 GB"""
    tenth = bench.snapshots(10_000_000, 2, workload.narrow)
    if bench.is_warm_up:
        return bench.race(ours(tenth), baselines.full_outer_join(tenth))
    days = bench.snapshots(100_000_000, 2, workload.narrow)
    smaller = ours(tenth, "zipper-spark, 10M keys")
    smaller.rows = None
    return bench.race(ours(days, "zipper-spark, 100M keys"), baselines.full_outer_join(days), smaller, laps=1)


def comet(bench):
    """A day on Hive, 2M keys, with a load time under `ignore`, with and without Comet"""
    days, contenders = bench.snapshots(2_000_000, variant=workload.with_load_time), []
    for is_on, ending in ((False, ""), (True, ", with Comet")):
        for each in (ours(days, ignore=["etl_time"]), baselines.full_outer_join(days, ["etl_time"])):
            contenders.append(with_settings(bench.spark, each, ending, {"spark.comet.enabled": str(is_on).lower()}))
    return bench.race(*contenders)


def backfill(bench):
    """60 days on Hive, 200k keys"""
    count = 3 if bench.is_warm_up else 60
    days, at_once, in_turn = bench.snapshots(200_000, count), new_table(bench.spark), new_table(bench.spark)
    contenders = bench.race(
        Contender("One backfill", lambda _: at_once.backfill(days.read_many(range(count))), at_once.history),
        Contender(
            "Daily loads", lambda _: [in_turn.load(days.read(d), date(d)) for d in range(count)], in_turn.history
        ),
        laps=1,
    )
    if not bench.is_warm_up:
        snapshots = sum(parquet_bytes(days.path(day)) for day in range(count))
        table = parquet_bytes(bench.warehouse / at_once.config.table)
        print(f"\nThe 60 snapshots take {snapshots / 1e6:.0f} MB, and the zipper table {table / 1e6:.0f} MB.")
    return contenders


def age(bench):
    """A day on Hive, 200k keys, by the table's age"""
    days, old, runs = bench.snapshots(200_000), new_table(bench.spark), 10 if bench.is_warm_up else 1_000
    past = bench.spark.range(-runs, 0).selectExpr("id AS n", "date_add(DATE'2024-01-01', int(id)) AS dt")
    old.backfill(
        past.crossJoin(days.read(0).where("id < 10")).withColumn("followers", F.col("n").cast("int")).drop("n")
    )
    for _ in range(2):
        old.load(days.read(0), date(0))
    _repeat_last_run(old, runs)
    aged = Contender("1,000 closed partitions and ledger entries", lambda d: old.load(days.read(d), date(d)))
    new = ours(days, "A new table")
    new.rows = None
    return bench.race(new, aged)


def scale(bench):
    """A day on Hive, by the number of keys"""
    small, large = (ours(bench.snapshots(keys, 2), f"{keys:,} keys") for keys in (2_000_000, 20_000_000))
    small.rows = large.rows = None
    return bench.race(small, large, laps=1)


def tiny(bench):
    """A day on Hive, 1,000 keys"""
    days = bench.snapshots(1_000, 10)
    return bench.race(ours(days), baselines.full_outer_join(days), laps=9)


def fleet(bench):
    """A night of 50 tables on Hive, 1,000 keys each"""
    days, count = bench.snapshots(1_000, 10), 4 if bench.is_warm_up else 50
    return bench.race(*(by_command_line(days, bench.warehouse, count, jobs) for jobs in (1, 2, 4)))


def vectors(bench):
    """A day on Delta with deletion vectors, 200k keys, by the days since the last rewrite"""
    lead = 1 if bench.is_warm_up else 28
    days = bench.snapshots(200_000, lead + bench.laps + 1)
    young, old = (ours(days, format="delta", deletion_vectors=True) for _ in range(2))
    for day in range(1, lead + 1):
        old.run(day)
    return bench.race(Contender("From day 1", young.run), Contender("From day 29", lambda lap: old.run(lead + lap)))


def worst(bench):
    """Hard days on Hive, 2M keys"""
    days, rewritten, logged = bench.snapshots(2_000_000), new_table(bench.spark), new_table(bench.spark)
    for table in (rewritten, logged):
        table.load(days.read(0), date(0))
    all_new = days.read(1).withColumn("followers", -1 - F.col("followers"))
    hot_key = F.expr("CASE id % 20 WHEN 0 THEN id ELSE if(id % 2 = 0, NULL, 7) END")
    events = days.read(1).selectExpr("*", "'U' AS op", "id AS seq").withColumn("id", hot_key)
    return bench.race(
        Contender("Every row changes", lambda _: rewritten.load(all_new, date(1))),
        Contender("2M events, 95% on one key and on NULL", lambda _: logged.load_changes(events, date(1))),
        laps=1,
    )


def log(bench):
    """A day of 100,000 Debezium records on Hive, 2M keys"""
    days, last = bench.snapshots(2_000_000, 1), bench.laps + 1
    on_time, late = (change_log.land(days, last, late_share) for late_share in (0, 0.01))
    return bench.race(
        change_log.by_query(days, on_time),
        change_log.ours(days, on_time, "zipper-spark, no late events"),
        change_log.ours(days, late, "zipper-spark, 1% of the events a day late"),
    )


def rules(bench):
    """A day on Hive, 2M keys, with five rules"""
    days = bench.snapshots(2_000_000)
    checks = ["balance >= 0", "email LIKE '%@%'", "tier < 8", "birthday < DATE'2020-01-01'"]

    def five(last):
        return {f"rule{n}": {"check": check, "else": "hold"} for n, check in enumerate([*checks, last])}

    holding = ours(days, "Five rules, which hold 0.01% of the rows", rules=five("followers >= 100"))
    holding.rows = None
    return bench.race(ours(days, "No rules"), ours(days, "Five rules", rules=five("followers >= 0")), holding)


def correction(bench):
    """A correction on Hive: 1% of 2M keys, on the second of four days"""
    days = bench.snapshots(2_000_000, 4)

    def correcting(name, **config):
        table = new_table(bench.spark, **config)
        table.backfill(days.read_many(range(4)))

        def correct(lap):
            tier = F.expr(f"if(id % 100 = 0, {-lap}, tier)")
            table.load(days.read(1).withColumn("tier", tier), date(1))

        return Contender(name, correct, table.history)

    return bench.race(correcting("With no record (keep_days: 0)", keep_days=0), correcting("Recorded"))


def _repeat_last_run(table, runs):
    """The last run changed nothing. Copies of its entry stand for as many identical reruns, and are made faster."""
    spark, ledger, last = table.spark, table.config.ledger, table.runs().count()
    entry = F.expr(f"""replace(entry, '"seq":{last},', concat('"seq":', id, ','))""")
    copies = spark.table(ledger).where(f"seq = {last}").crossJoin(spark.range(last + 1, runs + 1))
    copies.withColumns({"entry": entry, "seq": F.col("id").cast("int")}).drop("id").localCheckpoint().write.insertInto(
        ledger
    )
    markers = " ".join(f"PARTITION (seq = {seq}, phase = 'done')" for seq in range(last + 1, runs + 1))
    spark.sql(f"ALTER TABLE {ledger} ADD {markers}")


# `union` comes first, to be the first call of its session.
_IN_ORDER = (
    *(union, hive, load_time, dimension, view, delta, iceberg, recent, backfill, age, scale, large),
    *(tiny, fleet, vectors, worst, log, rules, correction, cluster, comet),
)
RACES = {each.__name__: each for each in _IN_ORDER}
