"""Listing, removing and locking files on any file system that Spark reads, with or without a JVM at hand."""

from __future__ import annotations

import fcntl
import re
from pathlib import Path
from typing import IO, NamedTuple
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from zipper_spark.errors import ConcurrentRunError
from zipper_spark.spark import jvm, sql

# Writer options for a directory that nobody reads before it is committed.
PRIVATE_DIRECTORY = {"mapreduce.fileoutputcommitter.marksuccessfuljobs": "false"}


class File(NamedTuple):
    path: str
    size: int
    modified: float  # seconds since 1970


def plain_location(location: str) -> str:
    """Gives one spelling for file:///x/ and file:/x."""
    return re.sub(r"^(\w+):///", r"\1:/", location).rstrip("/")


def from_uri(uri: str) -> str:
    return plain_location(unquote(uri))


def name_of(location: str) -> str:
    return location.rpartition("/")[2]


def no_glob(location: str) -> str:
    """Escapes a path. Spark's readers take every path for a pattern."""
    return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", location)


def is_below(location: str, directory: str) -> bool:
    return location.startswith(directory + "/") and "/../" not in location + "/"


def overlap(one: str, other: str) -> bool:
    """Tells whether they are one directory, or one contains the other."""
    return f"{one}/".startswith(f"{other}/") or f"{other}/".startswith(f"{one}/")


def tagged_by_file(frame: DataFrame, tags: dict[str, str], column: str) -> DataFrame:
    """Adds `column` with the tag of the file, or the nearest directory above it, that each row came from."""

    def tag(path: str) -> str:
        return tags[path] if path in tags or "/" not in path else tag(path.rpartition("/")[0])

    return sql.tagged(frame, "input_file_name()", {uri: tag(from_uri(uri)) for uri in frame.inputFiles()}, column)


class Files:
    """Through Spark's readers and writers alone, as on Spark Connect. Emptied directories stay behind."""

    def __init__(self, spark: SparkSession) -> None:
        self.spark = spark

    def below(self, directory: str) -> list[File]:
        return self.glob(no_glob(directory))

    def glob(self, pattern: str, with_hidden: bool = False) -> list[File]:
        """Lists the files that match. Spark's readers never show hidden names, so `with_hidden` has no effect here."""
        try:
            found = self.spark.read.format("binaryFile").option("recursiveFileLookup", True).load(pattern)
            rows = found.selectExpr("path", "length", "unix_millis(modificationTime) / 1000").collect()
        except AnalysisException as error:  # Spark Connect looks for the path only when rows are asked for
            if "PATH_NOT_FOUND" in str(error):
                return []
            raise
        return [File(plain_location(path), size, modified) for path, size, modified in rows]

    def names_in(self, directory: str) -> set[str]:
        return {file.path[len(directory) + 1 :].partition("/")[0] for file in self.below(directory)}

    def touch(self, directory: str) -> None:
        """Leaves a directory with one fresh file in it."""
        self.spark.range(0, 1, 1, 1).selectExpr("'.'").write.mode("overwrite").text(directory)

    def delete(self, directory: str) -> None:
        """Deletes a directory. The caller needs the proof that it may go: see `Deleter`, and storage/side_rows.py."""
        if self.below(directory):
            nothing = self.spark.range(0).selectExpr("id", "id AS part").write.partitionBy("part")
            nothing.mode("overwrite").option("partitionOverwriteMode", "static").parquet(directory)


class HadoopFiles(Files):
    def __init__(self, spark: SparkSession) -> None:
        super().__init__(spark)
        self.system = jvm.FileSystem(spark)

    def glob(self, pattern: str, with_hidden: bool = False) -> list[File]:
        found = self.system.glob(pattern, with_hidden)
        return [File(plain_location(path), size, modified) for path, size, modified in found]

    def names_in(self, directory: str) -> set[str]:
        self.system.make_directory(directory)
        return set(map(name_of, self.system.children(directory)))

    def touch(self, directory: str) -> None:
        self.system.write(f"{directory}/note", b".")

    def delete(self, directory: str) -> None:
        self.system.delete(directory)


def files_for(spark: SparkSession) -> Files:
    return HadoopFiles(spark) if jvm.is_available(spark) else Files(spark)


def lock_file(path: Path, busy_message: str | None) -> IO[str]:
    """Holds the lock until the returned file is closed. With no message for a lock that is taken, it waits."""
    handle = path.open("a")
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | (fcntl.LOCK_NB if busy_message else 0))
    except BlockingIOError:
        handle.close()
        raise ConcurrentRunError(busy_message) from None
    return handle
