"""Writing a commented configuration for a table that exists."""

from __future__ import annotations

from collections.abc import Sequence

from pyspark.sql import SparkSession

from zipper_spark.adoption import log_draft
from zipper_spark.adoption.survey import Survey, survey
from zipper_spark.adoption.yaml_lines import line, with_doubts
from zipper_spark.errors import ConfigError
from zipper_spark.formats import registry
from zipper_spark.model.names import require_table_name, suggestion
from zipper_spark.model.schema import Schema
from zipper_spark.model.table_config import TableConfig
from zipper_spark.spark import catalog, sql
from zipper_spark.spark.settings import run_settings

_RECORD_FILES = (".json", ".jsonl", ".ndjson", ".txt", ".gz")


def draft_config(spark: SparkSession, table: str, keys: Sequence[str] = (), table_format: str | None = None) -> str:
    """YAML that describes an existing zipper table, or a new one for a source table. Its comments list the doubts.

    `table` may also be the path of a file with a capture tool's records.
    """
    if "/" in table or table.lower().endswith(_RECORD_FILES):
        with run_settings(spark):
            return log_draft.from_file(spark, table, keys, table_format or TableConfig.format)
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
        stored_as, partitioned_by = registry.of_table(description).name, description.partition_columns
        if drafted := log_draft.from_table(rows, table, partitioned_by, keys, table_format or stored_as):
            return drafted
        for key in keys:
            if not Schema(rows.schema).has(key):
                raise ConfigError(f"{table} has no column {key!r}. {suggestion(key, rows.columns)}")
        found = survey(rows, partitioned_by, keys)
    lines = _history(table, stored_as, found) if found.is_history else _source(table, table_format or stored_as, found)
    return with_doubts(found.doubts, lines)


def _source(table: str, table_format: str, found: Survey) -> list[str]:
    lines = [
        line("table", f"{table}_history", "the first load creates it"),
        line("format", table_format, " or ".join(registry.names())),
        line("keys", found.keys, "the columns that identify a row"),
        "source:",
        line("  table", table),
    ]
    if found.day:
        lines.append(line("  date_column", found.day.name, "tells the days apart; it is not stored"))
        lines.append(line("  date_format", found.day.pattern.pattern))
    else:
        lines.append(line("  live", True, "it shows only the present, so a run for an older date is refused"))
    return [*lines, "# ignore: [etl_time]  # columns whose changes should open no version"]


def _history(table: str, table_format: str, found: Survey) -> list[str]:
    assert found.end and found.partition
    intervals = {"closed": "a version replaced on D ends on D-1", "half_open": "a version replaced on D ends on D"}
    unknown = "closed if " + ", half_open if ".join(intervals.values())
    lines = [
        f"# Next: `zipper-spark adopt CONFIG --last-date {found.last_change or 'D'}`, or with a later date if one "
        "was loaded.",
        line("table", table),
        line("format", table_format),
        line("keys", found.keys, "the columns that identify a row"),
        "validity:",
        line("  start", found.start.name if found.start else "UNKNOWN"),
        line("  end", found.end.name),
        line("  type", found.end.type),
        *([line("  format", found.end.pattern.pattern)] if found.end.type == "string" else []),
        line("  open_end", found.open_end, "the end date of the open rows"),
        line("  interval", found.interval or "UNKNOWN", intervals.get(found.interval or "", unknown)),
    ]
    if found.partition != found.end:
        lines.append(line("  partition", found.partition.name, "the partition column, a copy of the end date"))
        lines.append(line("  partition_type", found.partition.type))
        lines.append(line("  partition_format", found.partition.pattern.pattern))
    lines += registry.named(table_format).adoption_comments
    return [
        *lines,
        "# CHECK: Nor can it tell where the snapshots come from, or which columns the old job left uncompared.",
        "# source: {table: ods.customer, date_column: dt}",
        "# ignore: [etl_time]",
    ]
