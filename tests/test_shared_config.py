"""`extends` and `vars`."""

import pytest

from tests.support.drops import put
from zipper_spark import ConfigError, ZipperTable
from zipper_spark.config.reading import load_config

BASE = "table: dw.t\nkeys: [id]\n"


@pytest.fixture
def load(tmp_path):
    def load_files(own, variables=None, **others):
        put(tmp_path, {"sales/t.yaml": own, **{f"{name}.yaml": content for name, content in others.items()}})
        return load_config(tmp_path / "sales/t.yaml", variables)

    return load_files


def test_mappings_merge_and_all_else_replaces(load):
    config = load(
        "extends: ../team.yaml\ntable: dw.t\nignore: [b]\nlatest_by: null\nsource: {path: t.csv, options: {sep: ;}}",
        team="extends: company.yaml\nkeys: [id]\nsource: {table: null, options: {nullValue: NULL}}",
        company="keys: [other]\nignore: [a]\nlatest_by: [c]\nformat: delta\nsource: {table: a, date_column: dt}",
    )
    source = {"path": "t.csv", "date_column": "dt", "options": {"sep": ";", "nullValue": "NULL"}}
    assert config == load_config({"table": "dw.t", "keys": "id", "ignore": "b", "format": "delta", "source": source})


def test_mapping_extends_a_file_and_stays_as_it_was(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put(tmp_path, {"shared.yaml": "keys: [id]\nvars: {dw: dev}"})
    given = {"extends": "shared.yaml", "table": "${dw}.t"}
    assert ZipperTable.from_config(None, given, variables={"dw": "prod"}).config.table == "prod.t"
    assert given == {"extends": "shared.yaml", "table": "${dw}.t"}


def test_only_declared_names_are_replaced_and_only_once(load):
    own = "extends: ../shared.yaml\nvars: {key: 007}\ntable: t\nkeys: ['${key}']\n"
    own += "source:\n  query: ${a} ${b} ${env:X} ${c}"
    config = load(own, {"a": r"${b}\1: #"}, shared="vars: {a: 1, b: no, key: id}")
    assert (config.keys, config.source.query) == (("007",), r"${b}\1: # no ${env:X} ${c}")


def test_variable_gives_numbers_and_flags(load):
    own = BASE + "vars: {most: 0.1, live: ~}\nmax_deleted: ${most}\nsource:\n  table: a\n  live: ${live}"
    config = load(own, {"live": "yes"})
    assert (config.max_deleted, config.source.live) == (0.1, True)


def bomb(width, depth):
    lists = (f"&a{n + 1} [{', '.join([f'*a{n}'] * width)}]" for n in range(depth))
    return f"ignore: [&a0 [x], {', '.join(lists)}]"


@pytest.mark.parametrize(
    ("own", "shared", "variables", "message"),
    [
        ("extends: t.yaml", "", {}, "circle"),
        ("extends: ../shared.yaml", "extends: sales/t.yaml", {}, r"circle: \S+t.yaml -> \S+shared.yaml -> \S+t.yaml"),
        ("extends: shared.yaml", "", {}, r"t.yaml: Cannot read the configuration \S+sales/shared.yaml"),
        ("extends: [a.yaml, b.yaml]", "", {}, "extends must be plain text"),
        ("extends: ../shared.yaml", "- a", {}, "shared.yaml: A configuration must be a mapping"),
        (BASE + "extends: ../shared.yaml", "ignor: a", {}, r"t.yaml \(with \S+shared.yaml\): Unknown key 'ignor'"),
        (BASE + "extend: ../shared.yaml", "", {}, "Did you mean 'extends'"),
        (BASE + "vars: {dw: dev}", "", {"DW": "prod"}, "Did you mean 'dw'"),
        (BASE, "", {"dw": "prod"}, "no `vars` declares it"),
        (BASE + "vars:\n  dw:", "", {}, "--var dw=VALUE"),
        (BASE + "vars: {a: x, b: '${a}'}", "", {}, "cannot use another"),
        (BASE + "vars: {my-dw: x}", "", {}, "letters, digits"),
        (BASE + "vars: [dw]", "", {}, "vars must be a mapping"),
        ("table: ${dw}.t\nkeys: [id]", "", {}, r"table is '\$\{dw\}.t'"),
        pytest.param(BASE + bomb(10, 15), "", {}, "500,000 values", id="wide aliases"),
        pytest.param(BASE + bomb(1, 30), "", {}, "20 levels", id="deep aliases"),
    ],
)
def test_mistake_is_named(load, own, shared, variables, message):
    with pytest.raises(ConfigError, match=message):
        load(own, variables, shared=shared)


def test_null_takes_an_inherited_log_back_and_is_refused_otherwise(tmp_path):
    (tmp_path / "_log.yaml").write_text("changes: {op_column: kind}")
    own = {"table": "t", "keys": ["id"], "changes": None}
    assert load_config({**own, "extends": tmp_path / "_log.yaml"}).changes is None
    with pytest.raises(ConfigError, match="is null"):
        load_config(own)
    (tmp_path / "bare.yaml").write_text("extends: _log.yaml\ntable: t\nkeys: [id]\nchanges:")
    with pytest.raises(ConfigError, match="is inherited, and has no value"):
        load_config(tmp_path / "bare.yaml")
