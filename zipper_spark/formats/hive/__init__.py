"""Tables of plain Parquet or ORC files, whose partitions a Hive metastore lists."""
