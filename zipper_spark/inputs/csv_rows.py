"""The rows below a CSV header, typed. What cannot be read exactly is refused, with its likely cause."""

from __future__ import annotations

from functools import cached_property

from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F
from pyspark.sql import types as T

from zipper_spark.errors import SourceError
from zipper_spark.history import strict
from zipper_spark.inputs import csv_line_ends
from zipper_spark.inputs.csv_headers import ENCODING_FIX, Header, Records
from zipper_spark.inputs.spelling import Zones, advice, parsed_once, spelling_of
from zipper_spark.model.table_config import SourceConfig
from zipper_spark.spark import constraints, sql
from zipper_spark.spark.files import from_uri, no_glob

_NO_WORD = "\uffff\ufffe"  # as nullValue, it leaves NULL to the fields that are empty and unquoted
_THOUSANDS_OR_FRACTION = r"[+-]?[1-9]\d?\d?,\d{3}"
_BLANK = r"\x1A?"  # DOS ends a file with Ctrl-Z


class CsvRows:
    def __init__(self, records: Records, source: SourceConfig, declared: T.StructType, zones: Zones) -> None:
        self.records, self.source, self.zones = records, source, zones
        self.types = {field.name.lower(): field.dataType for field in declared}
        self.null_word = _NO_WORD if source.empty_strings else source.options.get("nullvalue", "")

    @cached_property
    def spelling(self) -> strict.Spelling:
        return spelling_of(self.records.spark, self.source.options, binary="text")

    def read(self, header: Header, paths: list[str]) -> tuple[DataFrame, list[str]]:
        """The values as v0, v1, ... with their `file`, and the values of `file`."""
        records, uris = self._below(header, paths)
        rows = self._typed(records, header)
        findings = _findings(rows)
        if mixed := csv_line_ends.mixed_files(self.records, header, findings):
            records, _ = self._below(header, list(map(from_uri, mixed)), linesep="\n")
            again = self._typed(csv_line_ends.without_carriage_returns(records, header.cells, self.null_word), header)
            rows = rows.where(~F.col("file").isin(mixed)).unionByName(again)
            findings = [found for found in findings if found["file"] not in mixed] + _findings(again)
        for found in sorted(findings, key=lambda found: found["file"]):
            self._judge(found, header)
        return rows, uris

    def _below(self, header: Header, paths: list[str], **options: str) -> tuple[DataFrame, list[str]]:
        options.update(header=str(header.records == 1), nullvalue=self.null_word)
        records = self.records.load(paths, header.cells, header.separator, **options)
        if header.records <= 1:
            return records, records.inputFiles()
        numbered = records.selectExpr("*", "row_number() OVER (PARTITION BY file ORDER BY position) AS number")
        return numbered.localCheckpoint().where(f"number > {header.records}"), records.inputFiles()

    def _typed(self, records: DataFrame, header: Header) -> DataFrame:
        cells, listed = header.cells, ", ".join(header.cells)
        types = [self.types.get(name.lower(), T.StringType()) for name in header.names]
        punctuation = sql.text(header.separator + '"')
        content = f"if(raw IS NULL, concat_ws('', {listed}), translate(raw, {punctuation}, ''))"
        texts = records.where(constraints.unremembered(f"NOT {strict.matches(content, _BLANK)}")).selectExpr(
            *(f"{self._text(cell, data_type)} AS {cell}" for cell, data_type in zip(cells, types)),
            f"concat_ws({sql.text(header.separator)}, {listed}) AS line",
            *("raw", "file", "position"),
        )
        spellings = [self.zones.applied(self.spelling, name) for name in header.names]
        values = {f"v{i}": strict.from_text(*column) for i, column in enumerate(zip(cells, types, spellings))}
        faults = self._faults(header, types, spellings)
        rows = texts.selectExpr("*", *(f"{value} AS {name}" for name, value in values.items())).selectExpr(
            *(*values, "file", "position"),
            f"coalesce({', '.join(faults)}) AS fault",
            "if(contains(line, '\ufffd'), line, NULL) AS garbled",
            f"if(contains({cells[-1]}, chr(10)), left({cells[-1]}, 60), NULL) AS open_value",
            *csv_line_ends.signs(cells),
        )
        return parsed_once(rows)

    def _text(self, cell: str, data_type: T.DataType) -> str:
        if self.source.empty_strings and (null_word := self.source.options.get("nullvalue")):
            cell = f"nullif(coalesce({cell}, ''), {sql.text(null_word)})"
        return cell if isinstance(data_type, T.StringType) else f"nullif({cell}, '')"

    def _faults(self, header: Header, types: list[T.DataType], spellings: list[strict.Spelling]) -> list[str]:
        """SQL for what refuses a row, as the words that follow the file's name."""
        cells = header.cells

        def message(test: str, cause: str, shown: str = "line") -> str:
            return f"if({test}, concat({sql.text(cause)}, left(btrim({shown}, ' \r\n'), {strict.SHOWN})), NULL)"

        ragged = (
            f" has a row that does not fit its {len(cells)} columns. Quote values that hold the separator, or set "
            "source.options (sep, quote, escape, ignoreLeadingWhiteSpace). The row: "
        )
        faults = [message("raw IS NOT NULL", ragged, "raw")]
        if not self.records.encoding:
            faults.append(message("contains(line, '\ufffd')", f" is not UTF-8. {ENCODING_FIX} The row: "))
        texts = [cell for cell, data_type in zip(cells[1:], types[1:]) if isinstance(data_type, T.StringType)]
        if texts and header.is_spaced and "ignoreleadingwhitespace" not in self.source.options:
            cause = (
                " has a space after each separator, which may or may not be part of the values. Set "
                "source.options.ignoreLeadingWhiteSpace to true to drop them, or to false to keep them. The row: "
            )
            faults.append(message(" OR ".join(f"startswith({cell}, ' ')" for cell in texts), cause))
        named = {cell: name for cell, name in zip(cells, header.names) if name}
        if unnamed := " OR ".join(f"trim({cell}) != ''" for cell in cells if cell not in named):
            faults.append(message(unnamed, " has a value in a column without a name. Name it in the header. The row: "))
        if len(named) > 1:
            alike = (f"lower(btrim({cell}, ' \ufeff\"')) = {sql.text(name.lower())}" for cell, name in named.items())
            cause = " has a header among its rows. Remove it, or put each export in a file of its own. The row: "
            if self.source.options.get("header") != "false":
                faults.append(message(" AND ".join(alike), cause))
        for position, (cell, name, data_type) in enumerate(zip(cells, header.names, types)):
            if not isinstance(data_type, T.StringType):
                faults.append(
                    strict.misfit(cell, f"v{position}", name, data_type, advice(data_type, spellings[position]))
                )
            if isinstance(data_type, T.DecimalType) and "locale" not in self.source.options and header.separator != ",":
                cause = (  # files with another separator often have decimal commas
                    f" has a comma in {name!r} that may mean thousands. Set source.options.locale: en-US if so, or "
                    "such as de-DE if it is a decimal comma. The value: "
                )
                faults.append(message(strict.matches(cell, _THOUSANDS_OR_FRACTION), cause, cell))
        return faults

    def _judge(self, found: Row, header: Header) -> None:
        path = from_uri(found["file"])
        if found["fault"]:
            raise SourceError(path + found["fault"])
        if found["open_value"] and not self._ends_with_quote(path, header):
            raise SourceError(f"{path} has a quote that never closes, before {found['open_value']!r}. Close it.")
        if found["garbled"] and not self._spells_out(path, found["replacements"]):
            encoding, row = self.records.encoding or "UTF-8", found["garbled"][: strict.SHOWN]
            raise SourceError(f"{path} is not {encoding}. {ENCODING_FIX} The row: {row}")

    def _spells_out(self, path: str, replacements: int) -> bool:
        """Does the file itself hold that many U+FFFD? Otherwise some stand for bytes that could not be decoded."""
        if not self.records.encoding.lower().startswith(("utf", "gb18030")):  # the others cannot hold it
            return False
        encodings = [self.records.encoding]
        if encodings[0].lower() in ("utf-16", "utf-32"):
            encodings = [f"{encodings[0]}le", f"{encodings[0]}be"]
        spelled = "|".join("\ufffd".encode(encoding).decode("latin-1") for encoding in encodings)
        lines = self.records.spark.read.text(no_glob(path))
        found = f"regexp_count(decode(CAST(value AS binary), 'ISO-8859-1'), {sql.text(spelled)})"
        return bool(lines.selectExpr(f"sum({found}) >= {replacements}").collect()[0][0])

    def _ends_with_quote(self, path: str, header: Header) -> bool:
        """Spark lets a quote that never closes swallow the rest of the file, as the last value of its last row."""
        lines = self.records.load([path], ["only"], header.separator, quote="")
        padding = sql.text(f"{header.separator} \t\r\n\x1a")
        filled = lines.selectExpr("position", f"btrim(coalesce(raw, only), {padding}) AS line").where("line != ''")
        last_line: str = filled.selectExpr("max_by(line, position)").collect()[0][0]
        return last_line.endswith(self.records.options.get("quote", '"'))


def _findings(rows: DataFrame) -> list[Row]:
    """One row for each file that needs a closer look."""
    per_file = rows.groupBy("file").agg(
        F.expr("min_by(fault, if(fault IS NULL, NULL, position)) AS fault"),
        F.expr("min(garbled) AS garbled"),
        F.expr("sum(regexp_count(garbled, '\ufffd')) AS replacements"),
        F.expr("max_by(open_value, position) AS open_value"),
        F.expr("count_if(ends_with_cr) AS ends_with_cr"),
        F.expr("bool_or(has_lf) AS has_lf"),
    )
    return per_file.where("coalesce(fault, garbled, open_value) IS NOT NULL OR ends_with_cr > 0 OR has_lf").collect()
