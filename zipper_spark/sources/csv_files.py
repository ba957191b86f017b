"""CSV by RFC 4180, through Spark's reader. What cannot be read exactly is refused, with its likely cause."""

from __future__ import annotations

import csv
import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from zipper_spark import sql
from zipper_spark.config import SourceConfig
from zipper_spark.core.events import BAD_INPUT
from zipper_spark.core.schema import require_distinct_names
from zipper_spark.errors import ConfigError, SourceError
from zipper_spark.files import from_uri, no_glob

log = logging.getLogger(__name__)

_DEFAULTS = {"multiline": "true", "escape": '"', "unescapedquotehandling": "RAISE_ERROR", "timezone": "UTC"}
_OURS = {"header": "false", "mode": "PERMISSIVE", "columnnameofcorruptrecord": "raw", "enforceschema": "true"}
_RECORDS_SEARCHED = 20  # for the header, past the skipped rows
_ENCODING_FIX = "Set source.options.encoding, for example to GB18030, windows-1252 or UTF-16."


class Header(NamedTuple):
    names: tuple[str, ...]  # '' for a column without a name
    records: int  # how many records the data comes after

    @property
    def column_set(self) -> frozenset[str]:
        return frozenset(name.lower() for name in self.names if name)


class CsvReader:
    def __init__(self, spark: SparkSession, source: SourceConfig, keys: Sequence[str], declared: T.StructType) -> None:
        self.spark, self.source, self.keys, self.declared = spark, source, keys, declared
        self.options = {**_DEFAULTS, **source.options, **_OURS}
        self.has_header = source.options.get("header", "true").lower() != "false"
        self.has_encoding = bool({"encoding", "charset"} & source.options.keys())
        self.separator = (self.options.get("sep") or self.options.get("delimiter") or ",").replace("\\t", "\t")
        if not self.has_header and not declared:
            raise ConfigError("CSV files without a header need source.schema, to name their columns.")
        if source.options.get("inferschema", "false").lower() != "false":
            raise ConfigError("inferSchema can give each day other types, and turns 02 into 2. Use source.schema.")

    def headers(self, paths: Sequence[str]) -> dict[str, Header]:
        """Of the files that are not empty, in one job."""
        if not self.has_header:
            return dict.fromkeys(paths, Header(tuple(self.declared.names), self.source.skip_rows))
        if not paths:
            return {}
        wanted = self.source.skip_rows + _RECORDS_SEARCHED
        # With one column declared, Spark hands every longer record over as raw text.
        records = self._load(paths, "only string", unescapedquotehandling="STOP_AT_DELIMITER")
        if len(paths) == 1:
            tops = records.take(wanted)
        else:
            numbered = records.selectExpr("*", "row_number() OVER (PARTITION BY file ORDER BY position) AS number")
            tops = numbered.where(f"number <= {wanted}").collect()
        by_file = defaultdict(list)
        for row in sorted(tops, key=lambda row: row["position"]):
            by_file[from_uri(row["file"])].append(self._cells(row["raw"]) if row["raw"] else [row["only"] or ""])
        headers = {path: self._header(path, by_file[path]) for path in paths}
        return {path: header for path, header in headers.items() if header}

    def read(self, header: Header, tags: dict[str, str], tag_column: str) -> DataFrame:
        """The rows of files that share a header, with each file's tag."""
        types = {field.name.lower(): sql.type_name(field.dataType) for field in self.declared}
        cells = {f"c{position}": name for position, name in enumerate(header.names)}
        schema = ", ".join(f"{cell} {types.get(name.lower(), 'string')}" for cell, name in cells.items())
        rows = self._load(list(tags), schema, header=str(header.records == 1))
        files = {uri: tags[from_uri(uri)] for uri in rows.inputFiles()}
        if header.records > 1:
            number = "row_number() OVER (PARTITION BY file ORDER BY position) AS number"
            rows = rows.selectExpr("*", number).localCheckpoint().where(f"number > {header.records}")
        text = f"concat_ws('', {', '.join(f'CAST({cell} AS string)' for cell in cells)})"
        is_empty = f"if(raw IS NULL, {text}, translate(raw, {sql.text(self.separator + chr(34))}, '')) RLIKE '^\\\\s*$'"
        unnamed = " OR ".join(f"{cell} IS NOT NULL" for cell, name in cells.items() if not name)
        ragged = (
            f" has a row that does not fit its {len(cells)} columns{' and source.schema' if types else ''}. Quote "
            "values that hold the separator, or set source.options (sep, quote, escape, dateFormat, nullValue, "
            "ignoreLeadingWhiteSpace). The row: "
        )
        # Spark takes a spreadsheet's day number, such as 44941, for a year. A time zone can make 9999 into 10000.
        moments = [
            cell for cell, name in cells.items() if types.get(name.lower(), "").startswith(("date", "timestamp"))
        ]
        far_off = " OR ".join(f"year({cell}) > 10000" for cell in moments)
        undecoded = "" if self.has_encoding else f"contains({text}, '\ufffd')"
        refusals = [
            ("raw IS NOT NULL", ragged, "raw"),
            (far_off, " has a number where a date belongs. Save the column as dates. The row: ", text),
            (unnamed, " has a value in a column without a name. Name it in the header. The row: ", text),
            (undecoded, f" is not UTF-8. {_ENCODING_FIX} The row: ", text),
        ]
        cases = " ".join(
            f"WHEN {test} THEN raise_error(concat('{BAD_INPUT}', file, {sql.text(cause)}, left(trim({shown}), 200)))"
            for test, cause, shown in refusals
            if test
        )
        checked = rows.where(f"CASE WHEN {is_empty} THEN false {cases} ELSE true END").localCheckpoint()  # parse once
        self._require_closed_quotes(checked, list(cells)[-1])
        named = (f"{cell} AS {sql.name(name)}" for cell, name in cells.items() if name)
        if len(set(files.values())) == 1:
            return checked.selectExpr(*named, f"{sql.text(min(files.values()))} AS {tag_column}")
        return sql.tagged(checked, "file", files, "tag").selectExpr(*named, f"tag AS {tag_column}")

    def _require_closed_quotes(self, rows: DataFrame, last_cell: str) -> None:
        """Spark lets a quote that never closes swallow the rest of the file, as the last value of its last row."""
        final = rows.groupBy("file").agg(F.expr(f"max_by(CAST({last_cell} AS string), position) AS value"))
        for uri, value in final.where("contains(value, chr(10))").collect():
            lines = self._load([from_uri(uri)], "only string", quote="", header="false")
            padding = sql.text(f"{self.separator} \t\r\n")
            filled = lines.selectExpr("position", f"btrim(coalesce(raw, only), {padding}) AS line").where("line != ''")
            if not filled.selectExpr("max_by(line, position)").collect()[0][0].endswith(self.options.get("quote", '"')):
                raise SourceError(f"{from_uri(uri)} has a quote that never closes, before {value[:60]!r}. Close it.")

    def _load(self, paths: Sequence[str], schema: str, **options: str) -> DataFrame:
        reader = self.spark.read.options(**{**self.options, **options}).schema(f"{schema}, raw string")
        rows = reader.csv([no_glob(path) for path in paths])
        return rows.selectExpr("*", "input_file_name() AS file", "monotonically_increasing_id() AS position")

    def _cells(self, record: str) -> list[str]:
        line = record.lstrip("\ufeff").strip("\r\n").replace(self.separator, "\x1f").replace("\0", "\ufffd")
        quote = self.options.get("quote", '"')[:1] or "\x1e"
        return next(csv.reader(line.splitlines(True) or [""], delimiter="\x1f", quotechar=quote, skipinitialspace=True))

    def _header(self, path: str, records: list[list[str]]) -> Header | None:
        rows = [
            (count, tuple(cell.strip("\ufeff").strip() for cell in cells)) for count, cells in enumerate(records, 1)
        ]
        filled = [Header(names, count) for count, names in rows if any(names)][self.source.skip_rows :]
        if not filled:
            if len(records) == self.source.skip_rows + _RECORDS_SEARCHED:
                raise SourceError(f"{path} has no header in its first {len(records)} rows. Remove the empty rows.")
            return None
        header, keys = filled[0], {key.lower() for key in self.keys}
        shown = self.separator.join(header.names)[:200]
        if "\ufffd" in shown and not self.has_encoding:
            raise SourceError(f"{path} is not UTF-8: its header reads {shown!r}. {_ENCODING_FIX}")
        if not keys <= header.column_set:
            raise SourceError(
                f"The header of {path} lacks the key {min(keys - header.column_set)!r}: it reads {shown!r}. "
                + self._likely_cause(filled, keys)
            )
        require_distinct_names([name for name in header.names if name])
        if absent := [name for name in self.declared.names if name.lower() not in header.column_set]:
            log.warning("source.schema names %s, which the header of %s lacks", ", ".join(absent), path)
        return header

    def _likely_cause(self, rows: list[Header], keys: set[str]) -> str:
        for above, row in enumerate(rows, self.source.skip_rows):
            if keys <= row.column_set:
                return f"There seems to be a title above the header: set `source.skip_rows: {above}`."
        for separator in ";\t|,":
            if separator != self.separator and any(separator in name for name in rows[0].names):
                return f"The separator seems to be {separator!r}: set source.options.sep."
        return (
            "Check `keys`. For another separator set source.options.sep, for a title above the header "
            "source.skip_rows, and for no header source.options.header and source.schema."
        )
