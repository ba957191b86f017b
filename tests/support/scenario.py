"""Running the steps of a conformance case on a real table and on the reference model."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import zipper_spark
from tests.support import model
from tests.support.frames import frame
from tests.support.shapes import assert_history
from tests.support.values import decode_rows, parse
from zipper_spark import ZipperTable
from zipper_spark.model.table_config import ChangesConfig

CASES = json.loads((Path(__file__).parent / "cases.json").read_text("utf-8"))
CONVENTIONS = {
    "default": {},
    "oracle": {
        "start": "START_DATE",
        "end": "END_DATE",
        "type": "date",
        "open_end": "3000-12-31",
        "interval": "half_open",
    },
    "int": {"type": "int"},
    "date": {"type": "date"},
    "iso_half_open": {"format": "yyyy-MM-dd", "interval": "half_open"},
    "int_half_open": {"type": "int", "interval": "half_open", "open_end": "3000-12-31"},
}
EVENT_COLUMNS = [("op", "string"), ("seq", "bigint")]


def assert_equals_model(table, reference, shape=None, **options):
    if reference.columns:
        assert_history(table, reference.history(), list(reference.columns.values()), shape, **options)
    else:
        assert not table.spark.catalog.tableExists(table.config.table)


def apply_to_model(reference, step, schema):
    force = step.get("force", False)
    if step["op"] == "load":
        reference.load(step["date"], schema, decode_rows(step["rows"], schema), force)
    elif step["op"] == "backfill":
        reference.backfill({day: decode_rows(rows, schema) for day, rows in step["days"].items()}, schema, force)
    elif step["op"] == "load_changes":
        reference.load_changes(step["date"], schema, decode_rows(step["rows"], schema, 2))
    elif step["op"] == "replay":
        saved = reference.columns, reference.days
        reference.days = {day: state for day, state in reference.days.items() if day not in step["days"]}
        try:
            for day in sorted(step["days"]):
                reference.load_changes(day, schema, decode_rows(step["days"][day], schema, 2))
        except model.ZipperError:
            reference.columns, reference.days = saved
            raise
    else:
        reference.rollback(step["date"])


def apply_to_table(table, step, schema):
    spark, force = table.spark, step.get("force", False)
    extra = EVENT_COLUMNS if step["op"] in ("load_changes", "replay") else []
    if step["op"] == "rollback":
        return table.rollback(step["date"])
    if "days" in step:
        rows = [[*row, day] for day, rows in step["days"].items() for row in decode_rows(rows, schema, len(extra))]
        table = (
            ZipperTable(spark, replace(table.config, changes=table.config.changes or ChangesConfig()))
            if extra
            else table
        )
        return table.backfill(
            frame(spark, rows, [*schema, *extra, ("the day", "string")]), "the day", list(step["days"]), force
        )
    rows = frame(spark, decode_rows(step["rows"], schema, len(extra)), [*schema, *extra])
    return table.load_changes(rows, step["date"]) if extra else table.load(rows, step["date"], force)


def run_case(new_table, case, convention="default"):
    validity = {} if case["name"] == "validity-name-in-source" else CONVENTIONS[convention]
    table = new_table(keys=case["keys"], validity=validity, **case.get("options", {}))
    reference = model.Table(case["keys"], **case.get("options", {}))
    for step in case["steps"]:
        schema = parse(step.get("schema", case["schema"]))
        if "error" in step:
            with pytest.raises(getattr(zipper_spark, step["error"])):
                apply_to_table(table, step, schema)
        else:
            apply_to_table(table, step, schema)
            apply_to_model(reference, step, schema)
    columns = list(reference.columns.values())
    assert_history(table, decode_rows(case["expect"], columns, 2), columns, {"validity": validity})
    assert table.runs().count() == sum("error" not in step for step in case["steps"])
    return table
