"""The lines of a drafted configuration."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

import yaml


def line(key: str, value: object, comment: str = "") -> str:
    written = yaml.safe_dump(
        [value], default_flow_style=True, allow_unicode=True, sort_keys=False, width=10**6
    ).strip()[1:-1]
    return f"{key}: {written}" + (f"  # {comment}" if comment else "")


def with_doubts(doubts: Sequence[str], lines: Sequence[str]) -> str:
    comments = (textwrap.fill(doubt, 110, initial_indent="# CHECK: ", subsequent_indent="#   ") for doubt in doubts)
    return "\n".join([*comments, *lines]) + "\n"
