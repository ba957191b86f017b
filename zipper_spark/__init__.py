"""Zipper tables (SCD type 2) on Hive and Delta Lake."""

from zipper_spark.adoption.draft import draft_config
from zipper_spark.errors import (
    ConcurrentRunError,
    ConfigError,
    DuplicateKeyError,
    ExpiredError,
    GuardError,
    NotArrivedError,
    OutageError,
    OutOfOrderError,
    SchemaError,
    SourceError,
    TableStateError,
    ZipperError,
)
from zipper_spark.results import Finding, RunResult
from zipper_spark.spark.session import local_session
from zipper_spark.table import ZipperTable
from zipper_spark.version import VERSION as __version__

__all__ = [
    "ConcurrentRunError",
    "ConfigError",
    "DuplicateKeyError",
    "ExpiredError",
    "Finding",
    "GuardError",
    "NotArrivedError",
    "OutOfOrderError",
    "OutageError",
    "RunResult",
    "SchemaError",
    "SourceError",
    "TableStateError",
    "ZipperError",
    "ZipperTable",
    "__version__",
    "draft_config",
    "local_session",
]
