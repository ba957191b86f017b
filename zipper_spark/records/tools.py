"""The capture tools whose records we read."""

from zipper_spark.records import canal, debezium, maxwell
from zipper_spark.records.message import Tool

BY_NAME: dict[str, Tool] = {tool.name: tool for tool in (debezium.TOOL, canal.TOOL, maxwell.TOOL)}
