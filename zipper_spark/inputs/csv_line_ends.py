"""CSV files that mix LF and CRLF. Spark takes a file's first line end for all of them, so these are read again."""

from __future__ import annotations

from collections.abc import Sequence

from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F

from zipper_spark.errors import SourceError
from zipper_spark.inputs.csv_headers import Header, Records
from zipper_spark.spark import sql
from zipper_spark.spark.files import from_uri


def signs(cells: Sequence[str]) -> list[str]:
    """SQL for what a CRLF leaves in a row of an LF file, and an LF in a row of a CRLF file."""
    last = cells[-1]
    joined_lines = f"contains({last}, chr(10))" if len(cells) == 1 else f"endswith({last}, chr(10))"
    ragged = "btrim(raw, '\r\n') LIKE '%\n%'"
    return [f"endswith({last}, chr(13)) AS ends_with_cr", f"{joined_lines} OR {ragged} AS has_lf"]


def mixed_files(records: Records, header: Header, findings: Sequence[Row]) -> list[str]:
    """Of the files that show those signs, the ones where quoted values do not explain them."""
    suspects = {found["file"]: found["ends_with_cr"] for found in findings if found["ends_with_cr"] or found["has_lf"]}
    if not suspects or "linesep" in records.options:
        return []
    paths, cells = list(map(from_uri, suspects)), header.cells
    # Trimming takes the CR of a line end away, and leaves one that is inside quotes.
    rows = records.load(paths, cells, header.separator, linesep="\n", ignoretrailingwhitespace="true")
    first_line = f"min_by(coalesce(raw, concat_ws('', {', '.join(cells)})), position)"
    per_file = rows.groupBy("file").agg(F.expr(f"count_if(endswith({cells[-1]}, chr(13)))"), F.expr(first_line))
    mixed = []
    for uri, quoted, line in per_file.collect():
        if 0 < quoted < suspects[uri]:
            raise SourceError(
                f"{from_uri(uri)} mixes line ends, and has values that end in a carriage return. "
                "Save it with one kind of line end."
            )
        # Below a title or an empty line, the header of a CRLF file would be another record when LF ends them.
        keeps_header = suspects[uri] or (header.records <= 1 and line.strip() and "\r" not in line.strip())
        if not quoted and keeps_header:
            mixed.append(uri)
    return mixed


def without_carriage_returns(rows: DataFrame, cells: Sequence[str], null_word: str) -> DataFrame:
    """Records that were cut at each LF, as they would be from a file with CRLF throughout."""
    last = cells[-1]
    bare = f"nullif(nullif(left({last}, length({last}) - 1), ''), {sql.text(null_word)})"
    values = {**{cell: cell for cell in cells}, last: f"if(endswith({last}, chr(13)), {bare}, {last})"}
    plain = (f"replace({value}, '\r\n', '\n') AS {cell}" for cell, value in values.items())
    return rows.selectExpr(*plain, "raw", "file", "position")
