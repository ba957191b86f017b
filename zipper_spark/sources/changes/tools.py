"""The capture tools whose records we read."""

from zipper_spark.sources.changes.canal import Canal
from zipper_spark.sources.changes.debezium import Debezium
from zipper_spark.sources.changes.maxwell import Maxwell
from zipper_spark.sources.changes.tool import Tool

BY_NAME: dict[str, Tool] = {tool.name: tool for tool in (Debezium(), Canal(), Maxwell())}
