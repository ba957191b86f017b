"""`publish: overwrite`, before the commit: where the staged files will go, and whether they may."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from zipper_spark.errors import TableStateError
from zipper_spark.formats.hive.delete import Deleter
from zipper_spark.ledger.entry import Partition

if TYPE_CHECKING:
    from zipper_spark.formats.hive.transaction import HiveTransaction


def destinations(transaction: HiveTransaction, staged: Mapping[str, Partition]) -> dict[str, Partition]:
    """On a switch to `publish: overwrite`, earlier runs' directories return to the plain layout too."""
    hive, state = transaction.hive, transaction.state
    earlier = transaction.whole_state.partitions if state.head.settings.publish == "repoint" else {}
    moving = {label: replace(p, replaced=p.location) for label, p in earlier.items() if hive.is_in_run(p.location)}
    return {
        label: replace(partition, staged=partition.location, location=hive.plain_directory(label))
        for label, partition in {**moving, **staged}.items()
    }


def require_replaceable(transaction: HiveTransaction, partitions: Mapping[str, Partition]) -> None:
    """`publish: overwrite` will delete what is in the plain directories, so it must be ours."""
    hive, state = transaction.hive, transaction.state
    occupied = {label: p.location for label, p in partitions.items() if hive.files_in(p.location)}
    if not occupied:
        return
    pointers = hive.locations(sorted(hive.known_labels))
    deleter = Deleter(hive, transaction.ledger, [state.last]) if state.last else None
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
