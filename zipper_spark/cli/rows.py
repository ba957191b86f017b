"""Printing rows as a table, CSV or JSON."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import click
from pyspark.sql import DataFrame
from pyspark.sql import types as T
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from zipper_spark.errors import ConfigError
from zipper_spark.history.display import JSON_OPTIONS, as_text
from zipper_spark.spark import sql

_TABLE_ROWS = 50


def output_options(function: Callable[..., None]) -> Callable[..., None]:
    options = [
        click.option("--output", "style", type=click.Choice(["table", "csv", "json"]), default="table"),
        click.option(
            "--limit", type=click.IntRange(0, 2**31 - 2), help=f"[default: {_TABLE_ROWS} for table, else all]"
        ),
        click.option("--for-spreadsheet", is_flag=True, help="CSV with a byte-order mark, and formulas as text."),
    ]
    for option in reversed(options):
        function = option(function)
    return function


def print_rows(rows: DataFrame, style: str = "table", limit: int | None = None, for_spreadsheet: bool = False) -> None:
    if for_spreadsheet and style == "json":
        raise ConfigError("--for-spreadsheet goes with --output csv.")
    cells = rows.selectExpr(*(as_text(sql.name(field.name), field.dataType) for field in rows.schema))
    if style == "table" and not for_spreadsheet:
        wanted = _TABLE_ROWS if limit is None else limit
        taken = cells.take(wanted + 1)
        print_table(rows.columns, taken[:wanted])
        if len(taken) > wanted:
            click.echo(f"Only the first {wanted} rows are shown: see --limit.", err=True)
    elif style == "json":
        sys.stdout.write("[")
        for number, (written,) in enumerate(_stream(_as_json(rows), limit)):
            sys.stdout.write(f"{',' if number else ''}\n{written}")
        sys.stdout.write("\n]\n")
    else:
        is_guarded = [for_spreadsheet and not isinstance(field.dataType, T.NumericType) for field in rows.schema]
        sys.stdout.write("\ufeff" * for_spreadsheet + _csv_line(rows.columns, [for_spreadsheet] * len(is_guarded)))
        sys.stdout.writelines(_csv_line(row, is_guarded) for row in _stream(cells, limit))
    sys.stdout.flush()


def json_rows(rows: DataFrame, limit: int) -> list[Any]:
    return [json.loads(written, parse_float=str) for (written,) in _as_json(rows).take(limit)]


def print_table(names: Sequence[str], rows: Iterable[Sequence[str | None]]) -> None:
    def cell(value: str | None) -> Text:
        if value is None:
            return Text("NULL", style="dim")
        return Text(re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found.group())[1:-1], value))

    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for name in names:
        table.add_column(cell(name), overflow="fold")
    for row in rows:
        table.add_row(*map(cell, row))
    Console(width=None if sys.stdout.isatty() else 10_000, highlight=False).print(table)


def _as_json(rows: DataFrame) -> DataFrame:
    return rows.selectExpr(f"to_json(struct(*), {JSON_OPTIONS})")


def _stream(rows: DataFrame, limit: int | None) -> Iterable[Any]:
    return (rows if limit is None else rows.limit(limit)).toLocalIterator()


def _csv_line(values: Sequence[str | None], is_guarded: Sequence[bool]) -> str:
    """Writes NULL as an empty field and '' as a quoted one, which the csv module cannot do before Python 3.12."""
    fields = []
    for value, guard in zip(values, is_guarded):
        written = "'" + value if guard and value and re.match(r"[\t\r]|\s*[=+\-@]", value) else value
        needs_quotes = written is not None and (written == "" or re.search(r'[",;\t\r\n]', written))
        fields.append('"' + str(written).replace('"', '""') + '"' if needs_quotes else written or "")
    return ",".join(fields) + "\n"
