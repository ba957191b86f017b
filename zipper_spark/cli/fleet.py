"""The tables that a command's CONFIG arguments name. One table's failure does not stop the rest."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NoReturn

import click

from zipper_spark.cli.job import Job
from zipper_spark.config import variables
from zipper_spark.config.document import Document, read_document
from zipper_spark.config.reading import checked
from zipper_spark.errors import ConfigError, ZipperError
from zipper_spark.model.names import canonical_table_name
from zipper_spark.model.table_config import TableConfig

configs_argument = click.argument("configs", metavar="CONFIG...", nargs=-1, required=True)


@dataclass(eq=False)
class Member:
    """One configuration file. It has a `config` unless it has an `error`, and may have both."""

    path: str
    document: Document = field(default_factory=lambda: Document({}))
    config: TableConfig | None = None
    error: Exception | None = None

    @property
    def table(self) -> str | None:
        return self.config.table if self.config else None

    def fail(self) -> NoReturn:
        assert self.error is not None
        raise self.error

    @contextmanager
    def keeping_refusal(self) -> Iterator[None]:
        try:
            yield
        except ZipperError as error:
            self.error = error


class Fleet:
    def __init__(self, job: Job, arguments: Sequence[str]) -> None:
        self.job = job
        self.members = [member for argument in arguments for member in _members(argument)]
        # It depends on the arguments alone, so that a directory's JSON has one shape, however many files it has.
        self.is_many = len(arguments) > 1 or os.path.isdir(arguments[0])
        self._read()

    def ready(self) -> list[tuple[Member, TableConfig]]:
        return [(member, member.config) for member in self.members if member.config and not member.error]

    def failures(self) -> list[tuple[Member, Callable[[], NoReturn]]]:
        return [(member, member.fail) for member in self.members if member.error]

    def rivals(self) -> Iterator[list[Member]]:
        """Yields each group of members that describe one table in different ways."""
        by_table = defaultdict(list)
        for member, config in self.ready():
            by_table[canonical_table_name(config.table)].append(member)
        return (group for group in by_table.values() if any(member.config != group[0].config for member in group))

    def refuse_rivals(self) -> None:
        """Refuses two descriptions of one table, since their order would decide what it holds."""
        for group in self.rivals():
            for member in group:
                member.error = ConfigError(
                    f"{paths_of(group)} would write the same dates of one table. None of them was run. "
                    "Correct `table`, or run them one at a time."
                )

    def _read(self) -> None:
        names: set[str] = set()
        for member in self._without_error():
            with member.keeping_refusal():
                member.document = read_document(member.path, self.job.locate)
                names.update(variables.declared(member.document))
        for member in self._without_error():
            with member.keeping_refusal():
                variables.require_declared(self.job.variables, names)
                member.document = variables.substituted(member.document, self.job.variables)
                member.config = checked(member.document)

    def _without_error(self) -> list[Member]:
        return [member for member in self.members if not member.error]


def paths_of(members: Iterable[Member]) -> str:
    return " and ".join(member.path for member in members)


def _members(argument: str) -> list[Member]:
    if not os.path.isdir(argument):
        return [Member(argument)]
    try:
        names = sorted(os.listdir(argument))
    except OSError as error:
        return [Member(argument, error=ConfigError(f"Cannot list the directory {argument}: {error.strerror}."))]
    tables = [name for name in names if name.lower().endswith((".yaml", ".yml")) and not name.startswith(("_", "."))]
    if not tables:
        cause = f"The directory {argument} has no .yaml or .yml file. Subdirectories and _names are left out."
        return [Member(argument, error=ConfigError(cause))]
    return [Member(os.path.join(argument, name)) for name in tables]
