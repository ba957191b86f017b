"""The rows below a CSV header, typed. What cannot be read exactly is refused, with its likely cause."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from zipper_spark.history import faults, strict
from zipper_spark.inputs.csv_headers import Header, Records
from zipper_spark.inputs.misfits import Tolerance
from zipper_spark.inputs.spelling import Zones, parsed_once, spelling_of
from zipper_spark.model.table_config import SourceConfig
from zipper_spark.records.faults import misfit_in_file
from zipper_spark.spark import constraints, sql
from zipper_spark.spark.files import from_uri

_NO_WORD = "\uffff\ufffe"  # as nullValue, it leaves NULL to the fields that are empty and unquoted
_THOUSANDS_OR_FRACTION = r"[+-]?[1-9]\d?\d?,\d{3}"
_BLANK = r"\x1A?"  # DOS ends a file with Ctrl-Z


class CsvRows:
    def __init__(
        self, records: Records, source: SourceConfig, declared: T.StructType, zones: Zones, tolerance: Tolerance
    ) -> None:
        self.records, self.source, self.zones, self.tolerance = records, source, zones, tolerance
        self.types = {field.name.lower(): field.dataType for field in declared}
        self.null_word = _NO_WORD if source.empty_strings else source.options.get("nullvalue", "")
        self.knows_line_end = "linesep" in source.options

    @cached_property
    def spelling(self) -> strict.Spelling:
        return spelling_of(self.records.spark, self.source.options, binary="text")

    def read(self, header: Header, paths: list[str]) -> tuple[DataFrame, list[str]]:
        """Reads the files once. It gives the values as v0, v1, ... with their `file`, and the values of `file`."""
        options = {"header": str(header.records == 1), "nullvalue": self.null_word}
        records = self.records.load(paths, header.cells, header.separator, **options)
        uris = records.inputFiles()
        if header.records > 1:
            numbered = records.selectExpr("*", "row_number() OVER (PARTITION BY file ORDER BY position) AS number")
            records = numbered.localCheckpoint().where(f"number > {header.records}")
        rows = parsed_once(self._typed(records, header))
        first_fault = "coalesce(min_by(fault, if(fault IS NULL, NULL, position)), max_by(fault_if_last, position))"
        refusing = rows.withColumn("fault", F.expr(self.tolerance.refusing("fault")))
        for uri, fault in sorted(refusing.groupBy("file").agg(F.expr(first_fault).alias("fault")).dropna().collect()):
            raise faults.refusal(from_uri(uri), fault)
        return rows, uris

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
        found = [*self._row_faults(header, types), *self._value_faults(header, types, spellings)]
        return texts.selectExpr("*", *(f"{value} AS {name}" for name, value in values.items())).selectExpr(
            *(*values, "file", "position"),
            f"{faults.first_of(found)} AS fault",
            f"{self._open_quote(header)} AS fault_if_last",
        )

    def _text(self, cell: str, data_type: T.DataType) -> str:
        if self.source.empty_strings and (null_word := self.source.options.get("nullvalue")):
            cell = f"nullif(coalesce({cell}, ''), {sql.text(null_word)})"
        return cell if isinstance(data_type, T.StringType) else f"nullif({cell}, '')"

    def _row_faults(self, header: Header, types: list[T.DataType]) -> Iterator[str]:
        """Gives SQL for the faults of a row as a whole, the likeliest cause first."""
        cells, options, row = header.cells, self.source.options, "btrim(coalesce(raw, line), ' \r\n')"
        if not self.knows_line_end:
            # Spark takes a file's first line end for all. Another kind leaves a CR behind, or joins two lines.
            joins_lines = f"contains({cells[0]}, chr(10))" if len(cells) == 1 else r"btrim(raw, '\r\n') LIKE '%\n%'"
            yield faults.when(f"endswith({cells[-1]}, chr(13)) OR {joins_lines}", "line_ends", row=row)
        yield faults.when("raw IS NOT NULL", "ragged_row", expected=str(len(cells)), row=row)
        if not self.source.replacement_characters:  # Spark's reader puts U+FFFD for bytes that it cannot decode
            encoding = self.records.encoding or "UTF-8"
            yield faults.when("contains(line, '\ufffd')", "replacement_character", expected=encoding, row=row)
        texts = [cell for cell, data_type in zip(cells[1:], types[1:]) if isinstance(data_type, T.StringType)]
        if texts and header.is_spaced and "ignoreleadingwhitespace" not in options:
            yield faults.when(" OR ".join(f"startswith({cell}, ' ')" for cell in texts), "spaces", row=row)
        named = {cell: name for cell, name in zip(cells, header.names) if name}
        if unnamed := " OR ".join(f"trim({cell}) != ''" for cell in cells if cell not in named):
            yield faults.when(unnamed, "unnamed_column", row=row)
        if len(named) > 1 and options.get("header") != "false":
            alike = (f"lower(btrim({cell}, ' \ufeff\"')) = {sql.text(name.lower())}" for cell, name in named.items())
            yield faults.when(" AND ".join(alike), "second_header", row=row)

    def _value_faults(self, header: Header, types: list[T.DataType], spellings: list[strict.Spelling]) -> Iterator[str]:
        # Files with another separator often have decimal commas.
        is_comma_in_doubt = "locale" not in self.source.options and header.separator != ","
        for n in sorted(range(len(types)), key=lambda n: not self.tolerance.is_vital(header.names[n])):
            cell, name, data_type = header.cells[n], header.names[n], types[n]
            if not isinstance(data_type, T.StringType):
                kind = misfit_in_file(data_type, spellings[n].needs_offset)
                yield faults.misfit(kind, name, data_type, cell, f"v{n}")
            if isinstance(data_type, T.DecimalType) and is_comma_in_doubt:
                yield faults.when(strict.matches(cell, _THOUSANDS_OR_FRACTION), "comma", name, cell)

    def _open_quote(self, header: Header) -> str:
        """Gives SQL for the fault of a file's last row whose last value may be the rest of the file.

        That is what Spark makes of a quote that never closes. The value then ends in a line break, or in a line
        that looks like a row.
        """
        last, separator = header.cells[-1], sql.text(re.escape(header.separator))
        lines = f"btrim({last}, '\r\n\x1a')"
        separators = f"regexp_count(substring_index({lines}, chr(10), -1), {separator})"
        signs = [
            f"endswith({last}, chr(10))",
            f"contains({lines}, chr(10)) AND {separators} >= {len(header.cells) - 1}",
        ]
        is_open = (" AND " if self.knows_line_end else " OR ").join(signs)
        return faults.when(is_open, "open_quote", value=f"left({last}, 60)")
