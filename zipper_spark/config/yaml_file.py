"""Reading and writing YAML. Every scalar is read as text, so that `no`, `on` and `010` survive as column names."""

from __future__ import annotations

import pkgutil
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from zipper_spark.config.section import NullWord
from zipper_spark.errors import ConfigError

INSTALLED_SCHEMA = Path(__file__).with_name("schema.json")
MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 500_000
_NULL_WORDS = ("", "~", "null", "Null", "NULL")


class _TextLoader(yaml.BaseLoader):
    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise yaml.YAMLError(f"it is nested more than {MAX_DEPTH} levels deep")
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        seen = set()
        for key, value in node.value:
            if key.value in seen:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1} repeats the key {key.value!r}")
            seen.add(key.value)
            if isinstance(value, yaml.ScalarNode) and value.style is None and value.value in _NULL_WORDS:
                mapping[key.value] = NullWord(value.value)
        return mapping


def read_yaml(path: Path) -> Any:
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"Cannot read the configuration {path}: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{path} is over the limit of {MAX_BYTES:,} bytes for a configuration. Is it the right file?")
    try:
        values = yaml.load(content, _TextLoader)
        _require_bounded(values)
    except yaml.reader.ReaderError as error:
        raise ConfigError(f"{path} is not UTF-8 text (see byte {error.position}). Save it as UTF-8.") from None
    except yaml.YAMLError as error:
        raise ConfigError(f"{path} is not valid YAML: {error}") from None
    return values


def _require_bounded(values: Any) -> None:
    """Refuses too many values. With aliases, a small file can stand for a very large or deep one."""
    level, count = [values], 0
    for _ in range(MAX_DEPTH):
        nested = [item.values() if isinstance(item, dict) else item for item in level if isinstance(item, (dict, list))]
        count += sum(map(len, nested))
        if count > MAX_VALUES:
            raise yaml.YAMLError(f"with its aliases it has more than {MAX_VALUES:,} values")
        level = [item for items in nested for item in items]
    if level:
        raise yaml.YAMLError(f"with its aliases it is nested more than {MAX_DEPTH} levels deep")


class _TextDumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


_TextDumper.add_representer(
    NullWord, lambda dumper, null: dumper.represent_scalar("tag:yaml.org,2002:null", null.written)
)


def as_yaml(values: Mapping[str, Any]) -> str:
    """Gives text from which `read_yaml` gives the same values."""
    return yaml.dump(values, Dumper=_TextDumper, allow_unicode=True, sort_keys=False)


def line(key: str, value: object, comment: str = "") -> str:
    written = yaml.safe_dump(
        [value], default_flow_style=True, allow_unicode=True, sort_keys=False, width=10**6
    ).strip()[1:-1]
    return f"{key}: {written}" + (f"  # {comment}" if comment else "")


def with_doubts(doubts: Sequence[str], lines: Sequence[str]) -> str:
    comments = (textwrap.fill(doubt, 110, initial_indent="# CHECK: ", subsequent_indent="#   ") for doubt in doubts)
    return "\n".join([schema_line(INSTALLED_SCHEMA), *comments, *lines]) + "\n"


def schema_line(path: Path) -> str:
    """Gives the comment by which an editor finds the configuration's JSON Schema."""
    return f"# yaml-language-server: $schema={path}"


def schema_text() -> str:
    return (pkgutil.get_data(__name__, INSTALLED_SCHEMA.name) or b"").decode()  # also from a zip
