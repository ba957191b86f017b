"""Tables of plain Parquet or ORC files, whose partitions a Hive metastore lists."""

from zipper_spark.storage.hive.table import HiveTable
from zipper_spark.storage.interface import TableFormat

HIVE = TableFormat(
    name="hive",
    open_table=HiveTable,
    options={"stored_as": ["parquet", "orc"], "publish": ["repoint", "overwrite"], "grace_hours": float},
    session_settings={
        # Hive's serde reads decimals and timestamps only in these forms.
        "spark.sql.parquet.writeLegacyFormat": "true",
        "spark.sql.parquet.outputTimestampType": "INT96",
    },
    adoption_comments=[
        "# CHECK: The data cannot tell how the table is read. Turn on one of these two lines.",
        "# publish: repoint  # every reader goes through the metastore",
        "# publish: overwrite  # some read the table's directory; run one job at a time",
        "# With repoint, Impala needs INVALIDATE METADATA after each run. Its REFRESH keeps the old locations.",
    ],
)
