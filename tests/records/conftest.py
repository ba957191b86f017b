import pytest
from pyspark.sql import types as T

from tests.support.records import as_json
from zipper_spark.records import events, tools
from zipper_spark.records.message import Settings


@pytest.fixture
def reader():
    """Gives a function from a record to its events, each as a dict. The first column is the key."""

    def create(tool, columns, settings=None, **subject):
        schema = T.StructType([T.StructField(name, kind) for name, kind in columns.items()])
        subject = events.Subject(schema, schema.names[:1], **subject)
        read = events.EventReader(tools.BY_NAME[tool], subject, settings or Settings())
        return lambda record: [
            dict(zip([*schema.names, *events.MARKS.names], row)) for row in read(as_json(record).encode())
        ]

    return create
