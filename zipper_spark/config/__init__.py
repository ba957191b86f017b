"""Reading and checking a configuration. It needs no Spark session."""

from zipper_spark.config.reading import ConfigLike, load_config
from zipper_spark.model.table_config import ChangesConfig, SourceConfig, TableConfig

__all__ = ["ChangesConfig", "ConfigLike", "SourceConfig", "TableConfig", "load_config"]
