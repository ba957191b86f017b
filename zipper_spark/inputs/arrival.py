"""Whether a day's files have all arrived, and which of them are data."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from zipper_spark.errors import SourceError
from zipper_spark.inputs.listing import Listed, parent
from zipper_spark.model.table_config import SourceConfig
from zipper_spark.spark import jvm
from zipper_spark.spark.files import from_uri, is_below, no_glob

_WRITING, _FINISHED, _STREAM_LOG, _DELTA_LOG = "_temporary", "_SUCCESS", "_spark_metadata", "_delta_log"
_HIDDEN_PART = re.compile(r"\.inprogress\b|^\.distcp\.tmp|\._COPYING_$")  # Flink, DistCp and `hdfs dfs -put`
# Hive and Spark leave these behind when they fail, and Hive writes no _SUCCESS. So they prove nothing.
_STAGING = (".hive-staging", ".spark-staging", _WRITING)


@dataclass
class Arrival:
    files: list[Listed] = field(default_factory=list)
    unfinished: str = ""  # why the day has not arrived
    notes: list[str] = field(default_factory=list)
    finished: list[str] = field(default_factory=list)  # the directories that have _SUCCESS


class Arrivals:
    def __init__(self, spark: SparkSession, source: SourceConfig) -> None:
        self.spark, self.source = spark, source
        self._system = jvm.FileSystem(spark) if jvm.is_available(spark) else None
        self._listings: dict[str, list[str]] = {}

    def of(self, day: dt.date, listed: Sequence[Listed]) -> Arrival:
        success = self.source.success_file.replace("{date}", self.source.date_format.write(day))
        files = [file for file in listed if not (file.is_hidden or file.is_partial or file.name == success)]
        markers = {file.path for file in listed} | self._unlisted_markers(files, success)
        if cause := self._unfinished(listed, files, markers, success):
            return Arrival(unfinished=cause)
        notes = []
        for marker in sorted(markers):
            directory, _, name = marker.rpartition("/")
            if name == _DELTA_LOG and self.source.format == "parquet":
                raise SourceError(
                    f"{directory} is a Delta table, whose files hold old rows too. "
                    f"Read it with source.query: SELECT * FROM delta.`{directory}`."
                )
            if name == _STREAM_LOG:  # a stream's sink also holds the files of batches that failed
                committed = set(map(from_uri, self._files_at(no_glob(directory)).inputFiles()))
                files = [file for file in files if file.path in committed or not is_below(file.path, directory)]
            if name.startswith(_STAGING):
                notes.append(f"{marker} is a writer's staging folder, and was left out.")
        return Arrival(files, notes=notes, finished=[parent(m) for m in markers if m.endswith(f"/{_FINISHED}")])

    def _unfinished(self, listed: Sequence[Listed], files: Sequence[Listed], markers: set[str], success: str) -> str:
        for file in listed:
            if file.is_partial or (file.is_hidden and _HIDDEN_PART.search(file.name)):
                return f"{file.path} is still being written. If it is a leftover, remove it"
        tops = {file.top for file in listed}
        for marker in sorted(markers):
            directory, _, name = marker.rpartition("/")
            if marker.endswith("/*._COPYING_"):
                return f"{marker} is still being written. If it is a leftover, remove it"
            around = [directory, *(top for top in tops if is_below(directory, top))]
            if name == _WRITING and not any(f"{d}/{n}" in markers for d in around for n in (_FINISHED, success)):
                return f"{directory} is still being written: it has {_WRITING} and no {_FINISHED}"
        for file in files:
            if success and not any(f"{directory}/{success}" in markers for directory in file.directories):
                return f"{file.top} has no {success} yet, which source.success_file asks for"
        return ""

    def _unlisted_markers(self, files: Sequence[Listed], success: str) -> set[str]:
        """Looks for the end markers. The listing shows what is below a match, and without a JVM nothing hidden."""
        # A directory that holds many days, or a file that is named in full, does not wait for other writers.
        is_pattern = "*" in self.source.path and "{date}" not in self.source.path.rstrip("/").rpartition("/")[2]
        wanted: set[str] = set()
        for file in {(parent(file.path), file.match == file.path): file for file in files}.values():
            for directory in file.directories:
                is_inside = len(directory) >= len(file.match)
                if is_inside and self._system:
                    continue
                names = [success, *([_WRITING, _FINISHED] if is_inside or is_pattern else [])]
                if is_inside:
                    names += [_STREAM_LOG, _DELTA_LOG] if directory == file.match else []
                if not self._system and (is_inside or is_pattern):
                    names.append("*._COPYING_")
                wanted.update(f"{directory}/{name}" for name in names if name)
        return set(filter(self._exists, wanted))

    def _exists(self, path: str) -> bool:
        directory, _, name = path.rpartition("/")
        if self._system:
            if directory not in self._listings:
                self._listings[directory] = self._system.children(directory)
            return path in self._listings[directory]
        try:  # Spark's readers hide such names, but tell a hidden path from a missing one
            self._files_at(f"{no_glob(directory)}/{name if name.startswith('*') else no_glob(name)}").inputFiles()
        except AnalysisException as error:
            if "PATH_NOT_FOUND" in str(error):
                return False
            raise
        return True

    def _files_at(self, pattern: str) -> DataFrame:
        return self.spark.read.text(pattern)
