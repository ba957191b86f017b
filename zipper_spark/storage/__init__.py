"""The table formats. Other code finds one in the `registry`, and then uses it through `interface` alone."""

from zipper_spark.storage import registry
from zipper_spark.storage.delta import DELTA
from zipper_spark.storage.hive import HIVE
from zipper_spark.storage.iceberg import ICEBERG

registry.register(HIVE)
registry.register(DELTA)
registry.register(ICEBERG)
