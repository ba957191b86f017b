"""The workload as Debezium's records: each day updates a twentieth of the keys."""

from typing import NamedTuple

from pyspark.sql import functions as F

from benchmarks.measure import Contender
from benchmarks.stage import date, new_table
from zipper_spark import ZipperTable

NEW_YEAR_MS, DAY_MS = 1_704_067_200_000, 86_400_000


class Encoding(NamedTuple):
    json_type: str
    write: str = "{}"
    read: str = "{}"


ENCODINGS = {
    "date": Encoding("int", "unix_date({})", "date_from_unix_date({})"),
    "timestamp": Encoding("bigint", "unix_millis({})", "timestamp_millis({})"),
    "decimal(14,2)": Encoding(
        "string",
        "base64(unhex(lpad(hex(bigint({} * 100)), 10, '0')))",
        "CAST(bigint(conv(hex(unbase64({})), 16, 10)) * 0.01 AS decimal(14,2))",
    ),
}


def _encoding(type_):
    return ENCODINGS.get(type_, Encoding(type_))


def land(snapshots, last, late_share):
    """Writes the days 1 to `last`, and gives their path. Late events land a day after their own."""
    folder = snapshots.folder / f"log-{last}-days-{late_share}-late"
    for day in range(1, last + 1):
        if not (folder / date(day) / "_SUCCESS").exists():
            is_late = F.pmod(F.xxhash64("id"), F.lit(10_000)) < late_share * 10_000
            records = _records(snapshots, day, ~is_late if day < last else F.lit(True))
            records = records.union(_records(snapshots, day - 1, is_late)) if day > 1 else records
            records.repartition(4).write.mode("overwrite").text(str(folder / date(day)))
    return f"{folder}/{{date}}"


def ours(snapshots, path, name):
    columns = ", ".join(f"{name} {type_}" for name, type_ in snapshots.read(0).dtypes)
    units = {name: "millis" for name, type_ in snapshots.read(0).dtypes if type_ == "timestamp"}
    changes = {"format": "debezium", "columns": columns, "decimals": "base64", "time_unit": units}
    return _contender(snapshots, name, source={"path": path, "format": "text"}, changes=changes, time_zone="UTC")


def by_query(snapshots, path):
    """Spark's own parser in front of a flat log. It checks no value, and knows no event times."""
    encodings = {name: _encoding(type_) for name, type_ in snapshots.read(0).dtypes}
    row = ", ".join(f"{name}: {encoding.json_type}" for name, encoding in encodings.items())
    values = ", ".join(f"{encoding.read.format(f'e.after.{name}')} AS {name}" for name, encoding in encodings.items())
    parsed = f"from_json(value, 'after struct<{row}>, op string, source struct<pos: bigint>')"
    query = f"SELECT {values}, e.op AS op, e.source.pos AS seq FROM (SELECT {parsed} AS e FROM text.`{path}`)"
    return _contender(snapshots, "A from_json query, without event times", source={"query": query}, changes={})


def _contender(snapshots, name, **config):
    """Holds day 0 from a snapshot and day 1 from the log, so that each lap has a day before it to correct."""
    start = new_table(snapshots.spark)
    start.load(snapshots.read(0), date(0))
    table = ZipperTable.from_config(snapshots.spark, {"table": start.config.table, "keys": ["id"], **config})
    table.run(date(1))
    return Contender(name, lambda lap: table.run(date(lap + 1)), table.history)


def _records(snapshots, day, is_wanted):
    rows = snapshots.read(0).where(F.pmod(F.xxhash64("id", F.lit(day)), F.lit(20)) == 0).where(is_wanted)
    rows = rows.selectExpr(*(f"{_encoding(type_).write.format(name)} AS {name}" for name, type_ in rows.dtypes))
    time = f"{NEW_YEAR_MS + day * DAY_MS} + id % {DAY_MS}"
    source = f"named_struct('db', 'shop', 'table', 'user', 'ts_ms', {time}, 'file', 'bin.01', 'pos', {time}, 'row', 0)"
    before = F.struct(*rows.columns)
    record = F.struct(
        before.alias("before"),
        before.withField("followers", F.lit(-day)).alias("after"),
        F.expr(source).alias("source"),
        F.lit("u").alias("op"),
    )
    return rows.select(F.to_json(record, {"ignoreNullFields": "false"}).alias("value"))
