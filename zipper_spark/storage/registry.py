"""The known formats, by name."""

from __future__ import annotations

from zipper_spark.model.table_config import TableConfig
from zipper_spark.spark.catalog import Description
from zipper_spark.storage.interface import TableFormat

FORMATS: dict[str, TableFormat] = {}


def register(table_format: TableFormat) -> None:
    FORMATS[table_format.name] = table_format


def names() -> list[str]:
    return list(FORMATS)


def named(name: str) -> TableFormat:
    return FORMATS[name]


def of_table(description: Description) -> TableFormat:
    """Gives the format of a table that exists. The default format takes those that no other claims."""
    claiming = (known for known in FORMATS.values() if known.provider == description.provider)
    return next(claiming, named(TableConfig.format))


def missing_from_session(error: Exception) -> TableFormat | None:
    """Gives the format that Spark says it lacks, if that is what the error is about."""
    if "DATA_SOURCE_NOT_FOUND" not in str(error):
        return None
    return next((known for known in FORMATS.values() if known.provider and known.provider in str(error).lower()), None)
