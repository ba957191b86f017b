"""The values that a new version takes from its key's history: its number, its surrogate key, and retired columns."""

from __future__ import annotations

from pyspark.sql import DataFrame

from zipper_spark.core.layout import IS_SOUND, Layout
from zipper_spark.spark import sql

SURROGATE_TYPES = ("string", "bigint")  # a narrower hash would clash


def with_kept_values(added: DataFrame, removed: DataFrame, layout: Layout) -> DataFrame:
    """A version that keeps its start keeps its surrogate key and, if it has not changed, its retired values."""
    surrogate, state = layout.derived.surrogate_key, layout.fingerprint(layout.tracked)
    kept = [*layout.retired, *([layout.slot_of(surrogate)] if surrogate else [])]
    if not kept:
        return added
    old = removed.selectExpr(*layout.key, "since", f"{state} AS old_state", *(f"{s} AS old_{s}" for s in kept))
    values = {slot: f"if(old_state = {state}, coalesce({slot}, old_{slot}), {slot})" for slot in layout.retired}
    if surrogate:
        values[kept[-1]] = f"coalesce(old_{kept[-1]}, {new_surrogate_key(layout)})"
    others = (name for name in added.columns if name not in values)
    joined = added.join(old, on=[*layout.key, "since"], how="left")
    return joined.selectExpr(*others, *(f"{value} AS {slot}" for slot, value in values.items()))


def new_surrogate_key(layout: Layout) -> str:
    """Facts in other tables hold these hashes, so their input must never change."""
    assert layout.derived.surrogate_key
    slots = sorted(layout.key_slots, key=lambda slot: layout.slots[slot].name.lower())
    fields = "".join(f"'k{position}', {slot}, " for position, slot in enumerate(slots))
    text = sql.stable_json(f"named_struct({fields}'since', since)")
    return f"md5({text})" if layout.derived.surrogate_key.type == "string" else f"xxhash64({text})"


def first_numbers(removed: DataFrame, layout: Layout) -> DataFrame:
    """For each key, the number of its first removed version, as `next_number`."""
    assert layout.derived.version
    slot = layout.slot_of(layout.derived.version)
    return (
        removed.selectExpr(*layout.key, f"bigint({slot}) AS next_number")
        .groupBy(*layout.key)
        .min("next_number")
        .toDF(*layout.key, "next_number")
    )


def following_numbers(older: DataFrame, layout: Layout) -> DataFrame:
    """For each key, the number after that of its last version, as `next_number`."""
    assert layout.derived.version
    numbers = older.where(IS_SOUND).selectExpr(
        *layout.key, f"bigint({layout.slot_of(layout.derived.version)}) + 1 AS n"
    )
    return numbers.groupBy(*layout.key).max("n").toDF(*layout.key, "next_number")


def numbered(added: DataFrame, next_numbers: DataFrame | None, layout: Layout) -> DataFrame:
    """A key that `next_numbers` lacks starts afresh."""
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


def clashing(added: DataFrame, stored: DataFrame, layout: Layout) -> DataFrame:
    """The added versions whose surrogate key another version has."""
    assert layout.derived.surrogate_key
    slot = layout.slot_of(layout.derived.surrogate_key)
    identity = f"struct({', '.join(layout.key)}, since) AS identity"
    new = added.selectExpr(*layout.key_slots, slot, identity)
    others = stored.selectExpr(slot, identity).unionByName(new.select(slot, "identity")).toDF(slot, "other")
    return new.join(others, on=slot).where("NOT identity <=> other")
