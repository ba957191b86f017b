"""Typed access to one mapping of a configuration, with errors that name the key."""

from __future__ import annotations

import datetime as dt
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from zipper_spark.errors import ConfigError
from zipper_spark.model.names import suggestion

_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class NullWord:
    """YAML's null. It keeps its spelling, since `nullValue: NULL` means those four letters."""

    written: str


class Section:
    def __init__(self, values: Any, path: str, known: Sequence[str] | None) -> None:
        self.prefix = f"{path}." if path else ""
        values = None if isinstance(values, NullWord) else values
        if values is not None and not isinstance(values, Mapping):
            raise ConfigError(f"{path or 'A configuration'} must be a mapping: lines of the form `key: value`.")
        self.values: Mapping[str, Any] = values or {}
        for key in self.values:
            if known is not None and key not in known:
                raise ConfigError(f"Unknown key '{self.prefix}{key}'. {suggestion(str(key), known)}")

    def has(self, key: str) -> bool:
        return self.values.get(key) is not None and not isinstance(self.values[key], NullWord)

    def as_written(self, key: str) -> str:
        value = self.values[key]
        return value.written if isinstance(value, NullWord) else self.text(key, "null")

    def text(self, key: str, default: str = "") -> str:
        return self._scalar(key, self.values[key]) if self.has(key) else default

    def names(self, key: str, default: tuple[str, ...] = ()) -> tuple[str, ...]:
        if not self.has(key):
            return default
        value = self.values[key]
        names = tuple(self._scalar(key, item) for item in (value if isinstance(value, (list, tuple)) else [value]))
        if "" in names or len({name.lower() for name in names}) < len(names):
            raise ConfigError(f"{self.prefix}{key} has an empty or repeated entry.")
        return names

    def texts(self, key: str) -> tuple[str, ...]:
        """Gives a list's entries as they are written: an entry may be empty, or the word NULL."""
        value = self.values.get(key)
        items = value if isinstance(value, (list, tuple)) else [value] if self.has(key) else []
        return tuple(item.written if isinstance(item, NullWord) else self._scalar(key, item) for item in items)

    def choice(self, key: str, options: Sequence[str], default: str | None = None) -> str:
        fallback = options[0] if default is None else default
        value = self.text(key, fallback).strip().lower()
        if self.has(key) and value not in options:
            raise ConfigError(f"{self.prefix}{key} is {value!r}, but must be one of: {', '.join(options)}.")
        return value

    def flag(self, key: str) -> bool:
        return _FLAGS[self.choice(key, list(_FLAGS), "false")]

    def number(self, key: str, default: float, most: float = 1e15, whole: bool = False) -> float:
        written = self.text(key, str(default))
        try:
            value = float(written)
        except ValueError:
            value = -1
        if not 0 <= value <= most or (whole and not value.is_integer()):
            kind = "a whole number" if whole else "a number"
            raise ConfigError(f"{self.prefix}{key} is {written!r}, but must be {kind} from 0 to {most:g}.")
        return value

    def _scalar(self, key: str, value: Any) -> str:
        if not isinstance(value, (str, int, float, dt.date, os.PathLike)):
            raise ConfigError(
                f"{self.prefix}{key} must be plain text, not a {type(value).__name__}. "
                "Put quotes around a value that starts with { or [."
            )
        return str(value).lower() if isinstance(value, bool) else str(value)
