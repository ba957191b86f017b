"""How a file spells its values, according to source.options."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from zipper_spark.history.strict import Spelling
from zipper_spark.model.table_config import TableConfig
from zipper_spark.spark.settings import run_settings

_DECIMAL_MARKS = ".,\u066b"


class Zones(NamedTuple):
    """Of the timestamps in files whose text has no offset."""

    stored: str = "UTC"  # empty if it is in doubt
    time_column: str = ""  # of a log
    of_events: str = ""

    @classmethod
    def of(cls, config: TableConfig) -> Zones:
        if named := config.source and config.source.options.get("timezone"):
            return cls(named)
        return cls(config.stored_zone, config.changes.time_column if config.changes else "", config.event_zone)

    def of_column(self, name: str) -> str:
        return self.of_events if name.lower() == self.time_column.lower() != "" else self.stored

    def applied(self, spelling: Spelling, column: str) -> Spelling:
        return spelling.in_zone(self.of_column(column))


def spelling_of(spark: SparkSession, options: Mapping[str, str], binary: str, is_declared: bool = True) -> Spelling:
    """Gives the spelling that the options say, for `Zones.applied` to complete."""
    mark = _decimal_mark(spark, options["locale"]) if "locale" in options else "."
    return Spelling(options, mark, binary, may_round_floats=is_declared)


def parsed_once(rows: DataFrame) -> DataFrame:
    """Keeps the rows on the executors, so that those that were checked are those that are loaded."""
    # Under the other policies, a text that does not fit its pattern is read loosely or fails the job.
    with run_settings(rows.sparkSession, {"spark.sql.legacy.timeParserPolicy": "CORRECTED"}):
        return rows.localCheckpoint()


def _decimal_mark(spark: SparkSession, locale: str) -> str:
    """Asks Java, which knows the locales, which spelling is one and a half."""
    options = {"locale": locale, "sep": ";"}
    readings = [F.from_csv(F.lit(f"1{mark}5"), "value decimal(3,1)", options)["value"] for mark in _DECIMAL_MARKS]
    values = spark.range(0, 1, 1, 1).select(*readings).collect()[0]
    return next((mark for mark, value in zip(_DECIMAL_MARKS, values) if value == 1.5), ".")
