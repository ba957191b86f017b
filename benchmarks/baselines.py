"""What teams run without us. Each holds day 0, and loads day N in lap N."""

from pyspark.sql import functions as F

from benchmarks.measure import Contender
from benchmarks.stage import OPEN, date, new_name


def floor(snapshots, folder):
    """Less than any load can do: it compares nothing, and has no metastore."""
    spark, source, target = snapshots.spark, folder / new_name(), folder / new_name()
    _opened(snapshots, 0).drop("edate").write.parquet(str(source))

    def run(day):
        snapshots.read(day).write.format("noop").mode("overwrite").save()
        spark.read.parquet(str(source)).write.parquet(str(target / str(day)))

    return Contender("The floor: read and copy", run)


def whole_row_sets(snapshots):
    spark, table = snapshots.spark, _first_day(snapshots, "STORED AS PARQUET")

    def run(day):
        snapshot, current = snapshots.read(day), spark.table(table).where(f"edate = '{OPEN}'")
        changed = snapshot.exceptAll(current.select(snapshot.columns)).cache()
        ended = current.join(snapshot, "id", "left_anti").select("id").union(changed.select("id")).cache()
        closed = current.join(ended, "id", "left_semi").withColumn("edate", F.lit(date(day - 1)))
        opened = changed.selectExpr("*", f"'{date(day)}'", f"'{OPEN}'")
        current.join(ended, "id", "left_anti").union(closed).union(opened).write.insertInto(table, overwrite=True)

    return Contender("exceptAll and anti-joins on whole rows", run, lambda: spark.table(table))


def full_outer_join(snapshots, ignore=(), has_derived=False):
    """`has_derived` adds a current flag and a surrogate key."""
    spark, columns = snapshots.spark, snapshots.read(0).columns

    def derived(is_open, surrogate_key):
        return [f"{is_open} AS is_current", f"{surrogate_key} AS sk"] * has_derived

    def version(side, start, end, *more):
        values = [*(f"{side}.{column}" for column in columns), *more, f"{start} AS sdate", f"{end} AS edate"]
        return f"struct({', '.join(values)})"

    table = _first_day(snapshots, "STORED AS PARQUET", *derived("true", f"xxhash64(id, '{date(0)}')"))

    def run(day):
        snapshots.read(day).createOrReplaceTempView("snapshot")
        same = _same([column for column in columns if column not in ignore], "t", "s")
        old = version("t", "t.sdate", f"if({same}, '{OPEN}', '{date(day - 1)}')", *derived(same, "t.sk"))
        new = version("s", repr(date(day)), repr(OPEN), *derived("true", f"xxhash64(s.id, '{date(day)}')"))
        spark.sql(f"""
            INSERT OVERWRITE TABLE {table} PARTITION (edate)
            SELECT version.* FROM (
              SELECT explode(array(if(t.id IS NULL, NULL, {old}), if(s.id IS NULL OR {same}, NULL, {new}))) AS version
              FROM (SELECT * FROM {table} WHERE edate = '{OPEN}') t FULL JOIN snapshot s ON t.id = s.id
            ) WHERE version IS NOT NULL""")

    return Contender("Full outer join and overwrite", run, lambda: spark.table(table).drop("sk"))


def staged_merge(snapshots, provider="delta", database=""):
    """The source is the whole snapshot, and once more, with no merge key, the rows that changed."""
    spark, table = snapshots.spark, _first_day(snapshots, f"USING {provider}", database=database)
    columns = snapshots.read(0).columns

    def run(day):
        snapshots.read(day).createOrReplaceTempView("snapshot")
        differs, close = f"NOT {_same(columns, 't', 's')}", f"UPDATE SET edate = '{date(day - 1)}'"
        spark.sql(f"""
            MERGE INTO {table} t USING (
              SELECT id AS merge_key, * FROM snapshot UNION ALL
              SELECT NULL, s.* FROM snapshot s JOIN {table} t ON t.id = s.id WHERE t.edate = '{OPEN}' AND {differs}
            ) s ON t.edate = '{OPEN}' AND t.id = s.merge_key
            WHEN MATCHED AND {differs} THEN {close}
            WHEN NOT MATCHED THEN INSERT ({", ".join(columns)}, sdate, edate)
              VALUES ({", ".join(f"s.{column}" for column in columns)}, '{date(day)}', '{OPEN}')
            WHEN NOT MATCHED BY SOURCE AND t.edate = '{OPEN}' THEN {close}""")

    return Contender("Staged MERGE of the whole snapshot", run, lambda: spark.table(table))


def staged_merge_of_batches(snapshots, batch):
    """On a table that is clustered by key. `batch` gives a day's changed rows."""
    spark, table, columns = snapshots.spark, new_name(), snapshots.read(0).columns
    _opened(snapshots, 0).repartitionByRange(10, "id").write.format("delta").partitionBy("edate").saveAsTable(table)

    def run(day):
        batch(day).createOrReplaceTempView("batch")
        differs = f"NOT {_same(columns, 't', 's')}"
        spark.sql(f"""
            MERGE INTO {table} t USING (
              SELECT id AS merge_key, * FROM batch UNION ALL
              SELECT NULL, s.* FROM batch s JOIN {table} t ON t.id = s.id WHERE t.edate = '{OPEN}' AND {differs}
            ) s ON t.edate = '{OPEN}' AND t.id = s.merge_key
            WHEN MATCHED AND {differs} THEN UPDATE SET edate = '{date(day - 1)}'
            WHEN NOT MATCHED THEN INSERT ({", ".join(columns)}, sdate, edate)
              VALUES ({", ".join(f"s.{column}" for column in columns)}, '{date(day)}', '{OPEN}')""")

    return Contender("Staged MERGE of the batch", run, lambda: spark.table(table))


def mack_upsert(snapshots):
    """Its rows are not compared: it closes no deleted key, and has its own columns."""
    import mack
    from delta import DeltaTable

    spark, table = snapshots.spark, new_name()
    first = _opened(snapshots, 0).withColumns({"edate": F.lit(None).cast("string"), "is_current": F.lit(True)})
    first.write.format("delta").saveAsTable(table)
    tracked = snapshots.read(0).columns[1:]

    def run(day):
        updates = snapshots.read(day).withColumn("sdate", F.lit(date(day)))
        target = DeltaTable.forName(spark, table)
        mack.type_2_scd_generic_upsert(target, updates, "id", tracked, "is_current", "sdate", "edate")

    return Contender("mack 0.5.0", run)


def _opened(snapshots, day, *more):
    return snapshots.read(day).selectExpr("*", *more, f"'{date(day)}' AS sdate", f"'{OPEN}' AS edate")


def _first_day(snapshots, storage, *more, database=""):
    table = f"{database}.{new_name()}".lstrip(".")
    _opened(snapshots, 0, *more).createOrReplaceTempView("first_day")
    snapshots.spark.sql(f"CREATE TABLE {table} {storage} PARTITIONED BY (edate) AS SELECT * FROM first_day")
    return table


def _same(columns, left, right):
    return "(" + " AND ".join(f"{left}.{column} <=> {right}.{column}" for column in columns) + ")"
