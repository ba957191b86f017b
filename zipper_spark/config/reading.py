"""From the keys that a user wrote to a checked TableConfig."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, Union

from zipper_spark.config.changes import read_changes, read_zone
from zipper_spark.config.document import Document, blaming, read_document
from zipper_spark.config.rules import read_rules
from zipper_spark.config.section import NullWord, Section
from zipper_spark.config.shape import read_derived, read_validity, require_consistent_shape
from zipper_spark.config.source import read_source
from zipper_spark.config.variables import declared, require_declared, substituted
from zipper_spark.errors import ConfigError
from zipper_spark.model.names import require_table_name
from zipper_spark.model.table_config import ChangesConfig, SourceConfig, TableConfig
from zipper_spark.storage import registry

_TABLE_KEYS = [
    *("table", "keys", "format", "source", "validity", "derived", "partition_by", "changes", "time_zone"),
    *("track", "ignore", "overwrite", "retired", "latest_by"),
    *("missing_keys", "missing_columns", "max_deleted", "max_deleted_min_keys", "max_updated", "max_gap_days"),
    *("location", "snapshots", "rules", "bad_rows", "max_held", "keep_days", "updated_at"),
    *("extends", "vars"),  # gone by now, but a mistyped key may be meant for one of them
]

ConfigLike = Union[TableConfig, Mapping[str, Any], str, "os.PathLike[str]"]


def load_config(config: ConfigLike, variables: Mapping[str, str] | None = None) -> TableConfig:
    """Reads and checks a configuration. `variables` replace the values that the configuration's `vars` declares."""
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
    section = Section(
        values, "", [*_TABLE_KEYS, *(key for known in registry.FORMATS.values() for key in known.options)]
    )
    for required in ("table", "keys"):
        if not section.names(required):
            raise ConfigError(f"`{required}` is required.")
    changes = _changes(section)
    zone = read_zone(section, "time_zone")
    partition_by = section.names("partition_by") if section.has("partition_by") else None
    validity = read_validity(section.values.get("validity"), zone, partition_by)
    table_format = section.choice("format", registry.names(), TableConfig.format)
    config = TableConfig(
        table=require_table_name(section.text("table"), "table"),
        keys=section.names("keys"),
        format=table_format,
        source=read_source(section.values["source"], changes) if section.has("source") else None,
        validity=validity,
        track=section.names("track") if section.has("track") else None,
        ignore=section.names("ignore"),
        overwrite=section.names("overwrite"),
        latest_by=section.names("latest_by"),
        missing_keys=section.choice("missing_keys", ["close", "keep"]),
        missing_columns=section.choice("missing_columns", ["error", "fill"]),
        max_deleted=section.number("max_deleted", 1, most=1) if section.has("max_deleted") else None,
        max_deleted_min_keys=int(section.number("max_deleted_min_keys", TableConfig.max_deleted_min_keys, whole=True)),
        changes=changes,
        location=section.text("location"),
        format_options=_format_options(section, table_format),
        max_updated=section.number("max_updated", 1, most=1) if section.has("max_updated") else None,
        max_gap_days=int(section.number("max_gap_days", 0, whole=True)) if section.has("max_gap_days") else None,
        time_zone=zone,
        retired=section.names("retired"),
        derived=read_derived(section.values.get("derived"), validity),
        partition_by=partition_by,
        snapshots=_snapshots(section, changes),
        rules=read_rules(section.values.get("rules")),
        holds_bad_rows=section.choice("bad_rows", ["refuse", "hold"]) == "hold",
        max_held=section.number("max_held", 1, most=1) if section.has("max_held") else None,
        keep_days=_keep_days(section),
        updated_at=section.text("updated_at"),
    )
    _require_consistent(config)
    return config


def _changes(section: Section) -> ChangesConfig | None:
    """Reads `changes`. A bare `changes:` opens a section that has only defaults."""
    if "changes" not in section.values:
        return None
    if not section.has("changes") and section.values["changes"] != NullWord(""):
        raise ConfigError(
            "`changes` is null. For a log with the default columns write `changes: {}`. For snapshots remove it."
        )
    return read_changes(
        section.values["changes"], Section(section.values.get("source"), "source", None).has("quiet_days")
    )


def _snapshots(section: Section, changes: ChangesConfig | None) -> SourceConfig | None:
    if not section.has("snapshots"):
        return None
    if changes is None:
        raise ConfigError("`snapshots` is the second source of a log. Without `changes`, call it `source`.")
    try:
        snapshots = read_source(section.values["snapshots"])
    except ConfigError as error:
        raise ConfigError(f"In `snapshots`, which has the form of `source`: {error}") from None
    if snapshots.has_quiet_days:
        raise ConfigError("snapshots.quiet_days is for change logs. A snapshot is never quiet.")
    return snapshots


def _keep_days(section: Section) -> float:
    written = section.text("keep_days", str(TableConfig.keep_days)).strip().lower()
    if written != "forever" and not written.isdecimal():
        raise ConfigError(f"keep_days is {written!r}, but must be a whole number of days, or `forever`.")
    return math.inf if written == "forever" else float(written)


def _format_options(section: Section, table_format: str) -> dict[str, Any]:
    """Reads the format's own keys. A shared file may have another format's too, unless they ask for a feature."""
    options = {}
    for owner in registry.FORMATS.values():
        for key in filter(section.has, owner.options):
            kind = owner.options[key]
            value: Any
            if isinstance(kind, Sequence):
                value = section.choice(key, kind)
                is_feature = value != kind[0]
            else:
                value = section.flag(key) if kind is bool else section.number(key, 0)
                is_feature = value is True
            if owner.name == table_format:
                options[key] = value
            elif is_feature:
                raise ConfigError(f"`{key}: {str(value).lower()}` is for `format: {owner.name}`.")
    return options


def _require_consistent(config: TableConfig) -> None:
    require_consistent_shape(config)
    if config.track is not None and not all(map(config.is_derived, config.ignore)):
        raise ConfigError("Give either `track` or `ignore`, not both.")
    for option in ("ignore", "overwrite", "retired"):
        both = {name.lower() for name in config.keys} & {name.lower() for name in getattr(config, option)}
        if both:
            raise ConfigError(f"{min(both)!r} is a key, so it cannot be in `{option}`.")
    for name in filter(config.is_retired, [*config.overwrite, *config.latest_by]):
        raise ConfigError(f"{name!r} is retired, so it cannot be in `overwrite` or `latest_by`.")
    for key in config.keys:
        if config.is_managed(key):
            raise ConfigError(f"{key!r} is a validity column or a derived one, so it cannot be a key.")
    if config.source and config.source.has_quiet_days and not config.is_partial:
        raise ConfigError("source.quiet_days is for change logs and `missing_keys: keep`. A snapshot is never quiet.")
    if config.max_gap_days == 0:
        raise ConfigError("max_gap_days is 0, which would refuse every new date. 1 allows only the next day.")
    if not config.time_zone and any(each and each.time_travel for each in (config.source, config.snapshots)):
        raise ConfigError("source.time_travel needs `time_zone`, such as Asia/Shanghai: it says where a day ends.")
    if config.changes and config.changes.has_times and not config.time_zone:
        raise ConfigError("Event times need `time_zone`, such as Asia/Shanghai: it says where a day ends.")
