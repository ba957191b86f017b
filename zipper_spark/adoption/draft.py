"""Writing a commented configuration for a table that exists."""

from __future__ import annotations

from collections.abc import Sequence

from pyspark.sql import SparkSession

from zipper_spark.adoption import log_draft
from zipper_spark.adoption.dated_columns import dated_columns, session_zone
from zipper_spark.adoption.history_survey import HistorySurvey, has_validity_names, survey_history
from zipper_spark.adoption.survey import SourceSurvey, survey_source
from zipper_spark.config.yaml_file import line, with_doubts
from zipper_spark.errors import ConfigError
from zipper_spark.model.names import require_table_name, suggestion
from zipper_spark.model.schema import Schema
from zipper_spark.model.table_config import TableConfig
from zipper_spark.spark import catalog, sql
from zipper_spark.spark.settings import run_settings
from zipper_spark.storage import registry

_RECORD_FILES = (".json", ".jsonl", ".ndjson", ".txt", ".gz")
_NOT_A_HISTORY = (
    "This was taken for a source, as no key has versions that follow each other up to an open end. If each partition "
    "is a whole copy of a zipper table, make a view of the last one, run init on that, and `convert` it."
)
_INTERVALS = {"closed": "a version replaced on D ends on D-1", "half_open": "a version replaced on D ends on D"}


def draft_config(spark: SparkSession, table: str, keys: Sequence[str] = (), table_format: str | None = None) -> str:
    """Gives YAML that describes an existing zipper table, or a new one for a source table.

    Its comments list the doubts. `table` may also be the path of a file with a capture tool's records.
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
        dated = dated_columns(rows, partitioned_by)
        if history := survey_history(rows, dated, partitioned_by, keys):
            return with_doubts(history.doubts, _history(table, stored_as, history))
        found = survey_source(rows, dated, partitioned_by, keys)
    doubts = [_NOT_A_HISTORY] if has_validity_names(rows) else []
    return with_doubts([*doubts, *found.doubts], _source(table, table_format or stored_as, found, session_zone(rows)))


def _source(table: str, table_format: str, found: SourceSurvey, zone: str) -> list[str]:
    lines = [
        line("table", registry.named(table_format).name_for(f"{table}_history"), "the first load creates it"),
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
    if increment := found.increment:
        lines += [
            "# CHECK: Each day seems to hold only the rows that were updated on it, so this is drafted as a log.",
            line("time_zone", zone, "where a day ends; this is the Spark session's"),
            "changes:",
            line("  time_column", increment.time_column),
            line("  op_column", increment.flag),
            line("  delete_values", [increment.deleted]),
        ]
    return [*lines, "# ignore: [etl_time]  # columns whose changes should open no version"]


def _history(table: str, table_format: str, found: HistorySurvey) -> list[str]:
    comments = {
        "open_end": "the end date of the open rows",
        "interval": _INTERVALS.get(
            found.validity["interval"], "closed if " + ", half_open if ".join(_INTERVALS.values())
        ),
        "partition": "the partition column, a copy of the end date",
    }
    lines = [
        f"# Next: `zipper-spark adopt CONFIG --last-date {found.last_change or 'D'}`, or with a later date if one "
        "was loaded.",
        line("table", table),
        line("format", table_format),
        line("keys", found.keys, "the columns that identify a row"),
        *([line("time_zone", found.time_zone, "where a day ends")] if found.time_zone else []),
        *([line("updated_at", found.updated_at, "the starts follow this column")] if found.updated_at else []),
        "validity:",
        *(line(f"  {key}", value, comments.get(key, "")) for key, value in found.validity.items()),
    ]
    if found.derived:
        lines += ["derived:", *(line(f"  {role}", column) for role, column in found.derived.items())]
    if found.partition_by is not None:
        lines.append(line("partition_by", found.partition_by))
    lines += registry.named(table_format).adoption_comments
    return [
        *lines,
        "# CHECK: Nor can it tell where the snapshots come from, or which columns the old job left uncompared.",
        "# source: {table: ods.customer, date_column: dt}",
        "# ignore: [etl_time]",
    ]
