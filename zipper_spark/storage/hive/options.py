"""The configuration keys that only Hive tables have."""

from __future__ import annotations

from dataclasses import dataclass

from zipper_spark.model.table_config import TableConfig


@dataclass(frozen=True)
class HiveOptions:
    stored_as: str = "parquet"
    publish: str = "repoint"
    grace_hours: float = 24

    @classmethod
    def of(cls, config: TableConfig) -> HiveOptions:
        return cls(**config.format_options)

    @property
    def overwrites(self) -> bool:
        return self.publish == "overwrite"
