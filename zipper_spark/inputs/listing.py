"""What a source's path matches, for each date."""

from __future__ import annotations

import datetime as dt
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pyspark.sql import SparkSession

from zipper_spark.model.table_config import SourceConfig
from zipper_spark.spark.files import files_for, no_glob, plain_location

# What uploaders add to the name of a file until it is whole.
PARTIAL_ENDINGS = ("._COPYING_", ".crdownload", ".filepart", ".inprogress", ".part", ".partial", ".tmp")


class Listed(NamedTuple):
    """A file, or a hidden folder."""

    path: str
    size: int
    match: str  # what source.path matched: this file, or a directory above it
    top: str  # the day's directory or, where there is none, the one that holds the matches
    is_hidden: bool = False
    is_partial: bool = False
    shard: str = ""  # the deepest directory above it that a * matched
    modified: float = 0

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def directories(self) -> Iterator[str]:
        """Yields the file's directories, from its own up to `top`."""
        directory = parent(self.path)
        while len(directory) >= len(self.top) and "/" in directory:
            yield directory
            directory = parent(directory)


Found = dict[dt.date, list[Listed]]


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def absolute(path: str) -> tuple[str, str]:
    """Splits a path into the scheme with its host, if any, and the path from the root."""
    path = os.path.expanduser(path)
    if not re.match(r"\w+:/|/", path):
        path = "file:" + os.path.abspath(path)
    scheme, rest = re.findall(r"^(\w+:(?://[^/]*)?|)(.*)$", plain_location(path), re.DOTALL)[0]
    return scheme, os.path.normpath(rest)


def list_days(spark: SparkSession, source: SourceConfig, dates: Sequence[dt.date]) -> Found:
    """Lists the files once, however many dates are wanted. An undated path is listed under the first."""
    (scheme, path), pattern = absolute(source.path), source.date_format
    pieces = re.split(r"(\{date\}|\*)", path)
    globs = {"*": "*", "{date}": re.sub("[yMd]", "[0-9]", no_glob(pattern.pattern))}
    regexes = {"*": "[^/]*", "{date}": f"({pattern.regex})"}
    if len(dates) == 1:
        written = pattern.write(dates[0])
        globs["{date}"], regexes["{date}"] = no_glob(written), f"({re.escape(written)})"
    glob = scheme + "".join(globs.get(piece) or no_glob(piece) for piece in pieces)
    if "*" in path and not path.endswith("*"):  # a part that is on its way does not match yet
        glob += "{," + ",".join(PARTIAL_ENDINGS) + "}"
    regex = "".join(regexes.get(piece) or re.escape(piece) for piece in pieces)
    matcher = re.compile(rf"\w+:(?://[^/]*)?{regex}(?=(?:{'|'.join(map(re.escape, PARTIAL_ENDINGS))})?(?:/|$))")
    levels = path.replace("{date}", "/".join("{date}" for _ in pattern.pattern.split("/"))).split("/")
    wanted, found = set(dates), defaultdict(set)
    for file in files_for(spark).glob(glob, with_hidden=True):
        match = matcher.match(file.path)
        if match and len(set(match.groups())) <= 1:
            day = pattern.read(match.group(1)) if match.groups() else dates[0]
            if day is not None and day in wanted:
                found[day].add(
                    _classified(file.path, file.size, match.group(), levels)._replace(modified=file.modified)
                )
    return {day: sorted(found[day]) for day in sorted(found)}


def _is_hidden(name: str) -> bool:
    """Tells whether Hadoop hides the name, or it is one of Office's lock files."""
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)


def _classified(path: str, size: int, match: str, levels: Sequence[str]) -> Listed:
    """Sorts a file.

    A hidden or partial name is data only where one of `levels`, the names in source.path, spells it out.
    """
    names = path.split("/")
    matched = match.count("/") + 1
    spelled = [*names[: matched - len(levels)], *levels, *["*"] * (len(names) - matched)]
    dated = [depth + 1 for depth, level in enumerate(spelled) if "{date}" in level]
    starred = [depth for depth, level in enumerate(spelled) if "*" in level]
    top = "/".join(names[: min(dated[-1] if dated else min([*starred, matched]), len(names) - 1)])
    above = [depth for depth in starred if depth < min(matched, len(names) - 1)]
    shard = "/".join(names[: above[-1] + 1]) if above else ""
    for depth, (name, level) in enumerate(zip(names, spelled)):
        if _is_hidden(name) and (level.startswith("*") or depth == len(names) - 1):
            return Listed("/".join(names[: depth + 1]), 0, match, top, is_hidden=True, shard=shard)
    is_partial = names[-1].endswith(PARTIAL_ENDINGS) and not spelled[-1].endswith(PARTIAL_ENDINGS)
    return Listed(path, size, match, top, is_partial=is_partial or not f"{path}/".startswith(f"{match}/"), shard=shard)
