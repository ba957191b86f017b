"""Choosing between a MERGE and a rewrite, by how much of the table lies in files that hold a removed row."""

from __future__ import annotations

from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.history import scale
from zipper_spark.spark import jvm, sql
from zipper_spark.storage.write import Patch, Write

_FEW = 0.4  # MERGE shuffles each row of those files, so a row costs over twice as much as in a rewrite


class Locality(NamedTuple):
    is_few_files: bool = False
    needs_sorting: bool = False  # they would be few if the open rows lay in order of key


def survey(rows: DataFrame, write: Write, patch: Patch) -> Locality:
    """Estimates the files that are hit, from the key columns. A hash stands for a key, and its size for a file."""
    layout, total = write.change_set.layout, sum(write.stored.sizes.get(label, 0) for label in write.partitions)
    files = scale.tasks_for(total, layout)
    if 1 / files >= _FEW:
        return Locality()
    rows = rows.where(layout.partitioning.is_in(write.partitions))
    is_near = patch.key_range.holds(sql.name(patch.key_range.column)) if patch.key_range else "true"
    # Delta's statistics of each file may settle it, with no file read.
    if patch.key_range and jvm.input_bytes(rows.where(is_near)) < _FEW * jvm.input_bytes(rows):
        return Locality(is_few_files=True)
    key = f"xxhash64({', '.join(map(sql.name, layout.names_of(layout.key_slots)))}) AS key"
    stored = rows.selectExpr(key, f"{is_near} AS is_near", "input_file_block_length() AS file")
    removed = scale.Scale().joinable(patch.removed.selectExpr(key, "true AS is_hit"), patch.rows)
    by_file = (
        stored.join(removed, "key", "left")
        .groupBy("file")
        .agg(F.expr("if(count(is_hit) > 0, count(*), 0) AS touched"), F.expr("count_if(is_near) AS near"))
    )
    touched, near = by_file.selectExpr("sum(touched)", "sum(near)").collect()[0]
    return Locality(touched / total < _FEW, near / total + 2 / files < _FEW)
