"""Finding the header of CSV files, and with it their separator."""

from __future__ import annotations

import csv
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pyspark.sql import DataFrame, SparkSession

from zipper_spark.errors import SourceError
from zipper_spark.history import faults
from zipper_spark.model.schema import require_distinct_names
from zipper_spark.model.table_config import SourceConfig
from zipper_spark.records.faults import SHOWN, Fault
from zipper_spark.spark.files import from_uri, no_glob

_DEFAULTS = {"multiline": "true", "escape": '"', "unescapedquotehandling": "RAISE_ERROR"}
_OURS = {"header": "false", "mode": "PERMISSIVE", "columnnameofcorruptrecord": "raw", "enforceschema": "true"}
_RECORDS_SEARCHED = 20  # for the header, past the skipped rows
_SEPARATORS = ",;\t|"


class Header(NamedTuple):
    names: tuple[str, ...]  # '' for a column without a name
    records: int  # how many records the data comes after
    separator: str
    is_spaced: bool = False  # written as `id, name`

    @property
    def column_set(self) -> frozenset[str]:
        return frozenset(name.lower() for name in self.names if name)

    @property
    def cells(self) -> list[str]:
        """Gives the columns' working names."""
        return [f"c{position}" for position in range(len(self.names))]

    @property
    def shown(self) -> str:
        return self.separator.join(self.names)[:SHOWN]


class Records:
    """Spark's CSV reader, with every value as text."""

    def __init__(self, spark: SparkSession, source: SourceConfig) -> None:
        self.spark, self.options = spark, {**_DEFAULTS, **source.options, **_OURS}
        self.options.pop("basepath", None)
        self.renaming = source.rename
        self.encoding = self.options.get("encoding") or self.options.get("charset", "")
        self.separator = (self.options.get("sep") or self.options.get("delimiter") or ",").replace("\\t", "\t")

    def load(self, paths: Sequence[str], cells: Sequence[str], separator: str, **options: str) -> DataFrame:
        """Reads the cells, with `file`, `position`, and `raw` for a record that has another number of cells."""
        own = {} if separator == self.separator else {"sep": separator}
        reader = self.spark.read.options(**{**self.options, **own, **options})
        rows = reader.schema(", ".join(f"{cell} string" for cell in [*cells, "raw"])).csv(list(map(no_glob, paths)))
        return rows.selectExpr("*", "input_file_name() AS file", "monotonically_increasing_id() AS position")

    def first(self, paths: Sequence[str], separator: str, count: int) -> dict[str, list[Header]]:
        """Reads the first records of each file, in one job."""
        # With one column declared, Spark hands every longer record over as raw text.
        records = self.load(paths, ["only"], separator, unescapedquotehandling="STOP_AT_DELIMITER")
        if len(paths) == 1:
            tops = records.take(count)
        else:
            numbered = records.selectExpr("*", "row_number() OVER (PARTITION BY file ORDER BY position) AS number")
            tops = numbered.where(f"number <= {count}").collect()
        by_file: dict[str, list[Header]] = defaultdict(list)
        for row in sorted(tops, key=lambda row: row["position"]):
            cells = self._cells(row["raw"], separator) if row["raw"] else [row["only"] or ""]
            above = by_file[from_uri(row["file"])]
            names = tuple(self.renaming.in_table(cell.strip("\ufeff").strip()) for cell in cells)
            is_spaced = len(cells) > 1 and row["raw"].count(f"{separator} ") == row["raw"].count(separator)
            above.append(Header(names, len(above) + 1, separator, is_spaced))
        return by_file

    def _cells(self, record: str, separator: str) -> list[str]:
        line = record.lstrip("\ufeff").strip("\r\n").replace(separator, "\x1f").replace("\0", "\ufffd")
        quote = self.options.get("quote", '"')[:1] or "\x1e"
        lines = line[: csv.field_size_limit()].splitlines(True) or [""]
        cells = next(csv.reader(lines, delimiter="\x1f", quotechar=quote, skipinitialspace=True))
        return [cell.replace("\x1f", separator) for cell in cells]


def find_headers(
    records: Records, keys: Mapping[str, frozenset[str]], skip_rows: int
) -> tuple[dict[str, Header], dict[str, str]]:
    """Finds the headers of the files that are not empty, given the keys that each must have, with notes on some."""
    count = skip_rows + _RECORDS_SEARCHED
    headers, doubtful = {}, {}
    for path, rows in records.first(list(keys), records.separator, count).items():
        filled = _filled(rows)[skip_rows:]
        if not filled and len(rows) == count:
            raise SourceError(f"{path} has no header in its first {count} rows. Remove the empty rows.")
        if not filled:
            continue
        if "\ufffd" in filled[0].shown and not records.encoding:
            raise faults.refusal(path, Fault("encoding", expected="UTF-8", row=filled[0].shown))
        if keys[path] <= filled[0].column_set and not _announced(filled):
            headers[path] = filled[0]
        else:
            doubtful[path] = filled
    readings = {path: [rows] for path, rows in doubtful.items()}
    for separator in sorted({other for rows in doubtful.values() for other in _other_separators(rows)}):
        paths = [path for path, rows in doubtful.items() if separator in _other_separators(rows)]
        for path, rows in records.first(paths, separator, count).items():
            readings[path].append(_filled(rows)[skip_rows:])
    notes = {}
    for path, found in readings.items():
        headers[path], notes[path] = _only_reading(path, found, keys[path], skip_rows)
    for header in set(headers.values()):
        require_distinct_names([name for name in header.names if name])
    return dict(sorted(headers.items())), notes


def _filled(rows: Sequence[Header]) -> list[Header]:
    return [row for row in rows if any(row.names)]


def _announced(rows: Sequence[Header]) -> str:
    """Gives the separator that Excel's first line, such as `sep=;`, names."""
    found = re.fullmatch(r"sep=(.?)\W*", rows[0].shown, re.IGNORECASE)
    return (found[1] or "\t") if found else ""  # a tab was stripped as padding


def _other_separators(rows: Sequence[Header]) -> set[str]:
    seen = _announced(rows) or [separator for separator in _SEPARATORS if any(separator in row.shown for row in rows)]
    return set(seen) - {rows[0].separator}


def _only_reading(path: str, readings: list[list[Header]], keys: frozenset[str], skipped: int) -> tuple[Header, str]:
    """Picks the one header that has the keys. `readings` are the first rows by each separator, the configured first."""
    first, announced = readings[0][0], _announced(readings[0])
    candidates: dict[tuple[str, ...], tuple[Header, list[Header]]] = {}
    for rows in readings:
        for depth, row in enumerate(rows):
            if keys <= row.column_set and (not announced or (depth and row.separator == announced)):
                candidates.setdefault(row.names, (row, rows[:depth]))
                break
    lacking = (
        f"The header of {path} lacks the key {min(keys - first.column_set, default='')!r}: it reads {first.shown!r}."
    )
    if not candidates:
        others = [separator for separator in _SEPARATORS if separator != first.separator and separator in first.shown]
        raise SourceError(
            f"{lacking} Check `keys`. "
            + (f"The separator seems to be {others[0]!r}. " if others else "")
            + "For another separator set source.options.sep, for a title above the header source.skip_rows, and for "
            "no header source.options.header and source.schema."
        )
    if len(candidates) > 1:
        separators = " and ".join(repr(header.separator) for header, _ in candidates.values())
        raise SourceError(f"{lacking} The keys appear under both {separators}: set source.options.sep.")
    ((header, above),) = candidates.values()
    titles = above[1:] if announced else above
    # A row as full as the header may be data, in a file that was sorted or joined with its header.
    if any(sum(map(bool, title.names)) >= len(header.column_set) for title in titles):
        raise SourceError(
            f"{lacking} The keys appear further down, below rows that may be data. "
            f"If those are a title, set `source.skip_rows: {skipped + len(above)}`."
        )
    ways = [f"with the separator {header.separator!r}"] if header.separator != first.separator else []
    if above:
        ways.append(f"without the {len(above)} row(s) above its header, from {above[0].shown!r}")
    return header, f"was read {' and '.join(ways)}. Set source.options.sep or source.skip_rows to say so."
