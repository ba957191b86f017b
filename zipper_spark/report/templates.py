"""The pages' templates. Every value is escaped."""

from __future__ import annotations

import pkgutil
from typing import Any

import jinja2
from rich.filesize import decimal


def fill(template: str, **values: Any) -> str:
    loader = jinja2.FunctionLoader(lambda name: (pkgutil.get_data(__name__, name) or b"").decode())  # also from a zip
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters.update(number="{:,}".format, size=lambda size: decimal(int(size)))
    return environment.get_template(template).render(**values)
