"""Writing a commented configuration for a change log, from its records."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from zipper_spark.adoption.dated_columns import dated_columns, day_columns
from zipper_spark.adoption.log_survey import LogSurvey, survey_log
from zipper_spark.config.yaml_file import line, with_doubts
from zipper_spark.errors import ConfigError
from zipper_spark.inputs.listing import absolute
from zipper_spark.model.dates import COMPACT, ISO
from zipper_spark.records import tools
from zipper_spark.spark import catalog
from zipper_spark.spark.files import no_glob
from zipper_spark.storage import registry


def from_file(spark: SparkSession, path: str, keys: Sequence[str], table_format: str) -> str:
    try:
        log = survey_log(spark.read.text(no_glob("".join(absolute(path)))), keys, is_file=True)
    except AnalysisException as error:
        raise ConfigError(f"Cannot read {path}: {catalog.cause_of(error)}.") from None
    if log is None:
        raise ConfigError(f"{path} has no line with a row from any of these tools: {', '.join(tools.BY_NAME)}.")
    dates = (found for pattern in (ISO, COMPACT) for found in re.findall(pattern.regex, path) if pattern.read(found))
    date = next(dates, None)
    source = [line("  path", path.replace(date, "{date}") if date else path), line("  format", "text")]
    if date:
        source.append(line("  date_format", (ISO if ISO.read(date) else COMPACT).pattern))
    else:
        log.doubts.append("source.path needs {date} where each landing date stands.")
    return _change_log(spark, table_format, source, log)


def from_table(
    rows: DataFrame, table: str, partitioned_by: Sequence[str], keys: Sequence[str], table_format: str
) -> str | None:
    """Drafts a log's configuration, or gives None unless the table holds a capture tool's records."""
    log = survey_log(rows, keys, is_file=False)
    if log is None:
        return None
    source = [line("  table", table), *_landing_date(rows, partitioned_by, log)]
    return _change_log(rows.sparkSession, table_format, source, log)


def _landing_date(rows: DataFrame, partitioned_by: Sequence[str], log: LogSurvey) -> list[str]:
    dates = list(day_columns(dated_columns(rows)))
    day = next((column for column in dates if column.name.lower() in map(str.lower, partitioned_by)), None)
    if day is None:
        log.doubts.append("source.date_column must be the date on which a record landed.")
    if not dates:
        return []
    day = day or dates[0]
    return [line("  date_column", day.name), line("  date_format", day.pattern.pattern)]


def _change_log(spark: SparkSession, table_format: str, source: Sequence[str], log: LogSurvey) -> str:
    name = re.sub(r"\W", "_", log.table.rpartition(".")[2], flags=re.ASCII).strip("_") or "log"
    optional = {"decimals": log.decimals, "time_unit": log.time_units, "order_by": log.order_by}
    lines = [
        line("table", registry.named(table_format).name_for(f"{name}_history"), "the first load creates it"),
        line("format", table_format, " or ".join(registry.names())),
        line("keys", log.keys, "the columns that identify a row"),
        line("time_zone", spark.conf.get("spark.sql.session.timeZone"), "where a day ends"),
        "source:",
        *source,
        "changes:",
        line("  format", log.tool),
        line("  record_column", log.record_column),
        line("  table", log.table),
        line("  columns", log.columns),
        *(line(f"  {key}", value) for key, value in optional.items() if value),
    ]
    return with_doubts([*log.doubts, "time_zone is this Spark session's. Set the zone of your business day."], lines)
