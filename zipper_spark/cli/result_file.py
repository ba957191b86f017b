"""`--result-file`, for cluster mode, where the output and the exit code stay with the driver."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from typing import Any

import click
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from zipper_spark.cli import output
from zipper_spark.errors import ConfigError, ZipperError
from zipper_spark.spark import catalog, jvm
from zipper_spark.spark.outages import recognising_outages

log = logging.getLogger(__name__)


class ResultFile:
    def __init__(self, path: str) -> None:
        if "SPARK_REMOTE" in os.environ:
            raise click.UsageError("Spark Connect cannot write --result-file. Redirect the output of --json.")
        self.path = path
        self.has_begun = False
        self.failure: ZipperError | None = None  # to write the result

    def begin(self, spark: SparkSession) -> None:
        """Marks the file as running, so that a killed job leaves no old result behind. That also tries the path."""
        if not self.has_begun:
            self._write(spark, {"status": "running"})
            self.has_begun = True

    def end(self, start_spark: Callable[[], SparkSession], values: Any) -> None:
        try:
            self._write(start_spark(), values)
        except ZipperError as error:
            self.failure = error
            log.error("The result is not in %s. %s", self.path, error)

    def _write(self, spark: SparkSession, values: Any) -> None:
        with recognising_outages():
            try:
                jvm.FileSystem(spark).write(self.path, f"{output.as_json(values)}\n".encode(errors="backslashreplace"))
            except (Py4JJavaError, PySparkException) as error:
                cause = catalog.cause_of(str(getattr(error, "java_exception", error)))
                raise ConfigError(f"Cannot write --result-file {self.path}: {cause}.") from error
