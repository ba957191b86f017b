"""What the formats share whose tables are in Spark's catalog."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from zipper_spark.errors import ConfigError, SchemaError, TableStateError
from zipper_spark.formats import placement, refusals, registry
from zipper_spark.formats.interface import StoredTable
from zipper_spark.ledger.log import Ledger
from zipper_spark.model.schema import Schema
from zipper_spark.model.table_config import TableConfig
from zipper_spark.spark import catalog, sql
from zipper_spark.spark.files import is_below


class CatalogTable(StoredTable):
    def __init__(self, spark: SparkSession, config: TableConfig) -> None:
        super().__init__(spark, config, Ledger(spark, config.ledger))
        self.quoted_name = sql.table_name(config.table)
        self._description: catalog.Description | None = None

    @abstractmethod
    def definition(self, fields: Schema) -> str:
        """CREATE TABLE after the name, for the data columns and the managed ones."""

    @property
    @abstractmethod
    def storage_clause(self) -> str:
        """Of the CREATE TABLE that copies an unsuitable table."""

    @property
    def description(self) -> catalog.Description:
        if not self.exists():
            raise refusals.no_table(self.config)
        assert self._description is not None
        return self._description

    def exists(self) -> bool:
        self._description = self._description or catalog.describe(self.spark, self.quoted_name)
        return self._description is not None

    def rows(self) -> DataFrame:
        return self.spark.table(self.quoted_name)

    def holds_file(self, path: str) -> bool:
        return self.exists() and is_below(path, self.description.location)

    def create(self, columns: Schema) -> None:
        """The ledger comes first, since a table without one is taken for someone else's."""
        retried(lambda: catalog.create_database_of(self.spark, self.config.table))
        retried(self.ledger.create)
        fields = columns.extended(column.field for column in self.config.managed_columns)
        location = self.config.location
        if not location and self.ledger.is_in_strict_metastore():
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
        if sql.column_list(self.data_columns()) != sql.column_list(columns):
            raise refusals.lost_race(self.config)

    def require_writable(self) -> None:
        placement.require_original_warehouse(self.spark, self.config)

    def require_vacant(self) -> None:
        location = placement.planned_location(self.spark, self.config)
        file = placement.first_file_in(self.spark, location)
        if file and self.exists():
            raise refusals.lost_race(self.config)
        if file:
            raise ConfigError(
                f"{self.config.table} is a new table, and its directory {location} holds files already, such as "
                f"{file}. Nothing was changed. Choose an empty `location`. If the files are this table's history, "
                "create the table over them and `adopt` it."
            )

    def require_supported(self) -> None:
        if (actual := registry.of_table(self.description).name) != self.config.format:
            raise ConfigError(f"{self.config.table} is a {actual} table. Set `format: {actual}`.")
        partitioned_by, wanted = self.description.partition_columns, self.config.partitioning.column.name
        if [name.lower() for name in partitioned_by] != [wanted.lower()]:
            refusal = ConfigError if self.ledger.last_seq() else TableStateError
            raise refusal(self._other_partitioning(partitioned_by, wanted))

    def _other_partitioning(self, partitioned_by: list[str], wanted: str) -> str:
        """No setting describes a table with several partition columns, or with none."""
        table = self.config.table
        if len(partitioned_by) == 1:
            return (
                f"{table} is partitioned by {partitioned_by[0]}, and not by {wanted}. If that is the end date or a "
                f"copy of it, name it in `validity.end` or `validity.partition`. Otherwise {self.migration()}"
            )
        has = f"is partitioned by {' and '.join(partitioned_by)}" if partitioned_by else "has no partitions"
        return f"{table} {has}, and must be partitioned by its end date alone. To migrate, {self.migration()}"

    def migration(self) -> str:
        return (
            f"copy it and `adopt` the copy: CREATE TABLE {self.config.table}_zipper {self.storage_clause} "
            f"PARTITIONED BY ({self.config.validity.end.quoted}) AS SELECT * FROM {self.config.table}"
        )


def retried(idempotent_step: Callable[[], object]) -> None:
    """IF NOT EXISTS looks and then acts, so it can fail when a rival takes the same step at the same moment."""
    try:
        idempotent_step()
    except Exception:
        idempotent_step()
