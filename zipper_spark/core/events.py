"""Reading a change log's op and ordering columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from zipper_spark import sql
from zipper_spark.config import ChangesConfig
from zipper_spark.config_section import suggestion
from zipper_spark.errors import SchemaError

BAD_INPUT = "zipper-spark source: "  # marks an error that is raised inside a Spark job


@dataclass(frozen=True)
class EventColumns:
    """The columns of one input that steer its events and are not stored."""

    op: str | None
    order_by: list[str]
    delete_values: tuple[str, ...]

    @classmethod
    def find(cls, names: Sequence[str], changes: ChangesConfig) -> EventColumns:
        given = {name.lower(): name for name in names}
        for wanted in (changes.op_column, *changes.order_by):
            if wanted and wanted.lower() not in given and wanted not in changes.optional:
                raise SchemaError(
                    f"The change batch has no column {wanted!r}. {suggestion(wanted, names)} "
                    "Name its op and ordering columns under `changes`."
                )
        order_by = [given[name.lower()] for name in changes.order_by if name.lower() in given]
        return cls(given.get(changes.op_column.lower()), order_by, changes.delete_values)

    @property
    def names(self) -> list[str]:
        return [*([self.op] if self.op else []), *self.order_by]

    def is_present(self) -> str:
        """SQL: does the key exist after this event? It fails the job on a NULL op or sequence."""
        result = "true"
        if self.op:
            code = f"lower(trim(CAST({sql.name(self.op)} AS string)))"
            result = "NOT " + sql.one_of(code, (sql.text(value.strip().lower()) for value in self.delete_values))
        for name in self.names:
            message = f"{BAD_INPUT}The change batch has an event whose {name!r} is NULL. Fill it in, or filter it out."
            result = f"if({sql.name(name)} IS NULL, raise_error({sql.text(message)}), {result})"
        return result


def rank(values: Sequence[str], untyped: bool) -> str:
    """SQL that orders rows by `values`, NULL lowest. In CSV text 10 must still come after 9."""
    terms = []
    for value in values:
        terms += [f"try_cast(CAST({value} AS string) AS decimal(38, 9))", value] if untyped else [value]
    return "named_struct(" + ", ".join(f"'r{i}', {term}" for i, term in enumerate(terms or ["0"])) + ")"
