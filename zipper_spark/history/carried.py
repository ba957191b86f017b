"""The values that a new version takes from its key's history: its number and its surrogate key."""

from __future__ import annotations

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from zipper_spark.errors import TableStateError
from zipper_spark.history.layout import Layout
from zipper_spark.history.stored_versions import StoredVersions
from zipper_spark.model.data_types import nested_types
from zipper_spark.results import describe_keys
from zipper_spark.spark import sql

SURROGATE_TYPES = ("string", "bigint")  # a narrower hash would clash


def with_surrogate_keys(added: DataFrame, removed: DataFrame, layout: Layout) -> DataFrame:
    """Adds the surrogate keys. A version that keeps its start keeps its surrogate key."""
    if not layout.derived.surrogate_key:
        return added
    slot = layout.slot_of(layout.derived.surrogate_key)
    joined = added.join(removed.selectExpr(*layout.key, "since", f"{slot} AS old"), [*layout.key, "since"], "left")
    return joined.selectExpr(*added.columns, f"coalesce(old, {new_surrogate_key(layout)}) AS {slot}")


def with_new_surrogate_keys(opening: DataFrame, count: int, stored: StoredVersions) -> DataFrame:
    """Adds the surrogate keys to versions that all have new starts."""
    layout = stored.layout
    assert layout.derived.surrogate_key
    rows = opening.selectExpr("*", f"{new_surrogate_key(layout)} AS {layout.slot_of(layout.derived.surrogate_key)}")
    _require_no_clash(rows, stored, count)
    return rows


def new_surrogate_key(layout: Layout) -> str:
    """Gives SQL for a new surrogate key. Facts in other tables hold these hashes, so their input must never change."""
    assert layout.derived.surrogate_key
    slots = sorted(layout.key_slots, key=lambda slot: layout.slots[slot].name.lower())
    fields = "".join(f"'k{position}', {slot}, " for position, slot in enumerate(slots))
    struct = f"named_struct({fields}'since', since)"
    text = sql.stable_json(struct)
    if any(
        isinstance(inner, T.TimestampNTZType) for slot in slots for inner in nested_types(layout.slots[slot].dataType)
    ):
        exact, cut = (sql.stable_json(struct, form) for form in (sql.NTZ_MICROSECONDS, "yyyyMMddHHmmssSSS'000'"))
        text = f"if({exact} = {cut}, {text}, {exact})"
    return f"md5({text})" if layout.derived.surrogate_key.type == "string" else f"xxhash64({text})"


def first_numbers(removed: DataFrame, layout: Layout) -> DataFrame:
    """Gives the number of each key's first removed version, as `next_number`."""
    assert layout.derived.version
    slot = layout.slot_of(layout.derived.version)
    return (
        removed.selectExpr(*layout.key, f"bigint({slot}) AS next_number")
        .groupBy(*layout.key)
        .min("next_number")
        .toDF(*layout.key, "next_number")
    )


def following_numbers(older: DataFrame, layout: Layout) -> DataFrame:
    """Gives the number after that of each key's last version, as `next_number`."""
    assert layout.derived.version
    numbers = older.where(layout.is_sound).selectExpr(
        *layout.key, f"bigint({layout.slot_of(layout.derived.version)}) + 1 AS n"
    )
    return numbers.groupBy(*layout.key).max("n").toDF(*layout.key, "next_number")


def numbered(added: DataFrame, next_numbers: DataFrame | None, layout: Layout) -> DataFrame:
    """Adds the version numbers. A key that `next_numbers` lacks starts afresh."""
    version = layout.derived.version
    assert version
    rows = (
        added.selectExpr("*", "NULL AS next_number")
        if next_numbers is None
        else added.join(next_numbers, layout.key, "left")
    )
    place = f"row_number() OVER (PARTITION BY {', '.join(layout.key)} ORDER BY since)"
    number = f"try_cast(coalesce(next_number, {version.first}) + {place} - 1 AS {version.type})"
    message = sql.text(f"A key has more versions than {version.name} can count as a {version.type}")
    return rows.selectExpr(*added.columns, f"coalesce({number}, raise_error({message})) AS {layout.slot_of(version)}")


def clashing(added: DataFrame, stored: DataFrame, layout: Layout, is_few: bool = False) -> DataFrame:
    """Finds the added versions whose surrogate key another version has. With few, the stored ones are not shuffled."""
    assert layout.derived.surrogate_key
    slot = layout.slot_of(layout.derived.surrogate_key)
    identity = f"struct({', '.join(layout.key)}, since) AS identity"
    new = added.selectExpr(*layout.key_slots, slot, identity)
    if is_few:
        new = new.localCheckpoint(eager=False)  # it is used three times, and may take a scan of all open rows
        stored = stored.join(new.select(slot).hint("broadcast"), on=slot, how="left_semi")
    others = stored.selectExpr(slot, identity).unionByName(new.select(slot, "identity")).toDF(slot, "other")
    return new.join(others, on=slot).where("NOT identity <=> other")


def with_values(
    added: DataFrame, removed: DataFrame, stored: StoredVersions, former: DataFrame | None = None
) -> DataFrame:
    """Adds the carried values to `added`, which replace all that the run reads of their keys. Both are checkpointed.

    A version that an undo brings back gets the surrogate key that it has among the `former` ones.
    """
    layout, scale = stored.layout, stored.scale
    if not layout.carried:
        return added
    keyed = removed.select(*layout.key, "since", *layout.carried)
    if former is not None:
        staying = keyed.join(scale.joinable(former), [*layout.key, "since"], "left_anti")
        keyed = staying.unionByName(former.select(*keyed.columns))
    rows = with_surrogate_keys(added, scale.joinable(keyed), layout)
    if layout.derived.version:
        rows = numbered(scale.fit(rows), _next_numbers(added, removed, stored), layout)
    rows = scale.checkpoint(rows)
    _require_no_clash(rows, stored)
    return rows


def _next_numbers(added: DataFrame, removed: DataFrame, stored: StoredVersions) -> DataFrame | None:
    """Finds where each key's numbers go on.

    Only a key without a version on the day before takes a look at all history.
    """
    layout, scale = stored.layout, stored.scale
    if not stored.has_history:
        return None
    numbers = first_numbers(removed, layout)
    returning = scale.checkpoint(added.select(*layout.key).join(scale.joinable(numbers), layout.key, "left_anti"))
    if count := returning.count():
        older = stored.all_versions().join(scale.joinable(returning, count), layout.key, "left_semi")
        numbers = numbers.unionByName(following_numbers(older, layout))
    return scale.joinable(scale.fit(numbers))


def _require_no_clash(added: DataFrame, stored: StoredVersions, count: int | None = None) -> None:
    """Checks hashes of 64 bits. Those that are text have 128, and do not clash."""
    layout = stored.layout
    if not layout.derived.surrogate_key or layout.derived.surrogate_key.type == "string":
        return
    if keys := layout.sample_keys(clashing(added, stored.all_versions(), layout, stored.scale.broadcasts(count))):
        raise TableStateError(
            f"A new version of {describe_keys(keys)} would get a {layout.derived.surrogate_key.name} that another "
            "version has. Nothing was changed. Copy the table with `zipper-spark convert`, into one with "
            "`surrogate_key: {column: NAME, type: string}`."
        )
