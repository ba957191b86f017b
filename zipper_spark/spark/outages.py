"""Recognising failures of the cluster that pass, among the errors that Spark wraps around them."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from zipper_spark.errors import OutageError, ZipperError

_OUTAGE = re.compile(
    r"java\.net\.(Connect|NoRouteToHost|Socket|SocketTimeout)Exception|"
    r"org\.apache\.thrift\.transport\.TTransportException|"
    r"org\.apache\.hadoop\.[\w.]+\.(ConnectTimeout|SafeMode|Standby|Retriable|BlockMissing)Exception|"
    r"Name node is in safe mode|could only be written to 0 of|"
    r"org\.apache\.hadoop\.fs\.s3a\.AWS(ServiceThrottled|Status500|ApiCallTimeout|NoResponse)Exception|"
    r"Unable to execute HTTP request|"
    r"org\.apache\.spark\.shuffle\.(Metadata)?FetchFailedException"
)
# These quote the user's data, which may be anything, even another program's stack trace.
_ABOUT_DATA = re.compile(r"MALFORMED_RECORD|Malformed records|TextParsingException|SQLSTATE: (22|23|P0001)|\[CAST_")
_LOST_CHECKPOINT = re.compile(r"Checkpoint block \S+ not found")


def full_text(error: BaseException) -> str:
    """Gives an error's text, with the Java exceptions behind it."""
    return f"{error}\n{getattr(error, '_stackTrace', None) or getattr(error, 'stackTrace', '') or ''}"


def cause_in(text: str) -> str:
    """Gives the line that shows an outage. Empty if there is none."""
    found = None if _ABOUT_DATA.search(text) else _OUTAGE.search(text)
    return text[found.start() :].splitlines()[0][:300].rstrip(". ") if found else ""


def is_lost_checkpoint(error: BaseException) -> bool:
    return any(_LOST_CHECKPOINT.search(text) for text in _foreign_errors(error))


@contextmanager
def recognising_outages() -> Iterator[None]:
    """Turns outages into OutageError, also behind a refusal: "cannot read the source" may be a time-out."""
    earlier = sys.exc_info()[1]  # the caller may be retrying inside its own `except`
    try:
        yield
    except OutageError:
        raise
    except Exception as error:
        for text in _foreign_errors(error, back_to=earlier):
            if cause := cause_in(text):
                raise OutageError(
                    f"The storage, the metastore or the network failed: {cause}. Retry. If this run has committed, "
                    "the next one finishes it."
                ) from error
        raise


def _foreign_errors(error: BaseException | None, back_to: BaseException | None = None) -> Iterator[str]:
    """Yields the error, and those that were being handled when it was raised."""
    while error is not None and error is not back_to:
        if not isinstance(error, ZipperError):
            yield full_text(error)
        error = error.__context__
