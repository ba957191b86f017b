"""What an analyst asks of a table with two years of history."""

from benchmarks.measure import Contender
from benchmarks.stage import OPEN, new_table

KEYS, DAYS, DAY = 200_000, 730, "20241225"


def one_day(spark):
    """Each key changes every 30 days. The table is adopted, so its ledger has one entry."""
    table, day = new_table(spark, publish="repoint"), "date_format(date_add('2023-01-01', int({})), 'yyyyMMdd')".format
    name = table.config.table
    spark.sql(f"""
        CREATE TABLE {name} STORED AS PARQUET PARTITIONED BY (edate) AS
        SELECT /*+ REPARTITION(edate) */ id, md5(concat(id, '-', n)) AS a, id * n AS b,
          {day("greatest(0, s)")} AS sdate,
          if(s + 30 >= {DAYS}, '{OPEN}', {day("s + 29")}) AS edate
        FROM (SELECT id, n, n * 30 - id % 30 AS s FROM range({KEYS}) LATERAL VIEW explode(sequence(0, 25)) AS n)
        WHERE s < {DAYS}""")
    table.adopt("2024-12-30")
    _, daily = table.views()

    def asking(title, rows):
        def run(lap):
            spark.catalog.refreshTable(name)
            spark.sql(f"SELECT count(*), max(a), sum(b) FROM {rows}").collect()

        return Contender(title, run, lambda: spark.sql(f"SELECT id, a, b FROM {rows}"))

    return (
        asking("Plain SQL", f"{name} WHERE '{DAY}' BETWEEN sdate AND edate"),
        asking("The daily view", f"{daily} WHERE dt = '{DAY}'"),
    )
