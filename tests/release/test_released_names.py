"""Names, arguments, flags, JSON fields and configuration keys of the release. Each list may grow, and never shrink."""

import dataclasses
import inspect
import json
from pathlib import Path

import pytest

import zipper_spark
from zipper_spark.cli import cli, main
from zipper_spark.config import load_config

RELEASED = json.loads(Path(__file__).with_name("names.json").read_text())
CALLABLES = {"load_config": load_config, "main": main, **vars(zipper_spark)}


def test_exports_and_exit_codes():
    assert set(RELEASED["exports"]) <= set(zipper_spark.__all__)
    for name, exit_code in RELEASED["exit_codes"].items():
        error = getattr(zipper_spark, name)
        assert issubclass(error, zipper_spark.ZipperError) and error.exit_code == exit_code


@pytest.mark.parametrize(("name", "released"), RELEASED["arguments"].items())
def test_arguments_keep_their_names_order_and_defaults(name, released):
    owner, _, method = name.partition(".")
    function = getattr(CALLABLES[owner], method) if method else CALLABLES[owner]
    parameters = list(inspect.signature(function).parameters.values())
    written = [p.name if p.default is p.empty else f"{p.name}={p.default!r}" for p in parameters]
    assert written[: len(released)] == released
    assert all(added.default is not added.empty for added in parameters[len(released) :])


@pytest.mark.parametrize(("command", "flags"), RELEASED["flags"].items())
def test_flags(command, flags):
    parameters = (cli.commands[command] if command else cli).params
    assert set(flags) <= {flag for parameter in parameters for flag in parameter.opts}


@pytest.mark.parametrize("config", RELEASED["configurations"])
def test_configuration_keys(config):
    loaded = load_config(config)
    for key, value in config.items():
        if not isinstance(value, dict):
            assert getattr(loaded, key) == (tuple(value) if isinstance(value, list) else value)
    assert {field.name for field in dataclasses.fields(loaded.source)} >= config["source"].keys()
    assert loaded.ledger == "dw.t__runs"


def test_json_fields(zipper, tmp_path):
    source = {"query": "SELECT 1 AS id, 20240101 AS dt", "date_column": "dt"}
    (tmp_path / "t.yaml").write_text(json.dumps({"table": "released.fields", "keys": ["id"], "source": source}))
    (tmp_path / "u.yaml").write_text(
        json.dumps({"table": "released.fields", "keys": ["id"], "source": {"query": "SELECT 2 AS id"}})
    )

    def printed(line, expect=0):
        return json.loads(zipper(f"{line} --json", expect=expect).out)

    run, status = printed("run t.yaml --date 20240101"), printed("status t.yaml")
    verify = printed("verify u.yaml --date 20240101", expect=5)
    found = {
        "run": run,
        "run.days": run["days"][0],
        "run.dates": run["dates"][0],
        "refusal": printed("run t.yaml --date 20240102", expect=3),
        "status": status,
        "status.recent_runs": status["recent_runs"][0],
        "verify": verify,
        "verify.faults": verify["faults"][0],
        "views": printed("views t.yaml --dry-run"),
    }
    assert {name: set(fields) - found[name].keys() for name, fields in RELEASED["json"].items()} == {
        name: set() for name in found
    }
