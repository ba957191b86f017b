"""An operating-system lock, which a killed process cannot leave behind."""

from __future__ import annotations

import fcntl
from pathlib import Path
from typing import IO

from zipper_spark.errors import ConcurrentRunError


def lock_file(path: Path, busy_message: str) -> IO[str]:
    """Holds the lock until the returned file is closed."""
    handle = path.open("a")
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        handle.close()
        raise ConcurrentRunError(busy_message) from None
    return handle
