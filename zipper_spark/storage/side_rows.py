"""Reading, writing and rewriting side rows: replaced versions, held keys and rejects.

They lie beside the ledger, in the user's names and the table's types, and count only because an entry names them.
In the working form they have `run`, and:

- replaced versions: all of a stored version, and `is_added`;
- held keys: `day`, and `event`, which is NULL for a snapshot's;
- rejects: `day`, `rule` and `row`.
"""

from __future__ import annotations

import datetime as dt
import re
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.history.layout import Layout
from zipper_spark.model.data_types import is_char
from zipper_spark.spark import sql
from zipper_spark.storage.ledger.entry import Kind, SideRows
from zipper_spark.storage.ledger.interface import Ledger
from zipper_spark.storage.ledger.state import State

FOLDER = "side"
_OWN_COLUMNS = {
    Kind.REPLACED: {"run": "int", "is_added": "boolean"},
    Kind.HELD: {"run": "int", "day": "string", "event": "bigint"},
    Kind.REJECTS: {"run": "int", "day": "string"},
}
_OURS = "__zipper_"
_NAME = re.compile(rf"{FOLDER}/({'|'.join(kind.value for kind in Kind)})-[0-9]+-[0-9a-f]{{32}}")


@dataclass(frozen=True)
class SideRowStore:
    ledger: Ledger
    layout: Layout

    @property
    def key_columns(self) -> str:
        return sql.column_list(self.layout.slots[slot] for slot in self.layout.key_slots)

    def public_name(self, name: str) -> str:
        """Gives a column of the rejects its name, which a key may have taken."""
        return sql.unused_name(name, self.layout.names_of(self.layout.key_slots))

    def name_of_day(self, rejects: SideRows, date: dt.date) -> str:
        return f"{rejects.directory}/{self.public_name('day')}={date}"

    def names(self) -> set[str]:
        """Lists all that runs have written, whether or not they committed."""
        return set(filter(_NAME.fullmatch, self.ledger.side_row_names(FOLDER)))

    def write(self, kind: Kind, run: int, rows: DataFrame, dates: Collection[dt.date] = ()) -> SideRows:
        written = SideRows(kind, run, f"{FOLDER}/{kind.value}-{run}-{uuid.uuid4().hex}", time.time(), frozenset(dates))
        layout, rows = self.layout, rows.withColumn("run", F.lit(run))
        own, by = [f"{name} AS {_OURS}{name}" for name in _OWN_COLUMNS[kind]], ""
        if kind is Kind.REPLACED:
            managed = (f"{layout.managed_values[slot]} AS {c.quoted}" for slot, c in layout.managed_slots.items())
            rows = layout.unpack(rows, *managed, *own)
        elif kind is Kind.HELD:
            rows = layout.unpack_keys(rows, *own)
        else:  # in the order of the table that shows them, for readers by position
            keys = (f"{slot} AS {sql.name(layout.slots[slot].name)}" for slot in layout.key_slots)
            rule, row, by = map(self.public_name, ("rule", "row", "day"))
            rows = rows.selectExpr(f"rule AS {rule}", *keys, f"row AS {row}", *own, f"day AS {by}")
        self.ledger.write_side_rows(written.directory, rows, by)
        return written

    def read(self, of_one_kind: Sequence[SideRows], into: Layout | None = None) -> DataFrame:
        """Reads them in the working form: of this table, or of what it becomes by `alter` or `convert`."""
        kind, layout = of_one_kind[0].kind, into or self.layout
        columns = [self.key_columns, *(f"{_OURS}{name} {type_}" for name, type_ in _OWN_COLUMNS[kind].items())]
        own = [f"{_OURS}{name} AS {name}" for name in _OWN_COLUMNS[kind]]
        names = [rows.directory for rows in of_one_kind]
        if kind is Kind.REPLACED:
            columns[0] = sql.column_list([*self.layout.columns, *(c.field for c in layout.managed_slots.values())])
            return layout.pack_versions(self.ledger.side_rows(names, ", ".join(columns)), *own)
        if kind is Kind.REJECTS:
            names = [self.name_of_day(rows, date) for rows in of_one_kind for date in sorted(rows.dates)]
            columns += (f"{self.public_name(name)} string" for name in ("rule", "row"))
            own += (f"{self.public_name(name)} AS {name}" for name in ("rule", "row"))
        stored, keys = self.ledger.side_rows(names, ", ".join(columns)), layout.names_of(layout.key_slots)
        for key in filter(lambda key: is_char(self.layout.columns[key]), keys):  # `pack` fills a char up again
            stored = stored.withColumn(key, F.rtrim(F.col(sql.name(key))))
        return layout.pack(stored, *own, only=keys)

    def rejects(self, state: State, keep_days: float, into: Layout | None = None) -> DataFrame | None:
        """Reads the rejects of the inputs that are in force. `state` is the whole one."""
        shown = {date: rows for date, rows in state.rejects.items() if not rows.has_expired(keep_days)}
        return self.read([replace(rows, dates=frozenset([d])) for d, rows in shown.items()], into) if shown else None

    def held(self, state: State, runs: Mapping[dt.date, int], into: Layout | None = None) -> DataFrame | None:
        """Reads what these runs have held on these dates. `state` is the whole one."""
        found = [rows for rows in state.kept(Kind.HELD) if any(runs.get(date) == rows.run for date in rows.dates)]
        is_wanted = sql.one_of("concat(day, ' ', run)", (f"'{date} {run}'" for date, run in runs.items()))
        return self.read(found, into).where(is_wanted) if found else None

    def rewritten(self, state: State, keeping: Callable[[Kind, DataFrame], DataFrame]) -> Iterator[SideRows]:
        """Writes those again of which `keeping` does not keep every row. An entry must then name the new ones."""
        for kind in Kind:
            if not (all_of_kind := state.kept(kind)):
                continue
            rows, day = self.read(all_of_kind), F.lit("") if kind is Kind.REPLACED else F.col("day")
            before, after = (
                {
                    run: (count, days)
                    for run, count, days in each.groupBy("run").agg(F.count("*"), F.collect_set(day)).collect()
                }
                for each in (rows, keeping(kind, rows))
            )
            for old in all_of_kind:
                count, days = after.get(old.run, (0, []))
                if count < before.get(old.run, (0, []))[0]:
                    dates = frozenset(map(dt.date.fromisoformat, filter(None, days)))
                    yield self._in_place_of(old, keeping(kind, self.read([old])), dates)

    def retyped(self, state: State, layout: Layout) -> Iterator[SideRows]:
        """Writes all again in wider types. Spark 3.5 and Hive cannot read a narrow file as a wider type."""
        store = replace(self, layout=layout)
        kinds = list(Kind) if store.key_columns != self.key_columns else [Kind.REPLACED]
        return (store._in_place_of(old, self.read([old], layout), old.dates) for old in state.kept(*kinds))

    def _in_place_of(self, old: SideRows, rows: DataFrame, dates: frozenset[dt.date]) -> SideRows:
        if not dates and old.kind is not Kind.REPLACED:  # a record that is gone would end the way back
            return replace(old, directory="", dates=dates)
        return replace(self.write(old.kind, old.run, rows, dates), made_at=old.made_at)
