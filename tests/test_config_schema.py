"""The JSON Schema for editors says what the configuration's readers accept."""

import json
import re

import jsonschema
import pytest
import yaml

from tests.support.processes import ROOT
from zipper_spark import ConfigError
from zipper_spark.config.reading import load_config
from zipper_spark.config.section import Section
from zipper_spark.config.yaml_file import schema_text

SCHEMA = json.loads(schema_text())
ROLES = {role: {"column": role} for role in ("current", "version", "surrogate_key")}
# Together they open every section, and ask for every choice.
REACHING = [
    {"format": "delta", "ledger": "delta"},
    {"derived": ROLES, "validity": {"partition": "p"}, "stored_as": "orc", "publish": "repoint", "changes": {}},
    {"rules": {"*": {"check": "true"}}},
    {"source": {"jdbc": {"url": "jdbc:x", "table": "t"}}},
    {"changes": {"format": "debezium", "columns": "id int", "time_unit": {"*": "millis"}}, "time_zone": "UTC"},
]


def described(node, path=""):
    """Yields (path, the keys or the choices that the schema has there)."""
    if "$ref" in node and path != "snapshots":
        yield from described(SCHEMA["definitions"][node["$ref"].split("/")[-1]], path)
    for part in node.get("allOf", []) + node.get("anyOf", []):
        yield from described(part, path)
    if "enum" in node and "yes" not in node["enum"]:
        yield path, set(node["enum"])
    if "properties" in node:
        yield path, set(node["properties"])
    inner = {**node.get("properties", {}), "*": node.get("additionalProperties") or {}}
    for key, part in inner.items() if node else ():
        yield from described(part, f"{path}.{key}".lstrip("."))


def test_keys_and_choices_are_those_of_the_readers(monkeypatch):
    accepted, open_section, choose = {}, Section.__init__, Section.choice

    def opening(section, values, path, known):
        if known:
            accepted[path] = set(known) - {"password"}  # known only to be refused
        open_section(section, values, path, known)

    def choosing(section, key, options, default=None):
        if "yes" not in options:
            accepted[section.prefix + key] = set(options)
        return choose(section, key, options, default)

    monkeypatch.setattr(Section, "__init__", opening)
    monkeypatch.setattr(Section, "choice", choosing)
    for config in REACHING:
        load_config({"table": "t", "keys": ["id"], **config})

    assert dict(described(SCHEMA)) == accepted


def test_examples_and_the_manuals_configurations_fit():
    pages = [path.read_text("utf-8") for path in [*ROOT.glob("README*.md"), *ROOT.glob("docs/**/*.md")]]
    texts = [block for page in pages for block in re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)]
    texts += [path.read_text("utf-8") for path in ROOT.glob("conf/*.yaml")]
    assert len(texts) > 15
    for text in texts:
        jsonschema.validate(json.loads(json.dumps(yaml.safe_load(text), default=str)), SCHEMA)


@pytest.mark.parametrize("mistake", [{"key": "id"}, {"format": "hudi"}, {"source": {"pth": "x"}}, {"max_deleted": 50}])
def test_mistake_is_one_to_both(mistake):
    config = {"table": "t", "keys": ["id"], **mistake}
    with pytest.raises(ConfigError):
        load_config(config)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(config, SCHEMA)


def test_init_names_a_copy_beside_its_file(spark, zipper, tmp_path):
    spark.sql("CREATE OR REPLACE TEMP VIEW for_schema AS SELECT 1 AS id, 'a' AS name")
    zipper("init for_schema --key id --out t.yaml")
    drafted = (tmp_path / "t.yaml").read_text()
    named = drafted.splitlines()[0].removeprefix("# yaml-language-server: $schema=")
    assert named == "zipper-spark.schema.json"
    jsonschema.validate(yaml.safe_load(drafted), json.loads((tmp_path / named).read_text()))
