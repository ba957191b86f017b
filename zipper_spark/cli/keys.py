"""The --key option."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Optional

import click

from zipper_spark.cli.group import Function
from zipper_spark.errors import ConfigError

Pairs = Sequence[tuple[str, Optional[str]]]


def key_option(help_text: str) -> Callable[[Function], Function]:
    def split(context: click.Context, parameter: click.Parameter, given: Sequence[str]) -> Pairs:
        if any("=" not in pair for pair in given):
            raise click.BadParameter("write it as COLUMN=VALUE, or COLUMN=\\N for NULL")
        parts = (pair.partition("=") for pair in given)
        return [(name.strip(), None if value == "\\N" else value) for name, _, value in parts]

    return click.option("--key", "keys", metavar="COL=VALUE", multiple=True, callback=split, help=help_text)


def whole_keys(pairs: Pairs) -> list[dict[str, str | None]]:
    """The first value of each column makes the first key, the second values the second, and so on."""
    values = defaultdict(list)
    for name, value in pairs:
        values[name.lower()].append(value)
    if len(set(map(len, values.values()))) > 1:
        raise ConfigError("Give --key equally often for each column: --key a=1 --key b=1 --key a=1 --key b=2.")
    return [dict(zip(values, key)) for key in zip(*values.values())]
