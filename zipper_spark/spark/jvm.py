"""Every call into the JVM. Spark Connect has none: callers ask `is_available`, then take another way or refuse."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from py4j.java_gateway import is_instance_of
from py4j.protocol import Py4JJavaError
from pyspark import SparkContext
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

Values = tuple[str, ...]  # of a partition
_CODED_LINE = re.compile(r"(\[[A-Z_.]+\] .*?) SQLSTATE: (\w{5})")
_STATISTICS = ("numRows", "rawDataSize", "totalSize", "numFiles", "COLUMN_STATS_ACCURATE")


def is_available(spark: SparkSession) -> bool:
    return ".connect." not in type(spark).__module__


def connect_to_submitted_driver() -> None:
    """Makes spark-submit's settings visible to SparkConf before a session exists."""
    SparkContext._ensure_initialized()


def has_class(name: str) -> bool:
    java: Any = SparkContext._jvm
    try:
        java.org.apache.spark.util.Utils.getContextOrSparkClassLoader().loadClass(name)
    except Py4JJavaError:
        return False
    return True


def shut_down_idle_driver() -> None:
    """Ends the JVM of a stopped session: its heap and classes are fixed, and it still holds its metastore."""
    gateway: Any = SparkContext._gateway
    if gateway is not None and getattr(gateway, "proc", None) is not None:
        gateway.shutdown()
        gateway.proc.stdin.close()
        gateway.proc.wait()
        SparkContext._gateway = SparkContext._jvm = None


def input_bytes(frame: DataFrame) -> float:
    """Gives the size of all that a frame reads, as Spark estimates it. What it cannot tell, it takes for huge."""
    if not is_available(frame.sparkSession):
        return float("inf")
    leaves, total = frame._jdf.queryExecution().optimizedPlan().collectLeaves().iterator(), 0
    while leaves.hasNext():
        total += int(str(leaves.next().stats().sizeInBytes()))
    return total


def may_have_join(frame: DataFrame) -> bool:
    if not is_available(frame.sparkSession):
        return True
    return bool(re.search(r"\bJoin \w", frame._jdf.queryExecution().optimizedPlan().treeString()))


def smallest_heap(spark: SparkSession) -> int:
    """Gives the smallest heap in bytes, of the driver and the executors. 0 if it cannot be told."""
    if not is_available(spark):
        return 0
    java: Any = spark._jvm
    context = spark.sparkContext._jsc.sc()
    driver = int(java.java.lang.Runtime.getRuntime().maxMemory())
    return driver if context.isLocal() else min(driver, int(context.executorMemory()) * 2**20)


def partition_names(spark: SparkSession, database: str, table: str) -> list[str]:
    """Lists the partitions as SHOW PARTITIONS spells them."""
    java: Any = spark._jvm
    catalog = spark._jsparkSession.sharedState().externalCatalog()
    listed = catalog.listPartitionNames(database, table, java.scala.Option.empty()).mkString("\n")
    return [name for name in listed.split("\n") if name]


def forget_cached_tables(spark: SparkSession) -> None:
    """Forgets the columns and file listings that the session remembers. Cached rows stay."""
    if is_available(spark):
        spark._jsparkSession.sessionState().catalog().invalidateAllCachedTables()


def refresh_file_listings(frame: DataFrame) -> None:
    """Lists the files again, also those inside temporary views, which no catalog holds."""
    if is_available(frame.sparkSession):
        frame._jdf.queryExecution().analyzed().refresh()


def coded_causes(error: Exception) -> Iterator[tuple[str, str]]:
    """Yields (SQLSTATE, message) of a Spark error and of each Java exception behind it, as far as they have one."""
    java = getattr(error, "java_exception", None) or getattr(error, "_origin", None)
    if java is None and hasattr(error, "getSqlState"):
        yield error.getSqlState() or "", str(error)
        # Spark Connect gives the causes as text alone. When two stages fail at once, only they have the real code.
        yield from ((state, message) for message, state in _CODED_LINE.findall(str(error)))
    while java is not None:
        if is_instance_of(SparkContext._gateway, java, "org.apache.spark.SparkThrowable"):
            yield java.getSqlState() or "", java.getMessage() or ""
        java = java.getCause()


def database_states(error: Exception) -> Iterator[str]:
    """Yields the SQLSTATE of each JDBC exception behind an error."""
    java = getattr(error, "java_exception", None) or getattr(error, "_origin", None)
    while java is not None:
        if is_instance_of(SparkContext._gateway, java, "java.sql.SQLException"):
            yield java.getSQLState() or ""
        java = java.getCause()


def active_clone(spark: SparkSession) -> SparkSession:
    """Makes a clone active. Spark takes some settings from the thread's active session, and not from a frame's."""
    java: Any = spark._jvm
    clone = spark._jsparkSession.cloneSession()
    java.org.apache.spark.sql.SparkSession.setActiveSession(clone)
    return SparkSession(spark.sparkContext, clone)


def run_in_cloned_session(spark: SparkSession, statement: str, settings: Mapping[str, str]) -> None:
    clone = spark._jsparkSession.cloneSession()
    for key, value in settings.items():
        clone.conf().set(key, value)
    clone.sql(statement)


def delta_schema(spark: SparkSession, quoted_table: str) -> str:
    """Gives the schema as JSON, with the metadata of generated and identity columns."""
    return str(_delta_log(spark, quoted_table).unsafeVolatileSnapshot().metadata().schemaString())


def why_delta_cannot_write(spark: SparkSession, quoted_table: str) -> str:
    """Says why Delta cannot write the table. It is empty if Delta knows all of its writer features."""
    log = _delta_log(spark, quoted_table)
    try:
        log.protocolWrite(log.unsafeVolatileSnapshot().protocol())
    except PySparkException as error:
        return str(error)
    except Py4JJavaError as error:
        return str(error.java_exception)
    return ""


def _delta_log(spark: SparkSession, quoted_table: str) -> Any:
    """Opens Delta's log. A JAR that came with --jars is known only to the session's class loader."""
    java: Any = spark._jvm
    loader = java.org.apache.spark.util.Utils.getContextOrSparkClassLoader()
    companion = loader.loadClass("io.delta.tables.DeltaTable$").getField("MODULE$").get(None)
    return companion.forName(spark._jsparkSession, quoted_table).deltaLog()


class FileSystem:
    """Hadoop's file systems, with paths as plain text."""

    def __init__(self, spark: SparkSession) -> None:
        java: Any = spark._jvm
        self._path, self._util = java.org.apache.hadoop.fs.Path, java.org.apache.hadoop.fs.FileUtil
        self._conf = spark._jsparkSession.sessionState().newHadoopConf()

    def glob(self, pattern: str, with_hidden: bool = False) -> Iterator[tuple[str, int, float]]:
        """Yields (path, size, modified) of each file at or below a match.

        Hidden files and folders below a match are left out or, `with_hidden`, listed but not entered.
        """
        system, path = self._open(pattern)
        for status in system.globStatus(path) or []:
            yield from self._walk(system, status, status.getPath().toString(), with_hidden)

    def children(self, location: str) -> list[str]:
        """Lists what a directory holds, hidden names too."""
        system, path = self._open(location)
        return [f"{location}/{child.getPath().getName()}" for child in system.listStatus(path)]

    def write(self, location: str, content: bytes) -> None:
        system, path = self._open(location)
        stream = system.create(path, True)
        stream.write(bytearray(content))
        stream.close()

    def copy(self, source: str, target: str) -> None:
        """Copies through the driver, so only for what is known to be small."""
        self._util.copy(*self._open(source), *self._open(target), False, True, self._conf)

    def make_directory(self, location: str) -> None:
        system, path = self._open(location)
        system.mkdirs(path)

    def move(self, source: str, target: str) -> None:
        """Moves a file. Most file systems report no failure, and a rival may have moved it, so the caller must look."""
        system, path = self._open(source)
        try:
            system.rename(path, self._path(target))
        except Py4JJavaError:
            if system.exists(path):
                raise

    def delete(self, location: str) -> None:
        system, path = self._open(location)
        system.delete(path, True)

    def _open(self, location: str) -> tuple[Any, Any]:
        path = self._path(location)
        return path.getFileSystem(self._conf), path

    def _walk(self, system: Any, status: Any, location: str, with_hidden: bool) -> Iterator[tuple[str, int, float]]:
        if not status.isDirectory():
            yield location, status.getLen(), status.getModificationTime() / 1000
            return
        for child in system.listStatus(status.getPath()):
            name = child.getPath().getName()
            if not name.startswith(".") and (not name.startswith("_") or "=" in name):
                yield from self._walk(system, child, f"{location}/{name}", with_hidden)
            elif with_hidden:
                yield f"{location}/{name}", 0, child.getModificationTime() / 1000


class Metastore:
    """A table in the metastore. Unlike SQL, this can move many partitions in one transaction, and change a type."""

    def __init__(self, spark: SparkSession, database: str, table: str, columns: Sequence[str] = ()) -> None:
        """`columns` are those of its partitions."""
        java: Any = spark._jvm
        self._catalog = spark._jsparkSession.sharedState().externalCatalog()
        self._table, self._columns = (database, table), columns
        self._path = java.org.apache.hadoop.fs.Path
        self._utils = java.org.apache.spark.api.python.PythonUtils
        self._option = java.scala.Option
        self._data_type = java.org.apache.spark.sql.types.DataType

    def locations(self, wanted: Sequence[Values]) -> dict[Values, str]:
        return {values: self._path(found.location()).toString() for values, found in self._fetch(wanted).items()}

    def change_types(self, types: Mapping[str, str]) -> None:
        """Changes types, by the columns' names in lower case.

        The partitions get the new types when they are next moved.
        """
        schema = json.loads(self._catalog.getTable(*self._table).dataSchema().json())
        for field in schema["fields"]:
            if field["name"].lower() in types:
                comment = {key: value for key, value in field["metadata"].items() if key == "comment"}
                field.update(type=self._json_of(types[field["name"].lower()]), metadata=comment)
        self._catalog.alterTableDataSchema(*self._table, self._data_type.fromJson(json.dumps(schema)))

    def repoint(self, locations: Mapping[Values, str]) -> None:
        """Moves partitions, and drops their statistics, from which Hive would answer count(*) for the old files."""
        moved = []
        for values, partition in self._fetch(list(locations)).items():
            storage = partition.storage()
            unchanged = [getattr(storage, f"copy$default${n}")() for n in range(2, storage.productArity() + 1)]
            storage = storage.copy(self._option.apply(self._path(locations[values]).toUri()), *unchanged)
            parameters = partition.parameters()
            for statistic in _STATISTICS:
                parameters = getattr(parameters, "$minus")(statistic)
            times = partition.createTime(), partition.lastAccessTime()
            moved.append(partition.copy(partition.spec(), storage, parameters, *times, self._option.empty()))
        self._catalog.alterPartitions(*self._table, self._utils.toSeq(moved))

    def drop_table_statistics(self) -> None:
        self._catalog.alterTableStats(*self._table, self._option.empty())

    def _json_of(self, type_: str) -> str:
        return str(json.loads(self._data_type.fromDDL(type_).json()))

    def _fetch(self, wanted: Sequence[Values]) -> dict[Values, Any]:
        if len(wanted) <= 8:
            specs = {values: self._utils.toScalaMap(dict(zip(self._columns, values))) for values in wanted}
            return {values: self._catalog.getPartition(*self._table, spec) for values, spec in specs.items()}
        listed, found = self._catalog.listPartitions(*self._table, self._option.empty()).iterator(), {}
        while listed.hasNext():
            partition = listed.next()
            found[tuple(map(partition.spec().apply, self._columns))] = partition
        return {values: found[values] for values in wanted}
