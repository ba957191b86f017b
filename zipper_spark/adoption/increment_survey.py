"""Recognising a daily increment: the rows that were updated on each day, with a flag for those that were deleted."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame

from zipper_spark.adoption.dated_columns import session_zone
from zipper_spark.history.events.marks import day_of
from zipper_spark.inputs.logs import times
from zipper_spark.model.dates import ONE_DAY
from zipper_spark.spark import sql

_FLAG = re.compile(r"_*(is_?)?(del|deleted?|removed)(_?(flag|mark|yn))?|是否删除|删除标[记志识]", re.IGNORECASE)
_UPDATE_TIME = re.compile(r"update|modif|changed|^(m|u)time$|更新时间|修改时间", re.IGNORECASE)
_FLAG_VALUES = {"1": {"0", "1"}, "true": {"true", "false"}, "Y": {"y", "n"}, "yes": {"yes", "no"}}  # by what deletes


@dataclass(frozen=True)
class Increment:
    time_column: str
    flag: str
    deleted: str  # the flag's value in a deleted row


def survey_increment(rows: DataFrame, day: dt.date) -> Increment | None:
    """`rows` are one day's. A whole snapshot may have the same columns, but most of its rows are older."""
    flags: Sequence[str] = [name for name in rows.columns if _FLAG.fullmatch(name)]
    candidates = [field for field in rows.schema if _UPDATE_TIME.search(field.name)]
    if not (flags and candidates):
        return None
    zone, flag = session_zone(rows), f"lower(trim(string({sql.name(flags[0])})))"
    recent = (
        f"avg(int(coalesce({day_of(times.from_column(c, zone), zone)} >= '{day - ONE_DAY}', false)))"
        for c in candidates
    )
    values, *shares = rows.selectExpr(f"slice(collect_set({flag}), 1, 3)", *recent).collect()[0]
    deleted = next((code for code, both in _FLAG_VALUES.items() if values and both.issuperset(values)), None)
    time = next((field.name for field, share in zip(candidates, shares) if share and share > 0.9), None)
    return Increment(time, flags[0], deleted) if time and deleted else None
