"""Catalogs beside the session's own. A process has one Spark session, so their tests run in a second pytest."""

import os
import shutil
import sys

import pytest

from tests.hadoop.parts.downloads import SPARK_JARS, class_path, java_home
from tests.support.processes import ROOT, cached_environment, call
from zipper_spark.spark.extensions import DELTA

VARIABLE = "ZIPPER_TEST_CATALOG"  # iceberg-jdbc, iceberg-hive or lakehouse
KIND = os.environ.get(VARIABLE, "")
CATALOG = KIND.partition("-")[0]
HAS_ICEBERG = CATALOG == "iceberg"
LAKE = "iceberg" if HAS_ICEBERG else "delta"  # the format that the tests run beside Hive
REQUIREMENTS = ["chispa", "click", "hypothesis", "Jinja2", "pytest", "pytest-timeout", "PyYAML", "rich"]

needs_iceberg = pytest.mark.skipif(not HAS_ICEBERG, reason="tests/production/test_catalogs.py runs it")
needs_lakehouse = pytest.mark.skipif(CATALOG != "lakehouse", reason="tests/production/test_catalogs.py runs it")


def in_catalog(table, table_format):
    return f"{CATALOG}.{table}" if CATALOG and table_format == LAKE else table


def spark_with_iceberg(release="4.1"):
    """The bin folder of an environment whose Spark has an Iceberg runtime."""
    return cached_environment(f"spark-{release}", f"pyspark=={release}.*", "setuptools", *REQUIREMENTS)


def pytest_in(kind, *arguments, release="4.1"):
    python = spark_with_iceberg(release) / "python" if kind.startswith("iceberg") else sys.executable
    printed = call(python, "-m", "pytest", "-q", *arguments, cwd=ROOT, **{VARIABLE: kind}).stdout
    print(printed)
    assert " passed" in printed


def hive_catalog(metastore_uri, warehouse):
    own = {"": "org.apache.iceberg.spark.SparkCatalog", ".type": "hive", ".uri": metastore_uri, ".warehouse": warehouse}
    # The tests' metastores have no tables for locks.
    without_locks = {"spark.hadoop.iceberg.engine.hive.lock-enabled": "false"}
    return {**without_locks, **{f"spark.sql.catalog.iceberg{key}": value for key, value in own.items()}}


def shared_settings(folder, metastore_uri):
    """The settings with which several drivers share the catalog."""
    if KIND == "iceberg-hive":
        return hive_catalog(metastore_uri, f"file:{folder}/iceberg")
    if KIND == "iceberg-jdbc":
        return {
            "spark.sql.catalog.iceberg.uri": f"jdbc:sqlite:{folder}/iceberg.db",
            "spark.sql.catalog.iceberg.warehouse": f"file:{folder}/iceberg",
        }
    return own_settings(folder)


def own_settings(folder):
    """The settings for one driver. Local mode brings an Iceberg catalog itself."""
    if KIND != "lakehouse":
        return {}
    delta, classes = [jar for jar in DELTA.local_jars() if "io.delta" in jar or "unitycatalog" in jar], folder / "java"
    javac = shutil.which("javac") or java_home(25) / "bin" / "javac"
    libraries = os.pathsep.join([class_path(SPARK_JARS), *delta])
    call(javac, "--release", "17", "-proc:none", "-cp", libraries, "-d", classes, ROOT / "tests/support/Lakehouse.java")
    return {
        "spark.driver.extraClassPath": os.pathsep.join([str(classes), *delta]),
        "spark.sql.catalog.lakehouse": "io.unitycatalog.standin.Lakehouse",
        "spark.sql.catalog.lakehouse.root": f"{folder}/lakehouse",
        "spark.sql.catalog.lakehouse.deltaRestApi.enabled": "false",
        "spark.hadoop.fs.vault.impl": "io.unitycatalog.standin.Lakehouse$Vault",
        "spark.hadoop.fs.vault.impl.disable.cache": "true",
        "spark.delta.logStore.vault.impl": "io.delta.storage.LocalLogStore",
    }
