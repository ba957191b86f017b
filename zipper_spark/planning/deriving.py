"""Running the jobs that give new versions their numbers and surrogate keys."""

from __future__ import annotations

from pyspark.sql import DataFrame

from zipper_spark.core import carried
from zipper_spark.errors import TableStateError
from zipper_spark.planning.stored_versions import StoredVersions
from zipper_spark.results import describe_keys


def with_carried_values(added: DataFrame, removed: DataFrame, stored: StoredVersions) -> DataFrame:
    """`added` is checkpointed, and so is the result. They replace all of their keys' versions that the run reads."""
    layout, scale = stored.layout, stored.scale
    if not layout.carried:
        return added
    rows = carried.with_surrogate_keys(added, scale.joinable(removed), layout)
    if layout.derived.version:
        rows = carried.numbered(scale.fit(rows), _next_numbers(added, removed, stored), layout)
    rows = scale.checkpoint(rows)
    if layout.derived.surrogate_key and layout.derived.surrogate_key.type != "string":
        _require_no_clash(rows, stored)
    return rows


def _next_numbers(added: DataFrame, removed: DataFrame, stored: StoredVersions) -> DataFrame | None:
    """A key that had no version on the day before may have had some earlier. Only that takes a look at all history."""
    layout, scale = stored.layout, stored.scale
    if not stored.has_history:
        return None
    numbers = carried.first_numbers(removed, layout)
    returning = scale.checkpoint(added.select(*layout.key).join(scale.joinable(numbers), layout.key, "left_anti"))
    if count := returning.count():
        older = stored.all_versions().join(scale.joinable(returning, count), layout.key, "left_semi")
        numbers = numbers.unionByName(carried.following_numbers(older, layout))
    return scale.joinable(scale.fit(numbers))


def _require_no_clash(added: DataFrame, stored: StoredVersions) -> None:
    layout = stored.layout
    assert layout.derived.surrogate_key
    if keys := layout.sample_keys(carried.clashing(added, stored.all_versions(), layout)):
        raise TableStateError(
            f"A new version of {describe_keys(keys)} would get a {layout.derived.surrogate_key.name} that another "
            "version has. Nothing was changed. Copy the table with `zipper-spark convert`, into one with "
            "`surrogate_key: {column: NAME, type: string}`."
        )
