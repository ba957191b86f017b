"""The keys under `rules`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from zipper_spark.config.section import Section
from zipper_spark.errors import ConfigError
from zipper_spark.model.table_config import BAD_ROWS, Rule


def read_rules(values: Any) -> tuple[Rule, ...]:
    """Reads the rules. One that is null takes back an inherited one."""
    section = Section(values, "rules", None)
    return tuple(_rule(section, name) for name in section.values if section.has(name))


def _rule(rules: Section, name: str) -> Rule:
    if not str(name).strip() or str(name).startswith(BAD_ROWS):
        raise ConfigError(f"A rule cannot be named {name!r}. `{BAD_ROWS}` is a key of its own, beside `rules`.")
    values = rules.values[name] if isinstance(rules.values[name], Mapping) else {"check": rules.text(name)}
    section = Section(values, f"rules.{name}", ["check", "else"])
    if not section.text("check").strip():
        raise ConfigError(f'rules.{name} needs `check`, a condition in SQL such as "price >= 0".')
    return Rule(str(name), section.text("check"), section.choice("else", ["refuse", "hold", "warn"]))
