"""A key that a user names is that key, or is refused."""

import json

import pytest

from tests.support.frames import assert_rows, frame
from zipper_spark import SourceError

SCHEMA = [("id", "decimal(10,0)")]


@pytest.mark.ci
def test_key_is_never_rounded_to_another(new_hive_table, spark, zipper, tmp_path):
    table = new_hive_table()
    table.load(frame(spark, [[6], [7], [8]], SCHEMA), "2024-01-01")
    (tmp_path / "t.yaml").write_text(json.dumps({"table": table.config.table, "keys": ["id"]}))
    (tmp_path / "keys.csv").write_text("id\n6\n7.4\n")

    for keys in ([{"id": "7.4"}], frame(spark, [[7.4]], "id double")):
        with pytest.raises(SourceError, match=r"'id' that is no decimal\(10,0\): '7.4'"):
            table.forget(keys)
    with pytest.raises(SourceError, match=r"keys.csv has a value for 'id'.*'7.4'"):
        table.forget(tmp_path / "keys.csv")
    assert "7.4" in zipper("show t.yaml --key id=7.4", expect=3).err
    assert "8" in zipper("show t.yaml --key id=8.0").out
    table.forget([{"id": "8.00"}])

    assert_rows(table.current(), [[6], [7]], SCHEMA)
