"""Refusing a batch that shows changes for which it has no events.

A batch is checked when it is first accepted. `--force` passes over what is found, and later runs then do too.
"""

from __future__ import annotations

import datetime as dt
import fnmatch
import math
from collections import defaultdict
from collections.abc import Collection, Iterator

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.errors import SourceError
from zipper_spark.history.events import implied
from zipper_spark.history.events.marks import IS_PARTIAL
from zipper_spark.history.incoming import Input
from zipper_spark.history.scale import Scale
from zipper_spark.history.stored_versions import StoredVersions
from zipper_spark.inputs.logs.batches import read_log
from zipper_spark.inputs.logs.record_checks import Happening, RecordFindings
from zipper_spark.inputs.screening import screen
from zipper_spark.model.batch import Batch
from zipper_spark.model.calendar import Calendar
from zipper_spark.model.dates import ONE_DAY
from zipper_spark.model.table_config import TableConfig
from zipper_spark.operations import replay
from zipper_spark.records.message import MINUTE
from zipper_spark.records.order.event import LONGEST_SNAPSHOT
from zipper_spark.results import describe_keys
from zipper_spark.spark import sql
from zipper_spark.storage.interface import Transaction


class UnloggedChanges:
    def __init__(
        self, transaction: Transaction, config: TableConfig, wanted: replay.Scheduled, records: RecordFindings
    ) -> None:
        self.transaction, self.config, self.records = transaction, config, records
        self.state, self.schedule, own = wanted.state, wanted.schedule, wanted.request.batches
        self.batches = {**self.state.batches, **own}
        self.new = [date for date, batch in own.items() if batch.digest != self.state.batches.get(date, Batch()).digest]

    def require_no_statement(self) -> None:
        truncates = [each for each in self.records.truncates if self.batches[each.landed].is_sharded]
        emptied = [each._replace(text="empties one shard, whose rows the table cannot tell") for each in truncates]
        for statement in [*self.records.statements, *emptied]:
            if self._is_new(statement) and self._is_about_our_table(statement):
                raise SourceError(
                    f"The batch of {statement.landed} shows a statement on {statement.table.removesuffix('.*')} that "
                    f"{statement.text}. No event says what became of the rows. {_way_on(statement.day)}"
                )

    def require_no_renamed_field(self) -> None:
        """Refuses where an unknown field first appears, if a stored one is missing from then on."""
        columns, shapes = set(self.records.columns), self.records.shapes
        stored = {name for name in columns if not (self.config.is_retired(name) or self.config.keeps_when_null(name))}
        known = set(self._previous(min(self.new, default=dt.date.min)).fields)
        for first, _, fields, is_whole in shapes:
            if is_whole and (new := fields - known - columns) and self._is_new(first):
                later = (
                    each.fields for each in shapes if each.first.table == first.table and each.last_time > first.time
                )
                if gone := (known & stored).difference(fields, *later):
                    raise SourceError(
                        f"In the batch of {first.landed}, the rows of {first.table} have the new field {min(new)!r}, "
                        f"and no longer {min(gone)!r}. Nothing was changed. If that is its new name, follow it with "
                        "source.rename. If the column was dropped, list it under `retired`. If it is only NULL in "
                        "these rows, pass --force."
                    )
            known |= fields if is_whole else fields & columns

    def require_complete(self, given: Input, stored: StoredVersions, calendar: Calendar) -> None:
        """Takes the input once its events have been applied."""
        require_known_values(given, self.new, self.config)
        if given.applied is None or not (self.new and self.config.changes and self.config.changes.format):
            return
        layout, firsts = given.layout, [window.first for window in calendar.windows(given.layout.validity.open_end)]
        earlier = implied.on_the_day_before(stored.rows, firsts)
        for snapshot in self._second_snapshots():
            first = max(day for day in firsts if day <= snapshot.day)
            if keys := layout.sample_keys(_left_out(snapshot, given.applied, earlier.where(f"day = '{first}'"), given)):
                raise SourceError(
                    f"The batch of {snapshot.landed} has a snapshot of {snapshot.table} that lacks open keys, for "
                    f"example {describe_keys(keys)}. They were deleted without an event, or the snapshot is not "
                    f"whole. {_way_on(snapshot.day)}"
                )
        if stored.count and any(self.batches[date].is_sharded for date in self.new):
            self._require_one_shard_each(given, given.applied, earlier, stored.scale)

    def _is_new(self, happening: Happening) -> bool:
        """Tells whether it counts: not if the table has had no rows yet, or a snapshot of its day settles it."""
        if not self.state.days and happening.time < (self.records.first_time or math.inf):
            return False
        reach = self.schedule.reach
        return happening.landed in self.new and (happening.day in reach or happening.day > reach.last)

    def _is_about_our_table(self, statement: Happening) -> bool:
        """Tells whose statement it is.

        Without changes.table, and for a whole database, only the log's own tables can tell.
        """
        assert self.config.changes
        named, tables = self.config.changes.tables, self.batches[statement.landed].tables
        if not statement.table.endswith(".*"):
            return bool(named) or statement.table in tables
        database = statement.table.removesuffix(".*")
        outer = [name.lower().partition(".")[0] for name in (*named, *tables) if "." in name]
        return any(fnmatch.fnmatchcase(database, each) for each in outer)

    def _second_snapshots(self) -> Iterator[Happening]:
        """Yields one for each batch.

        Rows of an earlier batch's snapshot begin none, and a shard's first does not count.
        """
        for landed in self.new:
            taken = max((batch.reads_until for date, batch in self.batches.items() if date < landed), default=0)
            reads = (each for each in reversed(self.records.reads) if each.landed == landed and each.time > taken)
            unmarked, marked = {each.table: [each] for each in reads}, defaultdict(list)
            for each in self.records.starts:
                if each.landed == landed:
                    marked[each.table].append(each)
            known, is_sharded = self._previous(landed).tables, self.batches[landed].is_sharded
            starts = {**unmarked, **marked}.items()
            found = [own[-1] for table, own in starts if own[1:] or table in known or not is_sharded]
            if due := [each for each in found if self.schedule.applies(each.day)]:
                yield min(due, key=lambda each: each.time)

    def _previous(self, landed: dt.date) -> Batch:
        return self.batches.get(max((date for date in self.batches if date < landed), default=dt.date.min), Batch())

    def _require_one_shard_each(self, given: Input, events: DataFrame, earlier: DataFrame, scale: Scale) -> None:
        """Refuses an open key that comes as a new one from another shard. The batch that opened it tells its shard."""
        layout, known = given.layout, set(self._previous(min(self.new)).tables)
        is_known = sql.one_of("first.shard", map(sql.text, sorted(known)))
        per_key = events.where("place IS NOT NULL").groupBy(*layout.key)
        firsts = per_key.agg(F.min_by(F.struct("place.shard", "place.action", "landed"), "rank").alias("first"))
        arrivals = firsts.where(f"first.action = 'insert' OR first.action = 'read' AND NOT {is_known}")
        arrivals = arrivals.select(*layout.key, "first.*").where(F.col("landed").isin(list(map(str, self.new))))
        opened = earlier.where(f"day = '{self.schedule.first}'").selectExpr(
            *layout.key, *layout.key_slots, "left(since, 10) AS since"
        )
        suspects = opened.join(scale.joinable(arrivals, given.events), layout.key).localCheckpoint(eager=False)
        if not (days := {dt.date.fromisoformat(row[0]) for row in suspects.select("since").distinct().collect()}):
            return
        state = self.transaction.whole_state
        # A snapshot names no shards, and one that was taken after midnight has the next day's first rows.
        whole = [date for date, day in state.days.items() if not day.zone]
        is_excused = f"action = 'read' OR since = '{self.schedule.first - ONE_DAY}'"
        suspects = suspects.where(~(F.col("since").isin(list(map(str, whole))) & F.expr(is_excused)))
        dates = [date for date, batch in sorted(state.batches.items()) if batch.dates & (days - set(whole))]
        if deliveries := replay.look_for(self.transaction, self.config, dates):
            log = read_log(self.transaction.spark, deliveries, self.config)
            before = screen(self.transaction.spark, log.deliveries, layout.columns, Calendar({}, []), self.config, None)
            homes = before.rows.where(f"present AND day < '{self.schedule.first}'").select(*layout.key, "place.shard")
            suspects = suspects.join(homes, [*layout.key, "shard"], "left_anti")
        for shard, landed in suspects.select("shard", "landed").orderBy("landed", "shard").take(1):
            raise SourceError(
                f"In the batch of {landed}, {shard} brings keys as new that are open, and were not seen to leave "
                f"another shard, for example {describe_keys(layout.sample_keys(suspects))}. If the shards number their "
                f"rows by themselves, narrow changes.table, and give each its own history table. "
                f"{_way_on(landed)}"
            )


def require_known_values(given: Input, dates: Collection[dt.date], config: TableConfig) -> None:
    """Refuses kept values that are not known. With `keep_when_null`, a flat log's NULL for a new key is just NULL."""
    changes, layout = config.changes, given.layout
    if given.applied is None or given.incomplete is None or changes is None:
        return
    if not changes.format and (changes.keep_when_null or changes.keeps_all_when_null):
        return
    partial = given.applied.where(IS_PARTIAL).where(F.col("landed").isin(list(map(str, dates))))
    lacking = given.incomplete.join(partial, [*layout.key, "day"], "left_semi")
    for (day,) in lacking.select(layout.validity.date_of("day").alias("date")).orderBy("date").take(1):
        raise SourceError(
            f"On {day}, updates leave values out, and their keys had no row before, so the values are not known. "
            f"For example: {describe_keys(layout.sample_keys(lacking))}. {_way_on(day)}"
        )


def _left_out(snapshot: Happening, events: DataFrame, earlier: DataFrame, given: Input) -> DataFrame:
    """Finds the keys that are open when the snapshot begins, and that neither it nor a later change names."""
    key, time = [*given.layout.key, *given.layout.key_slots], "unix_micros(time)"
    is_later = f"{time} >= {snapshot.time - MINUTE} AND place.action != 'read'"  # it may have been under way
    if snapshot.position:
        is_later = f"place.position > {sql.text(snapshot.position)}"
    is_near = f"abs({time} - {snapshot.time}) <= {LONGEST_SNAPSHOT}"
    is_covering = F.expr(f"coalesce({is_near} AND ({time} >= {snapshot.time} OR {is_later}), false)")
    before = events.where(f"NOT is_truncate AND {time} < {snapshot.time}")
    last = before.groupBy(*key).agg(F.max_by(F.struct("present", "place.shard", "time"), "rank").alias("last"))
    alive = last.where(f"last.present AND last.shard = {sql.text(snapshot.table)}").select(*key, "last.time")
    untouched = earlier.select(*key).join(last, given.layout.key, "left_anti")
    truncates = events.where(f"is_truncate AND {time} <= {snapshot.time}").select(F.max("time").alias("truncated"))
    open_keys = alive.unionByName(untouched, allowMissingColumns=True).crossJoin(truncates.hint("broadcast"))
    open_keys = open_keys.where("truncated IS NULL OR time > truncated")
    return open_keys.join(events.where(is_covering), given.layout.key, "left_anti")


def _way_on(day: dt.date | str) -> str:
    return (
        f"Nothing was changed. Load {day} from a snapshot (`zipper-spark run CONFIG --date {day} --snapshot`), and run "
        "again. Or pass --force, to go on with the rows as they are."
    )
