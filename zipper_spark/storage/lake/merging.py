"""A patch as a MERGE statement."""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from zipper_spark.history.scale import Scale
from zipper_spark.spark import sql
from zipper_spark.storage.write import Patch


@contextmanager
def merge_statement(target: str, patch: Patch, pins_source: bool = False) -> Iterator[str]:
    """Gives a statement that works within the block. `pins_source` computes the patch first."""
    view, is_removal = f"zipper_{uuid.uuid4().hex}", sql.unused_name("is_removal", patch.added.columns)
    removals = patch.removed.selectExpr("*", f"true AS {is_removal}")
    source = patch.added.selectExpr("*", f"false AS {is_removal}").unionByName(removals, allowMissingColumns=True)
    is_eligible = patch.eligible(lambda column: f"t.{column.quoted}")
    if patch.key_range:
        is_eligible += " AND " + patch.key_range.holds(f"t.{sql.name(patch.key_range.column)}")
    is_same = " AND ".join(f"t.{name} <=> s.{name}" for name in map(sql.name, patch.removed.columns))
    columns = [sql.name(name) for name in patch.added.columns]
    Scale().joinable(Scale().checkpoint(source) if pins_source else source, patch.rows).createTempView(view)
    try:
        yield (
            f"MERGE INTO {target} t USING {view} s ON {is_eligible} AND s.{is_removal} AND {is_same} "
            f"WHEN MATCHED THEN DELETE WHEN NOT MATCHED AND NOT s.{is_removal} "
            f"THEN INSERT ({', '.join(columns)}) VALUES ({', '.join(f's.{column}' for column in columns)})"
        )
    finally:
        source.sparkSession.catalog.dropTempView(view)
