"""`vars`: names that a configuration declares, and that stand as ${name} in its values."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from zipper_spark.config.document import Document, blaming
from zipper_spark.config.section import Section
from zipper_spark.errors import ConfigError
from zipper_spark.model.names import suggestion

_NAME = r"[A-Za-z_]\w*"
_REFERENCE = re.compile(rf"\$\{{({_NAME})\}}")


def declared(document: Document) -> Collection[str]:
    return _section(document).values.keys()


def require_declared(given: Iterable[str], names: Collection[str]) -> None:
    """Refuses a variable that is not declared. A mistyped name would send a run to the default database."""
    for name in given:
        if name not in names:
            hint = suggestion(name, names) if names else "Declare it under `vars`."
            raise ConfigError(f"The variable {name!r} is given, but no `vars` declares it. {hint}")


def substituted(document: Document, given: Mapping[str, str]) -> Document:
    """Fills in the variables. A name that is not declared stays as it is written, so Spark's own ${…} survives."""
    section = _section(document)
    with blaming(document.origin):
        texts = {name: str(given[name]) if name in given else _default(section, name) for name in section.values}

    def replace_in(text: str) -> str:
        return _REFERENCE.sub(lambda found: texts.get(found[1], found[0]), text)

    def replaced(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: replaced(item) for key, item in value.items()}
        if isinstance(value, (list, tuple)):
            return list(map(replaced, value))
        return replace_in(value) if isinstance(value, str) else value

    values = {key: replaced(value) for key, value in document.values.items() if key != "vars"}
    return Document(values, document.origin)


def _section(document: Document) -> Section:
    with blaming(document.origin):
        section = Section(document.values.get("vars"), "vars", None)
        for name in section.values:
            if not re.fullmatch(_NAME, str(name)):
                raise ConfigError(f"vars has the name {name!r}, but a name has only letters, digits and _.")
    return section


def _default(section: Section, name: str) -> str:
    if not section.has(name):
        raise ConfigError(f"vars.{name} has no value. Give one with `--var {name}=VALUE`.")
    for other in _REFERENCE.findall(section.text(name)):
        if other in section.values:
            raise ConfigError(f"vars.{name} uses ${{{other}}}, but one variable cannot use another.")
    return section.text(name)
