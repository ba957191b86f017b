"""What becomes of Spark's failures: a refusal if the input or the table is at fault, or another try."""

from __future__ import annotations

import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from pyspark.errors import AnalysisException

from zipper_spark.errors import ConcurrentRunError, ConfigError, NotArrivedError, OutageError, SourceError, ZipperError
from zipper_spark.spark import jvm
from zipper_spark.spark.files import from_uri
from zipper_spark.spark.outages import full_text, is_lost_checkpoint
from zipper_spark.storage import refusals
from zipper_spark.storage.interface import StoredTable

_UNREADABLE = re.compile(
    r"FAILED_READ_FILE|CANNOT_READ_FILE_FOOTER|FileNotFoundException|Encountered error while reading file|"
    r"MALFORMED_RECORD_IN_PARSING|Malformed records|TextParsingException|is not a Parquet file|Malformed ORC|"
    r"CANNOT_MERGE_SCHEMAS|UnsupportedCharsetException|UnsupportedEncodingException|INVALID_PARAMETER_VALUE.CHARSET|"
    r"ZipException|EOFException: Unexpected end of input stream|not a gzip file"
)
_NO_PYTHON = re.compile(
    r"IOException: Cannot run program .*|Python in worker has different version.*|Error from python worker:\s*.*"
)

log = logging.getLogger(__name__)
ATTEMPTS = 4  # as many as Spark gives a task
_LONGEST_PAUSE = 60  # seconds
Result = TypeVar("Result")


@contextmanager
def recognising_refusals(table: StoredTable) -> Iterator[None]:
    try:
        yield
    except ZipperError:
        raise
    except Exception as error:
        if refusal := _as_refusal(error, table):
            raise refusal from error
        raise


def _as_refusal(error: Exception, table: StoredTable) -> ZipperError | None:
    message = str(error)
    if "XSDB6" in full_text(error):  # Derby's code for a database that is open elsewhere
        return ConcurrentRunError("Another process is using the embedded metastore. Retry when it has finished.")
    if (found := _NO_PYTHON.search(full_text(error))) and "python" in full_text(error).lower():
        return ConfigError(
            f"Reading JSON takes Python on the executors, in the driver's minor version: {found[0].strip()[:300]} "
            "Nothing was changed. Install it there, or set spark.pyspark.python (in local mode, PYSPARK_PYTHON)."
        )
    if not _UNREADABLE.search(message):
        return _bad_value(error)
    files = [from_uri(uri.rstrip(".")) for uri in re.findall(r"\b\w+:/[^\s,;]+", message.split("\n\tat ")[0])]
    unescaped = re.findall(r"\b\w+:/.*?\.(?:parquet|orc|avro)\b", message)  # some readers leave spaces as they are
    for file in filter(table.holds_file, [*files, *unescaped]):
        return refusals.foreign_write(table.config, f"a data file is missing or damaged ({file})")
    if "Unescaped quote" in message:
        cause = 'a quote inside a quoted value is not doubled. If the file writes it as \\", set source.options.escape'
    else:
        causes = [line for line in message.splitlines() if _UNREADABLE.search(line)]
        cause = re.sub(r"^.*(Exception|Error): ", "", causes[-1])[:400].rstrip(". ")
    return SourceError(f"Cannot read {files[0] if files else 'the source'}: {cause}. Nothing was changed.")


def _bad_value(error: Exception) -> SourceError | None:
    is_about_the_plan = isinstance(error, AnalysisException)
    for state, message in reversed(list(jvm.coded_causes(error))):
        cause = re.split(r" SQLSTATE|\n== ", message.strip())[0][:600].rstrip(". ")
        if state.startswith("23"):
            return SourceError(f"The input breaks a constraint of the table: {cause}. Nothing was changed.")
        if state.startswith(("22", "P0001")) and not is_about_the_plan:  # a data exception, or raise_error
            return SourceError(f"Spark cannot compute a value of the input: {cause}. Nothing was changed.")
    return None


def with_patience(operation: Callable[[], Result], seconds: float) -> Result:
    """Tries the operation again and again while its input has not arrived, for that long."""
    deadline, pause = time.monotonic() + seconds, min(_LONGEST_PAUSE, max(1, seconds / 20))
    while True:
        try:
            return operation()
        except NotArrivedError as error:
            if (left := deadline - time.monotonic()) <= 0:
                raise
            log.info("Waiting for up to %d s more: %s", left, str(error).partition(" Nothing was changed.")[0])
            time.sleep(min(pause, left))


def with_restarts(operation: Callable[[], Result], table: str) -> Result:
    """Starts the operation again when a lost executor has taken its intermediate results along.

    Spark could compute the lost parts again, but the source may have changed meanwhile, and the run would then mix two
    reads of it. The operation cannot have committed, because nothing after a commit reads such a result.
    """
    for attempt in range(1, ATTEMPTS + 1):
        try:
            return operation()
        except Exception as error:
            if not is_lost_checkpoint(error):
                raise
            log.warning("An executor was lost in attempt %d of %d on %s", attempt, ATTEMPTS, table)
    raise OutageError(f"Each of {ATTEMPTS} attempts on {table} lost an executor. Nothing was changed. Retry.")
