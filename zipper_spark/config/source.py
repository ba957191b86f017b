"""The keys under `source`."""

from __future__ import annotations

import re
from typing import Any

from zipper_spark.config.section import Section
from zipper_spark.errors import ConfigError
from zipper_spark.model.dates import COMPACT, DatePattern
from zipper_spark.model.names import Renaming, require_table_name
from zipper_spark.model.table_config import FILE_POSITION, ChangesConfig, JdbcConfig, SourceConfig

FILE_FORMATS = ("csv", "parquet", "orc", "json", "text")
_EXTENSIONS = {
    **{name: name for name in FILE_FORMATS if name != "text"},
    "tsv": "csv",
    "jsonl": "json",
    "ndjson": "json",
}
_PATH_KEYS = ["format", "options", "schema", "skip_rows", "empty_strings", "replacement_characters", "success_file"]
_SOURCE_KEYS = [
    *("table", "query", "path", "jdbc", "date_column", "date_format", "live", "rename", "requires", "quiet_days"),
    *("wait", "recheck_days", "time_travel"),
    *_PATH_KEYS,
]
_DURATION = re.compile(r"(?:(\d+(?:\.\d+)?)h)?(?:(\d+)m(?:in)?)?(?:(\d+)s)?")
_LONGEST_WAIT_HOURS = 48
_MOST_RECHECKED_DAYS = 366
_JDBC_KEYS = ["url", "table", "query", "user", "password_env", "options"]
# password=… among the parameters, user:password@host, and Oracle's user/password@host
_PASSWORD_IN_URL = re.compile(r"[?&;:(,](password|pwd)=|//[^/?;@]*:[^/?;@]*@|:\w+/[^/@]+@", re.IGNORECASE)


def read_source(values: Any, changes: ChangesConfig | None = None) -> SourceConfig:
    section = Section(values, "source", _SOURCE_KEYS)
    if list(section.values) == ["rename"]:  # for DataFrames that a program hands in
        return SourceConfig(rename=_renaming(section.values["rename"]))
    if sum(bool(section.text(key)) for key in ("table", "query", "path")) + section.has("jdbc") != 1:
        raise ConfigError("source needs exactly one of `table`, `query`, `path` and `jdbc`.")
    path = section.text("path")
    for key in _PATH_KEYS:
        if section.has(key) and not path:
            raise ConfigError(f"source.{key} goes with source.path only.")
    options = _reader_options(section.values.get("options"))
    extensions = [part for part in path.lower().rsplit("/", 1)[-1].split(".")[1:] if part in _EXTENSIONS]
    implied = _EXTENSIONS[extensions[-1]] if extensions else ""
    if changes and changes.format and implied == "json":  # a capture tool's records, which we parse ourselves
        implied = "text"
    file_format = section.choice("format", FILE_FORMATS, implied)
    if path and not file_format:
        raise ConfigError(f"The extension of {path} names no format. Set source.format: {' | '.join(FILE_FORMATS)}.")
    if file_format == "json" and options.get("mode", "failfast").lower() != "failfast":
        raise ConfigError(
            f"source.options.mode is {options['mode']}, but a record that is dropped would count as a deleted key. "
            "Remove the option. To leave records out on purpose, filter them in source.query."
        )
    if "tsv" in extensions and "delimiter" not in options:
        options.setdefault("sep", "\t")
    if section.flag("empty_strings") and file_format != "csv":
        raise ConfigError("source.empty_strings is for CSV. The other formats tell an empty string from NULL.")
    if "/" in section.text("success_file"):
        raise ConfigError("source.success_file is the name of a file in the day's directory, such as _SUCCESS.")
    source = SourceConfig(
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
        replacement_characters=section.flag("replacement_characters"),
        success_file=section.text("success_file"),
        live=section.flag("live") or section.has("jdbc"),
        jdbc=_jdbc(section.values["jdbc"], section) if section.has("jdbc") else None,
        has_file_position=file_format == "text" and changes is not None and FILE_POSITION in changes.order_by,
        rename=_renaming(section.values.get("rename")),
        requires=tuple(require_table_name(name, "source.requires") for name in section.names("requires"))
        if section.has("requires")
        else None,
        has_quiet_days=bool(section.choice("quiet_days", ["absent"], default="")),
        wait_seconds=_wait_seconds(section.text("wait", "0")),
        recheck_days=int(section.number("recheck_days", 0, most=_MOST_RECHECKED_DAYS, whole=True)),
        time_travel=section.flag("time_travel"),
        is_feed=changes is not None and changes.is_feed,
    )
    if source.reads_commits:
        _require_only_table(source, changes)
    if source.recheck_days and (source.live or not source.is_dated):
        raise ConfigError(
            "source.recheck_days needs a source that keeps its past days: a dated one that is not `live`."
        )
    return source


def _require_only_table(source: SourceConfig, changes: ChangesConfig | None) -> None:
    subject = "`changes.format: delta`" if source.is_feed else "source.time_travel"
    if source.time_travel and changes:
        raise ConfigError("source.time_travel gives snapshots. Beside a log, put it under `snapshots`.")
    if not source.table:
        raise ConfigError(f"{subject} needs source.table, the name of a Delta table.")
    others = {
        "date_column": source.date_column,
        "live": source.live,
        "requires": source.requires,
        "quiet_days": source.has_quiet_days,
        "recheck_days": source.recheck_days,
    }
    for key in filter(others.get, others):
        raise ConfigError(
            f"source.{key} does not go with {subject}, where the table's commits tell the dates. If it comes from an "
            "extended file, set it to null."
        )


def _wait_seconds(written: str) -> float:
    found = _DURATION.fullmatch("" if written.strip() == "0" else re.sub(r"\s", "", written.lower()))
    if not found:
        raise ConfigError(f"source.wait is {written!r}, but must be a duration with its unit, as in 2h, 30m or 1h30m.")
    hours, minutes, seconds = (float(part or 0) for part in found.groups())
    if hours + minutes / 60 + seconds / 3600 > _LONGEST_WAIT_HOURS:
        raise ConfigError(f"source.wait is {written!r}, which is over the limit of {_LONGEST_WAIT_HOURS} hours.")
    return hours * 3600 + minutes * 60 + seconds


def _renaming(values: Any) -> Renaming:
    section = Section(values, "source.rename", None)
    given = [(str(old), section.text(old)) for old in section.values if section.has(old)]
    names = {old.lower(): new for old, new in given}
    if "" in names.values() or len(names) < len(given):
        raise ConfigError("source.rename has an empty or repeated entry. Write it as {in_source: in_table}.")
    names = {old: new for old, new in names.items() if old != new.lower()}
    for old, new in names.items():
        if new.lower() in names:
            raise ConfigError(
                f"source.rename turns {old!r} into {new!r}, and renames that too. Give each of the source's names "
                "with the table's. To swap two columns, use source.query."
            )
    return Renaming(names)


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


def _jdbc(values: Any, source: Section) -> JdbcConfig:
    """Reads `source.jdbc`. No message shows a value, which might be a password."""
    section = Section(values, "source.jdbc", [*_JDBC_KEYS, "password"])
    given = Section(section.values.get("options"), "source.jdbc.options", None)
    options = {str(key): given.text(key) for key in given.values if given.has(key)}
    names = {name.lower() for name in options}
    if section.has("password") or names & {"password", "pwd"} or _PASSWORD_IN_URL.search(section.text("url")):
        raise ConfigError(
            "source.jdbc holds a password, which would reach logs and messages. Put it in an environment variable, "
            "and name that variable in source.jdbc.password_env."
        )
    if not section.text("url").startswith("jdbc:"):
        raise ConfigError("source.jdbc.url must begin with jdbc:, as in jdbc:postgresql://host:5432/database.")
    if bool(section.text("table")) == bool(section.text("query")):
        raise ConfigError("source.jdbc needs exactly one of `table` and `query`.")
    if misplaced := names & {"url", "dbtable", "query", "user"}:
        raise ConfigError(f"source.jdbc.options has {min(misplaced)!r}. Use url, table, query and user in source.jdbc.")
    if source.text("date_column") or (source.has("live") and not source.flag("live")):
        raise ConfigError(
            "source.jdbc shows only the present, so it is always `live` and has no `date_column`. "
            "If these come from an extended file, set them to null."
        )
    return JdbcConfig(
        url=section.text("url"),
        table=section.text("table"),
        query=section.text("query"),
        user=section.text("user"),
        password_env=section.text("password_env"),
        options=options,
    )
