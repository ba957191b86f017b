"""Delta Lake tables."""

from zipper_spark.spark import extensions
from zipper_spark.storage.delta.table import DeltaTable
from zipper_spark.storage.interface import TableFormat

DELTA = TableFormat(
    name="delta",
    open_table=DeltaTable,
    extension=extensions.DELTA,
    options={"deletion_vectors": bool, "ledger": ["hive", "delta"]},
    session_settings={"spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS"},
    commit_is_visible=True,
)
