"""The libraries that give Spark a table format, and their JARs for the installed PySpark."""

from __future__ import annotations

import logging
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

import pyspark
from pyspark.sql import SparkSession

from zipper_spark.errors import ConfigError

log = logging.getLogger(__name__)

# With a home of its own, the resolver does not look into ~/.m2, where a POM without its JAR would make it fail.
_RESOLVE = """
import sys, pyspark
conf = pyspark.SparkConf().set("spark.jars.packages", sys.argv[1])
conf.set("spark.driver.extraJavaOptions", f'-Duser.home="{sys.argv[2]}"')
pyspark.SparkContext._ensure_initialized(conf=conf)
print(pyspark.SparkConf().get("spark.jars"))
"""


@dataclass(frozen=True)
class Extension:
    name: str  # of its tables' provider, and of its argument of `local_session`
    title: str
    class_name: str
    packages: Mapping[str, str]  # by Spark's release, the newest last
    settings: Mapping[str, str] = field(default_factory=dict)

    @property
    def suits_this_spark(self) -> bool:
        return _spark_release() in self.packages

    def package(self) -> str:
        if not self.suits_this_spark:
            raise ConfigError(
                f"No {self.title} release is known for Spark {_spark_release()}. Use Spark {', '.join(self.packages)}, "
                f'as `pip install "pyspark=={list(self.packages)[-1]}.*"` gives it.'
            )
        return self.packages[_spark_release()]

    def is_in(self, spark: SparkSession) -> bool:
        """Looks for its name alone, since a platform may have an extension class of its own."""
        return self.name in str(spark.conf.get("spark.sql.extensions", "")).lower()

    def require_in(self, spark: SparkSession) -> None:
        if not self.is_in(spark):
            options = " ".join(f"--conf {key}={value}" for key, value in settings_for([self]).items())
            raise ConfigError(
                f"This Spark session has no {self.title}. Use local_session(..., {self.name}=True), or give "
                f"spark-submit: --packages {self.package()} {options}"
            )

    def local_jars(self) -> list[str]:
        return jars_of(self.package())


DELTA = Extension(
    name="delta",
    title="Delta Lake",
    class_name="io.delta.sql.DeltaSparkSessionExtension",
    packages={
        "3.5": "io.delta:delta-spark_2.12:3.3.3",
        "4.0": "io.delta:delta-spark_2.13:4.0.1",
        "4.1": "io.delta:delta-spark_4.1_2.13:4.4.1",
        "4.2": "io.delta:delta-spark_4.2_2.13:4.4.1",
    },
    settings={"spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog"},
)
ICEBERG = Extension(
    name="iceberg",
    title="Iceberg",
    class_name="org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    packages={
        "3.5": "org.apache.iceberg:iceberg-spark-runtime-3.5_2.12:1.12.0",
        "4.0": "org.apache.iceberg:iceberg-spark-runtime-4.0_2.13:1.12.0",
        "4.1": "org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0",
    },
)
KNOWN = (DELTA, ICEBERG)


def settings_for(extensions: Sequence[Extension]) -> dict[str, str]:
    classes = {"spark.sql.extensions": ",".join(each.class_name for each in extensions)} if extensions else {}
    return {**classes, **{key: value for each in extensions for key, value in each.settings.items()}}


def jars_of(package: str) -> list[str]:
    """Lists a package's JARs. They are fetched on first use, in another process: the resolver is slow, and prints."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "zipper-spark"
    listing = cache / f"{package.replace(':', '_')}.txt"
    jars = listing.read_text("utf-8").splitlines() if listing.exists() else []
    if jars and all(map(os.path.exists, jars)):
        return jars
    log.info("Fetching %s, once", package)
    cache.mkdir(parents=True, exist_ok=True)
    done = subprocess.run([sys.executable, "-c", _RESOLVE, package, cache], capture_output=True, text=True, check=False)
    if done.returncode:
        causes = [line for line in done.stderr.splitlines() if line.startswith("Exception")] or [done.stderr[-500:]]
        raise ConfigError(
            f"Could not fetch {package}: {causes[0]}. Offline, use spark-submit and pass the JARs with --jars."
        )
    jars = [unquote(uri.removeprefix("file://")) for uri in done.stdout.splitlines()[-1].split(",")]
    draft = listing.with_suffix(f".{os.getpid()}")
    draft.write_text("\n".join(jars), "utf-8")
    draft.replace(listing)
    return jars


def _spark_release() -> str:
    return ".".join(pyspark.__version__.split(".")[:2])
