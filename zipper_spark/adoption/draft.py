"""Writing a commented configuration for a table that exists."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence

import yaml
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from zipper_spark.adoption.log_survey import LogSurvey, survey_log
from zipper_spark.adoption.survey import Survey, date_columns, survey
from zipper_spark.errors import ConfigError
from zipper_spark.formats import registry
from zipper_spark.model.dates import COMPACT, ISO
from zipper_spark.model.names import require_table_name, suggestion
from zipper_spark.model.schema import Schema
from zipper_spark.model.table_config import TableConfig
from zipper_spark.sources.changes import tools
from zipper_spark.sources.listing import absolute
from zipper_spark.spark import catalog, sql
from zipper_spark.spark.files import no_glob
from zipper_spark.spark.settings import run_settings

_RECORD_FILES = (".json", ".jsonl", ".ndjson", ".txt", ".gz")


def draft_config(spark: SparkSession, table: str, keys: Sequence[str] = (), table_format: str | None = None) -> str:
    """YAML that describes an existing zipper table, or a new one for a source table. Its comments list the doubts.

    `table` may also be the path of a file with a capture tool's records.
    """
    if "/" in table or table.lower().endswith(_RECORD_FILES):
        with run_settings(spark):
            return _from_file(spark, table, keys, table_format or TableConfig.format)
    quoted = sql.table_name(require_table_name(table, "The table"))
    with run_settings(spark):
        try:
            description = catalog.describe(spark, quoted)
            if description is None:
                raise ConfigError(f"There is no table {table}. In local mode, is --warehouse right?")
            rows = spark.table(quoted)
        except Exception as error:
            if lacking := registry.missing_from_session(error):
                title = lacking.name.capitalize()
                raise ConfigError(
                    f"{table} is a {title} table, and the session has no {title}. Add --format {lacking.name}."
                ) from None
            raise
        if log := survey_log(rows, keys, is_file=False):
            source = [_line("  table", table), *_landing_date(rows, description.partition_columns, log)]
            return _change_log(spark, table_format or registry.of_table(description).name, source, log)
        for key in keys:
            if not Schema(rows.schema).has(key):
                raise ConfigError(f"{table} has no column {key!r}. {suggestion(key, rows.columns)}")
        found = survey(rows, description.partition_columns, keys)
    stored_as = registry.of_table(description).name
    lines = _history(table, stored_as, found) if found.is_history else _source(table, table_format or stored_as, found)
    return _with_doubts(found.doubts, lines)


def _with_doubts(doubts: Sequence[str], lines: Sequence[str]) -> str:
    comments = (textwrap.fill(d, 110, initial_indent="# CHECK: ", subsequent_indent="#   ") for d in doubts)
    return "\n".join([*comments, *lines]) + "\n"


def _from_file(spark: SparkSession, path: str, keys: Sequence[str], table_format: str) -> str:
    try:
        log = survey_log(spark.read.text(no_glob("".join(absolute(path)))), keys, is_file=True)
    except AnalysisException as error:
        raise ConfigError(f"Cannot read {path}: {catalog.cause_of(error)}.") from None
    if log is None:
        raise ConfigError(f"{path} has no line with a row from any of these tools: {', '.join(tools.BY_NAME)}.")
    dates = (found for pattern in (ISO, COMPACT) for found in re.findall(pattern.regex, path) if pattern.read(found))
    date = next(dates, None)
    source = [_line("  path", path.replace(date, "{date}") if date else path), _line("  format", "text")]
    if date:
        source.append(_line("  date_format", (ISO if ISO.read(date) else COMPACT).pattern))
    else:
        log.doubts.append("source.path needs {date} where each landing date stands.")
    return _change_log(spark, table_format, source, log)


def _landing_date(rows: DataFrame, partitioned_by: Sequence[str], log: LogSurvey) -> list[str]:
    dates = [found.column for found in date_columns(rows)]
    day = next((column for column in dates if column.name.lower() in map(str.lower, partitioned_by)), None)
    if day is None:
        log.doubts.append("source.date_column must be the date on which a record landed.")
    if not dates:
        return []
    day = day or dates[0]
    return [_line("  date_column", day.name), _line("  date_format", day.pattern.pattern)]


def _change_log(spark: SparkSession, table_format: str, source: Sequence[str], log: LogSurvey) -> str:
    name = re.sub(r"\W", "_", log.table.rpartition(".")[2], flags=re.ASCII)
    lines = [
        _line("table", f"{name}_history", "the first load creates it"),
        _line("format", table_format, " or ".join(registry.names())),
        _line("keys", log.keys, "the columns that identify a row"),
        _line("time_zone", spark.conf.get("spark.sql.session.timeZone"), "where a day ends"),
        "source:",
        *source,
        "changes:",
        _line("  format", log.tool),
        _line("  record_column", log.record_column),
        _line("  table", log.table),
        _line("  columns", log.columns),
        *([_line("  order_by", log.order_by)] if log.order_by else []),
    ]
    return _with_doubts([*log.doubts, "time_zone is this Spark session's. Set the zone of your business day."], lines)


def _source(table: str, table_format: str, found: Survey) -> list[str]:
    lines = [
        _line("table", f"{table}_history", "the first load creates it"),
        _line("format", table_format, " or ".join(registry.names())),
        _line("keys", found.keys, "the columns that identify a row"),
        "source:",
        _line("  table", table),
    ]
    if found.day:
        lines.append(_line("  date_column", found.day.name, "tells the days apart; it is not stored"))
        lines.append(_line("  date_format", found.day.pattern.pattern))
    else:
        lines.append(_line("  live", True, "it shows only the present, so a run for an older date is refused"))
    return [*lines, "# ignore: [etl_time]  # columns whose changes should open no version"]


def _history(table: str, table_format: str, found: Survey) -> list[str]:
    assert found.end and found.partition
    intervals = {"closed": "a version replaced on D ends on D-1", "half_open": "a version replaced on D ends on D"}
    unknown = "closed if " + ", half_open if ".join(intervals.values())
    lines = [
        f"# Next: `zipper-spark adopt CONFIG --last-date {found.last_change or 'D'}`, or with a later date if one "
        "was loaded.",
        _line("table", table),
        _line("format", table_format),
        _line("keys", found.keys, "the columns that identify a row"),
        "validity:",
        _line("  start", found.start.name if found.start else "UNKNOWN"),
        _line("  end", found.end.name),
        _line("  type", found.end.type),
        *([_line("  format", found.end.pattern.pattern)] if found.end.type == "string" else []),
        _line("  open_end", found.open_end, "the end date of the open rows"),
        _line("  interval", found.interval or "UNKNOWN", intervals.get(found.interval or "", unknown)),
    ]
    if found.partition != found.end:
        lines.append(_line("  partition", found.partition.name, "the partition column, a copy of the end date"))
        lines.append(_line("  partition_type", found.partition.type))
        lines.append(_line("  partition_format", found.partition.pattern.pattern))
    lines += registry.named(table_format).adoption_comments
    return [
        *lines,
        "# CHECK: Nor can it tell where the snapshots come from, or which columns the old job left uncompared.",
        "# source: {table: ods.customer, date_column: dt}",
        "# ignore: [etl_time]",
    ]


def _line(key: str, value: object, comment: str = "") -> str:
    written = yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, width=10**6).strip()[1:-1]
    return f"{key}: {written}" + (f"  # {comment}" if comment else "")
