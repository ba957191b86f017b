"""The command line: arguments and rendering only."""

from __future__ import annotations

import io
import sys
from collections.abc import Sequence

from zipper_spark.cli import adopting, demo, loading, presenting, reading, reshaping
from zipper_spark.cli.group import cli

__all__ = ["adopting", "cli", "demo", "loading", "main", "presenting", "reading", "reshaping"]


def main(arguments: Sequence[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # schedulers often run jobs in an ASCII locale
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    cli.main(arguments, prog_name="zipper-spark")
