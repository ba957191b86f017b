"""CSV by RFC 4180, through Spark's reader. What cannot be read exactly is refused, with its likely cause."""

from __future__ import annotations

import datetime as dt
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce

from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from zipper_spark import sql
from zipper_spark.config import SourceConfig
from zipper_spark.core import strict
from zipper_spark.errors import ConfigError, SourceError
from zipper_spark.files import from_uri
from zipper_spark.sources.csv_headers import ENCODING_FIX, Header, Records, find_headers
from zipper_spark.sources.delivery import Delivery
from zipper_spark.sources.folders import DataFile, folder_fields, folder_names, labelled
from zipper_spark.sources.spelling import advice, parsed_once, spelling_of

_NO_WORD = "\uffff\ufffe"  # as nullValue, it leaves NULL to the fields that are empty and unquoted
_THOUSANDS_OR_FRACTION = r"[+-]?[1-9]\d?\d?,\d{3}"


class CsvReader:
    def __init__(self, spark: SparkSession, source: SourceConfig, keys: Sequence[str], declared: T.StructType) -> None:
        self.spark, self.source, self.declared = spark, source, declared
        self.keys = frozenset(key.lower() for key in keys)
        self.records, self.spelling = Records(spark, source), spelling_of(spark, source.options, binary="text")
        self.has_header = source.options.get("header", "true").lower() != "false"
        if not self.has_header and not declared:
            raise ConfigError("CSV files without a header need source.schema, to name their columns.")
        if source.options.get("inferschema", "false").lower() != "false":
            raise ConfigError("inferSchema can give each day other types, and turns 02 into 2. Use source.schema.")

    def read(self, files: Sequence[DataFile]) -> list[Delivery]:
        """The days that have a header, grouped by their columns."""
        headers, readings = self._headers(files)
        filled = [file for file in files if file.path in headers]
        by_day: dict[dt.date, list[DataFile]] = defaultdict(list)
        for file in filled:
            by_day[file.day].append(file)
            if headers[file.path].column_set != headers[by_day[file.day][0].path].column_set:
                raise SourceError(f"The CSV files for {file.day} do not all have the same columns: see {file.path}.")
        groups: dict[object, list[DataFile]] = defaultdict(list)
        for of_day in by_day.values():
            groups[headers[of_day[0].path].column_set, frozenset(map(str.lower, folder_names(of_day)))] += of_day
        return [self._delivery(group, headers, readings) for group in groups.values()]

    def _headers(self, files: Sequence[DataFile]) -> tuple[dict[str, Header], dict[str, str]]:
        if self.has_header:
            keys = {file.path: self.keys - set(map(str.lower, file.folders)) for file in files}
            return find_headers(self.records, keys, self.source.skip_rows)
        # The files hold every declared column, but for the last ones if folders give those, as Hive writes them.
        names, folders = list(self.declared.names), set(map(str.lower, folder_names(files)))
        while names[1:] and names[-1].lower() in folders and self._width(files) < len(names):
            names.pop()
        header = Header(tuple(names), self.source.skip_rows, self.records.separator)
        return {file.path: header for file in files}, {}

    def _width(self, files: Sequence[DataFile]) -> int:
        path = max(files, key=lambda file: file.size).path
        rows = self.records.first([path], self.records.separator, self.source.skip_rows + 1)[path]
        return len(rows[-1].names) if rows else 0

    def _delivery(self, files: list[DataFile], headers: dict[str, Header], readings: dict[str, str]) -> Delivery:
        columns = headers[files[0].path].column_set
        names = [name for name in folder_names(files) if name.lower() not in columns]
        folders = folder_fields(self.spark, names, files, self.declared)
        day, file_column = (sql.unused_name(name, [*columns, *names]) for name in ("day", "file"))
        by_header, by_reading = defaultdict(list), defaultdict(list)
        for file in files:
            by_header[headers[file.path]].append(file.path)
            if file.path in readings:
                by_reading[readings[file.path]].append(file.path)
        notes = [f"{_some(paths)} {reading}" for reading, paths in by_reading.items()]
        given = columns | set(map(str.lower, names))
        if absent := [name for name in self.declared.names if name.lower() not in given]:
            notes.append(f"source.schema names {', '.join(absent)}, which the header of {files[0].path} lacks.")
        frames = []
        for header, paths in by_header.items():
            rows, uris = self._checked(header, paths, notes)
            named = (f"v{position} AS {sql.name(name)}" for position, name in enumerate(header.names) if name)
            rows = rows.selectExpr(*named, f"file AS {file_column}")
            own = [file for file in files if headers[file.path] == header]
            frames.append(labelled(rows, file_column, uris, own, folders, day))
        rows = reduce(lambda a, b: a.unionByName(b), frames)
        return Delivery(rows, sorted({file.day for file in files}), day, True, notes=notes, folder_columns=names)

    def _checked(
        self, header: Header, paths: list[str], notes: list[str], **options: str
    ) -> tuple[DataFrame, list[str]]:
        """The typed rows of files that share a header, as v0, v1, ... and `file`, and the values of `file`."""
        cells = [f"c{position}" for position in range(len(header.names))]
        if self.source.empty_strings:
            options["nullvalue"] = _NO_WORD
        records = self.records.load(paths, cells, header.separator, header=str(header.records == 1), **options)
        uris = records.inputFiles()
        if header.records > 1:
            number = "row_number() OVER (PARTITION BY file ORDER BY position) AS number"
            records = records.selectExpr("*", number).localCheckpoint().where(f"number > {header.records}")
        rows = parsed_once(self._typed(records, header, cells), self.spelling)
        findings = _findings(rows)
        # Spark takes a file's first line end for all of them. Told to expect CRLF, it also ends a line at LF.
        may_retry = "linesep" not in {**self.source.options, **options}
        mixed = [found["file"] for found in findings if found["has_carriage_return"] and may_retry]
        for found in findings:
            if found["file"] not in mixed:
                self._judge(found, header, notes)
        if mixed:
            again, _ = self._checked(header, list(map(from_uri, mixed)), notes, linesep="\r\n")
            rows = rows.where(~F.col("file").isin(mixed)).union(again)
        return rows, uris

    def _typed(self, records: DataFrame, header: Header, cells: list[str]) -> DataFrame:
        declared = {field.name.lower(): field.dataType for field in self.declared}
        types = [declared.get(name.lower(), T.StringType()) for name in header.names]
        joined = f"concat_ws({sql.text(header.separator)}, {', '.join(cells)})"
        bare = f"if(raw IS NULL, concat_ws('', {', '.join(cells)}), translate(raw, {sql.text(header.separator + chr(34))}, ''))"
        filled = records.where(f"NOT {strict.matches(bare, chr(0x1A) + '?')}")  # DOS ends a file with Ctrl-Z
        texts = [f"{self._text(cell, data_type)} AS {cell}" for cell, data_type in zip(cells, types)]
        texts += [f"{joined} AS line", f"{cells[-1]} AS last", "raw", "file", "position"]
        values = [f"{strict.from_text(c, t, self.spelling)} AS v{i}" for i, (c, t) in enumerate(zip(cells, types))]
        faults, doubts = self._suspicions(header, cells, types)
        return (
            filled.selectExpr(*texts)
            .selectExpr("*", *values)
            .selectExpr(
                *(f"v{position}" for position in range(len(cells))),
                "file",
                "position",
                f"coalesce({', '.join(faults)}) AS fault",
                f"coalesce({', '.join(doubts)}, CAST(NULL AS string)) AS doubt" if doubts else "string(NULL) AS doubt",
                "endswith(last, chr(13)) AS has_carriage_return",
                "if(contains(last, chr(10)), left(last, 60), NULL) AS open_value",
            )
        )

    def _text(self, cell: str, data_type: T.DataType) -> str:
        if self.source.empty_strings and (null_word := self.source.options.get("nullvalue")):
            cell = f"nullif(coalesce({cell}, ''), {sql.text(null_word)})"
        return cell if isinstance(data_type, T.StringType) else f"nullif({cell}, '')"

    def _suspicions(self, header: Header, cells: list[str], types: list[T.DataType]) -> tuple[list[str], list[str]]:
        """SQL for what refuses a row and for what deserves a note, each as the words that follow the file's name."""

        def message(test: str, cause: str, shown: str = "line") -> str:
            return f"if({test}, concat({sql.text(cause)}, left(btrim({shown}, ' \r\n'), {strict.SHOWN})), NULL)"

        ragged = (
            f" has a row that does not fit its {len(cells)} columns. Quote values that hold the separator, or set "
            "source.options (sep, quote, escape, ignoreLeadingWhiteSpace). The row: "
        )
        faults, doubts = [message("raw IS NOT NULL", ragged, "raw")], []
        encoding, undecoded = self.records.encoding, "contains(line, '\ufffd')"
        if encoding.lower().startswith(("utf", "gb18030")):  # these can hold the replacement character itself
            doubts.append(message(undecoded, f" may not be {encoding}, as it reads with \ufffd in it. The row: "))
        else:
            faults.append(message(undecoded, f" is not {encoding or 'UTF-8'}. {ENCODING_FIX} The row: "))
        named = {cell: name for cell, name in zip(cells, header.names) if name}
        if unnamed := " OR ".join(f"trim({cell}) != ''" for cell in cells if cell not in named):
            faults.append(message(unnamed, " has a value in a column without a name. Name it in the header. The row: "))
        if len(named) > 1:
            alike = (f"lower(btrim({cell}, ' \ufeff\"')) = {sql.text(name.lower())}" for cell, name in named.items())
            cause = " has a header among its rows. Remove it, or put each export in a file of its own. The row: "
            if self.has_header:
                faults.append(message(" AND ".join(alike), cause))
        for position, (cell, name, data_type) in enumerate(zip(cells, header.names, types)):
            if not isinstance(data_type, T.StringType):
                faults.append(strict.misfit(cell, f"v{position}", name, data_type, advice(data_type)))
            if isinstance(data_type, T.DecimalType) and "locale" not in self.source.options and header.separator != ",":
                # Files with another separator often have decimal commas. Where that too was a guess, we stop.
                is_guess = header.separator != self.records.separator
                cause = (
                    f" has a comma in {name!r} that {'may mean' if is_guess else 'was read as'} thousands. Set "
                    "source.options.locale: en-US if so, or such as de-DE if it is a decimal comma. The value: "
                )
                (faults if is_guess else doubts).append(
                    message(strict.matches(cell, _THOUSANDS_OR_FRACTION), cause, cell)
                )
        return faults, doubts

    def _judge(self, found: Row, header: Header, notes: list[str]) -> None:
        path = from_uri(found["file"])
        if found["fault"]:
            raise SourceError(path + found["fault"])
        if found["open_value"] and not self._ends_with_quote(path, header):
            raise SourceError(f"{path} has a quote that never closes, before {found['open_value']!r}. Close it.")
        if found["doubt"]:
            notes.append(path + found["doubt"])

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
        F.expr("min(doubt) AS doubt"),
        F.expr("max_by(open_value, position) AS open_value"),
        F.expr("bool_or(has_carriage_return) AS has_carriage_return"),
    )
    return sorted(per_file.where("coalesce(fault, doubt, open_value) IS NOT NULL OR has_carriage_return").collect())


def _some(paths: Sequence[str]) -> str:
    return paths[0] + (f", like {len(paths) - 1:,} more file(s)," if paths[1:] else "")
