"""One invocation of a command: its Spark session, its configurations, and where its result goes."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click
from pyspark.sql import SparkSession

from zipper_spark.cli import output
from zipper_spark.cli.result_file import ResultFile
from zipper_spark.config.document import read_document
from zipper_spark.config.reading import checked
from zipper_spark.config.variables import declared, require_declared, substituted
from zipper_spark.model.table_config import TableConfig
from zipper_spark.results import RunResult
from zipper_spark.spark import session
from zipper_spark.spark.extensions import DELTA, ICEBERG, Extension
from zipper_spark.spark.session import shipped_file
from zipper_spark.storage import registry
from zipper_spark.table import ZipperTable


class Job:
    """Spark starts on first need, so that a mistake in the arguments is reported at once."""

    def __init__(
        self, warehouse: Path | None, variables: Mapping[str, str], as_json: bool, result_file: ResultFile | None
    ) -> None:
        self.warehouse, self.variables, self.as_json, self.result_file = warehouse, variables, as_json, result_file
        self._spark: SparkSession | None = None

    def spark(self, *extensions: Extension) -> SparkSession:
        if self._spark is None:
            if "SPARK_REMOTE" in os.environ:
                self._spark = SparkSession.builder.getOrCreate()
            elif session.is_submitted():
                self._spark = session.submitted_session(self.warehouse)
                self._spark.sparkContext.setLogLevel(os.environ.get("ZIPPER_SPARK_LOG_LEVEL", "OFF"))
            else:
                folder = self.warehouse or os.environ.get("ZIPPER_WAREHOUSE") or "warehouse"
                self._spark = session.local_session(folder, delta=DELTA in extensions, iceberg=ICEBERG in extensions)
        return self._spark

    def spark_for(self, *formats: str) -> SparkSession:
        """Gives a session that can read and write tables of these formats. All work on tables starts here."""
        spark = self.spark(*filter(None, (registry.named(name).extension for name in formats)))
        if self.result_file:
            self.result_file.begin(spark)
        return spark

    def locate(self, path: str) -> str:
        if session.is_submitted() and not os.path.exists(path):
            return shipped_file(self.spark(), os.path.basename(path)) or path
        return path

    def table(self, path: str) -> ZipperTable:
        (config,) = self.configs(path)
        return ZipperTable(self.spark_for(*config.formats), config)

    def configs(self, *paths: str) -> list[TableConfig]:
        """Reads the configurations. Each --var must be declared by one of them."""
        documents = [read_document(path, self.locate) for path in paths]
        require_declared(self.variables, [name for document in documents for name in declared(document)])
        return [checked(substituted(document, self.variables)) for document in documents]

    def arguments_for(self, path: str) -> str:
        """Gives the arguments with which another command reaches the same table."""
        options = [word for name, value in self.variables.items() for word in ("--var", f"{name}={value}")]
        return shlex.join([path, *options, *(["--warehouse", str(self.warehouse)] if self.warehouse else [])])

    def hand_over(self, values: Any) -> None:
        """Passes the result on to programs."""
        if self.as_json:
            click.echo(output.as_json(values))
        if self.result_file:
            self.result_file.end(self.spark, values)

    def present(self, result: RunResult, path: str) -> None:
        """Prints and hands over the result of a command that works on one table."""
        result = output.with_config_in_notes(result, self.arguments_for(path))
        if not self.as_json:
            output.print_result(result)
        self.hand_over(output.result_values(result))
