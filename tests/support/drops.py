"""Files in a landing directory, and what a table reads from them."""

import datetime as dt

from tests.support.frames import assert_rows
from zipper_spark.inputs import sources

DAY = dt.date(2024, 1, 1)


def put(folder, files):
    """None makes an empty directory."""
    for name, content in files.items():
        path = folder / name
        (path if content is None else path.parent).mkdir(parents=True, exist_ok=True)
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())


def delivered(table):
    """The day as `run` and `verify` get it. That spares a test of the reader the seconds that a commit takes."""
    with table._operation():
        return sources.read_day(table.spark, table.config, DAY)


def assert_delivers(delivery, rows, schema):
    frame = delivery.rows.drop(delivery.date_column)
    assert_rows(frame.toDF(*map(str.lower, frame.columns)), rows, schema)
