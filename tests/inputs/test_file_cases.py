"""Inputs that once gave a wrong table, or a needless refusal, each from its files to the history."""

import json
from pathlib import Path

import pytest

from tests.support.drops import put
from tests.support.frames import assert_rows
from zipper_spark import SchemaError, SourceError


def cases(name, step):
    """CI takes every `step`th."""
    listed = json.loads(Path(__file__).with_name(f"{name}.json").read_text("utf-8"))
    return [pytest.param(case, marks=pytest.mark.slow if n % step else pytest.mark.ci) for n, case in enumerate(listed)]


@pytest.mark.parametrize("case", [*cases("files", 1), *cases("change_logs", 4)], ids=lambda case: case["name"])
def test_case(case, new_hive_table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put(tmp_path, case["files"])
    table = new_hive_table(**case["config"])
    *earlier, last = case["dates"]
    for date in earlier:
        table.run(date)
    if "refusal" in case and "expect" not in case:
        with pytest.raises((SourceError, SchemaError), match=case["refusal"]):
            table.run(last)
        return
    table.run(last)
    history = table.history()
    texts = history.select([history[name].cast("string") for name in history.columns])
    assert_rows(texts, case["expect"], [(name, "string") for name in history.columns])
