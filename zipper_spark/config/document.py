"""A configuration as its files give it: merged with those that it `extends`, and not yet checked."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zipper_spark.config.section import NullWord, Section
from zipper_spark.config.yaml_file import read_yaml
from zipper_spark.errors import ConfigError

Locate = Callable[[str], str]  # from a file's path as it was written to where the file is


@dataclass(frozen=True)
class Document:
    values: Mapping[str, Any]  # without `extends`
    origin: str = ""  # its files, for messages


@contextmanager
def blaming(origin: str) -> Iterator[None]:
    """Names the files, if there are any, in the mistakes that this block finds."""
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{origin}: {error}" if origin else str(error)) from None


def read_document(config: Mapping[str, Any] | str | os.PathLike[str], locate: Locate = str) -> Document:
    """Reads a configuration and those that it extends, each from its file's folder or from the working directory."""
    files: list[str] = []
    layers: list[Section] = []
    if isinstance(config, (str, os.PathLike)):
        files.append(locate(os.fspath(config)))
        config = read_yaml(Path(files[0]))
    while True:
        file = files[-1] if files else ""
        with blaming(file):
            layers.append(Section(config, "", None))
            base = layers[-1].text("extends")
            if not base:
                break
            path = locate(os.path.join(os.path.dirname(file), base))
            if os.path.realpath(path) in map(os.path.realpath, files):
                raise ConfigError(f"`extends` goes round in a circle: {' -> '.join([*files, path])}.")
            config = read_yaml(Path(path))
        files.append(path)

    values: dict[str, Any] = {}
    for layer in reversed(layers):
        takes_log_back = "changes" in values and "changes" in layer.values and not layer.has("changes")
        if takes_log_back and layer.values["changes"] == NullWord(""):
            with blaming(_origin(files)):
                raise ConfigError(
                    "`changes` is inherited, and has no value. Write `changes: null` for snapshots, or remove it."
                )
        values = _merged(values, layer.values)
        if takes_log_back:
            del values["changes"]
    values.pop("extends", None)
    return Document(values, _origin(files))


def _merged(base: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in own.items():
        are_mappings = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = _merged(base[key], value) if are_mappings else value
    return merged


def _origin(files: Sequence[str]) -> str:
    return f"{files[0]} (with {', '.join(files[1:])})" if len(files) > 1 else "".join(files)
