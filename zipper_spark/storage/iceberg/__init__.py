"""Apache Iceberg tables."""

from zipper_spark.spark import extensions
from zipper_spark.storage.iceberg.table import IcebergTable
from zipper_spark.storage.interface import TableFormat

ICEBERG = TableFormat(
    name="iceberg",
    open_table=IcebergTable,
    extension=extensions.ICEBERG,
    session_settings={"spark.sql.storeAssignmentPolicy": "ANSI"},  # Spark writes no such table under LEGACY
    catalog=extensions.ICEBERG.name,
    commit_is_visible=True,
)
