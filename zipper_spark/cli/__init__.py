"""The command line: arguments and rendering only."""

from __future__ import annotations

import io
import sys
from collections.abc import Sequence

from zipper_spark.cli import adopting, demo, forgetting, loading, presenting, reading, reshaping, validating
from zipper_spark.cli.group import cli

__all__ = [
    "adopting",
    "cli",
    "demo",
    "forgetting",
    "loading",
    "main",
    "presenting",
    "reading",
    "reshaping",
    "validating",
]


def main(arguments: Sequence[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # schedulers often run jobs in an ASCII locale
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    cli.main(arguments, prog_name="zipper-spark")
