"""The names, arguments, flags, JSON fields and configuration keys that the released manual shows, and no others."""

import inspect
import json
from pathlib import Path

import pytest

import zipper_spark
from zipper_spark.cli import cli
from zipper_spark.config.reading import load_config

RELEASED = json.loads(Path(__file__).with_name("names.json").read_text())


def test_exports_and_exit_codes():
    assert set(RELEASED["exports"]) <= set(zipper_spark.__all__)
    for name, exit_code in RELEASED["exit_codes"].items():
        error = getattr(zipper_spark, name)
        assert issubclass(error, zipper_spark.ZipperError) and error.exit_code == exit_code


@pytest.mark.parametrize(("name", "released"), RELEASED["arguments"].items())
def test_arguments_keep_their_names_order_and_defaults(name, released):
    owner, _, method = name.partition(".")
    function = getattr(zipper_spark.ZipperTable, method) if method else getattr(zipper_spark, owner)
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    written = [p.name if p.default is p.empty else f"{p.name}={p.default!r}" for p in parameters]
    assert written[: len(released)] == released
    assert all(added.default is not added.empty for added in parameters[len(released) :])


@pytest.mark.parametrize("method", RELEASED["with_dry_run"])
def test_no_other_argument_can_be_taken_for_dry_run(method):
    dry_run = inspect.signature(getattr(zipper_spark.ZipperTable, method)).parameters["dry_run"]
    assert (dry_run.kind, dry_run.default) == (inspect.Parameter.KEYWORD_ONLY, False)


@pytest.mark.parametrize(("command", "flags"), RELEASED["flags"].items())
def test_flags(command, flags):
    parameters = (cli.commands[command] if command else cli).params
    assert set(flags) <= {flag for parameter in parameters for flag in parameter.opts}


@pytest.mark.parametrize("config", RELEASED["configurations"])
def test_configuration_keys(config):
    loaded = load_config(config)
    assert loaded.ledger == "dw.t__runs"


def test_json_fields(zipper, tmp_path):
    source = {"query": "SELECT 1 AS id, 20240101 AS dt", "date_column": "dt"}
    (tmp_path / "t.yaml").write_text(json.dumps({"table": "released.fields", "keys": ["id"], "source": source}))
    (tmp_path / "u.yaml").write_text(
        json.dumps({"table": "released.fields", "keys": ["id"], "source": {"query": "SELECT 2 AS id"}})
    )

    def printed(line, expect=0):
        return json.loads(zipper(f"{line} --json", expect=expect).out)

    run = printed("run t.yaml --date 20240101")
    verify = printed("verify u.yaml --date 20240101", expect=5)
    found = {
        "run": run,
        "run.days": run["days"][0],
        "run.dates": run["dates"][0],
        "refusal": printed("run t.yaml --date 20240102", expect=7),
        "verify.faults": verify["faults"][0],
    }
    assert {name: set(fields) - found[name].keys() for name, fields in RELEASED["json"].items()} == {
        name: set() for name in found
    }
