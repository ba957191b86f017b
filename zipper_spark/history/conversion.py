"""One table's versions in the working form of another."""

from __future__ import annotations

from dataclasses import replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from zipper_spark.history import carried
from zipper_spark.history.layout import Layout
from zipper_spark.model.data_types import is_char
from zipper_spark.model.derived import Derived
from zipper_spark.model.schema import Schema
from zipper_spark.model.table_config import TableConfig
from zipper_spark.model.time_column import TimeColumn
from zipper_spark.spark import sql


def derived_for(config: TableConfig, old_columns: T.StructType, exists: bool) -> Derived:
    """Keeps numeric surrogate keys numeric, unless the type is spelled out, because facts join on them."""
    derived, key = config.derived, config.derived.surrogate_key
    old = Schema(old_columns).get(key.name) if key else None
    if exists or not (key and old and isinstance(old.dataType, T.NumericType)) or key.is_typed:
        return derived
    return replace(derived, surrogate_key=replace(key, type="bigint"))


def without_padding(stored: DataFrame, new: Layout) -> DataFrame:
    """Removes the spaces that fill a char column.

    They are no part of its values, and in any other type they would be.
    """
    unpadded = [field.name for field in stored.schema if is_char(field) and not is_char(new.columns.get(field.name))]
    return stored.withColumns({name: F.rtrim(F.col(sql.name(name))) for name in unpadded}) if unpadded else stored


def misfits(stored: DataFrame, new: Layout) -> DataFrame:
    """Gives (column, type, value) for the values that would not come back from their new type."""
    faults, given = ["NULL"], Schema(stored.schema)
    key = new.derived.surrogate_key
    for column in [*new.columns, *([key.field] if key else [])]:
        before, after = given.get(column.name), sql.type_name(column.dataType)
        if before and sql.type_name(before.dataType) != after:
            value = sql.name(column.name)
            is_kept = f"try_cast(try_cast({value} AS {after}) AS {sql.type_name(before.dataType)}) <=> {value}"
            faults.append(f"if({is_kept}, NULL, array({sql.text(column.name)}, {sql.text(after)}, string({value})))")
    found = stored.selectExpr(f"coalesce({', '.join(faults)}, CAST(NULL AS array<string>)) AS fault").dropna()
    return found.selectExpr("fault[0]", "fault[1]", "fault[2]")


def translated(stored: DataFrame, old: Layout, new: Layout) -> DataFrame:
    """Translates the versions. It adds `is_kept`, and the old table's surrogate key and version number, or NULLs."""
    extra = [f"{old.validity.since_sql()} AS since", f"{old.validity.until_sql()} AS until"]
    given, key = Schema(stored.schema), new.derived.surrogate_key
    old_key = old.derived.surrogate_key.name if old.derived.surrogate_key else key.name if key else ""
    extra.append(f"{sql.name(old_key) if given.has(old_key) else 'NULL'} AS old_key")
    number = old.derived.version
    extra.append(f"bigint({f'{number.quoted} - {number.first}' if number else 'NULL'}) AS earlier")
    rows = new.pack(stored, *extra, only=old.columns.names).withColumn("was_sound", old.is_sound & ~old.has_no_end)
    until = F.when(old.is_open, str(new.validity.open_end)).otherwise(_moment("until", old, new))
    moved = rows.select(
        *new.key,
        *new.slots,
        "old_key",
        "earlier",
        "was_sound",
        F.when(F.col("was_sound"), _moment("since", old, new)).alias("since"),
        F.when(F.col("was_sound"), until).alias("until"),
    )
    return moved.withColumn("is_kept", new.is_sound & ~new.has_no_end)


def with_carried_values(versions: DataFrame, layout: Layout, has_expired: bool) -> DataFrame:
    """Keeps the surrogate keys that are unique and not NULL. Numbers start anew, or where `expire` has left them."""
    key, version = layout.derived.surrogate_key, layout.derived.version
    if key:
        is_usable = "old_key IS NOT NULL AND count(*) OVER (PARTITION BY old_key) = 1"
        kept = "NULL" if versions.schema["old_key"].dataType == T.NullType() else f"if({is_usable}, old_key, NULL)"
        value = f"coalesce(CAST({kept} AS {key.type}), {carried.new_surrogate_key(layout)})"
        versions = versions.selectExpr("*", f"{value} AS {layout.slot_of(key)}")
    if version:
        firsts = versions.selectExpr(*layout.key, f"earlier + {version.first} AS n").groupBy(*layout.key).min("n")
        versions = carried.numbered(versions, firsts.toDF(*layout.key, "next_number") if has_expired else None, layout)
    return versions.select(*layout.key, *layout.slots, *layout.carried, "since", "until")


def differing(ours: DataFrame, theirs: DataFrame, layout: Layout) -> DataFrame:
    """Gives the key columns of the versions that one side has more often. It compares values, not fingerprints."""
    columns = [*layout.key_slots, *layout.carried, "since", "until", f"{layout.comparable(layout.slots)} AS state"]
    both = ours.selectExpr(*columns, "1 AS sign").union(theirs.selectExpr(*columns, "-1 AS sign"))
    return both.groupBy(*both.columns[:-1]).sum("sign").where("`sum(sign)` != 0").select(*layout.key_slots)


def _moment(moment: str, old: Layout, new: Layout) -> Column:
    before, after = old.validity.start, new.validity.start
    if isinstance(before, TimeColumn) and isinstance(after, TimeColumn):
        is_alike = (before.type, before.format) == (after.type, after.format)
        return F.expr(moment if is_alike else after.moment_of(before.instant_of(moment)))
    return old.validity.date_of(moment)
