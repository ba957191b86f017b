"""Starting an operation again when a lost executor has taken its intermediate results along.

Spark could compute the lost parts again by itself, if the results kept their lineage. But the source may have changed
meanwhile, and the run would then mix two reads of it. So the whole operation starts again. It cannot have committed,
because nothing after a commit reads such a result.
"""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import TypeVar

from zipper_spark.errors import OutageError
from zipper_spark.spark.outages import is_lost_checkpoint

log = logging.getLogger(__name__)

ATTEMPTS = 4  # as many as Spark gives a task
Result = TypeVar("Result")


def with_restarts(operation: Callable[[], Result], table: str) -> Result:
    for attempt in range(1, ATTEMPTS + 1):
        try:
            return operation()
        except Exception as error:
            if not is_lost_checkpoint(error):
                raise
            log.warning("An executor was lost in attempt %d of %d on %s", attempt, ATTEMPTS, table)
    raise OutageError(f"Each of {ATTEMPTS} attempts on {table} lost an executor. Nothing was changed. Retry.")
