"""Events that leave some values as they were. Each such value is the one that its key had before.

Every value travels in a *cell*, with its `status`. A kept value has no cell, so the last cell so far fills it in.
"""

from __future__ import annotations

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.history.events.marks import effect_of
from zipper_spark.history.layout import Layout
from zipper_spark.spark import sql

_KNOWN, _UNKNOWN, _MOVING = 0, 1, 2  # the last: it is to come from the row whose key was changed to this one


class Timelines:
    """Takes events with `until`, the end of their window: nothing is kept across a snapshot."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.cells = {slot: f"cell_{slot}" for slot in layout.slots if slot not in layout.key_slots}
        key = ", ".join(layout.key)
        self._in_order = f"PARTITION BY {key}, until ORDER BY day, is_event, rank, part, effect"
        self._so_far = f"OVER ({self._in_order} ROWS UNBOUNDED PRECEDING)"

    def with_cells(self, events: DataFrame, earlier: DataFrame) -> DataFrame:
        """Puts the events on timelines after `earlier`, the versions before each window, with its `day` and `until`."""
        layout = self.layout
        rows = events.selectExpr("*", "true AS is_event", f"{effect_of(layout)} AS effect")
        rows = rows.withColumn("origin", F.coalesce("origin", "effect"))
        start = earlier.selectExpr(*layout.key, *layout.slots, "day", "until", "true AS present", "false AS is_event")
        cells = []
        for slot, cell in self.cells.items():
            is_kept = f"array_contains(kept, {sql.text(layout.slots[slot].name.lower())})"
            cells.append(
                f"CASE WHEN NOT present THEN {_cell('NULL', _UNKNOWN)} "
                f"WHEN {is_kept} THEN if(link IS NULL, NULL, {_cell('NULL', _MOVING)}) "
                f"ELSE {_cell(slot, _KNOWN)} END AS {cell}"
            )
        marks = ["day", "until", "present", "is_event", "rank", "part", "origin", "link", "effect"]
        both = rows.unionByName(start, allowMissingColumns=True)
        return both.selectExpr(*layout.key, *layout.key_slots, *marks, "size(kept) > 0 AS is_partial", *cells)

    def count_moving(self, rows: DataFrame) -> int:
        moving = (f"count_if({cell}.status = {_MOVING})" for cell in self.cells.values())
        return sum(rows.selectExpr("0", *moving).collect()[0])

    def after_one_move(self, rows: DataFrame) -> DataFrame:
        """Hands each changed key the cells of its former key. A key that changes again takes another round.

        Without a former row, the key keeps its own values, as when the change is applied to an adopted day again.
        """
        before = f"lag(struct(present, {', '.join(self.cells.values())})) OVER ({self._in_order}) AS before"
        leaving = (
            self._filled(rows).selectExpr("*", before).where("NOT present AND link IS NOT NULL AND before.present")
        )
        key = F.struct(*self.layout.key)
        donors = leaving.groupBy("link").agg(F.when(F.min(key) == F.max(key), F.first("before")).alias("donor"))
        handed = {cell: F.expr(f"if({cell}.status = {_MOVING}, donor.{cell}, {cell})") for cell in self.cells.values()}
        return rows.join(donors, on="link", how="left").withColumns(handed).drop("donor")

    def last_of_each_day(self, rows: DataFrame) -> DataFrame:
        """Keeps each day's last state. `lacks_values` says that a kept value had none before it, and is NULL."""
        layout, place = self.layout, "struct(day, rank)"

        def differs(column: str) -> str:
            return f"{column} != lag({column}) OVER ({self._in_order})"

        is_clash = f"is_event AND NOT {differs(place)} AND {differs('origin')} AND {differs('effect')}"
        rows = self._filled(rows).selectExpr(
            "*",
            f"{is_clash} AS is_clash",
            f"NOT day <=> lead(day) OVER ({self._in_order}) AS is_last",
            f"count_if(is_event) OVER (PARTITION BY {', '.join(layout.key)}, until, day) AS copies",
        )
        rows = rows.selectExpr("*", f"max(if(is_clash, {place}, NULL)) {self._so_far} AS clash")
        is_unknown = [f"{cell}.status IS DISTINCT FROM {_KNOWN}" for cell in self.cells.values()]
        return rows.where("is_last AND is_event").selectExpr(
            *layout.key,
            *(f"{self.cells[slot]}.value AS {slot}" if slot in self.cells else slot for slot in layout.slots),
            "present",
            "day",
            # An earlier tie matters only if the last event builds on it.
            "coalesce(clash.day = day AND (clash.rank <=> rank OR present AND is_partial), false) AS is_tied",
            "copies",
            f"present AND ({' OR '.join(is_unknown or ['false'])}) AS lacks_values",
        )

    def _filled(self, rows: DataFrame) -> DataFrame:
        return rows.withColumns({cell: F.expr(f"last({cell}, true) {self._so_far}") for cell in self.cells.values()})


def _cell(value: str, status: int) -> str:
    return f"named_struct('value', {value}, 'status', {status})"
