"""Judging an input by the user's rules, and taking out what is held. Every plan then gets rows that it may store."""

from __future__ import annotations

import datetime as dt
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from zipper_spark.errors import ConfigError
from zipper_spark.history import faults
from zipper_spark.history.display import as_text
from zipper_spark.history.incoming import Input, Rejects
from zipper_spark.history.layout import Layout
from zipper_spark.history.scale import Scale
from zipper_spark.history.two_reads import OtherValuesError
from zipper_spark.history.work import RepeatedKeysError, Work
from zipper_spark.model.table_config import BAD_ROWS, Rule, TableConfig
from zipper_spark.spark import sql

_OURS = "__zipper_"  # no user's column begins so


def with_held_keys(work: Work) -> Work:
    """Judges snapshots. On a single date, a held key gets its row of the day before, so that it does not change."""
    given, scale = judged(work.given, work.config, work.scale), work.scale
    if given.rejects and given.rejects.held_keys is not None and len(given.days) == 1:
        (day,), layout = given.days, given.layout
        keys = scale.joinable(given.rejects.held_keys.select(*layout.key), given.rejects.held[day])
        previous = work.stored.previous_state().join(keys, layout.key, "left_semi")
        kept = _detached(previous.selectExpr(*layout.key, *layout.slots, f"'{day}' AS day", "true AS present"), scale)
        given = replace(given, rows=scale.fit(given.rows.unionByName(kept)))
    return replace(work, given=given)


def judged(given: Input, config: TableConfig, scale: Scale) -> Input:
    """Takes out the held events, or all rows of the held keys, and notes the rejects. A refusal comes later."""
    if not (given.own_dates and (config.rules or given.faulty is not None)):
        return given
    given = given.checkpointed(scale) if given.is_events else given
    layout, rules = given.layout, config.rules
    date = F.col("landed" if given.is_events else "day")
    is_own = date.isin(list(map(str, given.own_dates)))
    marked = _with_verdicts(given.rows, rules, layout, given.is_events)
    suspects = marked if given.faulty is None else marked.unionByName(given.faulty, allowMissingColumns=True)
    suspects = suspects.where(is_own).withColumn("day", date)
    suspects = suspects if "fault" in suspects.columns else suspects.withColumn("fault", F.expr(faults.NO_FAULT))
    is_bad = F.expr(" OR ".join([faults.may_be_held("fault"), *map(_verdict, range(len(rules)))]))
    totals = suspects.groupBy("day").agg(F.count("*"), F.count_if(is_bad)).collect()
    if not any(bad for *_, bad in totals):
        return given

    input_rows = {dt.date.fromisoformat(day): rows for day, rows, _ in totals}
    rejects = _rejects(suspects.where(is_bad), given, rules, input_rows, scale)
    if rejects.held_keys is None:
        return replace(given, rejects=rejects)
    if given.is_events:
        is_held = F.expr(_any_verdict_that_holds(rules))
        rows = marked.where(~(is_own & is_held)).select(*given.rows.columns)
    else:
        rows = _without_keys(
            given, scale.joinable(rejects.held_keys.select(*layout.key, "day"), sum(rejects.held.values()))
        )
    return replace(given, rows=scale.fit(rows), rejects=rejects)


def require_judged(stored_rows: DataFrame, config: TableConfig, layout: Layout) -> None:
    """Looks at the rows that a run is about to store. They come from another read than those that were judged."""
    if any(rule.otherwise != "warn" for rule in config.rules):
        marked = _with_verdicts(stored_rows, config.rules, layout, is_events=False)
        if not marked.where(_any_verdict_that_holds(config.rules)).isEmpty():
            raise OtherValuesError


def without_events(given: Input, held: DataFrame) -> Input:
    """Leaves out the events that were held when their batches were accepted, whatever the rules say now."""
    is_same = given.layout.same_key("events", "held") & F.expr("events.landed = held.day AND events.event = held.event")
    events = given.rows.selectExpr("*", f"{_event(given)} AS event").alias("events")
    return replace(given, rows=events.join(held.alias("held"), is_same, "left_anti").drop("event"))


def _detached(rows: DataFrame, scale: Scale) -> DataFrame:
    """Checkpoints rows that will be joined to their origin. With the same column ids, Spark's planner can fail."""
    return scale.checkpoint(rows.toDF(*rows.columns))


def _event(given: Input) -> str:
    """Gives SQL by which a replay knows an event of a key and a batch again. It is stored, so it must not change."""
    if not given.is_events:
        return "CAST(NULL AS bigint)"
    positions = "".join(f", {column.slot}" for column in given.order_by)
    return f"if(origin IS NULL, xxhash64(part{positions}), xxhash64(origin, part))"


def _verdict(position: int) -> str:
    return f"breaks{position}"


def _any_verdict_that_holds(rules: Sequence[Rule]) -> str:
    return " OR ".join([*(_verdict(n) for n, rule in enumerate(rules) if rule.otherwise != "warn"), "false"])


def _with_verdicts(rows: DataFrame, rules: Sequence[Rule], layout: Layout, is_events: bool) -> DataFrame:
    """Adds a flag for each rule. It passes over deletes, and over updates that leave out a value that it names."""
    if not rules:
        return rows
    named = layout.unpack(rows, *(f"{name} AS {_OURS}{name}" for name in rows.columns))
    verdicts = []
    for position, rule in enumerate(rules):
        _require_condition(named, rule)
        applies = f"{_OURS}present"
        if is_events and (inputs := sql.columns_named_in(rule.check, layout.columns.names)):
            names = ", ".join(sql.text(name.lower()) for name in inputs)
            applies += f" AND NOT arrays_overlap({_OURS}kept, array({names}))"
        breaks = F.when(F.expr(applies), ~F.expr(rule.check))
        verdicts.append(F.coalesce(breaks, F.lit(False)).alias(f"{_OURS}{_verdict(position)}"))
    judging = named.select("*", *verdicts)
    return judging.selectExpr(
        *(f"{_OURS}{name} AS {name}" for name in [*rows.columns, *map(_verdict, range(len(rules)))])
    )


def _require_condition(rows: DataFrame, rule: Rule) -> None:
    try:  # a filter takes no aggregate and no window, which would make a row's fate depend on others
        types = [field.dataType for field in rows.where(F.expr(rule.check)).select(F.expr(rule.check)).schema]
        cause = "" if types == [T.BooleanType()] else "it is not true or false"
    except AnalysisException as error:
        cause = str(error).strip().splitlines()[0].partition(" SQLSTATE")[0].rstrip(". ")
    if cause:
        raise ConfigError(f"The rule {rule.name!r} is no condition on the table's columns: {cause}.")


def _rejects(
    bad: DataFrame, given: Input, rules: Sequence[Rule], input_rows: dict[dt.date, int], scale: Scale
) -> Rejects:
    layout, key = given.layout, [*given.layout.key, *given.layout.key_slots]
    reasons = [f"struct({faults.may_be_held('fault')}, concat('{BAD_ROWS}: ', {faults.reason('fault')}), true)"]
    reasons += (f"struct({_verdict(n)}, {sql.text(r.name)}, {r.otherwise != 'warn'})" for n, r in enumerate(rules))
    listed = ", ".join(f"CAST({each} AS struct<applies: boolean, rule: string, is_held: boolean>)" for each in reasons)
    described = bad.selectExpr(
        *key, "day", f"{_event(given)} AS event", f"{_as_json(layout)} AS row", f"inline(array({listed}))"
    )
    rows = _detached(described.where("applies").drop("applies").distinct(), scale)

    per_row = rows.groupBy(*layout.key, "day", "event", "row").agg(
        F.sort_array(F.collect_list("rule")).alias("rules"), F.max("is_held").alias("is_held")
    )
    counts, held = Counter[tuple[dt.date, str]](), Counter[dt.date]()
    for day, names, is_held, count in per_row.groupBy("day", "rules", "is_held").count().collect():
        date = dt.date.fromisoformat(day)
        counts.update({(date, name): count for name in names})
        held.update({date: count} if is_held else {})
    held_keys = scale.fit(rows.where("is_held").select(*key, "day", "event").distinct()) if held else None
    return Rejects(rows, dict(sorted(counts.items())), dict(sorted(held.items())), input_rows, held_keys)


def _as_json(layout: Layout) -> str:
    """Gives SQL for a row's values as text. The one that did not fit stands as the input has it."""
    texts = ", ".join(
        f"{sql.text(column.name)}, {as_text(slot, column.dataType)}" for slot, column in layout.slots.items()
    )
    others = f"map_filter(map({texts}), (name, text) -> lower(name) != lower(fault[1]))"
    return f"to_json(if(fault[1] != '', map_concat({others}, map(fault[1], fault[2])), map({texts})))"


def _without_keys(given: Input, held: DataFrame) -> DataFrame:
    on = [*given.layout.key, "day"]
    if not given.is_unique:  # the plans will not see these keys, so they cannot tell that one repeats
        repeats = given.rows.join(held, on, "left_semi").groupBy(*on).count().where("count > 1")
        if not repeats.isEmpty():
            raise RepeatedKeysError
    return given.rows.join(held, on, "left_anti")
