"""Making sure that nobody else has changed the partitions that the ledger records."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from zipper_spark.storage import refusals
from zipper_spark.storage.hive.partitions import Partitions, digest
from zipper_spark.storage.interface import Transaction
from zipper_spark.storage.ledger.entry import Partition

_LABELS_SHOWN = 10


def require_same_partitions(transaction: Transaction, hive: Partitions, may_heal: bool) -> None:
    """Refuses changes to the partitions that the head knows. The others are checked when they are read."""
    state, config = transaction.state, transaction.config
    if digest(hive.known_labels) != state.head.labels:
        raise refusals.foreign_write(config, f"partitions were added or dropped ({_other_labels(transaction, hive)})")
    _require_pointers(transaction, hive, state.partitions, may_heal)


def checked_places(transaction: Transaction, hive: Partitions, labels: Sequence[str], may_heal: bool) -> dict[str, str]:
    """Gives the partitions' directories or files, each with its label, once it is sure that they are unchanged."""
    state, config = transaction.state, transaction.config
    is_in_head = state.partitions.keys() >= set(labels)
    known = state.partitions if is_in_head else transaction.whole_state.partitions
    unpublished = state.last.partitions if state.last and not state.is_finished else {}
    places = {}
    for label in labels:
        may_be_moving = label in unpublished and bool(known[label].staged)
        partition = known[label] if may_be_moving else replace(known[label], staged="")
        files = hive.files_of(partition)
        if files is None:
            cause = f"files in partition {label} are missing or changed ({partition.staged or partition.location})"
            raise refusals.foreign_write(config, cause)
        is_shared = partition.location == hive.root and files  # with our folders
        paths = [file.path for file in files] if may_be_moving or is_shared else [partition.location]
        places.update(dict.fromkeys(paths, label))
    if not is_in_head and state.is_finished:
        _require_pointers(transaction, hive, {label: known[label] for label in labels}, may_heal)
    return places


def _other_labels(transaction: Transaction, hive: Partitions) -> str:
    listed, recorded = hive.known_labels, transaction.whole_state.partitions.keys()
    described = []
    for what, labels in (("added", sorted(listed - recorded)), ("dropped", sorted(recorded - listed))):
        more = f" and {len(labels) - _LABELS_SHOWN:,} more" if len(labels) > _LABELS_SHOWN else ""
        described += [f"{what}: {', '.join(labels[:_LABELS_SHOWN])}{more}"] if labels else []
    return "; ".join(described)


def _require_pointers(
    transaction: Transaction, hive: Partitions, partitions: Mapping[str, Partition], may_heal: bool
) -> None:
    config = transaction.config
    if all(place == partitions[label].location for label, place in hive.locations(list(partitions)).items()):
        return
    if transaction.is_overtaken():
        raise refusals.lost_race(config)
    # A run that was paused between its commit and its publish can put older pointers back.
    recorded = transaction.whole_state.partitions
    ever_ours = {partition.replaced for entry in transaction.entries for partition in entry.partitions.values()}
    pointers = hive.locations(sorted(recorded))
    stale = {label: p.location for label, p in recorded.items() if pointers[label] != p.location}
    for label in stale:
        if pointers[label] not in ever_ours:
            raise refusals.foreign_write(config, f"partition {label} was moved to {pointers[label]}")
    if stale and may_heal:
        hive.point(stale)
