"""Running the code of `records` in the executors' Python."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pyspark import cloudpickle
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from zipper_spark import records

# The code travels with each task, so the executors need not have this package.
cloudpickle.register_pickle_by_value(records)


def call(make: Callable[[], Callable[[Any], Any]], result: T.DataType, argument: Column) -> Column:
    """Applies a Python function. Each task makes it once, since a JSON decoder cannot be pickled."""
    made: list[Callable[[Any], Any]] = []

    def zipper_records(value: Any) -> Any:
        if not made:
            made.append(make())
        return made[0](value)

    # Spark would otherwise call it once more, to filter out the empty results.
    return F.udf(zipper_records, result, useArrow=False).asNondeterministic()(argument)
