"""From the keys that a user wrote to a checked TableConfig."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, Union

from zipper_spark.config.document import Document, blaming, read_document
from zipper_spark.config.section import Section
from zipper_spark.config.variables import declared, require_declared, substituted
from zipper_spark.errors import ConfigError
from zipper_spark.formats import registry
from zipper_spark.model.date_column import TYPES, date_column
from zipper_spark.model.dates import COMPACT, DatePattern, to_date
from zipper_spark.model.names import require_table_name
from zipper_spark.model.table_config import ChangesConfig, SourceConfig, TableConfig
from zipper_spark.model.validity import Validity

FILE_FORMATS = ("csv", "parquet", "orc", "json")
_EXTENSIONS = {**{name: name for name in FILE_FORMATS}, "tsv": "csv", "jsonl": "json", "ndjson": "json"}
_TABLE_KEYS = [
    *("table", "keys", "format", "source", "validity", "changes"),
    *("track", "ignore", "overwrite", "latest_by"),
    *("missing_keys", "missing_columns", "max_deleted", "max_deleted_min_keys", "max_updated", "max_gap_days"),
    *("location", "stored_as", "publish", "grace_hours", "deletion_vectors"),
    *("extends", "vars"),  # gone by now, but a mistyped key may be meant for one of them
]
_SOURCE_KEYS = [
    *("table", "query", "path", "date_column", "date_format", "live"),
    *("format", "options", "schema", "skip_rows", "empty_strings", "success_file"),
]
_VALIDITY_KEYS = [
    *("start", "end", "type", "format", "open_end", "interval"),
    *("partition", "partition_type", "partition_format"),
]

ConfigLike = Union[TableConfig, Mapping[str, Any], str, "os.PathLike[str]"]


def load_config(config: ConfigLike, variables: Mapping[str, str] | None = None) -> TableConfig:
    """`variables` replace the values that the configuration's `vars` declares."""
    if isinstance(config, TableConfig):
        require_declared(variables or {}, names=())
        return config
    return from_document(read_document(config), variables or {})


def from_document(document: Document, variables: Mapping[str, str]) -> TableConfig:
    require_declared(variables, declared(document))
    return checked(substituted(document, variables))


def checked(document: Document) -> TableConfig:
    with blaming(document.origin):
        return _table(document.values)


def _table(values: Any) -> TableConfig:
    section = Section(values, "", _TABLE_KEYS)
    for required in ("table", "keys"):
        if not section.names(required):
            raise ConfigError(f"`{required}` is required.")
    config = TableConfig(
        table=require_table_name(section.text("table"), "table"),
        keys=section.names("keys"),
        format=section.choice("format", registry.names(), TableConfig.format),
        source=_source(section.values["source"]) if section.has("source") else None,
        validity=_validity(section.values.get("validity")),
        track=section.names("track") if section.has("track") else None,
        ignore=section.names("ignore"),
        overwrite=section.names("overwrite"),
        latest_by=section.names("latest_by"),
        missing_keys=section.choice("missing_keys", ["close", "keep"]),
        missing_columns=section.choice("missing_columns", ["error", "fill"]),
        max_deleted=section.number("max_deleted", TableConfig.max_deleted, most=1),
        max_deleted_min_keys=int(section.number("max_deleted_min_keys", TableConfig.max_deleted_min_keys, whole=True)),
        changes=_changes(section.values["changes"]) if "changes" in section.values else None,
        location=section.text("location"),
        stored_as=section.choice("stored_as", ["parquet", "orc"]),
        publish=section.choice("publish", ["repoint", "overwrite"], default=""),
        grace_hours=section.number("grace_hours", TableConfig.grace_hours),
        deletion_vectors=section.flag("deletion_vectors"),
        max_updated=section.number("max_updated", 1, most=1) if section.has("max_updated") else None,
        max_gap_days=int(section.number("max_gap_days", 0, whole=True)) if section.has("max_gap_days") else None,
    )
    _require_consistent(config)
    return config


def _require_consistent(config: TableConfig) -> None:
    if config.track is not None and config.ignore:
        raise ConfigError("Give either `track` or `ignore`, not both.")
    for option in ("ignore", "overwrite"):
        both = {name.lower() for name in config.keys} & {name.lower() for name in getattr(config, option)}
        if both:
            raise ConfigError(f"{min(both)!r} is a key, so it cannot be in `{option}`.")
    for key in config.keys:
        if config.is_managed(key):
            raise ConfigError(f"{key!r} is a validity column, so it cannot be a key.")
    if config.max_gap_days == 0:
        raise ConfigError("max_gap_days is 0, which would refuse every new date. 1 allows only the next day.")
    registry.require_own_options(config)


def _source(values: Any) -> SourceConfig:
    section = Section(values, "source", _SOURCE_KEYS)
    if sum(bool(section.text(key)) for key in ("table", "query", "path")) != 1:
        raise ConfigError("source needs exactly one of `table`, `query` and `path`.")
    path = section.text("path")
    for key in ("format", "options", "schema", "skip_rows", "empty_strings", "success_file"):
        if section.has(key) and not path:
            raise ConfigError(f"source.{key} goes with source.path only.")
    options = _reader_options(section.values.get("options"))
    extensions = [part for part in path.lower().rsplit("/", 1)[-1].split(".")[1:] if part in _EXTENSIONS]
    file_format = section.choice("format", FILE_FORMATS, _EXTENSIONS[extensions[-1]] if extensions else "")
    if path and not file_format:
        raise ConfigError(f"The extension of {path} names no format. Set source.format: {' | '.join(FILE_FORMATS)}.")
    if "tsv" in extensions and "delimiter" not in options:
        options.setdefault("sep", "\t")
    if section.flag("empty_strings") and file_format != "csv":
        raise ConfigError("source.empty_strings is for CSV. The other formats tell an empty string from NULL.")
    if "/" in section.text("success_file"):
        raise ConfigError("source.success_file is the name of a file in the day's directory, such as _SUCCESS.")
    return SourceConfig(
        table=section.text("table"),
        query=section.text("query"),
        path=path,
        date_column=section.text("date_column"),
        date_format=DatePattern(section.text("date_format", COMPACT.pattern)),
        format=file_format,
        options=options,
        schema=section.text("schema"),
        skip_rows=int(section.number("skip_rows", 0, most=1000, whole=True)),
        empty_strings=section.flag("empty_strings"),
        success_file=section.text("success_file"),
        live=section.flag("live"),
    )


def _reader_options(values: Any) -> dict[str, str]:
    section = Section(values, "source.options", None)
    options: dict[str, str] = {}
    for key in section.values:
        name, value = str(key).lower(), section.as_written(key)
        if options.setdefault(name, value) != value:
            raise ConfigError(f"source.options has {key!r} twice (letter case does not count).")
        if name in ("sep", "delimiter", "comment") and not value:
            raise ConfigError(f'source.options.{key} is empty. Put quotes around a sign such as "|" or "#".')
        if name in ("header", "multiline", "recursivefilelookup") and section.has(key):
            options[name] = str(section.flag(key)).lower()
    if "locale" in options:  # Java takes de_DE for no language at all
        options["locale"] = options["locale"].replace("_", "-")
    return options


def _validity(values: Any) -> Validity:
    section = Section(values, "validity", _VALIDITY_KEYS)
    type_ = section.choice("type", list(TYPES))
    pattern = DatePattern(section.text("format", COMPACT.pattern))
    start = date_column(section.text("start", "sdate"), type_, pattern)
    partition = end = date_column(section.text("end", "edate"), type_, pattern)
    if section.text("partition", end.name).lower() != end.name.lower():
        partition = date_column(
            section.text("partition"),
            section.choice("partition_type", list(TYPES), type_),
            DatePattern(section.text("partition_format", end.pattern.pattern)),
        )
    if start.name.lower() in (end.name.lower(), partition.name.lower()):
        raise ConfigError("validity.start must differ from validity.end and validity.partition.")
    written_end = section.text("open_end", str(Validity.open_end))
    open_end = pattern.read(written_end) or to_date(written_end)
    return Validity(start, end, partition, open_end, section.choice("interval", ["closed", "half_open"]))


def _changes(values: Any) -> ChangesConfig:
    section = Section(values, "changes", ["op_column", "delete_values", "order_by"])
    op_column = section.text("op_column") if "op_column" in section.values else "op"
    order_by = section.names("order_by") if "order_by" in section.values else ("seq",)
    if isinstance(codes := section.values.get("delete_values"), str) and "," in codes:
        raise ConfigError(f"changes.delete_values is the one code {codes!r}. Write several as a list: [{codes}].")
    optional = set()
    if "op_column" not in section.values and not section.has("delete_values"):
        optional.add("op")
    if "order_by" not in section.values:
        optional.add("seq")
    return ChangesConfig(op_column, section.names("delete_values", ("D",)), order_by, frozenset(optional))
