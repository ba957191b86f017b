"""What a reader does with a value that does not fit: refuse it or, with `bad_rows: hold`, mark its row."""

from __future__ import annotations

from typing import NamedTuple

from zipper_spark.history import faults
from zipper_spark.model.table_config import TableConfig
from zipper_spark.spark import sql

MISFIT = "__zipper_misfit"  # the column of a Delivery that has the fault


class Tolerance(NamedTuple):
    holds: bool = False
    vital: frozenset[str] = frozenset()  # the columns without which nobody can tell whose row it is, in lower case

    @classmethod
    def of(cls, config: TableConfig) -> Tolerance:
        """A skipped event harms no other key. A snapshot's row without its key would leave some key deleted."""
        assert config.source
        names = {name.lower() for name in (config.source.date_column, *(() if config.is_partial else config.keys))}
        names |= {old for old, new in config.renaming.names.items() if new.lower() in names}
        return cls(config.holds_bad_rows, frozenset(names - {""}))

    def is_vital(self, column: str) -> bool:
        """Tells whether its faults must be looked for first. A row shows only one."""
        return self.holds and column.lower() in self.vital

    def refusing(self, fault: str) -> str:
        """Gives SQL for the fault if it refuses the run, and otherwise for NULL."""
        if not self.holds:
            return fault
        names = (sql.text(name) for name in sorted(self.vital))
        is_vital = " OR ".join(
            f"startswith(concat(replace(lower({fault}[1]), '[]', '.'), '.'), concat({name}, '.'))" for name in names
        )
        return f"if({faults.may_be_held(fault)} AND NOT ({is_vital or 'false'}), NULL, {fault})"

    def marks(self, fault: str) -> list[str]:
        return [f"{fault} AS {MISFIT}"] if self.holds else []
