"""Ordering a key's rows by columns that hold positions or times as text.

One ordering is chosen for a whole column on each day. Chosen for each value, the hexadecimal 1900 would be taken
for a number and 1A80 for a word. So that no key's order depends on the other keys, each pair of values that decides
something is also read by itself, and is refused if it could be in the other order.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from zipper_spark.spark import sql

_WIDTH = 64  # to which runs of digits are padded
_HEX = r"^(0[xX])?[0-9A-Fa-f]+([/:][0-9A-Fa-f]+)*$"  # whole numbers too, and 16/B374D848
_DECIMAL = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_INSTANT = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)? ?(Z|UTC|[-+]\d\d(:?\d\d)?)$"
# Pairs that have a second reading: 1.9 and 1.10 may be versions, B9 and A10 codes, and 2e3 and 999 plain numbers.
_NUMBERED = (r"^(0|[1-9]\d*)(\.(0|[1-9]\d*))*$", r"^[A-Za-z]+\d+$")
_PLAIN_NUMBER = r"^(\d+|[1-9][eE]\d\d?)$"
# Text whose digits do not give its order: 1/2/2024, 02-Jan-24, Jan 2, and anything with AM or PM.
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_UNSORTABLE_PART = (
    rf"(?i)^(.*\d ?[ap]m\b.*|.*[上下]午.*|\d\d?[-/.]\d\d?[-/.](?:\d{{4}}\b|\d\d(?= \d\d?:))|"
    rf"(?:[a-z]{{3}},? )?(?:\d\d?[- ]{_MONTH}|{_MONTH} +\d\d?,?)[- ](?:\d{{4}}|\d\d)\b)"
)


@dataclass(frozen=True)
class OrderColumn:
    """A working column that orders the rows of one key and day."""

    slot: str
    name: str  # the user's
    is_text: bool


@dataclass(frozen=True)
class Ordering:
    columns: Sequence[OrderColumn]
    kinds: Mapping[str, Mapping[str, str]]  # for each text column's slot: the kind of its values on each day
    doubtful: Collection[str]  # the slots whose values are not all digits, or all instants

    @classmethod
    def of(cls, rows: DataFrame, columns: Sequence[OrderColumn], across_days: bool = False) -> Ordering:
        """Runs one job if there are text columns. `across_days`, all days get one ordering."""
        texts = [column.slot for column in columns if column.is_text]
        facts = (
            F.expr(f"struct({_kind_of_all(slot)} AS kind, any(trim({slot}) RLIKE '[^0-9]') AS has_more) AS {slot}")
            for slot in texts
        )
        groups = rows.groupBy(F.lit("") if across_days else F.col("day"))
        days = groups.agg(F.collect_set("day").alias("days"), *facts).collect() if texts else []
        doubtful = {slot for slot in texts for day in days if day[slot]["has_more"] and day[slot]["kind"] != "instant"}
        kinds = {slot: {day: group[slot]["kind"] for group in days for day in group["days"]} for slot in texts}
        return cls(columns, kinds, doubtful)

    def rank(self) -> str:
        """Gives SQL that is highest for the latest row. NULL is lowest."""
        terms = [term for column in self.columns for term in self._terms(column)]
        return "named_struct(" + ", ".join(f"'r{i}', {term}" for i, term in enumerate(terms or ["0"])) + ")"

    def kinds_on(self, day: str) -> str:
        return ",".join(kinds[day] for kinds in self.kinds.values())

    def undecidable(self, rows: DataFrame, key: Sequence[str]) -> dict[str, tuple[str, list[str]]]:
        """Finds the first day on which text such as 1/2/2024 would choose a row, with the column and two values."""
        found = {}
        for column in self.columns:
            if "unsortable" not in self.kinds.get(column.slot, {}).values():
                continue
            part = f"regexp_extract(trim({column.slot}), {sql.text(_UNSORTABLE_PART)}, 1)"
            per_key = rows.groupBy(*key, "day").agg(F.expr(f"min({part}) AS one"), F.expr(f"max({part}) AS other"))
            for row in per_key.where("one != other").orderBy("day").take(1):
                found[row["day"]] = column.name, [row["one"], row["other"]]
        return found

    def ambiguous(self, rows: DataFrame, group: Sequence[str], only_last: bool) -> dict[str, tuple[str, list[str]]]:
        """Finds a day on which two values of a `group`, or `only_last` and another, could be in either order."""
        found = {}
        for position, column in enumerate(self.columns):
            if column.slot not in self.doubtful:
                continue
            tied = ", ".join(
                [*group, "day", *(term for earlier in self.columns[:position] for term in self._terms(earlier))]
            )
            falling = ", ".join(f"{term} DESC" for term in self._terms(column))
            value = f"nullif(trim({column.slot}), '')"
            later = f"{'first' if only_last else 'lag'}({value}) OVER (PARTITION BY {tied} ORDER BY {falling})"
            pairs = rows.selectExpr("day", f"{value} AS one", f"{later} AS other").where("one != other")
            for row in pairs.where(_may_be_later("one", "other")).orderBy("day").take(1):
                found[row["day"]] = column.name, [row["one"], row["other"]]
        return found

    def _terms(self, column: OrderColumn) -> list[str]:
        if not column.is_text:
            return [column.slot]
        kinds = self.kinds[column.slot]
        terms = []
        for kind in sorted(set(kinds.values())):
            days = [f"'{day}'" for day in kinds if kinds[day] == kind]
            is_of_kind = "true" if len(days) == len(kinds) else sql.one_of("day", days)
            terms += [f"if({is_of_kind}, {term}, NULL)" for term in _sort_keys(f"trim({column.slot})", kind)]
        return terms


def _kind_of_all(slot: str) -> str:
    """Gives an SQL aggregate for the kind that all values are of."""
    value = f"nullif(trim({slot}), '')"
    shape = _shape(value)
    return _kind(
        every=lambda pattern: f"every({value} RLIKE {sql.text(pattern)})",
        some=lambda pattern: f"any({value} RLIKE {sql.text(pattern)})",
        is_one_shape=f"min({shape}) = max({shape})",
    )


def _may_be_later(one: str, other: str) -> str:
    """Gives SQL that tests whether just these two have a reading in which `one` comes after the `other`."""

    def every(pattern: str) -> str:
        return f"({one} RLIKE {sql.text(pattern)} AND {other} RLIKE {sql.text(pattern)})"

    def some(pattern: str) -> str:
        return f"({one} RLIKE {sql.text(pattern)} OR {other} RLIKE {sql.text(pattern)})"

    def is_later_as(kind: str) -> str:
        return " > ".join(f"struct({', '.join(_sort_keys(value, kind))})" for value in (one, other))

    kind = _kind(every, some, f"{_shape(one)} = {_shape(other)}")
    cases = (
        f"WHEN '{k}' THEN {is_later_as(k)}" for k in ("hexadecimal", "decimal", "instant", "fixed_width", "numbered")
    )
    readings = [
        f"CASE {kind} {' '.join(cases)} END",
        f"({' OR '.join(map(every, _NUMBERED))}) AND {is_later_as('numbered')}",
        f"{every(_PLAIN_NUMBER)} AND {is_later_as('decimal')}",
    ]
    return " OR ".join(readings)


def _kind(every: Callable[[str], str], some: Callable[[str], str], is_one_shape: str) -> str:
    """Gives SQL for the first kind that some values are all of."""
    return (
        f"CASE WHEN {some(_UNSORTABLE_PART)} THEN 'unsortable' "
        f"WHEN {every(_HEX)} AND {some('[0-9]')} THEN 'hexadecimal' "
        f"WHEN {every(_DECIMAL)} THEN 'decimal' "
        f"WHEN {every(_INSTANT)} THEN 'instant' "
        f"WHEN {is_one_shape} THEN 'fixed_width' "
        "ELSE 'numbered' END"
    )


def _shape(value: str) -> str:
    return f"regexp_replace({value}, '[0-9A-Za-z]', 'x')"


def _sort_keys(value: str, kind: str) -> list[str]:
    if kind == "hexadecimal":  # digits alone sort the same in base 10 and in base 16
        return [_padded(f"regexp_replace(upper({value}), '^0X', '')", "[0-9A-F]")]
    if kind == "decimal":  # a double has the range, and a decimal the digits
        return [f"try_cast({value} AS double)", f"try_cast({value} AS decimal(38, 12))"]
    if kind == "instant":  # a timestamp ends at microseconds
        nanoseconds = f"rpad(regexp_extract({value}, '[.][0-9]{{6}}([0-9]+)', 1), 3, '0')"
        return [f"try_cast({value} AS timestamp)", nanoseconds]
    if kind == "fixed_width":
        return [value]
    # As in mysql-bin.000009:999. A fraction of a second stays text, in which .5 follows .25.
    return [_padded(value, "[0-9]", unless_after=":[0-9][0-9][.,]")]


def _padded(value: str, digit: str, unless_after: str = "") -> str:
    """Gives the text with each run of digits at one width."""
    exception = f"(?<!{unless_after})" if unless_after else ""
    run, zeros = sql.text(f"(?<!{digit}){exception}({digit}+)"), sql.text("0" * _WIDTH + "$1")
    surplus = sql.text(f"0*({digit}{{{_WIDTH},}})")
    return f"regexp_replace(regexp_replace({value}, {run}, {zeros}), {surplus}, {sql.text('$1')})"
