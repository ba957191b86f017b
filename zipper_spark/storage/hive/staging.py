"""Writing a run's partitions into a directory of its own, where no reader looks yet."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from functools import partial

from pyspark.sql import DataFrame, DataFrameWriter

from zipper_spark.model.schema import Schema
from zipper_spark.spark import sql
from zipper_spark.spark.files import PRIVATE_DIRECTORY, HadoopFiles, name_of
from zipper_spark.storage.hive import orc
from zipper_spark.storage.hive.partitions import Partitions, files_digest
from zipper_spark.storage.ledger.entry import Partition

# From this size the open partition repays a job of its own, whose writer need not look at each row's partition.
DIRECT_WRITE_ROWS = 300_000


def staged(hive: Partitions, directory: str, sizes: Mapping[str, int]) -> dict[str, Partition]:
    """Lists all that the run has written."""
    written = defaultdict(list)
    for file in hive.files.below(directory):
        written[file.path.rpartition("/")[0]].append(file)
    places = {label: f"{directory}/{hive.directory_name(label)}" for label in sizes}
    if written.keys() != set(places.values()):
        raise RuntimeError(f"The files in {directory} are not the partitions that were planned")
    return {label: Partition(sizes[label], at, files_digest(at, written[at])) for label, at in places.items()}


def stage_open_rows(hive: Partitions, directory: str, rows: DataFrame, table_columns: Schema) -> str:
    """Returns their directory."""
    hive.leave_note(name_of(directory))
    place = f"{directory}/{hive.directory_name(hive.partitioning.open_label)}"
    _writer(hive, table_columns, rows).save(place)
    return place


def write_files(
    hive: Partitions, directory: str, rows: DataFrame, sizes: Mapping[str, int], table_columns: Schema
) -> None:
    hive.leave_note(name_of(directory))
    partitioning, open_label = hive.partitioning, hive.partitioning.open_label
    places = {label: f"{directory}/{hive.directory_name(label)}" for label in sizes}
    writer = partial(_writer, hive, table_columns)
    filled, others = {label for label, size in sizes.items() if size}, rows
    if open_label in filled and (sizes[open_label] >= DIRECT_WRITE_ROWS or not hive.columns):
        pairs = zip(partitioning.columns, partitioning.values_of(open_label))
        is_in_open_partition = " AND ".join(f"{c.quoted} <=> {c.literal(value)}" for c, value in pairs) or "true"
        writer(rows.where(is_in_open_partition)).save(places[open_label])
        filled, others = filled - {open_label}, rows.where(f"NOT ({is_in_open_partition})")
    if filled:
        as_spelled = (f"{name} AS {name}" for name in map(sql.name, hive.columns))
        writer(others, *as_spelled).partitionBy(*hive.columns).save(directory)
    # An emptied partition gets a file with no rows: some readers fail on a directory without one.
    emptied = [places[label] for label, size in sizes.items() if not size]
    for place in emptied:
        if place != emptied[0] and isinstance(hive.files, HadoopFiles):
            hive.files.system.copy(emptied[0], place)
        else:
            writer(rows.limit(0)).save(place)


def _writer(hive: Partitions, table_columns: Schema, rows: DataFrame, *more: str) -> DataFrameWriter:
    # Some readers match columns by position, so the files follow the table's order.
    names = table_columns.extended(rows.schema).without(hive.columns).names
    files = rows.selectExpr(*map(sql.name, names), *more).write.options(**_writer_options(hive))
    return files.format(hive.file_format).mode("append")


def _writer_options(hive: Partitions) -> dict[str, str]:
    """Gives the table's own codec, block sizes and the like, which only INSERT would apply by itself."""
    own = (f"{hive.file_format}.", "compression")
    options = {name: value for name, value in hive.description.properties.items() if name.startswith(own)}
    default = {"orc.compress": orc.readable_codec(hive.spark)} if hive.file_format == "orc" else {}
    return {**default, **options, **PRIVATE_DIRECTORY}
