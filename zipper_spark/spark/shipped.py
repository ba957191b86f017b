"""Finding a file that came by `spark-submit --files`. Each cluster manager leaves it in another place."""

from __future__ import annotations

import os
from collections.abc import Iterator
from urllib.parse import unquote, urlsplit

from pyspark import SparkFiles
from pyspark.sql import SparkSession


def shipped_file(spark: SparkSession, name: str) -> str | None:
    return next(filter(os.path.exists, _places(spark, name)), None)


def _places(spark: SparkSession, name: str) -> Iterator[str]:
    settings = spark.sparkContext.getConf()
    yield SparkFiles.get(name)
    if settings.get("spark.submit.deployMode") == "cluster":
        yield name  # YARN links it into the driver's working directory
        return
    for uri in map(urlsplit, str(settings.get("spark.yarn.dist.files", "")).split(",")):
        path = unquote(uri.path)
        if uri.scheme in ("", "file", "local") and name == (unquote(uri.fragment) or os.path.basename(path)):
            yield path  # YARN ships it to the executors alone
