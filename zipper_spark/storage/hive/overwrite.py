"""`publish: overwrite`: checking a partition's plain directory before the commit, and moving files into it afterwards.

The file system renames them, so no data passes through the driver. First the old files go, and then the new ones move,
one by one. So at any moment, the partition's files are all in the staged directory, or the two directories together
hold exactly them. A run that finishes a stopped one goes on from there.
"""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from zipper_spark.errors import TableStateError
from zipper_spark.model.table_config import TableConfig
from zipper_spark.spark import jvm
from zipper_spark.spark.files import is_below
from zipper_spark.storage import refusals
from zipper_spark.storage.hive.delete import Deleter
from zipper_spark.storage.hive.partitions import Partitions
from zipper_spark.storage.ledger.entry import Entry, Partition
from zipper_spark.storage.ledger.parquet import ParquetLedger

_MOVES_AT_ONCE = 16  # on S3 a rename is a copy inside the store, which takes its time


def move_into_place(deleter: Deleter, config: TableConfig, entry: Entry) -> None:
    """Moves the files into the plain directories. It is safe to repeat, also beside a rival with the same entry."""
    hive = deleter.hive
    for label, partition in entry.partitions.items():
        if not partition.staged or hive.digest_of(partition.location) == partition.files:
            continue
        if deleter.clear_for(partition):
            _move(hive, partition)
        if hive.digest_of(partition.location) != partition.files and deleter.ledger.last_seq() == entry.seq:
            raise _not_in_place(hive, config, label, partition)


def _move(hive: Partitions, partition: Partition) -> None:
    system = jvm.FileSystem(hive.spark)
    waiting = [file.path for file in hive.files_of(partition) or [] if is_below(file.path, partition.staged)]
    targets = [partition.location + path.removeprefix(partition.staged) for path in waiting]
    with ThreadPoolExecutor(_MOVES_AT_ONCE) as pool:
        list(pool.map(system.move, waiting, targets))


def _not_in_place(hive: Partitions, config: TableConfig, label: str, partition: Partition) -> TableStateError:
    if hive.files_of(partition) is None:
        return refusals.foreign_write(config, f"the staged files of partition {label} are missing ({partition.staged})")
    return TableStateError(
        f"The file system did not move the files in {partition.staged} to {partition.location}. Check that this user "
        "may write to both directories, and run again: that finishes this run."
    )


def destinations(
    hive: Partitions, earlier: Mapping[str, Partition], staged: Mapping[str, Partition]
) -> dict[str, Partition]:
    """Lists what goes into the plain layout. On a switch to `publish: overwrite`, earlier runs' directories do too."""
    moving = {label: replace(p, replaced=p.location) for label, p in earlier.items() if hive.is_in_run(p.location)}
    return {
        label: replace(partition, staged=partition.location, location=hive.plain_directory(label))
        for label, partition in {**moving, **staged}.items()
    }


def require_replaceable(
    hive: Partitions, ledger: ParquetLedger, last: Entry | None, partitions: Mapping[str, Partition]
) -> None:
    """Refuses plain directories that may not be ours, since `publish: overwrite` will delete what is in them."""
    occupied = {label: p.location for label, p in partitions.items() if hive.files_in(p.location)}
    if not occupied:
        return
    pointers = hive.locations(sorted(hive.known_labels))
    deleter = Deleter(hive, ledger, [last]) if last else None
    for label, place in occupied.items():
        users = {other for other, pointer in pointers.items() if hive.overlap(place, pointer)}
        if users - {label}:
            doubt = f"partition {min(users - {label})} uses it"
        elif pointers.get(label) == place:
            continue
        else:
            doubt = deleter.doubt(place) if deleter else "this table did not write it"
        if doubt:
            raise TableStateError(
                f"`publish: overwrite` would replace the files in {place}, but {doubt}. Nothing was changed. "
                "Move those files away, or use `publish: repoint`."
            )
