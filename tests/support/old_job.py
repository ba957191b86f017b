"""A zipper table as a team keeps it today: with SQL of its own."""

import datetime as dt
from typing import NamedTuple

from tests.support.frames import frame
from tests.support.scenario import CONVENTIONS
from zipper_spark.spark.settings import temporarily


class Style(NamedTuple):
    validity: dict
    columns: str  # in the table's order, with the partition column last
    storage: str

    @property
    def names(self):
        return [column.split()[0] for column in self.columns.split(", ")]


STYLES = {
    "default": Style({}, "id int, status string, sdate string, edate string", "STORED AS PARQUET"),
    "oracle_orc": Style(
        CONVENTIONS["oracle"], "START_DATE date, status string, id int, END_DATE date", "STORED AS ORC"
    ),
    "dt_copy": Style(
        {"start": "start_date", "end": "end_date", "format": "yyyy-MM-dd"},
        "id int, status string, start_date string, end_date string, dt string",
        "STORED AS ORC",
    ),
    "int": Style({"type": "int"}, "status string, sdate int, id int, edate int", "USING parquet"),
    "delta": Style({}, "id int, status string, sdate string, edate string", "USING delta"),
    "delta_oracle_dt": Style(
        CONVENTIONS["oracle"], "END_DATE date, id int, START_DATE date, status string, dt date", "USING delta"
    ),
}


class OldJob:
    def __init__(self, spark, name, style, location):
        self.spark, self.name, self.style, validity = spark, name, style, style.validity
        self.start, self.end = validity.get("start", "sdate"), validity.get("end", "edate")
        self.is_closed = validity.get("interval", "closed") == "closed"
        self.open_end = self.literal(validity.get("open_end", "9999-12-31"))
        spark.sql(
            f"CREATE TABLE {name} ({style.columns}) {style.storage} PARTITIONED BY ({style.names[-1]}) "
            f"COMMENT 'Customers' LOCATION '{location}' TBLPROPERTIES ('team' = 'crm')"
        )

    def literal(self, iso):
        kind = self.style.validity.get("type", "string")
        is_dashed = kind == "date" or "format" in self.style.validity
        return f"CAST('{iso if is_dashed else iso.replace('-', '')}' AS {kind})"

    def load(self, day, rows):
        frame(self.spark, rows).createOrReplaceTempView("old_job_snapshot")
        last_day = self.literal(str(dt.date.fromisoformat(day) - dt.timedelta(self.is_closed)))
        values = ", ".join({self.start: "since", self.end: "until", "dt": "until"}.get(n, n) for n in self.style.names)
        versions = self.spark.sql(f"""
            WITH o AS (SELECT * FROM {self.name} WHERE {self.style.names[-1]} = {self.open_end})
            SELECT {values} FROM (
              SELECT o.id, o.status, {self.start} AS since, if(s.id IS NULL, {last_day}, {self.open_end}) AS until
              FROM o LEFT JOIN old_job_snapshot s ON o.id = s.id AND o.status = s.status
              UNION ALL
              SELECT *, {self.literal(day)}, {self.open_end} FROM old_job_snapshot s
              LEFT ANTI JOIN o USING (id, status))""")
        dynamic = {
            "spark.sql.sources.partitionOverwriteMode": "dynamic",
            "hive.exec.dynamic.partition.mode": "nonstrict",
        }
        with temporarily(self.spark, dynamic):
            versions.localCheckpoint().write.insertInto(self.name, overwrite=True)

    def read_current(self):
        return self.spark.sql(f"SELECT id, status FROM {self.name} WHERE {self.style.names[-1]} = {self.open_end}")

    def read_day(self, day):
        holds = (
            f"{self.start} <= {self.literal(day)} AND {self.literal(day)} {'<=' if self.is_closed else '<'} {self.end}"
        )
        return self.spark.sql(f"SELECT id, status FROM {self.name} WHERE {holds}")
