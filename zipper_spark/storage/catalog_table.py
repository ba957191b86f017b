"""What the formats share whose tables are in Spark's catalog."""

from __future__ import annotations

import datetime as dt
import os
import re
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import unquote

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame, SparkSession

from zipper_spark.errors import ConfigError, OutageError, SchemaError, TableStateError
from zipper_spark.model.dates import ISO
from zipper_spark.model.schema import Schema
from zipper_spark.model.table_config import TableConfig
from zipper_spark.spark import catalog, sql
from zipper_spark.spark.files import files_for, is_below, no_glob, plain_location
from zipper_spark.storage import refusals, registry
from zipper_spark.storage.interface import StoredTable, Use
from zipper_spark.storage.ledger.entry import Entry
from zipper_spark.storage.ledger.parquet import ParquetLedger
from zipper_spark.storage.reading import data_columns

_EXPIRY = "zipper.expired_before"
_SCHEME = re.compile(r"^[A-Za-z][\w+.-]*:(//[^/]*|(?=/))")


class CatalogTable(StoredTable):
    def __init__(self, spark: SparkSession, config: TableConfig) -> None:
        super().__init__(spark, config)
        self.quoted_name = sql.table_name(config.table)
        self._description: catalog.Description | None = None

    @abstractmethod
    def definition(self, fields: Schema) -> str:
        """Gives CREATE TABLE after the name, for the data columns and the managed ones."""

    @property
    def description(self) -> catalog.Description:
        if not self.exists():
            raise refusals.no_table(self.config)
        assert self._description is not None
        return self._description

    def exists(self) -> bool:
        self._description = self._description or catalog.describe(self.spark, self.quoted_name)
        return self._description is not None

    def rows(self, refresh: bool = False) -> DataFrame:
        if refresh and self.description.provider != "delta":  # Delta reads its log anew for each query
            catalog.refresh(self.spark, self.quoted_name)
        return self.spark.table(self.quoted_name)

    def holds_file(self, path: str) -> bool:
        return self.exists() and is_below(path, self.description.location)

    def create(self, columns: Schema) -> None:
        """Creates the ledger and then the table, since a table without one is taken for someone else's."""
        retried(lambda: catalog.create_database_of(self.spark, self.config.table))
        retried(self.ledger.create)
        fields = columns.extended(column.field for column in self.config.managed_columns)
        location = self.config.location
        if not location and isinstance(self.ledger, ParquetLedger) and self.ledger.is_in_strict_metastore():
            location = catalog.default_location(self.spark, self.config.table)
        clause = f" LOCATION {sql.text(location)}" if location else ""
        statement = f"CREATE TABLE IF NOT EXISTS {self.quoted_name} {self.definition(fields)}{clause}"
        try:
            retried(lambda: self.spark.sql(statement))
        except AnalysisException as error:
            if self.exists():
                raise refusals.lost_race(self.config) from error
            raise SchemaError(
                f"The catalog refused to create {self.config.table}: {catalog.cause_of(error)}. Nothing was changed. "
                "If a column is the cause, rename or cast it in source.query."
            ) from error
        if not self.exists():  # IF NOT EXISTS also hides a commit that failed, as for want of a lock
            raise OutageError(f"The catalog did not create {self.config.table}, and gave no cause. See Spark's log.")
        if sql.column_list(data_columns(self)) != sql.column_list(self.as_stored(columns)):
            raise refusals.lost_race(self.config)

    def as_stored(self, columns: Schema) -> Schema:
        """Gives new columns the types that the table will show for them."""
        return columns

    def announced_expiry(self) -> dt.date | None:
        return ISO.read(self.description.properties.get(_EXPIRY, ""))

    def check(self, use: Use) -> None:
        if use in (Use.READ, Use.OPEN):
            self._require_readable()
        if use is Use.OPEN:
            self._require_as_configured()
        elif use is Use.WRITE:
            require_original_warehouse(self.spark, self.config)
        elif use is Use.CREATE and isinstance(self.ledger, ParquetLedger):
            self._require_vacant()
        elif use is Use.CREATE and self.config.location:
            with suppress(Py4JJavaError, PySparkException):  # such a catalog may keep its paths to itself
                self._require_vacant()

    def _require_vacant(self) -> None:
        location = planned_location(self.spark, self.config)
        file = first_file_in(self.spark, location)
        if file and self.exists():
            raise refusals.lost_race(self.config)
        if file:
            raise ConfigError(
                f"{self.config.table} is a new table, and its directory {location} holds files already, such as "
                f"{file}. Nothing was changed. Choose an empty `location`. If the files are this table's history, "
                "create the table over them and `adopt` it."
            )

    def _require_readable(self) -> None:
        if self.description.is_set("transactional"):
            table = self.config.table
            raise TableStateError(
                f"{table} is transactional, so Spark cannot read it safely. In Hive, copy it with `CREATE EXTERNAL "
                f"TABLE {table}_copy STORED AS ORC AS SELECT * FROM {table}`. Then `init` the copy, and `convert` it."
            )

    def _require_as_configured(self) -> None:
        if (actual := registry.of_table(self.description).name) != self.config.format:
            raise ConfigError(f"{self.config.table} is a {actual} table. Set `format: {actual}`.")
        partitioned_by, wanted = self.description.partition_columns, self.config.partitioning.names
        if [name.lower() for name in partitioned_by] != [name.lower() for name in wanted]:
            refusal = ConfigError if self.ledger.last_seq() else TableStateError
            raise refusal(self._other_partitioning(partitioned_by, wanted))

    def _other_partitioning(self, partitioned_by: list[str], wanted: list[str]) -> str:
        has = f"is partitioned by {' and '.join(partitioned_by)}" if partitioned_by else "has no partitions"
        fix = f"Set `partition_by: [{', '.join(partitioned_by)}]`"
        if not all(map(self.config.is_managed, partitioned_by)):
            fix += ", if those are its end date, a copy of that (`validity.partition`) or its flag (`derived.current`)"
        return (
            f"{self.config.table} {has}, and the configuration gives `partition_by: [{', '.join(wanted)}]`. {fix}. "
            f"For another partitioning, {refusals.conversion(self.config)}"
        )


def announce_expiry(spark: SparkSession, quoted_name: str, entry: Entry) -> None:
    """Sets the property, after the commit. A table without this property spares its readers a look at the ledger."""
    spark.sql(f"ALTER TABLE {quoted_name} SET TBLPROPERTIES ('{_EXPIRY}' = '{entry.expired_before}')")


def retried(idempotent_step: Callable[[], object]) -> None:
    """Runs a step again if a rival took it at the same moment. IF NOT EXISTS looks and then acts, so it can fail."""
    try:
        idempotent_step()
    except Exception:
        idempotent_step()


def planned_location(spark: SparkSession, config: TableConfig) -> str:
    """Gives the directory that a new table gets. Spark takes a relative `location` to be inside the database's."""
    if ":" in _SCHEME.sub("", config.location):
        raise ConfigError(f"`location` is {config.location!r}, and Hadoop cannot use a directory with ':' in its path.")
    if _SCHEME.match(config.location) or config.location.startswith("/"):
        return plain_location(config.location)
    if not config.location:
        return catalog.default_location(spark, config.table)
    database = catalog.database_location(spark, catalog.database_of(spark, config.table))
    return plain_location(f"{database}/{config.location}")


def first_file_in(spark: SparkSession, directory: str) -> str | None:
    """Finds a file that shows the directory to be in use. Marker files, such as _SUCCESS and .keep, do not."""
    files = files_for(spark)
    for pattern in ("/_delta_log/*", "/_zipper/*", ""):
        if found := files.glob(no_glob(directory) + pattern):
            return found[0].path
    return None


def require_original_warehouse(spark: SparkSession, config: TableConfig) -> None:
    """Refuses a copied warehouse.

    An embedded metastore holds absolute paths, so its tables are still the original's.
    """
    metastore = str(spark.conf.get("spark.hadoop.javax.jdo.option.ConnectionURL", ""))
    warehouse = plain_location(str(spark.conf.get("spark.sql.warehouse.dir"))).removeprefix("file:")
    if not metastore.startswith(f"jdbc:derby:{warehouse}/metastore_db"):
        return
    original = catalog.database_location(spark, "default").removeprefix("file:")
    # Spark records the default database with its special characters encoded once too often.
    if os.path.realpath(warehouse) in (os.path.realpath(original), os.path.realpath(unquote(original))):
        return
    ledger = catalog.describe(spark, sql.table_name(config.ledger))
    place = ledger.location if ledger else catalog.database_location(spark, catalog.database_of(spark, config.table))
    if not is_below(place.removeprefix("file:"), warehouse):
        raise ConfigError(
            f"The warehouse {warehouse} was copied or moved from {original}, and {config.table} would still be written "
            f"there. Nothing was changed. Use the folder at {original}, or load the table into a new warehouse."
        )
