"""Starting Spark: in local mode, or under spark-submit."""

from __future__ import annotations

import os
import shutil
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from urllib.parse import unquote, urlsplit

import pyspark
from pyspark import SparkConf, SparkContext, SparkFiles
from pyspark.sql import SparkSession

from zipper_spark.errors import ConfigError
from zipper_spark.spark import extensions, jvm
from zipper_spark.spark.extensions import DELTA, ICEBERG, Extension
from zipper_spark.spark.files import lock_file

_ICEBERG_FOLDER = "iceberg.catalog"  # no table or database can have this name
_SQLITE = "org.xerial:sqlite-jdbc:3.53.4.0"  # Iceberg's JDBC catalog does not speak Derby's SQL
_held_warehouses: list[IO[str]] = []  # the embedded metastore is busy for as long as its JVM lives


def local_session(
    warehouse: str | os.PathLike[str] = "warehouse",
    delta: bool = False,
    settings: Mapping[str, str] | None = None,
    *,
    iceberg: bool = False,
) -> SparkSession:
    """Starts Spark in local mode, with its tables, its metastore and its log (spark.log) in one folder.

    With `iceberg`, or if the folder has Iceberg tables, it also has the catalog `iceberg`.
    """
    folder = Path(warehouse).expanduser().resolve()
    wanted = [DELTA] * delta + [ICEBERG] * iceberg
    if SparkContext._active_spark_context is not None:
        return _running_session(folder, wanted)
    require_java()
    if not iceberg and ICEBERG.suits_this_spark and (folder / _ICEBERG_FOLDER).exists():  # they may be a source
        wanted.append(ICEBERG)
    packages = [each.package() for each in wanted] + [_SQLITE] * (ICEBERG in wanted)
    jars = [Path(jar).as_uri() for package in packages for jar in extensions.jars_of(package)]
    jvm.shut_down_idle_driver()
    while _held_warehouses:
        _held_warehouses.pop().close()
    cores = str(os.cpu_count() or 1)
    conf = {
        "spark.master": "local[*]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": f"{_heap_megabytes()}m",
        "spark.driver.defaultJavaOptions": "-XX:+UseParallelGC -Dderby.language.statementCacheSize=1000",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.python.sql.dataFrameDebugging.enabled": "false",
        "spark.sql.codegen.cache.maxEntries": "2000",
        "spark.sql.shuffle.partitions": str(4 * int(cores)),
        "spark.sql.sources.parallelPartitionDiscovery.parallelism": cores,
        **embedded_metastore(folder),
        **extensions.settings_for(wanted),
        **(embedded_iceberg_catalog(folder) if ICEBERG in wanted else {}),
    }
    if jars:
        conf["spark.jars"] = ",".join(jars)
    if delta:
        conf["spark.databricks.delta.snapshotPartitions"] = "1"
    conf.update(settings or {})
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    try:
        with _output_to(folder / "spark.log"):
            return _start(conf)
    except RuntimeError as error:
        raise ConfigError(f"Spark did not start: {error} It needs Java 17 or 21. See {folder}/spark.log.") from None


def is_submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def is_cluster_mode() -> bool:
    if not is_submitted():
        return False
    jvm.connect_to_submitted_driver()
    return SparkConf().get("spark.submit.deployMode") == "cluster"


def submitted_session(warehouse: Path | None) -> SparkSession:
    """Gives the cluster's session. It gains Hive and the extensions only where the cluster's settings are silent."""
    jvm.connect_to_submitted_driver()
    if not jvm.has_class("org.apache.spark.sql.internal.SharedState"):  # in Connect mode, its JAR is left out
        raise ConfigError(
            "spark-submit has started the job in Spark Connect mode. Give it --conf spark.api.mode=classic, or use a "
            "running Connect server: set SPARK_REMOTE, and call zipper-spark itself."
        )
    given = SparkConf()
    present = [each for each in extensions.KNOWN if jvm.has_class(each.class_name)]
    wanted = {"spark.sql.catalogImplementation": "hive", **extensions.settings_for(present)}
    if warehouse is not None:
        if not str(given.get("spark.master", "")).startswith("local"):
            raise ConfigError("--warehouse is for local mode. On a cluster, the cluster's metastore is used.")
        wanted.update(embedded_metastore(warehouse.resolve()))
    added = {key: value for key, value in wanted.items() if not given.contains(key)}
    return _start({**added, "spark.api.mode": "classic"})  # the JVM is at hand, and can do more than Connect


def for_this_thread(spark: SparkSession) -> SparkSession:
    """Gives a session on the same cluster and catalog, with settings of its own."""
    return jvm.active_clone(spark) if jvm.is_available(spark) else SparkSession.builder.create()


def embedded_metastore(folder: Path) -> dict[str, str]:
    """Claims the folder, and gives the settings for a Derby metastore in it."""
    if ";" in str(folder):
        raise ConfigError(f"The embedded metastore cannot open a folder with ';' in its path: {folder}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        busy = f"Another process is using the warehouse {folder}. Retry when it has finished."
        _held_warehouses.append(lock_file(folder / "metastore.lock", busy))
    except OSError as error:
        raise ConfigError(f"Cannot use {folder} as the warehouse: {error.strerror}.") from None
    derby_log = str(folder / "derby.log").replace("\\", "\\\\").replace('"', '\\"')
    return {
        "spark.sql.catalogImplementation": "hive",
        "spark.sql.warehouse.dir": str(folder),
        "spark.hadoop.javax.jdo.option.ConnectionURL": f"jdbc:derby:{folder}/metastore_db;create=true",
        "spark.driver.extraJavaOptions": f'"-Dderby.stream.error.file={derby_log}"',
    }


def embedded_iceberg_catalog(folder: Path) -> dict[str, str]:
    """Gives the settings for a JDBC catalog on SQLite, in a folder that `embedded_metastore` has claimed."""
    catalog, home = f"spark.sql.catalog.{ICEBERG.name}", folder / _ICEBERG_FOLDER
    home.mkdir(exist_ok=True)
    return {
        catalog: "org.apache.iceberg.spark.SparkCatalog",
        f"{catalog}.type": "jdbc",
        f"{catalog}.uri": f"jdbc:sqlite:{home.as_uri()}/catalog.sqlite",
        f"{catalog}.jdbc.busy_timeout": "30000",  # milliseconds, for tables that load side by side
        f"{catalog}.warehouse": f"file:{home}",
        f"{catalog}.jdbc.schema-version": "V1",  # it has views
    }


def silence_query_logs() -> None:
    """Stops PySpark 4 from logging a JSON stack trace for every failed query, even for a plain refusal."""
    warnings.filterwarnings("ignore", "The SQL config '.*' has been deprecated")  # Connect, on the settings of a run
    if not pyspark.__version__.startswith("3."):
        from pyspark.logger import PySparkLogger

        for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
            PySparkLogger.getLogger(name).disabled = True


def require_java() -> None:
    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=os.path.join(home, "bin") if home else None):
        where = f"JAVA_HOME ({home})" if home else "PATH"
        raise ConfigError(
            f"Spark needs Java, and there is none in {where}. Install Java 17 "
            "(`apt install openjdk-17-jre-headless`, or `brew install openjdk@17`), or point JAVA_HOME at it."
        )


def _start(conf: Mapping[str, str]) -> SparkSession:
    return SparkSession.builder.appName("zipper-spark").config(map=dict(conf)).getOrCreate()


def _running_session(folder: Path, wanted: Sequence[Extension]) -> SparkSession:
    spark = SparkSession.builder.getOrCreate()
    is_here = str(spark.conf.get("spark.sql.warehouse.dir")).removeprefix("file:") == str(folder)
    lacking = [f"without {each.title}" for each in wanted if not each.is_in(spark)]
    if causes := ["with another warehouse"] * (not is_here) + lacking:
        raise ConfigError(f"Spark is already running {' and '.join(causes)}. Call spark.stop() first.")
    return spark


def _heap_megabytes() -> int:
    """Gives half of the machine's memory, or of the container's."""
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    container_limit = Path("/sys/fs/cgroup/memory.max")
    if container_limit.exists() and (limit := container_limit.read_text().strip()).isdigit():
        memory = min(memory, int(limit))
    return max(1024, min(memory // 2**21, 31 * 1024))


@contextmanager
def _output_to(log: Path) -> Iterator[None]:
    """Makes a JVM that starts in this block keep writing to `log`, which leaves our two streams clean."""
    sys.stdout.flush()
    sys.stderr.flush()
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with log.open("w") as stream:
        for descriptor in saved:
            os.dup2(stream.fileno(), descriptor)
    try:
        yield
    finally:
        for descriptor, copy in saved.items():
            os.dup2(copy, descriptor)
            os.close(copy)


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
