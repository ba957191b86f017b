"""Delta Lake tables."""

from zipper_spark.storage.delta.table import DeltaTable
from zipper_spark.storage.interface import TableFormat

DELTA = TableFormat(
    name="delta",
    open_table=DeltaTable,
    provider="delta",
    options={"deletion_vectors": bool},
    session_settings={"spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS"},
    needs_delta_jars=True,
    commit_is_visible=True,
)
