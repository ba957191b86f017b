"""The Delta Lake JARs that match the installed PySpark."""

from __future__ import annotations

import logging
import os
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import pyspark
from pyspark.sql import SparkSession

from zipper_spark.errors import ConfigError

log = logging.getLogger(__name__)

EXTENSION = "io.delta.sql.DeltaSparkSessionExtension"
CATALOG = "org.apache.spark.sql.delta.catalog.DeltaCatalog"
SETTINGS = {"spark.sql.extensions": EXTENSION, "spark.sql.catalog.spark_catalog": CATALOG}
_IN_ANY_EXTENSION = "delta"  # a platform may have an extension class of its own
_PACKAGES = {
    "3.5": "io.delta:delta-spark_2.12:3.3.3",
    "4.0": "io.delta:delta-spark_2.13:4.0.1",
    "4.1": "io.delta:delta-spark_4.1_2.13:4.4.1",
    "4.2": "io.delta:delta-spark_4.2_2.13:4.4.1",
}
# With a home of its own, the resolver does not look into ~/.m2, where a POM without its JAR would make it fail.
_RESOLVE = """
import sys, pyspark
conf = pyspark.SparkConf().set("spark.jars.packages", sys.argv[1])
conf.set("spark.driver.extraJavaOptions", f'-Duser.home="{sys.argv[2]}"')
pyspark.SparkContext._ensure_initialized(conf=conf)
print(pyspark.SparkConf().get("spark.jars"))
"""


def package() -> str:
    release = ".".join(pyspark.__version__.split(".")[:2])
    if release not in _PACKAGES:
        raise ConfigError(f"No Delta Lake release is known for Spark {release}. Use Spark {', '.join(_PACKAGES)}.")
    return _PACKAGES[release]


def missing() -> ConfigError:
    options = " ".join(f"--conf {key}={value}" for key, value in SETTINGS.items())
    return ConfigError(
        "This Spark session has no Delta Lake. Use local_session(..., delta=True), or give spark-submit: "
        f"--packages {package()} {options}"
    )


def is_in(spark: SparkSession) -> bool:
    return _IN_ANY_EXTENSION in str(spark.conf.get("spark.sql.extensions", "")).lower()


def local_jars() -> list[str]:
    """Lists the JARs. They are fetched on first use, in another process: the resolver is slow, and prints."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "zipper-spark"
    listing = cache / f"{package().replace(':', '_')}.txt"
    jars = listing.read_text("utf-8").splitlines() if listing.exists() else []
    if jars and all(map(os.path.exists, jars)):
        return jars
    log.info("Fetching %s, once", package())
    cache.mkdir(parents=True, exist_ok=True)
    done = subprocess.run(
        [sys.executable, "-c", _RESOLVE, package(), cache], capture_output=True, text=True, check=False
    )
    if done.returncode:
        causes = [line for line in done.stderr.splitlines() if line.startswith("Exception")] or [done.stderr[-500:]]
        raise ConfigError(
            f"Could not fetch {package()}: {causes[0]}. Offline, use spark-submit and pass the JARs with --jars."
        )
    jars = [unquote(uri.removeprefix("file://")) for uri in done.stdout.splitlines()[-1].split(",")]
    draft = listing.with_suffix(f".{os.getpid()}")
    draft.write_text("\n".join(jars), "utf-8")
    draft.replace(listing)
    return jars
