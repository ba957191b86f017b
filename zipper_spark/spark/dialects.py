"""How the engines that read our tables write names, text and types."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

from zipper_spark.errors import ConfigError
from zipper_spark.spark import sql


@dataclass(frozen=True)
class Dialect:
    engine: str
    name: Callable[[str], str] = sql.name
    text: Callable[[str], str] = sql.text
    string_type: str = "string"

    def table_name(self, dotted: str) -> str:
        known = dotted if self is SPARK else re.sub(r"(?i)^spark_catalog\.(?=\w+\.)", "", dotted)
        return ".".join(map(self.name, known.split(".")))

    def cast(self, value: str, type_: str) -> str:
        return f"CAST({value} AS {self.string_type if type_ == 'string' else type_})"


def _doubling(quote: str) -> Callable[[str], str]:
    return lambda value: quote + value.replace(quote, quote * 2) + quote


SPARK = Dialect("spark")
HIVE = Dialect("hive")
TRINO = Dialect("trino", name=_doubling('"'), text=_doubling("'"), string_type="varchar")
BY_ENGINE = {dialect.engine: dialect for dialect in (SPARK, HIVE, TRINO)}


def named(engine: str) -> Dialect:
    if engine.lower() not in BY_ENGINE:
        raise ConfigError(f"The dialect is {engine!r}, but must be one of: {', '.join(BY_ENGINE)}.")
    return BY_ENGINE[engine.lower()]
